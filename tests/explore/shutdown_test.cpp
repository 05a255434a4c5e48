// The three ways to end a queue, its destructor, and calls from inside it.

#include "audit.hpp"

#include <support/catch.hpp>

#include <chrono>
#include <memory>
#include <optional>
#include <utility>

using namespace explore;
using namespace std::chrono_literals;
using qm::Outcome;
using qm::Shutdown;

namespace {

Shutdown any_shutdown() { return static_cast<Shutdown>(choose(3)); }

} // namespace

TEST_CASE("the destructor finishes accepted work, paused or not", "[shutdown]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 2});
        audit.send(queue, 0);
        if (choose(2) == 1) {
            queue.pause();
        }
        audit.send(queue, 1);
    });
}

TEST_CASE("a shutdown races with a sender", "[shutdown]") {
    const Shutdown mode = GENERATE(Shutdown::drain, Shutdown::discard, Shutdown::detach);
    check([mode] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 2, .capacity = choose(2)});
        const Task other([&] { audit.send_each(queue, 1, 2); });
        audit.send(queue, 0);
        audit.withdrawn(queue.shutdown(mode));
        if (mode == Shutdown::detach) {
            audit.expect_detached();
        } else {
            require(library_threads() == 0, "shutdown joins every thread");
        }
        require(mode != Shutdown::drain || audit.count(Outcome::cancelled) == 0, "a drain returns nothing");
        require(!audit.send(queue, 3), "a send after shutdown is refused");
    });
}

TEST_CASE("two shutdowns race with each other and a waiter", "[shutdown]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        OneWay queue(audit.work(), {.max_threads = 2});
        audit.send_each(queue, 0, 2);
        const Task waiter([&] { queue.wait(); });
        const Task other([&] { audit.withdrawn(queue.shutdown(any_shutdown())); });
        audit.withdrawn(queue.shutdown(any_shutdown()));
    });
}

TEST_CASE("a shutdown races with resize and pause", "[shutdown]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1});
        const Task other([&] {
            queue.pause();
            queue.resize({.min_threads = 2, .max_threads = 2});
        });
        audit.send_each(queue, 0, 2);
        audit.withdrawn(queue.shutdown(static_cast<Shutdown>(choose(2))));
        require(library_threads() == 0, "shutdown joins every thread");
    });
}

TEST_CASE("discard trips the stop token of a running item", "[shutdown]") {
    check([] {
        Audit audit;
        OneWay queue(
            [&](Item& item, qm::Context<Item>& context) {
                await([&] { return context.stop_requested(); });
                audit.process(item);
            },
            {.max_threads = 2});
        audit.send_each(queue, 0, 3);
        audit.withdrawn(queue.shutdown(Shutdown::discard));
    });
}

TEST_CASE("detach returns while an item is stuck", "[shutdown]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        Latch gate;
        {
            OneWay queue(audit.work_after(gate), {.min_threads = choose(2), .max_threads = 2});
            audit.send_each(queue, 0, 2);
            audit.withdrawn(queue.shutdown(Shutdown::detach));
        }
        gate.arrive();
        join_all();
    });
}

TEST_CASE("no callback runs once shutdown has returned", "[shutdown]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        Atomic<bool> ended;
        const auto on_ready = [&] { require(!ended.load(), "on_ready does not outlast shutdown"); };
        TwoWay queue(audit.work(), {.max_threads = 2, .ordered = choose(2) == 1, .on_ready = on_ready});
        audit.send_each(queue, 0, 2);
        point();
        audit.withdrawn(queue.shutdown(any_shutdown()));
        ended.store(true);
        audit.receive_all(queue.results());
        join_all();
    });
}

TEST_CASE("two callbacks detach their queue at once", "[shutdown]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        TwoWay queue(audit.work(), {.max_threads = 2,
                                    .on_ready = [&] { audit.withdrawn(queue.shutdown(Shutdown::detach)); }});
        audit.send_each(queue, 0, 3);
        audit.receive_all(queue.results());
        join_all();
    });
}

TEST_CASE("workers send while the queue drains, and over its capacity", "[shutdown]") {
    check([] {
        Audit audit;
        OneWay queue(
            [&](Item& item, qm::Context<Item>& context) {
                for (int child = 2 * item.id() + 1; child < 5 && child <= 2 * item.id() + 2; ++child) {
                    require(audit.send(context, child), "a worker's send is accepted during a drain");
                }
                audit.process(item);
            },
            {.max_threads = 1 + choose(2), .capacity = 1});
        audit.send(queue, 0);
        queue.shutdown();
        require(audit.count(Outcome::done) == 5, "every child has run");
    });
}

TEST_CASE("a worker destroys its own queue, and the drain goes on", "[shutdown]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        std::unique_ptr<OneWay> queue;
        const auto work = [&](Item& item) {
            if (item.id() == 2) {
                queue.reset();
            }
            audit.process(item);
        };
        queue = std::make_unique<OneWay>(work, qm::Options{.max_threads = 2, .capacity = choose(2)});
        audit.send_each(*queue, 0, 3);
        join_all();
    });
}

TEST_CASE("an item destroys its queue before its send has returned", "[shutdown]") {
    check([] {
        Audit audit;
        audit.expect_detached();
        Latch gate;
        std::unique_ptr<OneWay> queue;
        const auto work = [&](Item& item) {
            item.id() == 0 ? gate.wait() : queue.reset();
            audit.process(item);
        };
        queue = std::make_unique<OneWay>(work, qm::Options{.max_threads = 2});
        audit.send(*queue, 0);
        settle();
        gate.arrive();
        audit.send(*queue, 1);
        join_all();
    });
}

TEST_CASE("the timer's callback destroys the queue", "[shutdown]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        audit.expect_detached();
        std::unique_ptr<OneWay> queue;
        const qm::OnError destroy{[&](qm::Failure<Item>& failure) {
            audit.handed_back(failure.item(), failure.outcome());
            queue.reset();
        }};
        queue = std::make_unique<OneWay>(audit.work(), qm::Options{.max_threads = 1}, destroy);
        queue->pause();
        audit.send(*queue, 0);
        audit.send(*queue, 1, qm::SendOptions{.start_within = 10ms});
        join_all();
        audit.require_finished(0);
    });
}

TEST_CASE("a receiver destroys the queue as soon as it has the result", "[shutdown]") {
    check([] {
        Audit audit;
        std::optional<Atomic<int>> events(std::in_place);
        {
            TwoWay queue(audit.work(), {.max_threads = 1, .on_ready = [&] { events->fetch_add(1); }});
            audit.send(queue, 0);
            audit.received(*queue.receive());
        }
        require(events->load() == 1, "the destructor waits for on_ready");
        events.reset();
    });
}

TEST_CASE("with no thread to be had, a drain runs on its caller", "[shutdown]") {
    check({.patience = 20ms}, [] {
        Audit audit;
        refuse_starts(true);
        OneWay queue(audit.work(), {.max_threads = 1}, audit.on_error());
        audit.send_each(queue, 0, 2);
        audit.send(queue, 2, qm::SendOptions{.delay = 1h});
        const Task other([&] { choose(2) == 0 ? refuse_starts(false) : audit.withdrawn(queue.shutdown()); });
        queue.shutdown();
        audit.require_finished(1);
        require(audit.most_at_once() == 1, "the caller counts against max_threads");
    });
}

TEST_CASE("starts fail during a shutdown", "[shutdown]") {
    check({.patience = 20ms, .failed_starts = 3}, [] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 2});
        const Task other([&] { audit.send_each(queue, 1, 2); });
        audit.send(queue, 0);
        audit.withdrawn(queue.shutdown(static_cast<Shutdown>(choose(2))));
        require(library_threads() == 0, "shutdown joins every thread");
    });
}

TEST_CASE("a send that sets an alarm or wakes a worker races with a detach", "[shutdown]") {
    check({.patience = 20ms}, [] {
        const auto token = std::make_shared<int>();
        {
            auto queue = qm::make_queue<int>([token](int /*item*/) {}, {.max_threads = 1});
            const qm::SendOptions options{.delay = choose(2) == 1 ? 1h : 0h};
            const Task sender([&] { static_cast<void>(queue.try_send(0, options)); });
            queue.shutdown(Shutdown::detach);
        }
        join_all();
        require(token.use_count() == 1, "the queue's state is freed");
    });
}
