#pragma once

#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/scheduler/worker_pool.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/thread/concept.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>

namespace queuemgr::detail {

/// Starts and joins a scheduler's threads. Under the scheduler's lock, which those functions that say so
/// release for a while.
///
/// A thread that exits joins those that exited before it. So at most one is left unjoined, and whoever joins
/// the last has joined them all. The timer joins a worker that no other follows, and then releases itself.
///
/// A thread that a sender of low priority starts may not be allowed to rise to the scheduler's priority. It
/// has a priority deficit, and serves only until a sender comes whose threads would have less of one.
/// Meanwhile the priority of each sender is checked. A better sender dismisses the threads, which end after
/// their present item. Whatever they started would inherit their deficit, so that sender also launches a
/// starter, which starts threads in their stead until they are gone.
class ThreadRegistry {
public:
    struct Host {
        /// A thread's life. Returns false, with the lock free, in the child of a fork.
        [[nodiscard]] virtual bool run_thread(Thread& thread) noexcept = 0;
        /// Keeps the registry alive.
        [[nodiscard]] virtual std::shared_ptr<void> pin() noexcept = 0;
        /// A worker has exited, with nobody about to join it. It may release the lock.
        virtual void on_unjoined_exit() noexcept = 0;
        /// From now on, and while `checks_sender_priority`, each send must lead to `check_sender_priority`.
        virtual void on_priority_deficit() noexcept = 0;

    protected:
        ~Host() = default;
    };

    /// `changed` is interrupted when a thread has exited, or the starter has something to do.
    ThreadRegistry(Host& host, SchedulerSetup& setup, ParkingMutex& mutex, Parker& changed) noexcept
        : host_(host), setup_(setup), mutex_(mutex), changed_(changed) {}
    ThreadRegistry(const ThreadRegistry&) = delete;
    ThreadRegistry& operator=(const ThreadRegistry&) = delete;

    /// Handles are left only after a detach, and then this may run on one of their threads.
    ~ThreadRegistry() { dispose(exited_, false); }

    /// Starts a thread, with the lock released. `worker` and `index` are those of a worker. Throws what the
    /// thread policy does.
    [[gnu::cold, gnu::noinline]] void start(Thread::Role role, Worker* worker = nullptr,
                                            std::size_t index = 0) {
        Thread& thread =
            *(worker != nullptr ? setup_.new_thread() : std::unique_ptr<Thread>(new ServiceThread)).release();
        thread.registry = this;
        thread.role = role;
        thread.worker = worker;
        live_.push_back(thread);
        const std::exception_ptr error = attempt([&] {
            const Unlocked unlocked(mutex_);
            const platform::ThreadOrigin::Starting starting(setup_.origin);
            thread.inherited = starting.inherited();
            note_deficit(thread, starting.priority_deficit());
            thread.start(WorkerMain(
                host_.pin(), thread_main, &thread,
                worker != nullptr ? std::string_view(setup_.reporter->name()) : "queuemgr-timer", index));
        });
        changed_.interrupt(); // `join_all` waits for this handle too.
        if (error) {
            const std::unique_ptr<Thread> owned(&thread);
            live_.remove(thread);
            std::rethrow_exception(error);
        }
        count_started(thread);
        thread.has_handle = true;
        const bool unjoined = worker != nullptr && thread.releases; // Its own call may have found no handle.
        move_if_joinable(thread);
        if (unjoined) {
            host_.on_unjoined_exit();
        }
    }

    /// Runs `work` on a new thread of the policy's, and waits for it. Returns false if none can be had. Call
    /// it unlocked.
    [[nodiscard]] bool run_on_new_thread(std::size_t index, FunctionRef<void()> work) noexcept {
        std::unique_ptr<Thread> thread;
        sync::Atomic<bool> ended{false};
        const auto life = [&] {
            setup_.origin.adopt(thread->inherited);
            count_started(*thread);
            work();
            ended.store(true, std::memory_order_release);
        };
        FunctionRef<void()> main = life;
        const auto call = [](void* function) noexcept { (*static_cast<FunctionRef<void()>*>(function))(); };
        const bool started = setup_.reporter->guard(start_failed, [&] {
            thread = setup_.new_thread();
            const platform::ThreadOrigin::Starting starting(setup_.origin);
            thread->inherited = starting.inherited();
            thread->start(WorkerMain(host_.pin(), call, &main, setup_.reporter->name(), index));
        });
        if (started) {
            const Safepoint safepoint;
            dispose(*thread, true);
            while (!ended.load(std::memory_order_acquire)) { // The join has failed.
                sync::sleep_for(recovery_pause);
            }
        }
        const Locked locked(mutex_);
        ++(started ? retired : failed_starts);
        return started;
    }

    /// From now on someone will join the threads, or they are detached.
    void set_ending() noexcept { ending_ = true; }

    /// Waits until every thread has ended. It releases the lock.
    [[gnu::cold, gnu::noinline]] void join_all() noexcept {
        while (!live_.empty()) {
            changed_.park(mutex_, never);
        }
        join_exited();
    }

    /// It releases the lock: a thread's end runs the destructors of the user's `thread_local`s.
    [[gnu::cold, gnu::noinline]] void join_exited() noexcept {
        while (!exited_.empty()) {
            const Threads exited = std::exchange(exited_, {});
            const Unlocked unlocked(mutex_);
            dispose(exited, true);
        }
    }

    /// In place of `join_all`: each thread is detached as it ends, since a stuck item may never let it. It
    /// releases the lock.
    [[gnu::cold, gnu::noinline]] void detach_all() noexcept {
        detached_ = true;
        const Threads exited = std::exchange(exited_, {});
        const Unlocked unlocked(mutex_);
        dispose(exited, false);
    }

    /// Whether the calling thread is one of these. Needs no lock.
    [[nodiscard]] bool has_this_thread() const noexcept { return own_thread() != nullptr; }

    // Priority deficits.

    /// Needs no lock.
    [[nodiscard]] bool checks_sender_priority() const noexcept { return checking_since_.get() != 0; }
    [[nodiscard]] bool has_starter() const noexcept { return starters_ > 0; }

    /// Whether the calling thread is to end, since its priority is too low.
    [[nodiscard, gnu::noinline]] bool dismissed() const noexcept {
        const OwnThread* const thread = has_starter() ? own_thread() : nullptr;
        return thread != nullptr && thread->deficit > tolerated_;
    }

    /// Returns whether the calling thread must not start one itself.
    [[nodiscard, gnu::cold, gnu::noinline]] bool leave_start_to_starter() noexcept {
        if (!has_starter() ||
            (has_this_thread() ? own_thread()->deficit : setup_.origin.priority_deficit()) <= tolerated_) {
            return false;
        }
        start_wanted_ = true;
        changed_.interrupt();
        return true;
    }

    /// Call it unlocked. If the calling thread can do better than the present ones, this calls `dismiss`
    /// locked, and launches a starter. If that fails it calls `restart` too.
    [[gnu::cold, gnu::noinline]] void check_sender_priority(FunctionRef<void()> dismiss,
                                                            FunctionRef<void()> restart) noexcept {
        struct LastChecked {
            std::uint64_t since = 0;
        };
        const std::uint64_t since = checking_since_.get();
        if (std::exchange(sync::per_thread<LastChecked>().since, since) == since || has_this_thread()) {
            return;
        }
        const int deficit = setup_.origin.priority_deficit();
        const Locked locked(mutex_);
        if (deficit >= std::min(worst_deficit(), tolerated_) || ending_) {
            return;
        }
        const int earlier = std::exchange(tolerated_, deficit);
        ++starters_;
        dismiss();
        if (!succeeds([this] { start(Thread::Role::starter); }, [] {})) {
            tolerated_ = --starters_ > 0 ? earlier : any_deficit; // A slow worker is better than none.
            restart();
        }
    }

    /// A starter's life. `restart` starts the threads that are missing.
    [[gnu::cold, gnu::noinline]] void run_starter(FunctionRef<void()> restart) noexcept {
        while (worst_deficit() > tolerated_ && !dismissed()) {
            std::exchange(start_wanted_, false) ? restart() : changed_.park(mutex_, never);
        }
        tolerated_ = --starters_ > 0 ? tolerated_ : any_deficit;
        restart();
    }

    // For a balancer's `Sample`.

    /// Of all workers, past and present.
    [[nodiscard]] Nanoseconds cpu_time() noexcept {
        Nanoseconds sum = exited_cpu_time_;
        for (Thread& thread : live_) {
            sum += cpu_time_of(thread);
        }
        return sum;
    }

    [[nodiscard, gnu::noinline]] Nanoseconds cpu_time_of(Thread& thread) noexcept {
        Nanoseconds time{};
        if (thread.has_handle && thread.role == Thread::Role::worker) {
            setup_.reporter->guard(under_lock("reading a thread's CPU time failed"),
                                   [&] { time = thread.cpu_time(); });
        }
        return time;
    }

    /// See `Sample::runnable`. Each look takes microseconds, so the workers take turns.
    [[nodiscard]] double runnable_share() noexcept {
        constexpr int most_looks = 16;
        int looks = 0;
        int runnable = 0;
        const Thread* const last = live_.back();
        for (const Thread* seen = nullptr; seen != last && looks < most_looks;) {
            Thread& thread = *live_.pop_front();
            live_.push_back(thread);
            seen = &thread;
            if (thread.worker != nullptr) {
                ++looks;
                runnable += sync::is_runnable(thread.number.load(std::memory_order_relaxed)) ? 1 : 0;
            }
        }
        return looks > 0 ? static_cast<double>(runnable) / looks : 0;
    }

    static constexpr const char* start_failed = "a thread failed to start, and will be tried again";

    // Totals of the workers, for `Stats`.
    std::atomic<std::uint64_t> started_total{0}; ///< Needs no lock.
    std::uint64_t retired = 0;
    std::uint64_t failed_starts = 0;

private:
    using Threads = IntrusiveList<Thread>;

    static constexpr int any_deficit = std::numeric_limits<int>::max();

    /// What a thread knows of itself. Unlike its `Thread`, this lasts until it returns.
    struct OwnThread {
        const ThreadRegistry* registry;
        int deficit;
    };

    [[nodiscard]] const OwnThread* own_thread() const noexcept {
        const OwnThread* const thread = sync::per_thread<const OwnThread*>();
        return thread != nullptr && thread->registry == this ? thread : nullptr;
    }

    [[gnu::cold, gnu::noinline]] static void thread_main(void* argument) noexcept {
        Thread& thread = *static_cast<Thread*>(argument);
        ThreadRegistry& self = *thread.registry;
        self.setup_.origin.adopt(thread.inherited);
        self.count_started(thread);
        const OwnThread own{&self, thread.priority_deficit};
        const OwnThread* const outer = std::exchange(sync::per_thread<const OwnThread*>(), &own);
        self.mutex_.lock();
        if (self.host_.run_thread(thread)) {
            self.exit_and_unlock(thread);
        }
        sync::per_thread<const OwnThread*>() = outer; // A policy may use the thread again.
    }

    void exit_and_unlock(Thread& thread) noexcept {
        const Threads earlier = std::exchange(exited_, {});
        const bool unjoined = !ending_ && thread.role == Thread::Role::worker;
        exited_cpu_time_ += cpu_time_of(thread);
        thread.has_exited = true;
        thread.releases = !ending_;
        if (thread.priority_deficit > 0 && worst_deficit() == 0) {
            checking_since_.set(0);
        }
        move_if_joinable(thread); // Once the lock is free, `thread` may be gone.
        const Threads own = detached_ ? std::exchange(exited_, {}) : Threads();
        if (unjoined) {
            host_.on_unjoined_exit();
        }
        changed_.interrupt();
        mutex_.unlock();
        dispose(earlier, true);
        dispose(own, false);
    }

    void count_started(Thread& thread) noexcept {
        if (thread.role == Thread::Role::worker && !thread.counted.exchange(true)) {
            ++started_total;
        }
    }

    /// Called unlocked, before `thread` starts.
    void note_deficit(Thread& thread, int deficit) noexcept {
        if (deficit == 0) {
            return;
        }
        const Locked locked(mutex_);
        // A priority that the thread policy gave the starter is no deficit.
        thread.priority_deficit = has_this_thread() ? std::min(deficit, own_thread()->deficit) : deficit;
        if (thread.priority_deficit > 0) {
            checking_since_.set(static_cast<std::uint64_t>(now().time_since_epoch().count()));
            host_.on_priority_deficit();
        }
    }

    [[nodiscard, gnu::cold, gnu::noinline]] int worst_deficit() const noexcept {
        int worst = 0;
        for (const Thread& thread : live_) {
            worst = std::max(worst, thread.has_exited ? 0 : thread.priority_deficit);
        }
        return worst;
    }

    [[gnu::cold, gnu::noinline]] void move_if_joinable(Thread& thread) noexcept {
        if (thread.has_handle && thread.has_exited) {
            live_.remove(thread);
            exited_.push_back(thread);
            if (thread.releases) {
                thread.release();
            }
        }
    }

    /// Joins or else detaches them. Call it unlocked.
    [[gnu::cold, gnu::noinline]] void dispose(Threads threads, bool join) noexcept {
        while (const std::unique_ptr<Thread> thread{threads.pop_front()}) {
            dispose(*thread, join);
        }
    }

    void dispose(Thread& thread, bool join) noexcept {
        if (!join || !setup_.reporter->guard("joining a thread failed", [&] { thread.join(); })) {
            setup_.reporter->guard("detaching a thread failed", [&] { thread.detach(); });
        }
    }

    Host& host_;
    SchedulerSetup& setup_;
    ParkingMutex& mutex_;
    Parker& changed_;
    Threads live_;
    Threads exited_;
    Nanoseconds exited_cpu_time_{};
    bool ending_ = false;
    bool detached_ = false;
    Counter checking_since_; ///< When a thread with a deficit last started, as a number; 0 if none is left.
    int tolerated_ = any_deficit; ///< A thread with a higher deficit is dismissed.
    std::size_t starters_ = 0;
    bool start_wanted_ = false;
};

} // namespace queuemgr::detail
