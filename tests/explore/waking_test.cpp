// Waking, growing and shrinking. Items that meet at a latch end only if none of them is left waiting.

#include "audit.hpp"

#include <support/catch.hpp>

#include <chrono>
#include <system_error>
#include <utility>
#include <vector>

using namespace explore;
using namespace std::chrono_literals;
using qm::Outcome;

// A container that synchronises itself, and one that the queue locks.
using Locked = qm::Queue<Item, void, qm::Sequence<>>;

TEMPLATE_TEST_CASE("two senders and two waiters", "[waking]", OneWay, Locked) {
    check([] {
        Audit audit;
        TestType queue(audit.work(), {.max_threads = 2});
        const auto send_and_wait = [&](int id) {
            audit.send(queue, id);
            queue.wait();
            audit.require_finished(id);
        };
        const Task other([&] { send_and_wait(1); });
        send_and_wait(0);
    });
}

TEMPLATE_TEST_CASE("after a quick item, three run together", "[waking]", OneWay, Locked) {
    check([] {
        Audit audit;
        Latch meeting(3);
        TestType queue(audit.work_together(meeting, 1), {.max_threads = 3});
        audit.send_each(queue, 0, 4);
        meeting.wait();
    });
}

TEMPLATE_TEST_CASE("a lone item that is left to an awake worker holds back no other", "[waking]", OneWay,
                   Locked) {
    check([] {
        Audit audit;
        Latch meeting(2);
        TestType queue(audit.work_together(meeting, 1), {.max_threads = 2});
        audit.send(queue, 0);
        queue.wait();
        audit.send_each(queue, 1, 2);
        meeting.wait();
    });
}

/// Holds up the second worker before it looks for an item.
struct SlowStart {
    struct Stamp {};
    const Latch* gate;

    void worker_started(std::size_t worker) const {
        if (worker == 1) {
            gate->wait();
        }
    }
};

TEST_CASE("a worker that is slow to start keeps no item from a parked one", "[waking]") {
    check([] {
        Audit audit;
        Latch gate;
        Latch first_two;
        auto queue = qm::make_queue<Item>(audit.work_after(first_two), {.max_threads = 2}, SlowStart{&gate});
        audit.send_each(queue, 0, 2);
        first_two.arrive();
        settle();
        audit.send(queue, 2);
        queue.wait();
        gate.arrive();
    });
}

TEST_CASE("a burst arrives as two workers run dry", "[waking]") {
    check([] {
        Audit audit;
        Latch pair(2);
        Latch burst(3);
        const auto work = [&](Item& item) {
            audit.process(item);
            (item.id() < 2 ? pair : burst).arrive_and_wait();
        };
        OneWay queue(work, {.max_threads = 3});
        audit.send_each(queue, 0, 2);
        queue.wait();
        audit.send_each(queue, 2, 3);
        burst.wait();
    });
}

TEMPLATE_TEST_CASE("parked workers all wake for a burst", "[waking]", OneWay, Locked) {
    check([] {
        Audit audit;
        Latch meeting(3);
        TestType queue(audit.work_together(meeting), {.min_threads = 2, .max_threads = 3});
        std::vector<Item> burst;
        burst.reserve(3);
        for (int id = 0; id < 3; ++id) {
            burst.push_back(audit.make(id));
        }
        queue.send_all(std::move(burst));
        meeting.wait();
    });
}

TEMPLATE_TEST_CASE("an item arrives as the last worker retires", "[waking]", OneWay, Locked) {
    check([] {
        Audit audit;
        TestType queue(audit.work(), {.max_threads = 1 + choose(2), .idle_timeout = 1s});
        audit.send(queue, 0);
        settle();
        sleep(1s);
        audit.send(queue, 1);
        await([&] { return audit.count(Outcome::done) == 2; });
    });
}

TEST_CASE("an item arrives as the only worker goes to sleep", "[waking]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1});
        for (int id = 0; id < 3; ++id) {
            audit.send(queue, id);
            await([&] { return audit.count(Outcome::done) > id; });
        }
    });
}

TEST_CASE("racing senders stay within max_threads", "[waking]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 2});
        {
            const Task first([&] { audit.send(queue, 0); });
            const Task second([&] { audit.send(queue, 1); });
            audit.send_each(queue, 2, 2);
        }
        queue.wait();
        require(audit.most_at_once() <= 2 && queue.stats().threads <= 2, "there are at most max_threads");
    });
}

TEST_CASE("one worker takes items in the order of their sending", "[waking]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1});
        audit.send(queue, 0);
        Task([&] { audit.send(queue, 1); }).join();
        audit.send(queue, 2);
        queue.wait();
        require(audit.attempts() == std::vector{0, 1, 2}, "Fifo keeps order across senders");
    });
}

TEST_CASE("an idle queue falls to min_threads", "[waking]") {
    check({.early_timeouts = false}, [] {
        Audit audit;
        const int least = static_cast<int>(choose(2));
        OneWay queue(audit.work(), {.min_threads = least, .max_threads = 2, .idle_timeout = 1s});
        audit.send(queue, 0, qm::SendOptions{.start_within = 1000h}); // Its alarm must not keep the timer.
        audit.send(queue, 1);
        queue.wait();
        sleep(3s);
        require(library_threads() == least, "only min_threads outlast the idle timeout");
    });
}

TEST_CASE("raising max_threads starts workers for the backlog", "[waking]") {
    check([] {
        Audit audit;
        Latch meeting(3);
        OneWay queue(audit.work_together(meeting), {.max_threads = 1});
        const Task other([&] { queue.resize({.max_threads = 3}); });
        audit.send_each(queue, 0, 3);
        meeting.wait();
    });
}

TEST_CASE("lowering max_threads strands nothing", "[waking]") {
    check([] {
        Audit audit;
        OneWay queue(audit.work(), {.min_threads = choose(2) * 2, .max_threads = 3});
        Task other([&] { queue.resize({.min_threads = 0, .max_threads = 1}); });
        audit.send_each(queue, 0, 3);
        other.join();
        settle();
        require(audit.count(Outcome::done) == 3, "no item waits while a worker sleeps");
        require(queue.stats().threads <= 1, "the surplus has retired");
    });
}

TEST_CASE("a pool that shrinks and grows back has all its workers", "[waking]") {
    check([] {
        Audit audit;
        Latch meeting(2);
        OneWay queue(audit.work_together(meeting), {.min_threads = 2, .max_threads = 2});
        const Task other([&] { audit.send_each(queue, 0, 2); });
        queue.resize({.min_threads = 0, .max_threads = 1});
        queue.resize({.min_threads = 2 * choose(2), .max_threads = 2});
        meeting.wait();
    });
}

TEMPLATE_TEST_CASE("a paused queue takes nothing, and resumes in full", "[waking]", OneWay, Locked) {
    check([] {
        Audit audit;
        Latch meeting(2);
        TestType queue(audit.work_together(meeting, 1), {.max_threads = 2});
        audit.send(queue, 0);
        queue.pause();
        audit.send(queue, 1);
        const Task other([&] { audit.send(queue, 2); });
        point();
        require(audit.attempts().size() <= 1, "an item sent to a paused queue waits");
        queue.resume();
        meeting.wait();
    });
}

TEST_CASE("a balancer that declines is asked again while all workers block", "[waking]") {
    check([] {
        Audit audit;
        Latch meeting(2);
        qm::Queue<Item, void, qm::Ratio> queue(audit.work_together(meeting), {.max_threads = 3},
                                               qm::Ratio(2, 1));
        const Task other([&] { audit.send_each(queue, 0, 2); });
        audit.send_each(queue, 2, 2);
        meeting.wait();
    });
}

namespace {

/// Says anything at all.
struct Erratic {
    static int load_balance(const qm::Load& load) {
        require(load.threads > 0, "a balancer is never asked about zero threads");
        return 2 - 2 * static_cast<int>(choose(3));
    }
};

} // namespace

TEST_CASE("no balancer can strand an item or break the limits", "[waking]") {
    check([] {
        Audit audit;
        qm::Queue<Item, void, Erratic> queue(audit.work(), {.min_threads = choose(2), .max_threads = 2});
        audit.send_each(queue, 0, 4);
        settle();
        require(audit.count(Outcome::done) == 4, "one worker stays while items wait");
        require(audit.most_at_once() <= 2, "there are at most max_threads");
    });
}

TEST_CASE("a blocked caller retries failed starts", "[waking]") {
    check({.patience = 20ms, .failed_starts = 4}, [] {
        Audit audit;
        OneWay queue(audit.work(), {.max_threads = 1 + choose(2), .capacity = choose(2)});
        const Task other([&] { audit.send(queue, 0); });
        audit.send_each(queue, 1, 2);
        queue.wait();
        audit.require_finished(2);
    });
}

TEST_CASE("a pool grows after a failed start", "[waking]") {
    check({.patience = 20ms, .failed_starts = 3}, [] {
        Audit audit;
        Latch meeting(2);
        OneWay queue(audit.work_together(meeting), {.max_threads = 2});
        audit.send_each(queue, 0, 2);
        queue.wait();
    });
}

TEST_CASE("a start that fails in the constructor leaves no thread", "[waking]") {
    check({.failed_starts = 1}, [] {
        Audit audit;
        try {
            const OneWay queue(audit.work(), {.min_threads = 3});
        } catch (const std::system_error&) {
            require(library_threads() == 0, "the started threads have been joined");
        }
    });
}

TEST_CASE("wait does not return between an item and the one that it sends", "[waking]") {
    check([] {
        Audit audit;
        constexpr int last = 3;
        OneWay queue(
            [&](const Item& item, qm::Context<Item>& context) {
                audit.process(item);
                static_cast<void>(item.id() < last && audit.send(context, item.id() + 1));
            },
            {.max_threads = 1});
        audit.send(queue, 0);
        while (!queue.wait_for(0s)) {
            sleep(1us);
        }
        audit.require_finished(last);
    });
}
