#include "loads/many_queues.hpp"
#include "loads/programs.hpp"
#include "loads/stages.hpp"
#include "peers/adapters.hpp"

#include <oneapi/tbb/concurrent_priority_queue.h>
#include <oneapi/tbb/concurrent_queue.h>
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <deque>
#include <future>

namespace bench {
namespace {

/// An arena with exactly this many workers, also beyond the number of CPUs, and slots for callers.
class Arena {
public:
    Arena(int workers, int callers)
        : limit_(tbb::global_control::max_allowed_parallelism, static_cast<std::size_t>(workers) + 1),
          arena_(workers + callers, static_cast<unsigned>(callers)) {}

    tbb::task_arena* operator->() { return &arena_; }

private:
    tbb::global_control limit_;
    tbb::task_arena arena_;
};

/// Senders join the arena and spawn into their own deques, from which the workers steal.
class Group {
public:
    explicit Group(const Shape& shape) : arena_(shape.workers, shape.senders) {}
    Group(const Group&) = delete;
    Group& operator=(const Group&) = delete;
    ~Group() {
        within([this] { wait(); });
    }

    template <class Function>
    void within(Function function) {
        arena_->execute(function);
    }
    template <class Function>
    void post(Function&& function) {
        group_.run(std::forward<Function>(function));
    }
    void wait() { group_.wait(); }

private:
    Arena arena_;
    tbb::task_group group_;
};

/// Senders stay outside and use the arena's shared queue.
class Enqueue {
public:
    explicit Enqueue(const Shape& shape) : arena_(shape.workers, 0) {}

    template <class Function>
    void post(Function&& function) {
        arena_->enqueue(std::forward<Function>(function));
    }

private:
    Arena arena_;
};

/// oneTBB has no futures, so this adds the standard library's.
template <class Executor>
struct WithFutures : Executor {
    using Executor::Executor;

    template <class Function>
    std::future<Number> submit(Function function) {
        struct Task {
            Function function;
            mutable std::promise<Number> promise; // oneTBB calls tasks as const.
            void operator()() const { promise.set_value(function()); }
        } task{function, {}};
        std::future<Number> future = task.promise.get_future();
        this->post(std::move(task));
        return future;
    }
};

/// For the algorithms, in which the caller is one of the `workers` threads.
class Team {
public:
    explicit Team(const Shape& shape) : arena_(shape.workers - 1, 1) {}

    template <class Function>
    void within(Function function) {
        arena_->execute(function);
    }
    template <class Function>
    void run(Function function) {
        within(function);
    }

private:
    Arena arena_;
};

template <class Partitioner>
struct Loops : Team {
    using Team::Team;

    template <class Body>
    auto loop(std::size_t size, Body body) {
        return [this, size, body] {
            const auto chunk = [&body](const tbb::blocked_range<std::size_t>& range) {
                for (std::size_t index = range.begin(), end = range.end(); index != end; ++index) {
                    body(index);
                }
            };
            tbb::parallel_for(tbb::blocked_range<std::size_t>(0, size), chunk, partitioner);
        };
    }

    Partitioner partitioner;
};

struct GroupForks : Team {
    using Team::Team;

    template <class Forked, class Inline>
    static void fork_join(Forked forked, Inline in_line) {
        tbb::task_group group;
        group.run(forked);
        in_line();
        group.wait();
    }
};

struct InvokeForks : Team {
    using Team::Team;

    template <class Forked, class Inline>
    static void fork_join(Forked forked, Inline in_line) {
        tbb::parallel_invoke(forked, in_line);
    }
};

/// The source is part of the first filter and the sink part of the third, which spares it two filters.
template <bool ordered>
class Stages {
public:
    explicit Stages(const Shape& shape)
        : team_(shape), tokens_(4 * static_cast<std::size_t>(shape.workers)) {}

    void run(Number count, Sink<ordered>& sink) {
        using Mode = tbb::filter_mode;
        Number made = 0;
        const auto first = [&](tbb::flow_control& control) {
            if (made == count) {
                control.stop();
            }
            return next_stage(made < count ? ++made : 0);
        };
        const auto second = [](Number number) { return next_stage(number); };
        const auto third = [&](Number number) { sink(next_stage(number)); };
        team_.within([&] {
            tbb::parallel_pipeline(
                tokens_,
                tbb::make_filter<void, Number>(ordered ? Mode::serial_in_order : Mode::serial_out_of_order,
                                               first) &
                    tbb::make_filter<Number, Number>(Mode::parallel, second) &
                    tbb::make_filter<Number, void>(ordered ? Mode::serial_in_order : Mode::parallel, third));
        });
    }

private:
    Team team_;
    std::size_t tokens_;
};

template <std::size_t TokensPerWorker>
class Program {
public:
    explicit Program(const Shape& shape) : team_(shape), shape_(shape) {}

    void run(Number count, RecordSink& sink) {
        using Mode = tbb::filter_mode;
        const auto make = [&, made = std::make_shared<Number>()](tbb::flow_control& control) {
            return *made < count ? make_record(shape_, ++*made) : (control.stop(), Record());
        };
        const auto changed = [] {
            return tbb::make_filter<Record, Record>(Mode::parallel,
                                                    [](Record record) { return change(std::move(record)); });
        };
        team_.within([&] {
            tbb::parallel_pipeline(
                TokensPerWorker * static_cast<std::size_t>(shape_.workers),
                tbb::make_filter<void, Record>(Mode::serial_in_order, make) & changed() & changed() &
                    changed() &
                    tbb::make_filter<Record, void>(Mode::serial_in_order,
                                                   [&](const Record& record) { sink(record); }));
        });
    }

private:
    Team team_;
    Shape shape_;
};

/// A flow graph whose later nodes are lightweight, and so run on the thread of the one before.
class FiveStages {
public:
    FiveStages(const Shape& /*shape*/, std::function<void(Number)> last)
        : first_(graph_, tbb::flow::unlimited, step),
          last_(graph_, tbb::flow::unlimited,
                [last = std::move(last)](Number number) noexcept { return last(number), number; }) {
        tbb::flow::sender<Number>* before = &first_;
        for (int middle = 0; middle < 3; ++middle) {
            tbb::flow::make_edge(*before, middle_.emplace_back(graph_, tbb::flow::unlimited, step));
            before = &middle_.back();
        }
        tbb::flow::make_edge(*before, last_);
    }

    void send(Number number) { first_.try_put(number); }
    void wait() { graph_.wait_for_all(); }

private:
    using Light = tbb::flow::function_node<Number, Number, tbb::flow::lightweight>;
    static constexpr auto step = [](Number number) noexcept { return next_stage(number); };

    tbb::flow::graph graph_;
    tbb::flow::function_node<Number, Number> first_;
    std::deque<Light> middle_;
    Light last_;
};

/// A task group for each queue. The caller runs tasks while it waits.
class ManyGroups : public Team {
public:
    ManyGroups(const Shape& shape, Consume work) : Team(shape), work_(work), groups_(shape.keys) {}

    void send(std::size_t queue, Number item) {
        groups_[queue].run([this, item] { work_(item); });
    }
    void wait(std::size_t queue) { groups_[queue].wait(); }

private:
    Consume work_;
    std::deque<tbb::task_group> groups_;
};

template <class Item>
class BoundedChannel {
public:
    using Sender = PlainEnd<BoundedChannel, Item>;
    using Taker = Sender;

    explicit BoundedChannel(const Shape& shape) { queue_.set_capacity(shape.capacity); }
    void send(Item&& item) { queue_.push(std::move(item)); }
    void take(Item& item) { queue_.pop(item); }

private:
    tbb::concurrent_bounded_queue<Item> queue_;
};

/// Each item is pushed on a priority queue, and gets a task that runs whichever is then the most urgent.
template <class Item, class Work>
class PriorityPool {
public:
    PriorityPool(const Shape& shape, Work work) : work_(std::move(work)), group_(shape) {}

    template <class Function>
    void feed(Function function) {
        group_.within([&] { function(*this); });
    }
    void send(Item&& item) {
        queue_.push(std::move(item));
        group_.post([this] {
            if (Item next{}; queue_.try_pop(next)) {
                work_(next);
            }
        });
    }
    void wait() { group_.wait(); }

private:
    Work work_;
    tbb::concurrent_priority_queue<Item, Scrambled> queue_;
    Group group_;
};

template <class Item, class Work>
using GroupPool = ClosurePool<Group, Item, Work>;
template <class Item, class Work>
using EnqueuePool = ClosurePool<Enqueue, Item, Work>;
template <class Item, class Work>
using BoundedPool = ThreadedPool<BoundedChannel<Item>, Item, Work>;

const Registration registration([] {
    enter_pool<GroupPool>("oneTBB/group");
    enter_pool<EnqueuePool>("oneTBB/enqueue");
    enter("bounded-stream", "oneTBB/queue", stream<BoundedPool>);
    enter("priority-stream", "oneTBB/priority", stream<PriorityPool>);
    enter_post_loads<Group>("oneTBB/group");
    enter_post_loads<Enqueue>("oneTBB/enqueue");
    enter("futures", "oneTBB/group", futures<WithFutures<Group>>);
    enter("futures", "oneTBB/enqueue", futures<WithFutures<Enqueue>>);
    enter_loop_loads<Loops<tbb::auto_partitioner>>("oneTBB/auto");
    enter_loop_loads<Loops<tbb::static_partitioner>>("oneTBB/static");
    enter_loop_loads<Loops<tbb::affinity_partitioner>>("oneTBB/affinity");
    enter("fork-join", "oneTBB/group", fork_join<GroupForks>);
    enter("fork-join", "oneTBB/invoke", fork_join<InvokeForks>);
    enter_stage_loads<Stages>("oneTBB");
    enter_record_loads<Program<2>>("oneTBB/2");
    enter_record_loads<Program<16>>("oneTBB/16");
    enter("idle-stages", "oneTBB", idle_stages<FiveStages>);
    enter_many_queues<ManyGroups>("oneTBB");
});

} // namespace
} // namespace bench
