#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/container/segmented_queue.hpp>

#include <support/queues.hpp>

#include <cstdint>
#include <deque>
#include <random>

namespace {

using TrackedEntry = qm::Entry<Tracked>;
using Segmented = qm::Fifo::Container<TrackedEntry>;

/// A segmented queue beside a deque, which holds what the first should.
class Twins {
public:
    void push(bool with_options) {
        const int id = next_id_++;
        TrackedEntry entry(std::in_place, Tracked(census_, id));
        if (with_options) {
            entry.options().set_deadline(deadline_of(id));
        }
        queue_.push(std::move(entry));
        expected_.emplace_back(id, with_options);
    }

    /// Returns whether each entry was the expected one, with its own options.
    [[nodiscard]] bool pop(std::size_t count) {
        bool right = true;
        for (; count > 0 && !expected_.empty(); --count) {
            right = queue_.can_pop() && mark_of(queue_.pop()) == expected_.front() && right;
            expected_.pop_front();
        }
        return right && agree();
    }

    template <class Predicate>
    [[nodiscard]] bool extract_if(Predicate matches) {
        std::deque<Mark> offered;
        queue_.extract_if([&](TrackedEntry& entry) {
            offered.push_back(mark_of(entry));
            return matches(entry.item().id());
        });
        const bool right = offered == expected_;
        std::erase_if(expected_, [&](const Mark& mark) { return matches(mark.first); });
        return right && agree();
    }

private:
    using Mark = std::pair<int, bool>;

    static qm::detail::TimePoint deadline_of(int id) {
        return qm::detail::TimePoint(std::chrono::seconds(id));
    }

    static Mark mark_of(const TrackedEntry& entry) {
        const int id = entry.item().id();
        const bool foreign = entry.options() && entry.options().deadline() != deadline_of(id);
        return {foreign ? -1 : id, static_cast<bool>(entry.options())};
    }

    [[nodiscard]] bool agree() {
        const std::size_t size = expected_.size();
        return queue_.size() == size && queue_.can_pop() == (size > 0) &&
               queue_.departed() == static_cast<std::size_t>(next_id_) - size &&
               census_.objects == static_cast<int>(size);
    }

    Census census_;
    Segmented queue_;
    std::deque<Mark> expected_;
    int next_id_ = 0;
};

} // namespace

// Segments hold a power of two of entries, and for an item of this size 128 or 256.
TEST_CASE("SegmentedQueue: extract_if works across segments, wherever the two ends stand") {
    const int terms_from = GENERATE(0, 256, 9999);
    for (const std::size_t popped : {0U, 1U, 255U, 256U}) {
        for (const int pushed : {0, 256, 257, 512, 700}) {
            for (const auto& [from, to] : {std::pair(0, 0), {0, 999}, {0, 300}, {256, 999}, {1, 511}}) {
                CAPTURE(terms_from, popped, pushed, from, to);
                Twins twins;
                for (const int id : first(pushed)) {
                    twins.push(id >= terms_from);
                }
                REQUIRE(twins.pop(popped));
                REQUIRE(twins.extract_if([low = from, high = to](int id) { return low <= id && id < high; }));
                for (int more = 0; more < 260; ++more) {
                    twins.push(false);
                }
                REQUIRE(twins.pop(SIZE_MAX));
            }
        }
    }
}

TEST_CASE("SegmentedQueue: random pushes, pops and extractions agree with a deque") {
    const unsigned seed = GENERATE(range(0U, 5U));
    CAPTURE(seed);
    std::mt19937 random(seed);
    Twins twins;
    for (int step = 0; step < 100; ++step) {
        const auto terms_every = 1 + random() % 600;
        for (auto count = random() % 400; count > 0; --count) {
            twins.push(random() % terms_every == 0);
        }
        REQUIRE(twins.pop(random() % 300));
        const auto every = static_cast<int>(1 + random() % 20);
        REQUIRE(twins.extract_if([every](int id) { return id % every == 0; }));
    }
}

TEST_CASE("SegmentedQueue: the destructor destroys what is left") {
    Census census;
    {
        qm::detail::SegmentedQueue<Tracked> queue;
        for (const int id : first(1000)) {
            queue.push(Tracked(census, id));
        }
        CHECK(queue.pop().id() == 0);
    }
    CHECK(census.empty());
}

TEST_CASE("SegmentedQueue: one thread pushes while another pops") {
    constexpr int count = 100'000;
    qm::detail::SegmentedQueue<int> queue;
    const std::jthread pusher([&] {
        for (int number = 0; number < count; ++number) {
            queue.push(int{number});
        }
    });
    Ints popped;
    while (popped.size() < count) {
        queue.can_pop() ? popped.push_back(queue.pop()) : std::this_thread::yield();
    }
    CHECK(popped == first(count));
}
