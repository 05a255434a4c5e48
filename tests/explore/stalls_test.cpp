// Nothing may hold up a sender or the timer: not a rival, a scan, a callback or the lack of a thread.

#include "audit.hpp"

#include <support/catch.hpp>

#include <optional>
#include <stop_token>

using namespace explore;
using namespace std::chrono_literals;

TEST_CASE("a freed place goes to the sender that has waited longest", "[explore]") {
    check({.early_timeouts = false}, [] {
        Audit audit;
        Latch first_may_end;
        Latch rest_may_end;
        OneWay queue(
            [&](const Item& item) {
                (item.id() == 0 ? first_may_end : rest_may_end).wait();
                audit.process(item);
            },
            {.max_threads = 1, .capacity = 1});
        audit.send_each(queue, 0, 2);
        Latch older_is_in;
        const Task older([&] {
            audit.send(queue, 2);
            older_is_in.arrive();
        });
        settle();
        const Task younger([&] { audit.send(queue, 3); });
        first_may_end.arrive();
        require(audit.send_for(queue, 4, 0s) == qm::SendStatus::full, "a newcomer does not overtake");
        older_is_in.wait();
        rest_may_end.arrive();
    });
}

TEST_CASE("a send, a drop and a worker meet a scan", "[explore]") {
    check({.patience = 10ms}, [] {
        Audit audit;
        Latch sent;
        const auto overflow = choose(2) == 0 ? qm::Overflow::block : qm::Overflow::drop_oldest;
        OneWay queue(
            audit.work(),
            {.max_threads = 1, .capacity = overflow == qm::Overflow::block ? 0 : 3, .overflow = overflow},
            audit.on_error());
        queue.pause();
        audit.send_each(queue, 0, 3);
        Latch scanning;
        const Task sender([&] {
            scanning.wait();
            queue.resume();
            audit.send(queue, 3);
            audit.send(queue, 4, qm::SendOptions{.delay = 1ms});
            sent.arrive();
        });
        const auto matches = [&](const Item& item) {
            scanning.arrive();
            sent.wait(); // So the sends must get through during the scan.
            return item.id() == 1;
        };
        for (const Item& item : queue.cancel_if(matches)) {
            audit.handed_back(item, qm::Outcome::cancelled);
        }
        queue.wait();
    });
}

TEST_CASE("a callback that blocks on the timer's thread holds up no delay or expiry", "[explore]") {
    check({.patience = 10ms}, [] {
        Audit audit;
        Latch worker_may_go;
        Latch second_has_expired;
        Latch delayed_has_run;
        const auto work = [&](const Item& item) {
            item.id() == 0 ? worker_may_go.wait() : delayed_has_run.arrive();
            audit.process(item);
        };
        const auto on_error = [&](qm::Failure<Item>& failure) {
            audit.handed_back(failure.item(), failure.outcome());
            if (failure.item().id() == 1) {
                second_has_expired.wait();
                worker_may_go.arrive();
                delayed_has_run.wait();
            } else {
                second_has_expired.arrive();
            }
        };
        OneWay queue(work, {.max_threads = 1}, qm::OnError{on_error});
        audit.send(queue, 0);
        settle();
        audit.send(queue, 1, qm::SendOptions{.start_within = 1ms});
        audit.send(queue, 2, qm::SendOptions{.start_within = (1 + choose(2)) * 1ms});
        audit.send(queue, 3, qm::SendOptions{.delay = 5ms});
        queue.wait();
    });
}

TEST_CASE("without a thread for the timer, a worker keeps the time", "[explore]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        Latch ran(2);
        const auto work = [&](const Item& item) {
            audit.process(item);
            ran.arrive();
        };
        OneWay queue(work, {.min_threads = 1, .max_threads = 1});
        refuse_starts(true);
        audit.send(queue, 0, qm::SendOptions{.delay = 2ms});
        audit.send(queue, 1);
        ran.wait();
    });
}

TEST_CASE("without a thread for the timer, a blocked caller keeps the time", "[explore]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        Latch gate;
        TwoWay queue(audit.work_after(gate), {.min_threads = 1, .max_threads = 1});
        audit.send(queue, 0);
        settle();
        refuse_starts(true);
        audit.send(queue, 1, qm::SendOptions{.start_within = 2ms});
        require(audit.received(*queue.receive()) == 1, "the item expires while the worker is stuck");
        gate.arrive();
        audit.received(*queue.receive());
    });
}

TEST_CASE("a queue ends while the stop request that emptied it is still under way", "[explore]") {
    check({.patience = 10ms}, [] {
        Audit audit;
        std::stop_source stop;
        std::optional<Task> requester;
        {
            OneWay queue(audit.work(), audit.on_error());
            audit.send(queue, 0, qm::SendOptions{.stop_token = stop.get_token(), .delay = 1h});
            requester.emplace([&] { stop.request_stop(); });
            queue.wait();
        }
    });
}
