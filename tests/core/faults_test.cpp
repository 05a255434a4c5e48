// Faults that other pools have shipped, each with its report on GitHub.

#include <support/queues.hpp>

#include <condition_variable>
#include <memory>

#ifdef __GLIBC__
#include <unwind.h>
#endif

TEST_CASE("An unused queue has no event and no thread, and ten sends give ten of each") {
    std::atomic<int> events = 0;
    TwoWay queue(echo, {.max_threads = 2, .idle_timeout = 1ms, .on_ready = [&] { ++events; }});
    give_it_time();
    CHECK(events == 0);
    CHECK(queue.stats().threads_started == 0);
    queue.send_all(first(10));
    queue.wait();
    CHECK(events == 10);
    CHECK(sorted(values(queue.collect())) == first(10));
}

// bshoshany/thread-pool#93
TEST_CASE("No destructor misses the stop") {
    std::atomic<int> done = 0;
    for (const int round : first(2100)) {
        OneWay queue([&](int) { ++done; }, {.min_threads = round % 2, .max_threads = 2, .idle_timeout = 0s});
        queue.send_all(first(round % 3));
    }
    CHECK(done == 2100);
}

// elastic/elasticsearch#124667
TEST_CASE("An item that arrives as the last worker retires completes unaided") {
    std::atomic<int> done = 0;
    OneWay queue([&](int) { ++done; }, {.max_threads = 1, .idle_timeout = 1ms});
    for (const int item : first(200)) {
        queue.send(item);
        REQUIRE(eventually([&] { return done == item + 1; })); // A call to the queue might rescue the item.
        std::this_thread::sleep_for(500us + item * 3us);
    }
}

// python/cpython#88354
TEST_CASE("With one worker idle, the pool still grows until all items run together") {
    const int quick_items = GENERATE(0, 1, 100);
    for (int round = 0; round < 20; ++round) {
        Gate gate;
        OneWay queue([&](int item) { item < 0 ? gate.pass() : void(); },
                     {.min_threads = 1, .max_threads = 4});
        const Gate::Guard guard(gate);
        queue.send_all(first(quick_items));
        if (round % 2 == 0) {
            queue.wait();
        }
        for (int item = 0; item < 4; ++item) {
            queue.send(-1);
        }
        REQUIRE(gate.reached_by(4));
    }
}

// jetty/jetty.project#4105
TEST_CASE("After a burst, a trickle lets the pool shrink") {
    Gate gate;
    OneWay queue([&](int) { gate.meet(8); }, {.max_threads = 8, .idle_timeout = 40ms});
    queue.send_all(first(8));
    CHECK(eventually([&] {
        queue.wait();
        std::this_thread::sleep_for(2ms); // Taken in turn, the items would keep all eight alive.
        queue.send(0);
        return queue.stats().threads <= 2;
    }));
}

// panjf2000/ants#50
TEST_CASE("Racing senders never take the pool past its maximum") {
    Peak running;
    for (int round = 0; round < 10; ++round) {
        Gate start;
        OneWay queue([&](int) { running.visit(); }, {.max_threads = 2, .idle_timeout = 1us});
        std::vector<std::jthread> senders(16);
        for (auto& sender : senders) {
            sender = std::jthread([&] {
                start.meet(16);
                queue.send(0);
                queue.send(1);
            });
        }
    }
    CHECK(running.most() <= 2);
}

// bshoshany/thread-pool#110
TEST_CASE("Every thread that waits for one item wakes") {
    Gate gate;
    TwoWay queue(echo_after(gate));
    queue.send(1);
    std::atomic<int> woken = 0;
    std::vector<std::jthread> waiters(3);
    for (auto& waiter : waiters) {
        waiter = std::jthread([&] { woken += queue.wait_for(2 * patience) ? 1 : 0; });
    }
    give_it_time();
    gate.open();
    CHECK(eventually([&] { return woken == 3; }));
}

// panjf2000/ants#141
TEST_CASE("close releases blocked senders, who keep their items, and blocked receivers") {
    Census census;
    TrackedQueue queue(leave_as_is, {.capacity = 1});
    queue.pause();
    queue.send(Tracked(census, 100));
    Log kept;
    Log received;
    std::vector<std::jthread> callers;
    for (const int id : first(3)) {
        callers.emplace_back([&, id] {
            Tracked item(census, id);
            if (throws<qm::Closed>([&] { queue.send(std::move(item)); })) {
                kept.add(item.id());
            }
        });
        callers.emplace_back([&] { received.add(queue.receive() ? 1 : 0); });
    }
    give_it_time();
    queue.close();
    CHECK(eventually([&] { return sorted(kept.get()) == first(3); }));
    queue.resume();
    callers.clear();
    CHECK(sorted(received.get()) == Ints{0, 0, 1});
}

// alibaba/PhotonLibOS#1561
TEST_CASE("An item may hold the last owner of its queue") {
    const auto census = std::make_shared<Census>();
    const auto done = std::make_shared<Log>();
    auto queue =
        std::make_shared<qm::Queue<Tracked>>([done, census](const Tracked& item) { done->add(item.id()); },
                                             qm::Options{.max_threads = GENERATE(1, 3)});
    const auto gate = std::make_shared<Gate>();
    queue->send(Tracked(*census, 0, [owner = queue, gate] { gate->pass(); }));
    for (int id = 1; id < 50; ++id) {
        queue->send(Tracked(*census, id));
    }
    queue.reset();
    gate->open();
    CHECK(eventually([&] { return census.use_count() == 1; }));
    CHECK(sorted(done->get()) == first(50));
    CHECK(census->empty());
}

// tensorflow/tensorflow#932
TEST_CASE("Every child of a fan-out runs, though the queue is destroyed at once") {
    std::atomic<int> done = 0;
    OneWay(
        [&](int depth, qm::Context<int>& context) {
            ++done;
            for (int child = 0; depth > 0 && child < 2; ++child) {
                context.send(depth - 1);
            }
        },
        {.max_threads = 3, .capacity = GENERATE(0, 2)})
        .send(10);
    CHECK(done == 2047);
}

// chriskohlhoff/asio#1152
TEST_CASE("A send after wait is processed, and one after close is refused visibly") {
    Log done;
    OneWay queue([&](int item) { done.add(item); });
    queue.wait();
    queue.send(1);
    queue.wait();
    queue.close();
    CHECK_THROWS_WITH(queue.send(2), ContainsSubstring("closed"));
    CHECK(done.get() == Ints{1});
}

// libuv/libuv#2226
TEST_CASE("The destructor waits for an on_ready whose result has been taken") {
    Gate gate;
    bool callback_ended = false;
    {
        TwoWay queue(echo, {.on_ready = [&] {
                         gate.pass();
                         give_it_time();
                         callback_ended = true;
                     }});
        const Gate::Guard guard(gate);
        queue.send(1);
        CHECK(gate.reached_by(1));
        CHECK(describe(queue.try_receive()) == "1");
    }
    CHECK(callback_ended);
}

#ifndef _WIN32 // MinGW's thread_local objects are freed before their destructors run.

// tokio-rs/tokio#2641
TEST_CASE("No thread outlives the queue, not even one that had retired") {
    struct Witness {
        std::atomic<int>& ended;
        ~Witness() {
            give_it_time();
            ++ended;
        }
    };
    std::atomic<int> ended = 0;
    Gate gate;
    {
        OneWay queue(
            [&](int) {
                thread_local const Witness witness{ended};
                gate.meet(3);
            },
            {.max_threads = 3, .idle_timeout = 1ms});
        queue.send_all(first(3));
        CHECK(eventually([&] { return queue.stats().threads_retired == 3; }));
    }
    CHECK(ended == 3);
}

#endif

// curl/curl#21547
TEST_CASE("An event loop that drains on each event misses no result") {
    std::mutex mutex;
    std::condition_variable changed;
    bool signalled = false;
    const auto signal = [&] {
        const std::lock_guard lock(mutex);
        signalled = true;
        changed.notify_one();
    };
    const auto poll = [&](std::chrono::milliseconds time) {
        std::unique_lock lock(mutex);
        return changed.wait_for(lock, time, [&] { return std::exchange(signalled, false); });
    };
    TwoWay queue(echo, {.max_threads = 3, .on_ready = signal});
    queue.send_all(first(3));
    int received = 0;
    while (received < 2000 && poll(patience)) {
        while (const auto result = queue.try_receive()) {
            if (++received <= 1997) {
                queue.send(received);
            }
        }
    }
    CHECK(received == 2000);
    queue.wait();
    poll(0ms);
    CHECK_FALSE(poll(10ms));
}

TEST_CASE("An item may end while the stop request that cancelled it is still being made") {
    TwoWay queue(echo);
    queue.pause();
    for (const int item : first(500)) {
        std::stop_source stop;
        queue.send(item, {.stop_token = stop.get_token()});
        stop.request_stop();
        REQUIRE(queue.wait_for(patience));
        REQUIRE(queue.receive()->outcome() == queuemgr::Outcome::cancelled);
    }
}

// vinecopulib/vinecopulib#767
TEST_CASE("An exception, of whatever type, is neither lost nor sticky") {
    struct Foreign {};
    const bool foreign = GENERATE(false, true);
    TwoWay queue([&](int item) {
        if (item == 3) {
            foreign ? throw Foreign() : throw std::runtime_error("standard");
        }
        return item;
    });
    queue.send_all(first(10));
    queue.wait();
    queue.send_all(Ints(10, 0));
    int successes = 0;
    for (auto& result : queue.collect()) {
        successes += result.ok() ? 1 : 0;
        if (!result.ok()) {
            CHECK(result.item() == 3);
            CHECK((foreign ? throws<Foreign>([&] { result.value(); })
                           : message_of(result.error()) == "standard"));
        }
    }
    CHECK(successes == 19);
    CHECK(queue.stats().failed == 1);
}

#ifdef __GLIBC__

TEST_CASE("An exception from another language is a failure too") {
    TwoWay queue([](int item) {
        static _Unwind_Exception foreign{}; // Its class is not that of C++.
        _Unwind_RaiseException(&foreign);
        return item;
    });
    queue.send(1);
    auto result = queue.receive();
    REQUIRE(result->outcome() == queuemgr::Outcome::failed);
    CHECK(result->item() == 1);
    CHECK_THROWS_AS(result->value(), std::bad_exception);
}

#endif
