// When a batch that is not full goes, with nobody waiting for the queue.

#include <support/queues.hpp>

#include <atomic>
#include <span>

namespace {

auto counting_batch(std::atomic<int>& done, const qm::BatchLimits& limits) {
    return qm::Batch{[&done](std::span<int> items) { done += static_cast<int>(items.size()); }, limits};
}

} // namespace

TEST_CASE("Batch: age counts from an item's arrival, also behind others with its key") {
    constexpr int count = 2000; // A wait for each would outlast the patience.
    std::atomic<int> done = 0;
    auto queue = qm::make_queue<int>(counting_batch(done, {.max_age = 100ms}),
                                     qm::Keyed{[](int item) { return item % 2; }});
    queue.send_all(first(count));
    CHECK(eventually([&] { return done == count; }));
}

TEST_CASE("Batch: a full queue flushes, though no sender waits") {
    std::atomic<int> done = 0;
    const qm::Options options = GENERATE(qm::Options{.capacity = 4},
                                         qm::Options{.capacity = 4, .overflow = qm::Overflow::drop_oldest},
                                         qm::Options{.max_outstanding = 4});
    auto queue = qm::make_queue<int>(counting_batch(done, {.max_age = 1h}), options);
    for (int item = 0; item < 4; ++item) {
        CHECK(done == 0);
        CHECK(queue.try_send(item) == qm::SendStatus::accepted);
    }
    CHECK(eventually([&] { return done == 4; }));
}
