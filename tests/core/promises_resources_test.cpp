// Promises 9 and 10: an idle queue, and a system that has no thread to give.

#include <support/captured_stderr.hpp>
#include <support/failing_threads.hpp>
#include <support/queues.hpp>
#include <support/usage.hpp>

#include <ranges>

TEST_CASE("Idle is free: no threads above the minimum after the timeout") {
    const std::size_t min_threads = GENERATE(0U, 2U);
    Gate gate;
    OneWay queue([&](int) { gate.meet(4); },
                 {.min_threads = min_threads, .max_threads = 4, .idle_timeout = 1ms});
    queue.send_all(first(4));
    queue.wait();
    CHECK(eventually([&] { return queue.stats().threads == min_threads; }));
    give_it_time();
    CHECK(queue.stats().threads == min_threads);
    CHECK(queue.stats().threads_retired == 4 - min_threads);
}

#ifdef __GLIBC__

namespace {

/// Whether there comes a time in which the process does next to nothing. The allowance is for the threads of
/// a sanitizer or an emulator; a thread that spins or polls uses many times as much, in every interval.
bool falls_quiet() {
    return eventually([] {
        const auto cpu_time = process_cpu_time();
        const long sleeps = process_sleeps();
        std::this_thread::sleep_for(100ms);
        return process_cpu_time() - cpu_time < 2ms && process_sleeps() - sleeps <= 3;
    });
}

} // namespace

TEST_CASE("Idle is free: no CPU and no timer wake-ups") {
    Gate gate;
    TwoWay queue(echo_holding(-1, gate), {.min_threads = 4, .max_threads = 8, .idle_timeout = 1ms});
    const Gate::Guard guard(gate);
    queue.send_all(first(1000), {.start_within = 1h});
    queue.send(0, {.delay = 1ms});
    queue.wait();
    SECTION("with nothing to do") { CHECK(falls_quiet()); }
    SECTION("while one item sleeps and a caller waits for it") {
        queue.send(-1);
        const std::jthread waiter([&] { queue.wait(); });
        CHECK(falls_quiet());
        gate.open();
    }
    SECTION("while items are paused or delayed") {
        queue.pause();
        queue.send(1, {.start_within = 1h});
        queue.send(2, {.delay = 1h});
        CHECK(falls_quiet());
        queue.shutdown(qm::Shutdown::discard);
    }
}

TEST_CASE("Idle is free: the timer retires too") {
    TwoWay queue(echo, {.idle_timeout = 1ms});
    std::jthread([] {}).join(); // A sanitizer starts a thread of its own with the first one.
    const auto threads = process_threads();
    queue.send(1, {.start_within = 1h, .delay = 1ms});
    CHECK(next_of(queue) == "1");
    CHECK(eventually([&] { return process_threads() <= threads; }));
}

TEST_CASE("Idle is free: burst memory is given back") {
    constexpr int burst = 300'000;
    TwoWay queue(echo, {.max_threads = 1});
    const auto before = heap_bytes();
    queue.pause();
    queue.send_all(std::views::iota(0, burst));
    CHECK(heap_bytes() - before >= burst * 4);
    queue.resume();
    queue.wait();
    CHECK(std::ranges::distance(queue.collect()) == burst);
    CHECK(heap_bytes() - before < 200'000);
}

#endif

using ShortOfThreads = qm::Queue<int, int, FailingThreads>;

TEST_CASE("A failed thread start loses nothing: it is reported, and retried by later calls") {
    CapturedStderr captured;
    std::atomic<int> failures = 5;
    ShortOfThreads queue(echo, {.max_threads = 2, .idle_timeout = 1ms}, FailingThreads{&failures});
    queue.send_all(first(3));
    Ints received;
    CHECK(eventually([&] {
        if (const auto result = queue.try_receive()) {
            received.push_back(result->value());
        }
        return received.size() == 3;
    }));
    CHECK(sorted(received) == first(3));
    queue.shutdown();
    CHECK(queue.stats().failed_starts == 5);
    CHECK_THAT(captured.finish(), ContainsSubstring("no thread to be had"));
}

TEST_CASE("A failed thread start loses nothing: it is retried by blocked callers") {
    const CapturedStderr captured;
    std::atomic<int> failures = 4;
    ShortOfThreads queue(echo, {.capacity = 1}, FailingThreads{&failures});
    queue.send(1);
    SECTION("receive") { CHECK(next_of(queue) == "1"); }
    SECTION("wait") { CHECK(queue.wait_for(patience)); }
    SECTION("send") { CHECK(queue.send_for(2, patience) == qm::SendStatus::accepted); }
    CHECK(failures == 0);
}

TEST_CASE("A failed thread start loses nothing: an item still expires") {
    const CapturedStderr captured;
    std::atomic<int> failures = FailingThreads::always;
    ShortOfThreads queue(echo, FailingThreads{&failures});
    queue.send(1, {.start_within = 1ms});
    CHECK(next_of(queue) == "expired 1");
}

TEST_CASE("A failed thread start loses nothing: with no thread at all, a drain runs on its caller") {
    const CapturedStderr captured;
    std::atomic<int> failures = FailingThreads::always;
    Census census;
    std::vector<std::thread::id> runners;
    {
        qm::Queue<Tracked, void, FailingThreads> queue(
            [&](Tracked item, qm::Context<Tracked>& context) {
                runners.push_back(std::this_thread::get_id());
                if (item.id() == 1) {
                    context.send(Tracked(census, 2));
                }
            },
            FailingThreads{&failures});
        queue.send(Tracked(census, 1));
    }
    CHECK(runners == std::vector(2, std::this_thread::get_id()));
    CHECK(census.empty());
}
