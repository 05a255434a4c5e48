// A wait inside a task: that it ends, is not late, and takes bounded time, stack and threads.

#include "fixtures.hpp"

#include <support/queues.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <mutex>
#include <random>
#include <stop_token>
#include <thread>
#include <vector>

namespace {

/// Calls `at_bottom` with about `kib` KiB of stack in use.
template <class AtBottom>
[[gnu::noinline]] int with_stack_used(int kib, const AtBottom& at_bottom) {
    std::array<char, 16384> frame{};
    char* volatile escaped = frame.data();
    return (kib <= 16 ? at_bottom() : with_stack_used(kib - 16, at_bottom)) + *escaped;
}

} // namespace

TEST_CASE("a task whose wait is over goes on, though every place is taken by tasks that need its lock") {
    Gate child_runs;
    Gate rivals;
    std::mutex lock;
    qm::Executor executor({.max_threads = 2});
    const Gate::Guard guard(child_runs);
    auto child = executor.submit([&] { child_runs.pass(); });
    REQUIRE(child_runs.reached_by(1));
    executor.post([&] {
        const std::lock_guard held(lock);
        for (int rival = 0; rival < 4; ++rival) {
            executor.post([&] {
                rivals.meet(1);
                const std::lock_guard wanted(lock);
            });
        }
        child.get();
    });
    REQUIRE(rivals.reached_by(1));
    child_runs.open();
    CHECK(executor.wait_for(patience));
}

TEST_CASE("on one worker, no other task runs while one waits") {
    std::atomic<bool> other_ran = false;
    qm::Executor executor({.max_threads = 1});
    const auto waits = [&] {
        executor.post([&] { other_ran = true; });
        executor.submit({.delay = 5ms}, one).wait();
        return other_ran.load();
    };
    CHECK_FALSE(executor.submit(waits).get());
    CHECK(executor.stats().threads_started == 1);
}

TEST_CASE("wait_for is not late for a child that another worker can run, nor for an unrelated task") {
    Gate gate;
    qm::Executor executor({.max_threads = 2});
    const Gate::Guard guard(gate);
    const int unrelated = GENERATE(0, 3);
    auto timed_out = executor.submit([&] {
        for (int task = 0; task < unrelated; ++task) {
            executor.post([&] { gate.pass(); });
        }
        return !executor.submit([&] { gate.pass(); }).wait_for(5ms);
    });
    REQUIRE(timed_out.wait_for(patience));
    CHECK(timed_out.get());
}

TEST_CASE("tasks that poll with wait_for all end, however many there are") {
    qm::Executor executor({.max_threads = GENERATE(1, 2)});
    executor.pause();
    for (int task = 0; task < 60; ++task) {
        executor.post([&] {
            for (const auto child = executor.submit({.priority = -1}, one); !child.wait_for(1ms);) {
            }
        });
    }
    executor.resume();
    CHECK(executor.wait_for(patience));
}

TEST_CASE("a wait runs its child ahead of the backlog, whatever the child's options and chain") {
    const std::stop_source unused;
    const std::array<qm::TaskOptions, 5> all_options{
        {{}, {.priority = -1}, {.start_within = 1h}, {.stop_token = unused.get_token()}, {.delay = 1ms}}};
    const qm::TaskOptions& options = all_options.at(GENERATE(0U, 1U, 2U, 3U, 4U));
    const int links = GENERATE(0, 100);
    int backlog_done = 0;
    qm::Executor executor({.max_threads = 1});
    executor.pause();
    auto overtaken = executor.submit([&] {
        auto chain = executor.submit(options, one);
        for (int link = 0; link < links; ++link) {
            chain = chain.then(plus_one);
        }
        return chain.get() == links + 1 ? backlog_done : -1;
    });
    for (int task = 0; task < 1000; ++task) {
        executor.post([&] { ++backlog_done; });
    }
    executor.resume();
    CHECK(overtaken.get() == 0);
}

// A search of the backlog or the chain for each step would take these billions of steps, far beyond the
// patience.
TEST_CASE("waits take no longer in a long backlog, or for a long chain") {
    constexpr int count = 50'000;
    std::vector<qm::Future<int>> futures;
    qm::Executor executor({.max_threads = 1});
    const auto fill = [&] {
        std::generate_n(std::back_inserter(futures), count, [&] { return executor.submit(one); });
        std::ranges::shuffle(futures, std::minstd_rand(1));
    };
    const bool from_outside = GENERATE(true, false);
    const bool chained = GENERATE(true, false);
    executor.pause();
    auto sum = executor.submit([&] {
        from_outside ? void() : fill();
        auto total = executor.submit([] { return 0; });
        int loose = 0;
        for (auto& future : futures) {
            if (chained) {
                total = qm::when_all(std::move(total), std::move(future)).then([](auto both) {
                    return std::get<0>(both) + std::get<1>(both);
                });
            } else {
                loose += future.get();
            }
        }
        return loose + total.get();
    });
    from_outside ? fill() : void();
    executor.resume();
    REQUIRE(sum.wait_for(4 * patience));
    CHECK(sum.get() == count);
}

TEST_CASE("a child has half a stack, however much its parent has used") {
    qm::Executor executor({.max_threads = 1}, qm::NativeThreads{.stack_size = std::size_t{4} << 20});
    const auto child = [] { return with_stack_used(1800, one); };
    const auto parent = [&] { return with_stack_used(2600, [&] { return executor.submit(child).get(); }); };
    CHECK(executor.submit(parent).get() == 1);
}

TEST_CASE("a wait on a deep stack lifts no limit on threads") {
    constexpr int most_waiting = 2 + 16;
    Gate waiting;
    std::stop_source stop;
    qm::Executor executor({.max_threads = 2}, qm::NativeThreads{.stack_size = std::size_t{4} << 20});
    const auto wait_for_stop = [&] {
        const auto distant = executor.submit({.stop_token = stop.get_token(), .delay = 1h}, one);
        waiting.meet(1);
        distant.wait();
        return 0;
    };
    executor.post([&] { with_stack_used(2600, wait_for_stop); });
    CHECK(waiting.reached_by(1));
    for (int task = 0; task < 100; ++task) {
        executor.post(wait_for_stop);
    }
    CHECK(waiting.reached_by(most_waiting));
    give_it_time();
    CHECK(waiting.arrived() == most_waiting);
    stop.request_stop();
}

TEST_CASE("a task may wait for a when_all that spans executors, in either order") {
    qm::Executor other({.max_threads = 1});
    qm::Executor executor({.max_threads = 1});
    const bool own_first = GENERATE(true, false);
    auto sum = executor.submit([&] {
        auto first = executor.submit({.delay = 1ms}, one).then(plus_one);
        auto second = other.submit(one);
        if (!own_first) {
            std::swap(first, second);
        }
        return qm::when_all(std::move(first), std::move(second))
            .then([](auto both) { return std::get<0>(both) + std::get<1>(both); })
            .get();
    });
    REQUIRE(sum.wait_for(patience));
    CHECK(sum.get() == 3);
}

TEST_CASE("a task does not wait for a group's task whose sender waits for room") {
    Gate gate;
    qm::Executor executor({.max_threads = 1, .capacity = 1});
    qm::TaskGroup group(executor);
    auto waiter = executor.submit([&] {
        gate.pass();
        group.wait();
    });
    CHECK(gate.reached_by(1));
    executor.post(nothing);
    const std::jthread sender([&] { group.run(nothing); });
    give_it_time();
    gate.open();
    CHECK(waiter.wait_for(patience));
}

TEST_CASE(
    "a task that has been replaced finds its child after a pause, though all other workers need its lock") {
    std::mutex lock;
    Gate waits;
    qm::Executor executor({.max_threads = 2});
    executor.post([&] {
        const std::lock_guard held(lock);
        executor.pause();
        for (int rival = 0; rival < 10; ++rival) {
            executor.post({.priority = 1}, [&] { const std::lock_guard wanted(lock); });
        }
        auto child = executor.submit(one);
        waits.meet(1);
        child.get();
    });
    CHECK(waits.reached_by(1));
    give_it_time();
    executor.resume();
    CHECK(executor.wait_for(patience));
}

TEST_CASE("a task that polls with wait_for ends, though all other workers need its lock") {
    std::mutex lock;
    qm::Executor executor({.max_threads = 2});
    executor.post([&] {
        const std::lock_guard held(lock);
        for (int rival = 0; rival < 4; ++rival) {
            executor.post([&] { const std::lock_guard wanted(lock); });
        }
        for (const auto child = executor.submit({.priority = -1}, one); !child.wait_for(20ms);) {
        }
    });
    CHECK(executor.wait_for(patience));
}
