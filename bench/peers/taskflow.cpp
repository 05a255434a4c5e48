#include "loads/programs.hpp"
#include "loads/stages.hpp"
#include "peers/adapters.hpp"

#include <taskflow/taskflow.hpp>

#include <taskflow/algorithm/for_each.hpp>
#include <taskflow/algorithm/pipeline.hpp>

namespace bench {
namespace {

template <class Partitioner = tf::GuidedPartitioner<>>
class Executor {
public:
    explicit Executor(const Shape& shape) : executor_(static_cast<std::size_t>(shape.workers)) {}

    template <class Function>
    void post(Function&& function) {
        executor_.silent_async(std::forward<Function>(function));
    }
    void wait() { executor_.wait_for_all(); }

    template <class Function>
    auto submit(Function function) {
        return executor_.async(std::move(function));
    }

    // The graph is built once and run many times.
    template <class Body>
    auto loop(std::size_t size, Body body) {
        graph_.for_each_index(std::size_t{0}, size, std::size_t{1}, body, Partitioner());
        return [this] { executor_.run(graph_).wait(); };
    }

    template <class Function>
    void run(Function function) {
        executor_.async(function).get();
    }

    template <class Forked, class Inline>
    void fork_join(Forked forked, Inline in_line) {
        tf::TaskGroup group = executor_.task_group();
        group.silent_async(std::move(forked));
        in_line();
        group.corun();
    }

private:
    tf::Taskflow graph_;
    tf::Executor executor_;
};

/// The source is part of the first pipe and the sink part of the third, which spares it two pipes.
template <bool ordered>
class Stages {
public:
    explicit Stages(const Shape& shape)
        : executor_(static_cast<std::size_t>(shape.workers)), lines_(4 * executor_.num_workers()) {}

    void run(Number count, Sink<ordered>& sink) {
        auto first = [&](tf::Pipeflow& flow) {
            if (flow.token() == count) {
                flow.stop();
            }
            lines_[flow.line()].item = next_stage(flow.token() + 1);
        };
        auto second = [&](tf::Pipeflow& flow) {
            lines_[flow.line()].item = next_stage(lines_[flow.line()].item);
        };
        auto third = [&](tf::Pipeflow& flow) { sink(next_stage(lines_[flow.line()].item)); };
        tf::Pipeline pipeline(
            lines_.size(), tf::Pipe{tf::PipeType::SERIAL, std::move(first)},
            tf::Pipe{tf::PipeType::PARALLEL, std::move(second)},
            tf::Pipe{ordered ? tf::PipeType::SERIAL : tf::PipeType::PARALLEL, std::move(third)});
        tf::Taskflow graph;
        graph.composed_of(pipeline);
        executor_.run(graph).wait();
    }

private:
    struct alignas(128) Line {
        Number item = 0;
    };

    tf::Executor executor_;
    std::vector<Line> lines_;
};

template <std::size_t LinesPerWorker>
class Program {
public:
    explicit Program(const Shape& shape)
        : shape_(shape),
          executor_(static_cast<std::size_t>(shape.workers)),
          lines_(LinesPerWorker * executor_.num_workers()) {}

    void run(Number count, RecordSink& sink) {
        auto make = [&](tf::Pipeflow& flow) {
            flow.token() == count
                ? flow.stop()
                : static_cast<void>(lines_[flow.line()].record = make_record(shape_, flow.token() + 1));
        };
        const auto changed = [&] {
            return tf::Pipe{tf::PipeType::PARALLEL, [&](tf::Pipeflow& flow) {
                                Record& record = lines_[flow.line()].record;
                                record = change(std::move(record));
                            }};
        };
        auto sum = [&](tf::Pipeflow& flow) { sink(std::exchange(lines_[flow.line()].record, {})); };
        tf::Pipeline pipeline(lines_.size(), tf::Pipe{tf::PipeType::SERIAL, std::move(make)}, changed(),
                              changed(), changed(), tf::Pipe{tf::PipeType::SERIAL, std::move(sum)});
        tf::Taskflow graph;
        graph.composed_of(pipeline);
        executor_.run(graph).wait();
    }

private:
    struct alignas(128) Line {
        Record record;
    };

    Shape shape_;
    tf::Executor executor_;
    std::vector<Line> lines_;
};

template <class Item, class Work>
using Pool = ClosurePool<Executor<>, Item, Work>;

const Registration registration([] {
    enter_pool<Pool, false>("Taskflow");
    enter_post_loads<Executor<>>("Taskflow");
    enter("futures", "Taskflow", futures<Executor<>>);
    enter_loop_loads<Executor<>>("Taskflow/guided");
    enter_loop_loads<Executor<tf::StaticPartitioner<>>>("Taskflow/static");
    enter("fork-join", "Taskflow", fork_join<Executor<>>);
    enter_stage_loads<Stages>("Taskflow");
    enter_record_loads<Program<2>>("Taskflow/2");
    enter_record_loads<Program<16>>("Taskflow/16");
});

} // namespace
} // namespace bench
