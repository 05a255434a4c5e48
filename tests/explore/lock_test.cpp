// The lock on an item's path, with biasing: alone, and under a queue.

#include "audit.hpp"

#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <support/catch.hpp>

#include <mutex>

using namespace explore;
using qm::detail::BackoffLock;
using qm::detail::lock_guard_with_backoff;

namespace {

/// Fails the run if two threads are ever inside at once.
struct Guarded {
    void enter() {
        require(++inside == 1, "one thread at a time has the lock");
        point();
        --inside;
    }

    void use(int times) {
        for (int time = 0; time < times; ++time) {
            const auto guard = lock_guard_with_backoff(lock);
            enter();
        }
    }

    BackoffLock lock;
    int inside = 0;
};

constexpr Settings biased{.biased = true};

} // namespace

TEST_CASE("a bias passes among three threads", "[lock]") {
    check(biased, [] {
        Guarded guarded;
        const Task second([&] { guarded.use(3); });
        const Task third([&] { guarded.use(2); });
        guarded.use(3);
    });
}

TEST_CASE("a bias is revoked from an owner that works, blocks or has ended", "[lock]") {
    check(biased, [] {
        Guarded guarded;
        Latch visited;
        const bool blocks = choose(2) == 1;
        const Task owner([&] {
            guarded.use(3);
            if (blocks) {
                visited.wait();
            }
        });
        {
            const std::lock_guard guard(guarded.lock);
            guarded.enter();
        }
        visited.arrive();
    });
}

TEST_CASE("an owner of two locks takes one inside the other", "[lock]") {
    check(biased, [] {
        Guarded outer;
        Guarded inner;
        const Task other([&] { (choose(2) == 0 ? outer : inner).use(1); });
        inner.use(2);
        for (int time = 0; time < 3; ++time) {
            const auto guard = lock_guard_with_backoff(outer.lock);
            inner.use(1);
            outer.enter();
        }
    });
}

TEST_CASE("more threads want a bias than there are records", "[lock]") {
    check(biased, [] {
        Guarded guarded;
        const auto use = [&] { guarded.use(4); };
        const Task second(use);
        const Task third(use);
        const Task fourth(use);
        use();
    });
}

using Stealing = qm::Queue<Item, void, qm::WorkStealing>;

TEMPLATE_TEST_CASE("biased locks strand no item", "[lock]", OneWay, Stealing) {
    check(biased, [] {
        Audit audit;
        Latch meeting(3);
        TestType queue(audit.work_together(meeting, 2), {.max_threads = 3});
        audit.send_each(queue, 0, 5);
        meeting.wait();
    });
}

TEST_CASE("biases are revoked safely when fences begin to fail", "[lock]") {
    check(biased, [] {
        Guarded first;
        Guarded second;
        const Task owner([&] {
            first.use(2);
            second.use(2);
            first.use(1);
            second.use(1);
        });
        refuse_fences();
        first.use(1);
        second.use(2);
    });
}
