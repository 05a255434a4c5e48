// The lock on an item's path, with leases: alone, and under a queue.

#include "audit.hpp"

#include <queuemgr/detail/sync/turn_lock.hpp>
#include <support/catch.hpp>

#include <mutex>

using namespace explore;
using qm::detail::in_turns;
using qm::detail::TurnLock;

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
            const auto guard = in_turns(lock);
            enter();
        }
    }

    TurnLock lock;
    int inside = 0;
};

constexpr Settings leased{.leases = true};

} // namespace

TEST_CASE("a lease passes among three threads", "[lock]") {
    check(leased, [] {
        Guarded guarded;
        const Task second([&] { guarded.use(3); });
        const Task third([&] { guarded.use(2); });
        guarded.use(3);
    });
}

TEST_CASE("a lease is taken from a tenant that works, blocks or has ended", "[lock]") {
    check(leased, [] {
        Guarded guarded;
        Latch visited;
        const bool blocks = choose(2) == 1;
        const Task tenant([&] {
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

TEST_CASE("a tenant of two locks takes one inside the other", "[lock]") {
    check(leased, [] {
        Guarded outer;
        Guarded inner;
        const Task other([&] { (choose(2) == 0 ? outer : inner).use(1); });
        inner.use(2);
        for (int time = 0; time < 3; ++time) {
            const auto guard = in_turns(outer.lock);
            inner.use(1);
            outer.enter();
        }
    });
}

TEST_CASE("more threads want leases than there are tenants", "[lock]") {
    check(leased, [] {
        Guarded guarded;
        const auto use = [&] { guarded.use(4); };
        const Task second(use);
        const Task third(use);
        const Task fourth(use);
        use();
    });
}

using Stealing = qm::Queue<Item, void, qm::WorkStealing>;

TEMPLATE_TEST_CASE("leases strand no item", "[lock]", OneWay, Stealing) {
    check(leased, [] {
        Audit audit;
        Latch meeting(3);
        TestType queue(audit.work_together(meeting, 2), {.max_threads = 3});
        audit.send_each(queue, 0, 5);
        meeting.wait();
    });
}

TEST_CASE("leases end safely when fences begin to fail", "[lock]") {
    check(leased, [] {
        Guarded first;
        Guarded second;
        const Task tenant([&] {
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
