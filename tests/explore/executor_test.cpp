#include "explore.hpp"

#include <executor/eager.hpp>
#include <queuemgr/executor.hpp>
#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

namespace qm = queuemgr;
using namespace std::chrono_literals;
using explore::require;

namespace {

qm::Options one_or_two_threads() { return {.max_threads = 1 + explore::choose(2)}; }

int one() {
    explore::point();
    return 1;
}

int plus_one(int number) { return number + 1; }

int leaves(qm::Executor& executor, int depth) {
    if (depth == 0) {
        return one();
    }
    int left = 0;
    qm::TaskGroup group(executor);
    group.run([&] { left = leaves(executor, depth - 1); });
    const int right = leaves(executor, depth - 1);
    group.wait();
    return left + right;
}

Eager hop_and_await(qm::Executor& executor, int& ends) {
    try {
        co_await executor.schedule();
        require(co_await executor.submit(one) == 1, "the value arrives");
        ++ends;
    } catch (const std::exception&) {
        ++ends;
    }
}

} // namespace

TEST_CASE("tasks in a lane wake other workers", "[explore]") {
    explore::check([] {
        explore::Latch all(3);
        qm::Executor executor({.max_threads = 3, .capacity = explore::choose(2)});
        executor.post([&] {
            executor.post([&] { all.arrive_and_wait(); });
            executor.post([&] { all.arrive_and_wait(); });
            all.arrive_and_wait();
        });
        executor.wait();
        require(executor.stats().done == 3, "wait sees tasks in lanes");
    });
}

TEST_CASE("fork and join, while workers come and go", "[explore]") {
    explore::check({.patience = 200ms, .failed_starts = 1}, [] {
        qm::Executor executor({.max_threads = 2});
        auto total = executor.submit(leaves, std::ref(executor), 2);
        executor.resize({.max_threads = 1 + explore::choose(3)});
        require(total.get() == 4, "every fork is joined");
    });
}

TEST_CASE("a group made by a task is waited for elsewhere", "[explore]") {
    explore::check([] {
        int count = 0;
        qm::Executor executor(one_or_two_threads());
        const auto make = [&] {
            auto made = std::make_unique<qm::TaskGroup>(executor);
            made->run([&count, &same = *made] { same.run([&count] { ++count; }); });
            return made;
        };
        executor.submit(make).get()->wait();
        require(count == 1, "wait sees a task that a task added");
    });
}

TEST_CASE("a future meets its continuation, its end, or its executor's", "[explore]") {
    explore::check([] {
        auto executor = std::make_unique<qm::Executor>(one_or_two_threads());
        static_cast<void>(executor->submit(one));
        auto both = qm::when_all(executor->submit(one).then(plus_one), executor->submit(one));
        const explore::Task owner([&] { executor.reset(); });
        require(both.get() == std::tuple(2, 1), "the values arrive");
    });
}

TEST_CASE("on one worker, tasks that wait never let two run at once", "[explore]") {
    explore::check({.patience = 10ms}, [] {
        std::atomic<int> running = 0;
        explore::Latch later;
        qm::Executor other({.max_threads = 1});
        qm::Executor executor({.max_threads = 1});
        const auto work = [&] {
            require(running.fetch_add(1, std::memory_order_relaxed) == 0, "one task runs at a time");
            explore::point();
            running.fetch_sub(1, std::memory_order_relaxed);
        };
        auto gate = qm::when_all(executor.submit(one), other.submit([&] { later.wait(); }));
        auto first = executor.submit([&] {
            gate.wait();
            work();
        });
        auto second = executor.submit([&] {
            first.get();
            work();
        });
        executor.post(work);
        later.arrive();
        second.get();
    });
}

TEST_CASE("a loop covers its indices once, and returns after the last", "[explore]") {
    explore::check([] {
        qm::Executor executor({.max_threads = 3});
        const auto loop = [&] {
            std::array<int, 12> visits{};
            qm::parallel_for(executor, visits, [](int& visit) { visit += one(); });
            require(std::ranges::count(visits, 1) == 12, "each index is visited once");
        };
        explore::choose(2) == 0 ? loop() : executor.submit(loop).get();
    });
}

TEST_CASE("a coroutine ends once, whenever its executor discards", "[explore]") {
    explore::check([] {
        int ends = 0;
        qm::Executor executor(one_or_two_threads());
        hop_and_await(executor, ends);
        executor.shutdown(qm::Shutdown::discard);
        require(ends == 1, "the coroutine has ended");
    });
}

TEST_CASE("a task goes on though its replacement is blocked on it", "[explore]") {
    explore::check({.patience = 10ms}, [] {
        explore::Latch child_runs;
        explore::Latch child_may_end;
        explore::Latch unlocked;
        qm::Executor executor({.max_threads = 2});
        auto child = executor.submit([&] {
            child_runs.arrive();
            child_may_end.wait();
        });
        child_runs.wait();
        executor.post([&] {
            child.get();
            unlocked.arrive();
        });
        for (int rival = 0; rival < 2; ++rival) {
            executor.post([&] {
                child_may_end.arrive();
                unlocked.wait();
            });
        }
        executor.wait();
    });
}

TEST_CASE("a worker finds the task that it waits for, wherever that is", "[explore]") {
    explore::check({.patience = 10ms}, [] {
        std::stop_source unused;
        qm::Executor executor(one_or_two_threads());
        qm::Future<int> outside;
        executor.pause();
        auto total = executor.submit([&] {
            const qm::TaskOptions options{.priority = static_cast<int>(explore::choose(3)) - 1,
                                          .stop_token = unused.get_token(),
                                          .delay = explore::choose(2) * 1ms};
            return qm::when_all(executor.submit(options, one).then(plus_one), outside.then(plus_one)).get();
        });
        outside = executor.submit(one);
        executor.resume();
        require(total.get() == std::tuple(2, 2), "both chains end");
    });
}
