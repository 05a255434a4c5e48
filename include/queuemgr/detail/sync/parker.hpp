#pragma once

#include <queuemgr/detail/sync/bias_owner.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// The mutex that waiters sleep with. It puts off one notification until it is unlocked: a thread that is
/// woken earlier often preempts its waker, only to block on this mutex.
class WakingMutex {
public:
    void lock() noexcept { mutex_.lock(); }

    void unlock() noexcept {
        sync::ConditionVariable* const signal = std::exchange(owed_, nullptr);
        mutex_.unlock();
        if (signal != nullptr) {
            const Safepoint safepoint; // The woken thread may take our CPU.
            signal->notify_one();
        }
    }

private:
    friend class Parker;

    void owe(sync::ConditionVariable* signal) noexcept {
        if (sync::ConditionVariable* const earlier = std::exchange(owed_, signal)) {
            earlier->notify_one();
        }
    }

    sync::Mutex mutex_;
    sync::ConditionVariable* owed_ = nullptr; ///< Under `mutex_`.
};

using MutexLock = std::unique_lock<WakingMutex>;

/// One sleeping thread. It is used under its mutex, and must live as long as that, since a notification may
/// arrive after the sleeper has left.
///
/// Each waiter has a condition variable of its own: the waker chooses whom it wakes, and glibc before 2.41
/// can lose a signal among several waiters (bug 25847).
class Parker {
public:
    /// Returns after `wake`, `stir` or the deadline, or for no reason.
    void sleep(WakingMutex& mutex, TimePoint deadline) noexcept {
        const Safepoint safepoint;
        mutex.owe(nullptr);
        std::unique_lock lock(mutex.mutex_, std::adopt_lock);
        if (deadline == never) { // It would overflow in `wait_until`.
            signal_.wait(lock);
        } else {
            signal_.wait_until(lock, deadline);
        }
        static_cast<void>(lock.release());
    }

    void wake(WakingMutex& mutex) noexcept {
        go_ = true;
        mutex.owe(&signal_);
    }

    /// Makes the sleeper reconsider its deadline, without waking it for good.
    void stir() noexcept { signal_.notify_one(); }

    /// Whether `wake` was called since the last call of this.
    [[nodiscard]] bool take_go() noexcept { return std::exchange(go_, false); }

private:
    sync::ConditionVariable signal_;
    bool go_ = false;
};

} // namespace queuemgr::detail
