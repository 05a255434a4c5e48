#include "child.hpp"

#ifdef CAN_FORK

#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/queuemgr.hpp>

#include <support/catch.hpp>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

namespace qm = queuemgr;

namespace {

using Numbers = qm::Queue<int, int>;

int twice(int number) { return 2 * number; }

std::vector<int> sorted_results(Numbers& queue) {
    std::vector<int> values;
    for (auto& result : queue.collect()) {
        values.push_back(result.value());
    }
    std::ranges::sort(values);
    return values;
}

/// What a child should find: nothing of the parent's, a queue that works, and a destructor that returns.
bool is_fresh(std::optional<Numbers>& queue) {
    const auto stats = queue->stats();
    const bool empty = stats.pending == 0 && stats.busy == 0 && stats.ready == 0 && !queue->try_receive();
    queue->send(10);
    queue->send(11);
    const bool works = sorted_results(*queue) == std::vector{20, 22};
    queue.reset();
    return empty && works;
}

/// Hands out `left` items and counts those that come back.
struct Countdown {
    std::optional<int> take() { return left > 0 ? std::optional(left--) : std::nullopt; }
    static void process(int& /*item*/) {}
    void give_back(int&& /*item*/) const { ++*returned; }

    int left = 0;
    int* returned = nullptr;
};

} // namespace

TEST_CASE("After a fork every live watch is told, in the child only") {
    using qm::detail::platform::ForkWatch;
    const ForkWatch::Handler count = [](void* calls) noexcept { ++*static_cast<int*>(calls); };
    int calls[3]{};
    const ForkWatch first(count, &calls[0]);
    auto second = std::make_unique<ForkWatch>(count, &calls[1]);
    const ForkWatch third(count, &calls[2]);
    second.reset();
    CHECK(holds_in_child([&] { return calls[0] == 1 && calls[1] == 0 && calls[2] == 1; }));
    CHECK(calls[0] + calls[1] + calls[2] == 0);
}

TEST_CASE("In a child, shared queues are empty and share fresh workers") {
    using SharedNumbers = qm::Queue<int, int, qm::Shared>;
    std::optional<qm::Scheduler> own(std::in_place, qm::Options{.max_threads = 1});
    const bool uses_own = GENERATE(false, true);
    const auto policy = [&] { return uses_own ? qm::Shared{own} : qm::Shared{}; };
    std::atomic<bool> stop = false;
    std::optional<SharedNumbers> idle(std::in_place, twice, policy());
    qm::Queue<int, void, qm::Shared> busy(
        [&](int item, qm::Context<int>& context) { stop ? void() : context.send(item); }, policy());
    busy.send(0, {.start_within = std::chrono::hours(1)});
    for (int round = 0; round < 10; ++round) {
        idle->send(round);
        CHECK(holds_in_child([&] {
            const bool empty = busy.stats().pending == 0 && !idle->try_receive();
            SharedNumbers made(twice, policy());
            made.send(1);
            idle->send(2);
            const bool works = made.receive()->value() == 2 && idle->receive()->value() == 4;
            idle.reset();
            own.reset();
            return empty && works;
        }));
    }
    stop = true;
}

TEST_CASE("A child's queue works though the parent's workers were idle") {
    const int min_threads = GENERATE(0, 2);
    std::optional<Numbers> queue(std::in_place, twice,
                                 qm::Options{.min_threads = min_threads, .max_threads = 2});
    queue->send(1);
    queue->wait();
    SECTION("used") {
        CHECK(holds_in_child([&] { return is_fresh(queue); }));
    }
    SECTION("only destroyed") {
        CHECK(holds_in_child([&] {
            queue.reset();
            return true;
        }));
    }
    SECTION("used, then forked again") {
        CHECK(holds_in_child([&] {
            queue->send(5);
            queue->wait();
            return holds_in_child([&] { return is_fresh(queue); }) &&
                   sorted_results(*queue) == std::vector{10};
        }));
    }
    CHECK(sorted_results(*queue) == std::vector{2});
}

TEST_CASE(
    "A child's queue starts empty, and the parent's running, waiting and finished items are untouched") {
    std::promise<void> entered;
    std::promise<void> release;
    const auto blocks_on_two = [&, gate = release.get_future().share()](int number) {
        if (number == 2) {
            entered.set_value();
            gate.wait();
        }
        return twice(number);
    };
    std::optional<Numbers> queue(std::in_place, blocks_on_two, qm::Options{.max_threads = 1, .capacity = 2});
    queue->send(1);
    queue->send(2);
    entered.get_future().wait();
    queue->send(3);
    queue->send(4, {.start_within = std::chrono::hours(1)});
    const bool fresh = holds_in_child([&] { return is_fresh(queue); });
    release.set_value();
    CHECK(fresh);
    CHECK(sorted_results(*queue) == std::vector{2, 4, 6, 8});
}

TEST_CASE("An item may fork, and its child finds the queue empty and working") {
    std::optional<Numbers> queue;
    const auto forks_on_one = [&](int number) {
        return number != 1 || holds_in_child([&] { return is_fresh(queue); }) ? twice(number) : -1;
    };
    queue.emplace(forks_on_one, qm::Options{.max_threads = 1});
    queue->send(1);
    queue->send(2);
    CHECK(sorted_results(*queue) == std::vector{2, 4});
}

TEST_CASE("A child's pool works on its copy of the source") {
    int returned = 0;
    std::optional<qm::ThreadPool<Countdown>> pool(std::in_place, Countdown{.left = 0, .returned = &returned});
    const auto run_three = [&] {
        pool->update([](Countdown& source) { source.left = 3; });
        pool->signal(3);
        pool->wait();
    };
    run_three();
    CHECK(holds_in_child([&] {
        run_three();
        pool.reset();
        return returned == 6;
    }));
    CHECK(returned == 3);
}

// AddressSanitizer's allocator may be left locked by a fork among busy threads, whatever the library does.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("A child's queue works whichever locks the parent's threads held") {
    std::optional<Numbers> queue(std::in_place, twice, qm::Options{.max_threads = 2});
    const std::jthread traffic([&queue](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            const Numbers short_lived(twice);
            for (int number = 0; number < 100; ++number) {
                queue->send(number);
            }
            sorted_results(*queue);
        }
    });
    for (int round = 0; round < 50; ++round) {
        REQUIRE(holds_in_child([&] { return is_fresh(queue); }));
    }
}
#endif

#endif
