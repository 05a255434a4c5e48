// Waits inside tasks, held open for as long as the test likes, so that what they cost or hold up shows.

#include "plan.hpp"
#include "resources.hpp"
#include "trial.hpp"

#include <queuemgr/executor.hpp>
#include <queuemgr/queuemgr.hpp>

#include <executor/eager.hpp>
#include <support/catch.hpp>
#include <support/gate.hpp>
#include <support/queues.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <set>
#include <stop_token>
#include <string_view>
#include <thread>
#include <utility>

namespace property {
namespace {

/// A wait that occupies no other worker, and lasts until `release`.
class OpenWait {
public:
    explicit OpenWait(Trial& trial)
        : through_(trial.choose<std::string_view>("waits through", {"future", "then", "when_all", "group"})),
          links_(through_ == "then" ? trial.choose("links", {1, 40}) : 0) {}

    void wait(qm::Executor& executor) {
        if (through_ == "group") {
            qm::TaskGroup group(executor);
            group.run([&] { wait_for_future(executor); });
            group.wait();
        } else {
            wait_for_future(executor);
        }
    }

    [[nodiscard]] int begun() const { return begun_; }
    void release() { stop_.request_stop(); }

private:
    void wait_for_future(qm::Executor& executor) {
        qm::Future<void> future = executor.submit({.stop_token = stop_.get_token(), .delay = an_hour}, [] {});
        for (int link = 0; link < links_; ++link) {
            future = future.then([] {});
        }
        if (through_ == "when_all") {
            future = qm::when_all(executor.submit([] {}), std::move(future)).then([](auto /*values*/) {});
        }
        ++begun_;
        throws<qm::NotProcessed>([&] { future.get(); });
    }

    std::string_view through_;
    int links_;
    std::stop_source stop_;
    std::atomic<int> begun_ = 0;
};

/// Far more tasks wait than may be replaced, perhaps beside a recursion that needs several stacks.
class ManyWaiters {
public:
    explicit ManyWaiters(Trial& trial) : trial_(trial), wait_(trial) {}

    void run() {
        const Resources resources(trial_);
        qm::Executor executor({.max_threads = threads_}, qm::NativeThreads{.stack_size = 4 * 1024 * 1024});
        executor.post([&] { descend(executor, depth_); });
        trial_.check_eventually([this] { return wait_.begun() == 1; }, "a deep recursion reaches its end");
        for (int task = 0; task < waiters; ++task) {
            executor.post([&] {
                wait_.wait(executor);
                ++finished_;
            });
        }
        if (threads_ > 1 && depth_ == 0) {
            trial_.check_eventually([this] { return wait_.begun() > threads_; },
                                    "a waiting worker is replaced");
        }
        give_it_time();
        // Each stack that the recursion has used may be half full.
        resources.check_threads(most_workers(threads_) + stacks_used() + usual_timers,
                                "waiting tasks take a bounded number of threads");
        wait_.release();
        trial_.check_eventually([this] { return finished_ == waiters; }, "every waiter goes on");
        trial_.step("the destructor");
    }

private:
    static constexpr int waiters = 80;

    void descend(qm::Executor& executor, int depth) {
        {
            const std::lock_guard lock(mutex_);
            stacks_.insert(std::this_thread::get_id());
        }
        if (depth == 0) {
            wait_.wait(executor);
            return;
        }
        std::array<volatile char, 64 * 1024> frame{};
        executor.submit([&] { descend(executor, depth - 1); }).get();
        frame[0] = frame[1];
    }

    [[nodiscard]] int stacks_used() {
        const std::lock_guard lock(mutex_);
        return static_cast<int>(stacks_.size());
    }

    Trial& trial_;
    int threads_ = trial_.choose("max_threads", {1, 2, 3, 4});
    int depth_ = trial_.choose("depth of the recursion", {0, 100});
    OpenWait wait_;
    std::atomic<int> finished_ = 0;
    std::mutex mutex_;
    std::set<std::thread::id> stacks_; ///< Under `mutex_`.
};

/// A task waits while it holds a lock, and tasks that want the lock take every place meanwhile.
class WaitUnderLock {
public:
    explicit WaitUnderLock(Trial& trial) : trial_(trial), wait_(trial) {}

    void run() {
        qm::Executor executor({.max_threads = threads_});
        executor.post([&] {
            const std::lock_guard lock(mutex_);
            wait_.wait(executor);
        });
        trial_.check_eventually([this] { return wait_.begun() == 1; }, "a task starts");
        for (int task = 0; task < rivals; ++task) {
            executor.post([this] {
                ++arrived_;
                const std::lock_guard lock(mutex_);
                ++finished_;
            });
        }
        if (threads_ > 1) {
            trial_.check_eventually([this] { return arrived_ >= threads_; }, "a waiting worker is replaced");
        }
        wait_.release();
        trial_.check_eventually([this] { return finished_ == rivals; },
                                "a task whose awaited work has finished goes on, whoever took its place");
        trial_.step("the destructor");
    }

private:
    static constexpr int rivals = 30;

    Trial& trial_;
    int threads_ = trial_.choose("max_threads", {1, 2, 3, 4});
    OpenWait wait_;
    std::mutex mutex_;
    std::atomic<int> arrived_ = 0;
    std::atomic<int> finished_ = 0;
};

/// Other tasks block until a `wait_for` has returned, so one that is late for them never does.
class TimedWait {
public:
    explicit TimedWait(Trial& trial) : trial_(trial) {}

    void run() {
        qm::Executor executor({.max_threads = threads_});
        const Gate::Guard guard(gate_);
        executor.post([&] {
            const auto block = [this] { gate_.pass(); };
            const qm::Future<void> child =
                child_blocks_ ? executor.submit(block)
                              : executor.submit({.stop_token = stop_.get_token(), .delay = an_hour}, block);
            for (int task = 0; task < (child_blocks_ ? 0 : 8); ++task) {
                executor.post(block);
            }
            trial_.check(!child.wait_for(2ms), "wait_for tells that the task has not ended");
            returned_ = true;
        });
        trial_.check_eventually([this] { return returned_.load(); },
                                "wait_for is not late for a task that another worker could run");
        stop_.request_stop();
    }

private:
    Trial& trial_;
    int threads_ = trial_.choose("max_threads", {1, 2, 3, 4});
    bool child_blocks_ = threads_ > 1 && trial_.choose("the child itself blocks", {false, true});
    Gate gate_;
    std::stop_source stop_;
    std::atomic<bool> returned_ = false;
};

/// Coroutines expire in a paused executor, and then each waits for a task that needs the timer.
class ExpiredCoroutines {
public:
    explicit ExpiredCoroutines(Trial& trial) : trial_(trial) {}

    void run() {
        qm::Executor executor({.max_threads = threads_});
        executor.pause();
        for (int count = 0; count < coroutines_; ++count) {
            expire_and_wait(executor);
        }
        trial_.check_eventually([this] { return finished_ == coroutines_; },
                                "a coroutine that expired does not stall the timer");
        executor.shutdown(qm::Shutdown::discard);
    }

private:
    Eager expire_and_wait(qm::Executor& executor) {
        const qm::TaskOptions briefly{.start_within = 500us};
        try {
            co_await executor.schedule(briefly);
            trial_.check(false, "a paused executor starts no task");
        } catch (const qm::NotProcessed&) {
            throws<std::exception>([&] { executor.submit(briefly, [] {}).get(); });
        }
        ++finished_;
    }

    Trial& trial_;
    int threads_ = trial_.choose("max_threads", {1, 3});
    int coroutines_ = trial_.choose("coroutines", {1, 2, 8});
    std::atomic<int> finished_ = 0;
};

} // namespace

TEST_CASE("Waiting tasks take a bounded number of threads", "[property]") { for_each_seed<ManyWaiters>(12); }

TEST_CASE("A task that waits under a lock goes on", "[property]") { for_each_seed<WaitUnderLock>(16); }

TEST_CASE("A timed wait in a task is not late for others", "[property]") { for_each_seed<TimedWait>(12); }

TEST_CASE("An expired coroutine may wait", "[property]") { for_each_seed<ExpiredCoroutines>(6); }

} // namespace property
