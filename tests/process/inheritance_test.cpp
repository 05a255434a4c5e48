#ifdef __linux__

#include <queuemgr/queuemgr.hpp>
#include <queuemgr/thread/native_threads.hpp>

#include <support/catch.hpp>
#include <support/thread_state.hpp>

#include <latch>
#include <thread>
#include <vector>

namespace qm = queuemgr;

namespace {

constexpr int workers = 3;

/// The state of a queue's workers, all started on behalf of a sender that is pinned and has a mask of its
/// own.
template <class Policy>
std::vector<ThreadState> late_workers(ThreadState& creator, const Policy& policy) {
    std::vector<ThreadState> seen(workers);
    std::latch together(workers);
    const auto observe = [&](ThreadState* slot) {
        *slot = {};
        together.arrive_and_wait();
    };
    std::thread([&] {
        change_signal_mask(SIG_SETMASK, {SIGTERM});
        creator = {};
        auto queue = qm::make_queue<ThreadState*>(observe, {.max_threads = workers}, policy);
        std::thread([&] {
            pin_this_thread(creator.cpus.back());
            change_signal_mask(SIG_SETMASK, {SIGUSR1});
            for (ThreadState& slot : seen) {
                queue.send(&slot);
            }
        }).join();
    }).join();
    return seen;
}

} // namespace

TEMPLATE_TEST_CASE("Late workers have the affinity and signal mask of the queue's creator", "", qm::JThreads,
                   qm::NativeThreads) {
    ThreadState creator;
    for (const ThreadState& worker : late_workers(creator, TestType{})) {
        CHECK(worker.cpus == creator.cpus);
        CHECK(worker.blocked == std::vector{SIGTERM});
    }
}

TEST_CASE("The settings of NativeThreads come before those of the queue's creator") {
    ThreadState creator;
    const qm::NativeThreads policy{.affinity = {creator.cpus.front()}, .signal_mask = {SIGUSR1}};
    for (const ThreadState& worker : late_workers(creator, policy)) {
        CHECK(worker.cpus == policy.affinity);
        CHECK(worker.blocked == policy.signal_mask);
    }
}

TEST_CASE("The process's scheduler has the main thread's affinity, whoever uses it first") {
    const ThreadState main_thread;
    ThreadState worker;
    std::thread([&] {
        pin_this_thread(main_thread.cpus.back());
        qm::make_queue<int>([&](int /*item*/) { worker = {}; }, qm::Shared{}).send(0);
    }).join();
    CHECK(worker.cpus == main_thread.cpus);
}

TEST_CASE("A queue made on one CPU has one worker by default") {
    std::size_t threads = 0;
    std::thread([&] {
        pin_this_thread(ThreadState().cpus.back());
        std::latch release(1);
        qm::Queue<int, int> queue([&](int number) {
            release.wait();
            return number;
        });
        for (int number = 0; number < 4; ++number) {
            queue.send(number);
        }
        release.count_down();
        queue.wait();
        threads = queue.stats().threads;
    }).join();
    CHECK(threads == 1);
}

#endif
