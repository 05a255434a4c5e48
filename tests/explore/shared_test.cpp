// Queues on one scheduler. Here every worker looks blocked to the monitor, so a scenario with no patience
// also shows that it needs no monitor.

#include "audit.hpp"

#include <queuemgr/executor.hpp>

#include <support/catch.hpp>

#include <chrono>
#include <optional>

using namespace explore;
using namespace std::chrono_literals;

namespace {

using SharedQueue = qm::Queue<Item, void, qm::Shared>;
using SharedLocked = qm::Queue<Item, void, qm::Shared, qm::Sequence<>>;
using SharedStealing = qm::Queue<Item, void, qm::Shared, qm::WorkStealing>;

/// For scenarios in which only the monitor can tell that a worker is blocked.
constexpr Settings monitored{.patience = 1ms, .early_timeouts = false, .weight = 2};

/// With more than this, whatever the machine, a queue is exempt from the budget.
constexpr int very_many = 100'000;

} // namespace

TEMPLATE_TEST_CASE("two queues are sent to and awaited at once", "[shared]", SharedQueue, SharedLocked,
                   SharedStealing) {
    check([] {
        Audit audit;
        const qm::Scheduler workers({.max_threads = 1 + choose(2)});
        const auto use_a_queue = [&](int id) {
            TestType queue(audit.work(), {.max_threads = 2}, qm::Shared{workers});
            audit.send_each(queue, id, 2);
            queue.wait();
            audit.require_finished(id + 1);
        };
        const Task other([&] { use_a_queue(2); });
        use_a_queue(0);
    });
}

TEST_CASE("items of three queues run together within the budget", "[shared]") {
    check([] {
        Audit audit;
        Latch meeting(3);
        const qm::Scheduler workers({.max_threads = 3});
        SharedQueue first(audit.work_together(meeting, 1), qm::Shared{workers});
        SharedQueue second(audit.work_together(meeting, 1), qm::Shared{workers});
        SharedQueue third(audit.work_together(meeting, 1), qm::Shared{workers});
        audit.send(first, 0);
        audit.send(second, 1);
        audit.send(first, 2);
        audit.send(third, 3);
        meeting.wait();
    });
}

TEST_CASE("an item arrives as a shared worker changes queues, spins or parks", "[shared]") {
    check([] {
        Audit audit;
        const qm::Scheduler workers({.max_threads = 1});
        SharedQueue first(audit.work(), {.max_threads = 1}, qm::Shared{workers});
        SharedQueue second(audit.work(), {.max_threads = 1}, qm::Shared{workers});
        for (int id = 0; id < 4; ++id) {
            SharedQueue& queue = choose(2) == 0 ? first : second;
            audit.send(queue, id);
            id % 2 == 1 ? queue.wait() : void();
        }
    });
}

TEST_CASE("blocked items of several queues get workers beyond the budget", "[shared]") {
    check(monitored, [] {
        Audit audit;
        Latch meeting(3);
        const qm::Scheduler workers({.max_threads = 1});
        SharedQueue first(audit.work_together(meeting), {.max_threads = 1}, qm::Shared{workers});
        SharedQueue second(audit.work_together(meeting), {.max_threads = 1}, qm::Shared{workers});
        SharedQueue third(audit.work_together(meeting), {.max_threads = 1}, qm::Shared{workers});
        audit.send(first, 0);
        audit.send(second, 1);
        audit.send(third, 2);
        meeting.wait();
    });
}

TEST_CASE("a worker that waits for a full queue is replaced at once", "[shared]") {
    check([] {
        Audit audit;
        const qm::Scheduler workers({.max_threads = 1});
        SharedQueue sink(audit.work(), {.max_threads = 1, .capacity = 1}, qm::Shared{workers});
        SharedQueue source([&](Item item) { sink.send(std::move(item)); }, {.max_threads = 1},
                           qm::Shared{workers});
        audit.send_each(source, 0, 3);
    });
}

TEST_CASE("a queue that asks for many threads needs no monitor", "[shared]") {
    check([] {
        Audit audit;
        Latch meeting(3);
        const qm::Scheduler workers({.max_threads = 1});
        SharedQueue usual(audit.work_together(meeting), {.max_threads = 1}, qm::Shared{workers});
        SharedQueue exempt(audit.work_together(meeting), {.max_threads = very_many}, qm::Shared{workers});
        const bool usual_first = choose(2) == 0;
        audit.send_each(usual, 0, usual_first ? 1 : 0);
        audit.send_each(exempt, 1, 2);
        audit.send_each(usual, 0, usual_first ? 0 : 1);
        meeting.wait();
    });
}

TEST_CASE("a shared queue keeps to its limit, and uses one that is raised", "[shared]") {
    check([] {
        Audit audit;
        Latch meeting(2);
        const qm::Scheduler workers({.max_threads = 2});
        SharedQueue queue(audit.work_together(meeting, 2), {.max_threads = 1}, qm::Shared{workers});
        audit.send_each(queue, 0, 2);
        queue.wait();
        require(audit.most_at_once() == 1, "one item runs at a time");
        audit.send_each(queue, 2, 2);
        queue.resize({.max_threads = 2});
        meeting.wait();
    });
}

TEST_CASE("two queues and their scheduler end in any order and way", "[shared]") {
    check([] {
        Audit audit;
        std::optional<qm::Scheduler> workers(std::in_place, qm::Options{.max_threads = 2});
        std::optional<SharedQueue> first(std::in_place, audit.work(), qm::Shared{workers});
        std::optional<SharedQueue> second(std::in_place, audit.work(), qm::Shared{workers});
        const auto end = [&](std::optional<SharedQueue>& queue, int id) {
            audit.send_each(*queue, id, 2);
            const auto mode = static_cast<qm::Shutdown>(choose(3));
            mode == qm::Shutdown::detach ? audit.expect_detached() : void();
            audit.withdrawn(queue->shutdown(mode));
            queue.reset();
        };
        const Task one([&] { end(first, 0); });
        const Task other([&] { end(second, 2); });
        workers.reset();
    });
}

TEST_CASE("a shared worker destroys its own queue, which is the scheduler's last", "[shared]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        Latch sent;
        std::optional<SharedQueue> queue;
        queue.emplace(
            [&](const Item& item) {
                audit.process(item);
                if (item.id() == 0) {
                    sent.wait();
                    queue.reset();
                }
            },
            qm::Options{.max_threads = 2}, qm::Shared{qm::Scheduler({.max_threads = 2})});
        audit.send_each(*queue, 0, 3);
        sent.arrive();
        join_all();
    });
}

TEST_CASE("one timer serves the deadlines and delays of two queues, one of which ends", "[shared]") {
    check({.patience = 10ms}, [] {
        Audit audit;
        const qm::Scheduler workers({.max_threads = 1});
        SharedQueue paused(audit.work(), qm::Shared{workers}, audit.on_error());
        paused.pause();
        audit.send(paused, 0, qm::SendOptions{.start_within = 2ms});
        {
            SharedQueue brief(audit.work(), qm::Shared{workers}, audit.on_error());
            audit.send(brief, 1, qm::SendOptions{.delay = 1ms});
            audit.send(brief, 2, qm::SendOptions{.start_within = 1h});
            choose(2) == 0 ? brief.wait() : void();
        }
        paused.wait();
        audit.require_outcome(0, qm::Outcome::expired);
    });
}

TEST_CASE("failed starts on a shared scheduler strand no queue", "[shared]") {
    check({.patience = 20ms, .failed_starts = 3, .weight = 2}, [] {
        Audit audit;
        const qm::Scheduler workers({.max_threads = 2, .on_report = [](const qm::Report& /*report*/) {}});
        SharedQueue first(audit.work(), qm::Shared{workers});
        SharedQueue second(audit.work(), qm::Shared{workers});
        audit.send(first, 0);
        audit.send(second, 1);
        second.wait();
    });
}

TEST_CASE("a task waits for a task of another executor on the same worker's budget", "[shared]") {
    check([] {
        const Audit audit;
        const qm::Scheduler workers({.max_threads = 1});
        qm::Executor inner({.max_threads = 1}, qm::Shared{workers});
        qm::Executor outer({.max_threads = 1}, qm::Shared{workers});
        require(outer.submit([&] {
                         return inner.submit([] { return 1; }).get() + outer.submit([] { return 2; }).get();
                     }).get() == 3,
                "both results arrive");
    });
}

TEST_CASE("a searching worker that finds an item leaves no other queue without a worker", "[shared]") {
    check([] {
        Audit audit;
        Latch meeting(2);
        const qm::Scheduler workers({.max_threads = 2});
        SharedQueue first(audit.work_together(meeting, 1), {.max_threads = 1}, qm::Shared{workers});
        SharedQueue second(audit.work_together(meeting, 1), {.max_threads = 1}, qm::Shared{workers});
        audit.send(first, 0);
        first.wait();
        const Task other([&] { audit.send(second, 2); });
        audit.send(first, 1);
        meeting.wait();
    });
}
