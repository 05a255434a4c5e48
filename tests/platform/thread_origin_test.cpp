#ifdef __linux__

#include <queuemgr/detail/platform/thread_origin.hpp>

#include <support/catch.hpp>
#include <support/thread_state.hpp>

#include <algorithm>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

using queuemgr::detail::platform::ThreadOrigin;

namespace {

using Step = std::function<void()>;

void nothing() {}

Step block(const std::vector<int>& numbers) {
    return [numbers] { change_signal_mask(SIG_BLOCK, numbers); };
}

/// What each thread looked like at each stage of one start.
struct Start {
    ThreadState starter_before, starter_during, starter_after, newborn, worker;
};

/// Starts a worker from the calling thread as the pool does. `policy` runs on the new thread before its main.
Start start_worker(const ThreadOrigin& origin, const Step& policy, const Step& work = nothing) {
    Start seen;
    {
        const ThreadOrigin::Starting guard(origin);
        seen.starter_during = {};
        std::thread([&] {
            seen.newborn = {};
            policy();
            origin.adopt(guard.inherited());
            seen.worker = {};
            work();
        }).join();
    }
    seen.starter_after = {};
    return seen;
}

/// An origin that blocks SIGTERM, and senders that differ from it.
struct Fixture {
    Fixture() {
        std::thread([this] {
            change_signal_mask(SIG_SETMASK, {SIGTERM});
            origin.emplace();
            creator = {};
        }).join();
    }

    Start start_from(const Step& sender, const Step& policy, const Step& work = nothing) {
        Start seen;
        std::thread([&] {
            change_signal_mask(SIG_SETMASK, {});
            pin_this_thread(creator.cpus.back());
            sender();
            seen = start_worker(*origin, policy, work);
        }).join();
        return seen;
    }

    std::optional<ThreadOrigin> origin;
    ThreadState creator;
};

} // namespace

TEST_CASE_METHOD(Fixture, "A worker takes after the origin, and its starter is left as it was") {
    for (const Step& sender : {Step(nothing), block({SIGUSR1}), block({SIGFPE}), Step(block_all_signals)}) {
        const Start seen = start_from(sender, nothing);
        CHECK(seen.worker.cpus == creator.cpus);
        CHECK(seen.worker.blocked == creator.blocked);
        CHECK(seen.starter_after == seen.starter_before);
    }
}

TEST_CASE_METHOD(Fixture, "Neither thread is ever open to a signal that it should block") {
    const Start seen = start_from(block({SIGUSR1}), nothing);
    CHECK(std::ranges::count(seen.starter_during.blocked, SIGUSR1) == 1);
    CHECK(std::ranges::count(seen.newborn.blocked, SIGTERM) == 1);
}

TEST_CASE_METHOD(Fixture, "What a policy sets before the worker's main is kept") {
    SECTION("an affinity") {
        const Start seen = start_from(nothing, [&] { pin_this_thread(creator.cpus.back()); });
        CHECK(seen.worker.cpus == std::vector{creator.cpus.back()});
    }
    SECTION("a whole mask, even the sender's own") {
        const Start seen = start_from(block({SIGUSR1}), [] { change_signal_mask(SIG_SETMASK, {SIGUSR1}); });
        CHECK(seen.worker.blocked == std::vector{SIGUSR1});
        const Start all = start_from(block_all_signals, block_all_signals);
        CHECK(all.worker.blocked == all.starter_before.blocked);
    }
    SECTION("one more signal, also where a worker starts the next") {
        Start second;
        const Start first = start_from(block({SIGUSR1}), block({SIGINT}),
                                       [&] { second = start_worker(*origin, block({SIGINT})); });
        CHECK(first.worker.blocked == std::vector{SIGINT, SIGTERM});
        CHECK(second.worker.blocked == std::vector{SIGINT, SIGTERM});
    }
}

#endif
