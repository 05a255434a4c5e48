// What must not hold up a sender: a rival that does not wait, and a scan of the backlog.

#include <support/queues.hpp>

#include <atomic>
#include <stop_token>
#include <thread>

TEST_CASE("A blocked sender is not starved by one that floods with try_send") {
    constexpr int count = 200;
    std::atomic<int> sent = 0;
    OneWay queue([](int /*item*/) { std::this_thread::yield(); }, {.max_threads = 1, .capacity = 1});
    const std::jthread patient([&] {
        for (; sent < count; ++sent) {
            queue.send(1);
        }
    });
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (sent < count && std::chrono::steady_clock::now() < deadline) {
        static_cast<void>(queue.try_send(0));
    }
    CHECK(sent == count);
}

TEMPLATE_TEST_CASE("Sends go on during a scan of a long backlog, and keep their order", "", qm::Fifo,
                   qm::Sequence<>) {
    constexpr int backlog = 5000;
    constexpr int more = 600;
    Gate scanning;
    qm::Queue<int, int, TestType> queue(echo, {.max_threads = 1});
    queue.pause();
    queue.send_all(first(backlog));
    {
        const std::jthread scanner(
            [&] { queue.cancel_if([&](int item) { return item == 0 && (scanning.pass(), false); }); });
        const Gate::Guard guard(scanning);
        REQUIRE(scanning.reached_by(1));
        const auto start = std::chrono::steady_clock::now();
        for (int item = backlog; item < backlog + more; ++item) {
            queue.send(item);
        }
        CHECK(queue.stats().pending == backlog + more);
        CHECK(std::chrono::steady_clock::now() - start < patience); // The gate gives up after twice that.
        queue.resume();
    }
    CHECK(values(queue.collect()) == first(backlog + more));
}

TEST_CASE("An item expires, or is cancelled, in a long backlog") {
    std::stop_source stop;
    TwoWay queue(echo);
    queue.pause();
    queue.send_all(first(5000));
    queue.send(-1, {.start_within = 1ms});
    queue.send(-2, {.stop_token = stop.get_token()});
    CHECK(next_of(queue) == "expired -1");
    stop.request_stop();
    CHECK(next_of(queue) == "cancelled -2");
    queue.resume();
    CHECK(sorted(values(queue.collect())) == first(5000));
}

TEST_CASE("drop_oldest keeps a queue bounded during a scan") {
    constexpr int capacity = 3000;
    Gate scanning;
    TwoWay queue(echo, {.max_threads = 1, .capacity = capacity, .overflow = qm::Overflow::drop_oldest});
    queue.pause();
    queue.send_all(first(capacity));
    {
        const std::jthread scanner(
            [&] { queue.cancel_if([&](int item) { return item == 0 && (scanning.pass(), false); }); });
        const Gate::Guard guard(scanning);
        REQUIRE(scanning.reached_by(1));
        for (int item = capacity; item < 5 * capacity; ++item) {
            queue.send(item);
        }
        CHECK(queue.stats().pending <= 2 * capacity);
    }
    queue.resume();
    int done = 0;
    for (const auto& result : queue.collect()) {
        done += result.ok() && result.value() >= 4 * capacity ? 1 : 0;
    }
    CHECK(done == capacity);
    CHECK(queue.stats().dropped == 4 * capacity);
}
