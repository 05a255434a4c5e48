#include "loads/many_queues.hpp"
#include "loads/throughput.hpp"
#include "ours/adapters.hpp"

#include <queuemgr/scheduler.hpp>

#include <deque>

namespace bench {
namespace {

class SharedQueues {
public:
    SharedQueues(const Shape& shape, Consume work) : workers_({.max_threads = shape.workers}) {
        while (queues_.size() < shape.keys) {
            queues_.emplace_back(work, qm::Shared{workers_});
        }
    }

    static void within(const auto& function) { function(); }
    void send(std::size_t queue, Number item) { queues_[queue].send(item); }
    void wait(std::size_t queue) { queues_[queue].wait(); }

private:
    qm::Scheduler workers_;
    std::deque<qm::QueueMgr<Number, qm::Fifo, qm::Shared, qm::OnDemand, qm::Call<Consume>>> queues_;
};

const Registration registration([] {
    enter_many_queues<SharedQueues>("queuemgr");
    enter("shared-stream", "queuemgr", stream<With<qm::Shared>::Pool>);

    constexpr Shape many{.count = 24'000, .work_ns = 1000, .window = 10, .keys = 24};
    constexpr Target four_fifths = within_percent(25);
    add_row({"many-queues", "24 shared queues, each given 10 items of 1 µs, then awaited", "many-queues",
             many, four_fifths});
    add_row({"many-queues-in-turn", "The same, each awaited before the next is given any",
             "many-queues-in-turn", many, four_fifths});
    add_row({.name = "shared-stream",
             .title = "Stream on a shared scheduler",
             .load = "shared-stream",
             .target = times_faster(5),
             .beside = "stream"});
});

} // namespace
} // namespace bench
