#include <queuemgr/container/shedding.hpp>
#include <queuemgr/queuemgr.hpp>

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <thread>
#include <vector>

namespace qm = queuemgr;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;
using Numbers = std::vector<int>;

namespace {

/// Any backlog that has stood for a moment is too old for this one.
template <class Inner = qm::Sequence<>>
const qm::Shedding<Inner> impatient{.target = 1ns, .interval = 0s};

void let_time_pass() { std::this_thread::sleep_for(2ms); }

/// Never changes the size of the pool, and reports its samples.
struct Sampler {
    std::atomic<std::uint64_t>* completed = nullptr;

    [[nodiscard]] int load_balance(const qm::Load& load) const {
        if (load.sample && completed != nullptr) {
            *completed = load.sample->completed;
        }
        return 0;
    }

    static std::chrono::nanoseconds period() { return 1ms; }
};

using Queue = qm::Queue<int, int, qm::Shedding<>, Sampler>;

int same(int number) { return number; }

struct Outcomes {
    Numbers done;
    Numbers dropped;
};

Outcomes run_backlog(Queue& queue, const Numbers& numbers) {
    queue.pause();
    queue.send_all(numbers);
    let_time_pass();
    queue.resume();
    Outcomes outcomes;
    for (auto& result : queue.collect()) {
        if (result.ok()) {
            outcomes.done.push_back(result.value());
        } else if (result.outcome() == qm::Outcome::dropped) {
            outcomes.dropped.push_back(result.item());
        }
    }
    return outcomes;
}

template <class Inner>
using EntryFor = qm::Entry<int, qm::StampOf<Inner>>;

template <class Inner>
void fill(auto& container, const Numbers& numbers) {
    for (const int number : numbers) {
        container.push(EntryFor<Inner>(std::in_place, +number));
    }
}

/// As `run_backlog`, on the bare container.
template <class Inner>
Outcomes pop_backlog(const Numbers& numbers) {
    auto container = qm::make_container<EntryFor<Inner>>(impatient<Inner>);
    fill<Inner>(container, numbers);
    let_time_pass();
    Outcomes outcomes;
    while (!container.empty()) {
        const auto entry = container.pop();
        (entry.options().dropped() ? outcomes.dropped : outcomes.done).push_back(entry.item());
    }
    CHECK(container.size() == 0);
    return outcomes;
}

struct Parity {
    int operator()(int number) const { return number % 2; }
};

} // namespace

TEST_CASE("every shed item comes back dropped, oldest first") {
    Queue queue(same, {.max_threads = 1}, impatient<>);
    const Outcomes outcomes = run_backlog(queue, {1, 2, 3, 4});
    CHECK(outcomes.dropped == Numbers{1, 2, 3});
    CHECK(outcomes.done == Numbers{4});
    CHECK(queue.stats().dropped == 3);
}

TEST_CASE("a burst that drains within the interval loses nothing, however late") {
    Queue queue(same, {.max_threads = 1},
                qm::Shedding<>{.target = 1ns, .interval = std::chrono::hours::max()});
    CHECK(run_backlog(queue, {1, 2, 3, 4}).done == Numbers{1, 2, 3, 4});
}

TEST_CASE("cancelled and overflowing items leave a shedding queue's backlog") {
    Queue queue(same, {.max_threads = 1, .capacity = 3, .overflow = qm::Overflow::drop_oldest}, impatient<>);
    queue.pause();
    queue.send_all(Numbers{1, 2, 3, 4});
    CHECK(queue.cancel_if([](int number) { return number > 2; }) == Numbers{3, 4});
    const Outcomes outcomes = run_backlog(queue, {});
    CHECK(outcomes.dropped == Numbers{1});
    CHECK(outcomes.done == Numbers{2}); // Spared as the last item, so the count was right.
}

TEST_CASE("a balancer does not mistake shed items for throughput") {
    std::atomic<std::uint64_t> completed = 0;
    Gate sampled;
    const auto work = [&](int number) {
        if (number == 4) {
            throw std::runtime_error("a failure is work too");
        }
        sampled.pass();
        return number;
    };
    Queue queue(work, {.max_threads = 1}, impatient<>, Sampler{&completed});
    CHECK(run_backlog(queue, {1, 2, 3, 4}).dropped.size() == 3);
    queue.send(5);
    CHECK(eventually([&] { return completed > 0; }));
    CHECK(completed == 1);
    sampled.open();
}

TEST_CASE("Shedding gives up what its inner container values least") {
    CHECK(pop_backlog<qm::Fifo>({2, 3, 1}).dropped == Numbers{2, 3});
    CHECK(pop_backlog<qm::Lifo>({2, 3, 1}).dropped == Numbers{2, 3});
    CHECK(pop_backlog<qm::Priority<>>({2, 3, 1}).dropped == Numbers{1, 2});
}

TEST_CASE("Shedding around Keyed still runs one item of a key at a time") {
    const qm::Shedding policy{.target = 1h, .inner = qm::Keyed{Parity()}};
    auto container = qm::make_container<EntryFor<qm::Keyed<Parity>>>(policy);
    fill<qm::Keyed<Parity>>(container, {2, 4, 1});
    CHECK(container.ready() == 2);
    const auto first = container.pop();
    CHECK(container.pop().item() == 1);
    CHECK(container.empty());
    container.finished(first.stamp());
    CHECK(container.pop().item() == 4);
}

TEST_CASE("Shedding refuses settings that make no sense") {
    CHECK_THROWS_WITH(Queue(same, qm::Shedding{.target = 0s}), ContainsSubstring("target"));
    CHECK_THROWS_WITH(Queue(same, qm::Shedding<>{.target = -1s}), ContainsSubstring("target"));
    CHECK_THROWS_WITH(Queue(same, qm::Shedding<>{.interval = -1s}), ContainsSubstring("interval"));
}
