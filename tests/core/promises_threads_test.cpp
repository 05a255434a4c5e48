// Promises 4 to 8: order, waiting, locks and visibility.

#include <support/queues.hpp>

#include <functional>
#include <memory>

TEST_CASE("Order: with Fifo, items are taken in the order of their sends, across all senders") {
    Ints taken;
    OneWay queue([&](int item) { taken.push_back(item); }, {.max_threads = 1});
    std::mutex turn;
    int next = 0;
    {
        std::vector<std::jthread> senders(4);
        for (auto& sender : senders) {
            sender = std::jthread([&] {
                for (int round = 0; round < 500; ++round) {
                    std::this_thread::yield();
                    const std::lock_guard lock(turn);
                    queue.send(next++);
                }
            });
        }
    }
    queue.wait();
    CHECK(taken == first(2000));
}

TEST_CASE("Order: send options do not change an item's place") {
    const std::stop_source stop;
    TwoWay queue(echo, {.max_threads = 1});
    queue.pause();
    queue.send(0);
    queue.send(1, {.start_within = 1h});
    queue.send(2);
    queue.send(3, {.stop_token = stop.get_token()});
    queue.send(4, {.delay = 0s});
    queue.send(5);
    queue.resume();
    CHECK(values(queue.collect()) == first(6));
}

TEST_CASE("No needless wait: a slow item holds back no other item and no finished result") {
    const int slow = GENERATE(0, 1, 500);
    Gate gate;
    TwoWay queue(echo_holding(slow, gate), {.max_threads = 2});
    const Gate::Guard guard(gate);
    queue.send_all(first(1000));
    int received = 0;
    while (received < 999 && queue.receive_for(patience)) {
        ++received;
    }
    CHECK(received == 999);
}

TEST_CASE("No needless wait: no item waits while a worker sleeps or could start") {
    const int min_threads = GENERATE(0, 4);
    Gate gate;
    TwoWay queue(echo_after(gate), {.min_threads = min_threads, .max_threads = 4, .idle_timeout = 0s});
    const Gate::Guard guard(gate);
    SECTION("sent one by one") {
        for (const int item : first(4)) {
            queue.send(item);
            REQUIRE(gate.reached_by(item + 1));
        }
    }
    SECTION("sent in bulk") { queue.send_all(first(4)); }
    SECTION("resumed") {
        queue.pause();
        queue.send_all(first(4));
        queue.resume();
    }
    SECTION("come due together") { queue.send_all(first(4), {.delay = 1ms}); }
    CHECK(gate.reached_by(4));
}

TEST_CASE("No needless wait: what a blocked worker has sent is run by another") {
    Gate gate;
    TwoWay queue(
        [&](int item, qm::Context<int>& context) {
            if (item < 3) {
                context.send(item + 1);
            }
            return gate.meet(4) ? item : -1;
        },
        {.max_threads = 4});
    queue.send(0);
    CHECK(sorted(values(queue.collect())) == first(4));
}

namespace {

/// Takes each of the queue's locks, and so hangs if the caller holds one.
template <class Queue>
void call_into(Queue& queue) {
    static_cast<void>(queue.stats());
    queue.cancel_if([](const auto&) { return false; });
    queue.resize({.max_threads = 2});
    if constexpr (!std::is_void_v<typename Queue::Value>) {
        queue.discard_results_if([](const auto&) { return false; });
    }
}

} // namespace

TEST_CASE("No lock around user work: process, on_ready and OnError may call the queue") {
    std::atomic<int> calls = 0;
    std::function<void()> reenter;
    const auto callback = [&] {
        reenter();
        ++calls;
    };
    // One item runs on a worker, one is dropped by a sender, and one expires on the timer.
    const auto exercise = [&](auto& queue) {
        reenter = [&] { call_into(queue); };
        queue.pause();
        queue.send(1, {.start_within = 1ms});
        CHECK(eventually([&] { return calls == 1; }));
        queue.send_all(Ints{2, 3});
        queue.resume();
        queue.wait();
    };
    qm::Options options{.capacity = 1, .overflow = qm::Overflow::drop_oldest};
    SECTION("two-way") {
        options.on_ready = callback;
        TwoWay queue(
            [&](int item) {
                callback();
                return item;
            },
            options);
        exercise(queue);
        CHECK(describe_all(queue.collect()) == Strings{"expired 1", "dropped 2", "3"});
    }
    SECTION("one-way") {
        OneWay queue(
            [&](int item) {
                callback();
                throw item;
            },
            options, qm::OnError{[&](qm::Failure<int>&) { callback(); }});
        exercise(queue);
    }
    CHECK(calls == 4);
}

TEST_CASE("No lock around user work: an item's destructor may call the queue") {
    Census census;
    TrackedQueue queue(leave_as_is);
    std::atomic<int> calls = 0;
    const auto send_one = [&] {
        queue.send(Tracked(census, 1, [&] {
            call_into(queue);
            ++calls;
        }));
    };
    send_one();
    CHECK(queue.receive().has_value());
    send_one();
    queue.wait();
    CHECK(queue.discard_results_if([](const auto&) { return true; }) == 1);
    queue.pause();
    send_one();
    CHECK(queue.cancel_if([](const Tracked&) { return true; }).size() == 1);
    send_one();
    CHECK(queue.shutdown(qm::Shutdown::discard).size() == 1);
    CHECK(calls == 4);
}

TEST_CASE("No lock around user work: shutdown waits for a callback that is running") {
    const auto mode = GENERATE(qm::Shutdown::drain, qm::Shutdown::discard, qm::Shutdown::detach);
    Gate gate;
    std::atomic<bool> callback_ended = false;
    TwoWay queue(echo, {.on_ready = [&] {
                     gate.pass();
                     callback_ended = true;
                 }});
    queue.send(1);
    CHECK(gate.reached_by(1));
    const std::jthread opener([&] {
        give_it_time();
        gate.open();
    });
    queue.shutdown(mode);
    CHECK(callback_ended);
}

TEST_CASE("No lock around user work: no callback runs once a detach has returned") {
    auto gate = std::make_shared<Gate>();
    std::atomic<int> events = 0;
    {
        TwoWay queue([gate](int item) { return echo_after(*gate)(item); }, {.on_ready = [&] { ++events; }});
        queue.send(1);
        CHECK(gate->reached_by(1));
        queue.shutdown(qm::Shutdown::detach);
    }
    gate->open();
    CHECK(eventually([&] { return gate.use_count() == 1; }));
    CHECK(events == 0);
}

TEST_CASE("No self-deadlock: a worker's send goes over capacity, and its try_send does not") {
    const bool through_context = GENERATE(true, false);
    const qm::Options options = GENERATE(qm::Options{.max_threads = 1, .capacity = 1},
                                         qm::Options{.max_threads = 1, .max_outstanding = 2});
    qm::SendStatus tried = qm::SendStatus::accepted;
    TwoWay queue(
        [&](int item, qm::Context<int>& context) {
            const auto fan_out = [&](auto& send_target) {
                send_target.send(1);
                send_target.send(2);
                tried = send_target.try_send(3);
            };
            if (item == 0) {
                through_context ? fan_out(context) : fan_out(queue);
            }
            return item;
        },
        options);
    queue.send(0);
    CHECK(values(queue.collect()) == first(3));
    CHECK(tried == qm::SendStatus::full);
}

TEST_CASE("No self-deadlock: a worker that waits for its own queue gets an error") {
    const std::vector<std::function<void(TwoWay&)>> waits{
        [](TwoWay& own) { own.wait(); },
        [](TwoWay& own) { static_cast<void>(own.wait_for(1h)); },
        [](TwoWay& own) { static_cast<void>(own.receive()); },
        [](TwoWay& own) { values(own.collect()); },
        [](TwoWay& own) { values(own.map(first(1))); },
        [](TwoWay& own) { own.shutdown(qm::Shutdown::drain); },
        [](TwoWay& own) { own.shutdown(qm::Shutdown::discard); },
    };
    TwoWay queue(
        [&](int item) {
            waits.at(static_cast<std::size_t>(item))(queue);
            return item;
        },
        {.max_threads = 1});
    for (const int item : first(static_cast<int>(waits.size()))) {
        CAPTURE(item);
        queue.send(item);
        queue.wait();
        CHECK_THROWS_AS(queue.receive()->value(), qm::Deadlock);
    }
}

TEST_CASE("No self-deadlock: a callback that waits for its own queue gets an error, on any thread") {
    std::atomic<int> refusals = 0;
    OneWay queue([](int item) { throw item; }, {.capacity = 1, .overflow = qm::Overflow::drop_oldest},
                 qm::OnError{[&](qm::Failure<int>&) {
                     refusals += throws<qm::Deadlock>([&] { queue.wait(); }) ? 1 : 0;
                 }});
    queue.pause();
    queue.send(1, {.start_within = 1ms});
    CHECK(eventually([&] { return refusals == 1; }));
    queue.send_all(Ints{2, 3});
    queue.resume();
    queue.wait();
    CHECK(refusals == 3);
}

TEST_CASE("No self-deadlock: a worker may wait for another queue") {
    TwoWay inner(echo);
    TwoWay outer(
        [&](int item) {
            inner.send(item);
            inner.wait();
            return inner.receive()->value();
        },
        {.max_threads = 1});
    outer.send_all(first(10));
    CHECK(values(outer.collect()) == first(10));
}

TEST_CASE("No self-deadlock: a worker destroys its own queue, and the drain goes on detached") {
    Gate gate;
    auto done = std::make_shared<Log>();
    std::unique_ptr<OneWay> queue;
    queue = std::make_unique<OneWay>(
        [&, done](int item, qm::Context<int>& context) {
            if (item == 0) {
                gate.pass();
                queue.reset();
                context.send(10);
            }
            done->add(item);
        },
        qm::Options{.max_threads = 1});
    queue->send_all(first(10));
    gate.open();
    CHECK(eventually([&] { return done.use_count() == 1; }));
    CHECK(done->get() == first(11));
}

TEST_CASE("No self-deadlock: workers may send while the queue drains") {
    Gate gate;
    TwoWay queue([&](int item) {
        gate.pass();
        if (item < 9) {
            queue.send(item + 1);
        }
        return item;
    });
    queue.send(0);
    queue.close();
    gate.open();
    CHECK(sorted(values(queue.results())) == first(10));
}

// The cells are plain memory, so ThreadSanitizer reports an edge that is missing.
TEST_CASE("Visibility: send happens before process, and process before receive and wait") {
    Ints cells(2000);
    const auto cell = [&](int index) -> int& { return cells[static_cast<std::size_t>(index)]; };
    TwoWay queue(
        [&](int index) {
            ++cell(index);
            return index;
        },
        {.max_threads = 4});
    for (const int index : first(2000)) {
        cell(index) = 1;
        queue.send(index);
    }
    SECTION("receive") {
        for (auto& result : queue.collect()) {
            cell(result.value()) *= 10;
        }
        CHECK(cells == Ints(2000, 20));
    }
    SECTION("wait") {
        queue.wait();
        CHECK(cells == Ints(2000, 2));
    }
}

TEST_CASE("Visibility: a consumed item is destroyed, however slowly, before wait returns") {
    Census census;
    int released = 0;
    qm::Queue<Tracked> queue([](const Tracked&) {});
    for (int round = 1; round <= 3; ++round) {
        queue.send(Tracked(census, round, [&] {
            give_it_time();
            ++released;
        }));
        queue.wait();
        CHECK(released == round);
        CHECK(census.empty());
    }
}
