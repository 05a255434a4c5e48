#include "loads/programs.hpp"

#include "loads/stages.hpp"

#include <queuemgr/pipeline.hpp>

#include <functional>
#include <optional>

namespace bench {
namespace {

namespace qm = queuemgr;

constexpr auto changed = [](Record&& record) { return change(std::move(record)); };

/// With `Pulls`, the workers make the records, and else the caller.
template <bool Pulls>
class Program {
public:
    explicit Program(const Shape& shape)
        : shape_(shape),
          pipeline_({.ordered = true}, qm::stage(changed, {.max_threads = shape.workers}),
                    qm::stage(changed, {.max_threads = shape.workers}),
                    qm::stage(changed, {.max_threads = shape.workers}),
                    qm::stage([this](const Record& record) { (*sink_)(record); })) {}

    void run(Number count, RecordSink& sink) {
        sink_ = &sink;
        if constexpr (Pulls) {
            pipeline_.send_from([this, count, made = Number{0}]() mutable {
                return made < count ? std::optional(make_record(shape_, ++made)) : std::nullopt;
            });
        } else {
            for (Number number = 1; number <= count; ++number) {
                pipeline_.send(make_record(shape_, number));
            }
        }
        pipeline_.wait();
    }

private:
    Shape shape_;
    RecordSink* sink_ = nullptr;
    qm::Pipeline<Record> pipeline_;
};

class Loop {
public:
    explicit Loop(const Shape& shape) : shape_(shape) {}

    void run(Number count, RecordSink& sink) const {
        for (Number number = 1; number <= count; ++number) {
            sink(change(change(change(make_record(shape_, number)))));
        }
    }

private:
    Shape shape_;
};

constexpr auto step = [](Number number) { return next_stage(number); };

struct FiveStages : qm::Pipeline<Number> {
    FiveStages(const Shape& /*shape*/, std::function<void(Number)> last)
        : Pipeline(qm::stage(step), qm::stage(step), qm::stage(step), qm::stage(step),
                   qm::stage(std::move(last))) {}
};

const Registration registration([] {
    enter("records", "queuemgr", records<Program<true>>);
    enter("records-sent", "queuemgr", records<Program<false>>);
    enter("records-memory", "queuemgr", records_memory<Program<true>>);
    enter_record_loads<Loop>("loop");
    enter("idle-stages", "queuemgr", idle_stages<FiveStages>);
});

} // namespace
} // namespace bench
