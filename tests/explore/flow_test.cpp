// Callers that block, and items that leave without being processed.

#include "audit.hpp"

#include <support/catch.hpp>

#include <chrono>
#include <cstddef>
#include <stop_token>
#include <vector>

using namespace explore;
using namespace std::chrono_literals;
using qm::Outcome;
using qm::Overflow;

using LockedTwoWay = qm::QueueMgr<Item, qm::Sequence<>>;

TEMPLATE_TEST_CASE("blocked senders all get their turn", "[flow]", TwoWay, LockedTwoWay) {
    check([] {
        Audit audit;
        TestType queue(audit.work(), {.max_threads = 1 + choose(2), .capacity = 1});
        const Task first([&] { audit.send_each(queue, 0, 2); });
        const Task second([&] { audit.send(queue, 2); });
        audit.send(queue, 3);
        require(queue.stats().pending <= 1, "at most capacity items wait");
    });
}

TEST_CASE("taking an item makes room before it is processed", "[flow]") {
    check([] {
        Audit audit;
        Latch gate;
        OneWay queue(audit.work_after(gate), {.max_threads = 2, .capacity = 1});
        Task other([&] { audit.send(queue, 0); });
        audit.send_each(queue, 1, 2);
        other.join();
        gate.arrive();
    });
}

TEST_CASE("a sender that times out passes its room on", "[flow]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1, .capacity = 1});
        const Task hasty([&] { audit.send_for(queue, 0, 10ms); });
        const Task patient([&] { audit.send(queue, 1); });
        audit.send_each(queue, 2, 2);
    });
}

TEST_CASE("whatever makes room wakes the blocked senders", "[flow]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1, .capacity = 2}, audit.on_error());
        queue.pause();
        std::stop_source stop;
        const std::size_t way = choose(5);
        const qm::SendOptions options{.start_within = way == 0 ? qm::Duration(10ms) : qm::Duration::forever(),
                                      .stop_token = stop.get_token()};
        audit.send(queue, 0, options);
        audit.send(queue, 1, options);
        const Task first([&] { audit.send(queue, 2); });
        const Task second([&] { audit.send(queue, 3); });
        point();
        switch (way) {
        case 1: stop.request_stop(); break;
        case 2: audit.withdrawn(queue.cancel_if([](const Item& item) { return item.id() < 2; })); break;
        case 3: queue.resize({.capacity = 4}); break;
        case 4: queue.close(); break;
        default: break;
        }
    });
}

TEST_CASE("max_outstanding counts until a result is received", "[flow]") {
    check([] {
        Audit audit;
        TwoWay queue(audit.work(), {.max_threads = 2, .max_outstanding = 1 + choose(2)});
        const Task first([&] { audit.send_each(queue, 0, 2); });
        const Task second([&] { audit.send_each(queue, 2, 2); });
        for (int count = 0; count < 4; ++count) {
            require(audit.count(Outcome::done) <= count + 2,
                    "at most max_outstanding items are in the queue");
            audit.received(*queue.receive());
        }
    });
}

TEST_CASE("on a one-way queue max_outstanding counts until an item is finished", "[flow]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 2, .max_outstanding = 1});
        Task other([&] { audit.send_each(queue, 0, 2); });
        audit.send(queue, 2);
        other.join();
        queue.wait();
        require(audit.most_at_once() == 1, "at most max_outstanding items run");
    });
}

TEST_CASE("discarding results makes room", "[flow]") {
    check([] {
        Audit audit;
        TwoWay queue(audit.work(), {.max_threads = 1, .max_outstanding = 1});
        const Task other([&] { audit.send_each(queue, 0, 2); });
        await([&] { return audit.count(Outcome::done) == 1; });
        queue.wait();
        require(queue.discard_results_if([](auto&) { return true; }) == 1, "the result is discarded");
    });
}

TEMPLATE_TEST_CASE("drop_oldest never blocks", "[flow]", TwoWay, LockedTwoWay) {
    check([] {
        Audit audit;
        Latch gate;
        TestType queue(audit.work_after(gate),
                       {.max_threads = 1, .capacity = 1, .overflow = Overflow::drop_oldest});
        Task other([&] { audit.send_each(queue, 0, 2); });
        audit.send(queue, 2);
        other.join();
        audit.send(queue, 3);
        require(queue.stats().pending <= 1, "at most capacity items wait");
        gate.arrive();
        require(audit.receive_all(queue.collect()).size() == 4, "each item comes back");
        audit.require_outcome(3, Outcome::done);
    });
}

TEST_CASE("run_in_caller races with a shutdown", "[flow]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1, .capacity = 1, .overflow = Overflow::run_in_caller});
        const Task other([&] { audit.send_each(queue, 0, 3); });
        audit.send(queue, 3);
        audit.withdrawn(queue.shutdown(static_cast<qm::Shutdown>(choose(2))));
        const int done = audit.count(Outcome::done);
        settle();
        require(audit.count(Outcome::done) == done, "nothing is processed after shutdown has returned");
    });
}

TEST_CASE("a sender that runs its own item holds up no other sender", "[flow]") {
    check([] {
        Audit audit;
        Latch meeting(3);
        OneWay queue(audit.work_together(meeting),
                     {.max_threads = 1, .capacity = 1, .overflow = Overflow::run_in_caller});
        queue.pause();
        audit.send(queue, 0);
        const Task first([&] { audit.send(queue, 1); });
        const Task second([&] { audit.send(queue, 2); });
        const Task third([&] { audit.send(queue, 3); });
        settle();
        queue.resume();
    });
}

TEST_CASE("several receivers share the results, and all end at close", "[flow]") {
    check([] {
        Audit audit;
        TwoWay queue(audit.work(), {.max_threads = 2});
        std::vector<int> ids;
        Task other([&] { ids = audit.receive_all(queue.results()); });
        const Task sender([&] {
            audit.send_each(queue, 0, 3);
            queue.close();
        });
        const std::size_t own = audit.receive_all(queue.results()).size();
        other.join();
        require(own + ids.size() == 3, "each result is received");
    });
}

TEST_CASE("a result reaches a receiver while its worker is busy again", "[flow]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        Latch received(2);
        const auto work = [&](Item& item) {
            if (item.id() == 3) {
                received.wait();
            }
            audit.process(item);
        };
        TwoWay queue(work, {.max_threads = 1});
        const auto receive = [&] {
            audit.received(*queue.receive());
            received.arrive();
        };
        const Task hasty([&] { static_cast<void>(queue.receive_for(10ms)); });
        const Task first(receive);
        const Task second(receive);
        audit.send_each(queue, 0, 4);
    });
}

TEST_CASE("on_ready follows each result", "[flow]") {
    check([] {
        Audit audit;
        const auto on_ready_of = [&](TwoWay& queue) {
            const auto result = queue.try_receive();
            require(result.has_value(), "a result is there when on_ready runs");
            audit.received(*result);
        };
        TwoWay queue([&](Item& item) { audit.process(item, item.id() == 1); },
                     {.max_threads = 2, .ordered = choose(2) == 1, .on_ready = [&] { on_ready_of(queue); }});
        audit.send_each(queue, 0, 3);
        queue.wait();
        require(queue.stats().ready == 0, "on_ready runs once for each result");
    });
}

TEST_CASE("polling with try_receive recovers from failed starts", "[flow]") {
    check({.failed_starts = 4}, [] {
        Audit audit;
        TwoWay queue(audit.work(), {.max_threads = 2});
        audit.send_each(queue, 0, 2);
        for (int left = 2; left > 0; settle()) {
            if (const auto result = queue.try_receive()) {
                audit.received(*result);
                --left;
            }
        }
    });
}

TEMPLATE_TEST_CASE("cancel_if races with workers, a sender and collect", "[flow]", TwoWay, LockedTwoWay) {
    check([] {
        Audit audit;
        TestType queue(audit.work(), {.max_threads = 2});
        const Task other(
            [&] { audit.withdrawn(queue.cancel_if([](const Item& item) { return item.id() != 1; })); });
        audit.send_each(queue, 0, 3);
        audit.receive_all(queue.collect());
        audit.require_outcome(1, Outcome::done);
    });
}

TEST_CASE("items expire while every worker is stuck", "[flow]") {
    check({.patience = 50ms, .failed_starts = 2}, [] {
        Audit audit;
        Latch gate;
        TwoWay queue(audit.work_after(gate), {.max_threads = 1});
        audit.send(queue, 0);
        Task other([&] { audit.send(queue, 1, qm::SendOptions{.start_within = 30ms}); });
        audit.send(queue, 2, qm::SendOptions{.start_within = 10ms});
        audit.received(*queue.receive());
        require(elapsed() >= 10ms, "nothing expires early");
        audit.received(*queue.receive());
        require(audit.count(Outcome::expired) == 2, "both have expired");
        gate.arrive();
    });
}

TEST_CASE("expiry races with the take and the destructor", "[flow]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1}, audit.on_error());
        audit.send(queue, 0, qm::SendOptions{.start_within = 10ms});
        audit.send(queue, 1, qm::SendOptions{.start_within = 10ms});
    });
}

TEST_CASE("an alarm is set as the timer retires", "[flow]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        TwoWay queue(audit.work(), {.max_threads = 1, .idle_timeout = 1s});
        queue.pause();
        for (int id = 0; id < 2; ++id) {
            audit.send(queue, id, qm::SendOptions{.start_within = 10ms});
            audit.received(*queue.receive());
            sleep(id == 0 ? 1s : 0s);
        }
        require(audit.count(Outcome::expired) == 2, "both have expired");
    });
}

TEST_CASE("a stop request races with the send, and cancels a waiting item", "[flow]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        TwoWay queue(audit.work(), {.max_threads = 1});
        queue.pause();
        std::stop_source stop;
        const Task other([&] { stop.request_stop(); });
        audit.send(queue, 0, qm::SendOptions{.stop_token = stop.get_token()});
        audit.send(queue, 1, qm::SendOptions{.stop_token = stop.get_token()});
        audit.receive_all(queue.collect());
        require(audit.count(Outcome::cancelled) == 2, "both are cancelled");
    });
}

TEST_CASE("a send shares the watch on a token while its last item ends", "[flow]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        std::stop_source stop;
        const qm::SendOptions options{.stop_token = stop.get_token()};
        TwoWay queue(audit.work(), {.max_threads = 1});
        audit.send(queue, 0, options);
        point();
        queue.pause();
        audit.send(queue, 1, options);
        stop.request_stop();
        audit.receive_all(queue.collect());
        require(audit.count(Outcome::cancelled) >= 1, "the waiting item is cancelled");
    });
}

TEST_CASE("a stop request races with the take and the destructor", "[flow]") {
    check([] {
        Audit audit;
        std::stop_source stop;
        const Task other([&] { stop.request_stop(); });
        OneWay queue(audit.work(), {.max_threads = 1}, audit.on_error());
        audit.send(queue, 0, qm::SendOptions{.stop_token = stop.get_token()});
        audit.send(queue, 1, qm::SendOptions{.stop_token = stop.get_token()});
        if (choose(2) == 1) {
            audit.withdrawn(queue.shutdown(qm::Shutdown::discard));
        }
    });
}

TEST_CASE("senders of different weights all get in", "[flow]") {
    check([] {
        Audit audit;
        Atomic<int> running{0};
        const auto weight_of = [](const Item& item) { return item.id(); };
        const auto work = [&](const Item& item) {
            const int before = running.fetch_add(item.id());
            require(before == 0 || before + item.id() <= 4, "the running items keep to the limit");
            audit.process(item);
            running.fetch_sub(item.id());
        };
        auto queue = qm::make_queue<Item>(work, {.max_threads = 2}, qm::MaxWeight{weight_of, 4});
        const Task heavy([&] { audit.send(queue, 9); });
        const Task impatient([&] { audit.send_for(queue, 3, 1ms); });
        audit.send_each(queue, 1, 2);
    });
}
