#include "loads/stages.hpp"

#include <queuemgr/pipeline.hpp>
#include <queuemgr/ready_fd.hpp>

#include <ranges>

#ifdef BENCH_HAS_LIBUV
#include <uv.h>
#endif

namespace bench {
namespace {

namespace qm = queuemgr;

constexpr auto step = [](Number number) { return next_stage(number); };

qm::Options stage_options(const Shape& shape) {
    return {.max_threads = shape.workers,
            .capacity = shape.capacity != 0 ? qm::Count(shape.capacity) : qm::Count()};
}

template <bool ordered>
class Stages;

template <>
class Stages<false> {
public:
    explicit Stages(const Shape& shape)
        : pipeline_(qm::stage(step, stage_options(shape)), qm::stage(step, stage_options(shape)),
                    qm::stage([this](Number number) { (*sink_)(step(number)); }, stage_options(shape))) {}

    void run(Number count, Sink<false>& sink) {
        sink_ = &sink;
        for (Number number = 1; number <= count; ++number) {
            pipeline_.send(number);
        }
        pipeline_.wait();
    }

private:
    Sink<false>* sink_ = nullptr;
    qm::Pipeline<Number> pipeline_;
};

template <>
class Stages<true> {
public:
    explicit Stages(const Shape& shape)
        : pipeline_(qm::stage(step, stage_options(shape)), qm::stage(step, stage_options(shape)),
                    qm::stage(step, stage_options(shape))) {}

    void run(Number count, Sink<true>& sink) {
        for (const auto& result : pipeline_.map(std::views::iota(Number{1}, count + 1))) {
            sink(result.value());
        }
    }

private:
    qm::Pipeline<Number, Number> pipeline_;
};

#ifdef BENCH_HAS_LIBUV

struct Reply {
    Number operator()(Number number) const { return reply_to(number); }
};

class Loop {
public:
    explicit Loop(const Shape& shape)
        : queue_(qm::make_queue<Number>(Reply(),
                                        {.max_threads = shape.workers, .on_ready = ready_.notifier()})) {
        uv_loop_init(&loop_);
        uv_poll_init(&loop_, &poll_, ready_.fd());
        poll_.data = this;
        uv_poll_start(&poll_, UV_READABLE, [](uv_poll_t* poll, int /*status*/, int /*events*/) {
            static_cast<Loop*>(poll->data)->take_replies();
        });
    }
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;

    ~Loop() {
        uv_close(reinterpret_cast<uv_handle_t*>(&poll_), nullptr);
        uv_run(&loop_, UV_RUN_DEFAULT);
        uv_loop_close(&loop_);
    }

    void run(Traffic& traffic) {
        traffic_ = &traffic;
        top_up();
        while (!traffic.done()) {
            uv_run(&loop_, UV_RUN_ONCE);
        }
    }

private:
    void top_up() {
        traffic_->top_up([this](Number number) { queue_.send(number); });
    }

    void take_replies() {
        ready_.drain(queue_, [this](const auto& result) { traffic_->receive(result.value()); });
        top_up();
    }

    qm::ReadyFd ready_;
    decltype(qm::make_queue<Number>(Reply())) queue_;
    uv_loop_t loop_{};
    uv_poll_t poll_{};
    Traffic* traffic_ = nullptr;
};

#endif

const Registration registration([] {
    enter_stage_loads<Stages>("queuemgr");
#ifdef BENCH_HAS_LIBUV
    enter("event-loop", "queuemgr", event_loop<Loop>);
#endif
});

} // namespace
} // namespace bench
