#include "fixtures.hpp"

#include <queuemgr/executor.hpp>

#include <atomic>

namespace {

int fibonacci(qm::Executor& executor, int n) {
    if (n < 2) {
        return n;
    }
    int left = 0;
    qm::TaskGroup group(executor);
    group.run([&] { left = fibonacci(executor, n - 1); });
    const int right = fibonacci(executor, n - 2);
    group.wait();
    return left + right;
}

} // namespace

TEST_CASE("Executors on one scheduler fork, join and wait for each other") {
    const qm::Scheduler workers({.max_threads = GENERATE(1, 3)});
    qm::Executor inner(qm::Shared{workers});
    qm::Executor outer({.max_threads = GENERATE(1, 4)}, qm::Shared{workers});
    auto sum = outer.submit([&] {
        auto other = inner.submit([&] { return fibonacci(inner, 12); });
        return fibonacci(outer, 12) + other.get();
    });
    CHECK(sum.get() == 288);
}

TEST_CASE("A queue's items may run loops on an executor that shares their workers") {
    const qm::Scheduler workers({.max_threads = 2});
    qm::Executor executor(qm::Shared{workers});
    SharedTwoWay queue([&](int count) { return qm::parallel_reduce(executor, 0, count, 0, std::plus()); },
                       qm::Shared{workers});
    CHECK(values(queue.map(Ints{10, 1000, 3})) == Ints{45, 499'500, 3});
}

TEST_CASE("A task that waits for a delayed one leaves its place in a shared executor") {
    const qm::Scheduler workers({.max_threads = 1});
    qm::Executor executor({.max_threads = 2}, qm::Shared{workers});
    std::stop_source stop;
    const auto wait_long = [&] {
        executor.submit({.stop_token = stop.get_token(), .delay = 1h}, [] {}).wait();
    };
    executor.post(wait_long);
    executor.post(wait_long);
    CHECK(executor.submit([] {}).wait_for(patience));
    stop.request_stop();
}

TEST_CASE("A future outlives its shared executor and the scheduler") {
    qm::Future<int> future = qm::Executor(qm::Shared{qm::Scheduler()}).submit([] { return 7; });
    CHECK(future.get() == 7);
}

TEST_CASE("A task that keeps running its own children holds up no other queue") {
    const qm::Scheduler workers({.max_threads = 1});
    std::atomic<bool> served = false;
    qm::Executor executor({.max_threads = 1}, qm::Shared{workers});
    SharedOneWay neighbour([&](int /*item*/) { served = true; }, qm::Shared{workers});
    auto in_time = executor.submit([&] {
        neighbour.send(0);
        const auto deadline = std::chrono::steady_clock::now() + patience;
        while (!served && std::chrono::steady_clock::now() < deadline) {
            executor.submit([] {}).get();
        }
        return served.load();
    });
    CHECK(in_time.get());
}
