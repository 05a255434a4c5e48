#pragma once

#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// The mutex that threads park with. It puts off one notification until it is unlocked: a thread that is
/// woken earlier often preempts its waker, only to block on this mutex.
class ParkingMutex {
public:
    [[gnu::noinline]] void lock() noexcept { mutex_.lock(); }

    [[gnu::noinline]] void unlock() noexcept {
        sync::ConditionVariable* const signal = std::exchange(deferred_, nullptr);
        mutex_.unlock();
        if (signal != nullptr) {
            const Safepoint safepoint; // The woken thread may take our CPU.
            signal->notify_one();
        }
    }

private:
    friend class Parker;

    [[gnu::noinline]] void defer(sync::ConditionVariable* signal) noexcept {
        if (sync::ConditionVariable* const earlier = std::exchange(deferred_, signal)) {
            earlier->notify_one();
        }
    }

    sync::Mutex mutex_;
    sync::ConditionVariable* deferred_ = nullptr; ///< Under `mutex_`.
};

using Locked = std::lock_guard<ParkingMutex>;

/// Releases a mutex that the caller holds, until its scope ends.
class Unlocked {
public:
    explicit Unlocked(ParkingMutex& mutex) noexcept : mutex_(mutex) { mutex_.unlock(); }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() { mutex_.lock(); }

private:
    ParkingMutex& mutex_;
};

/// Where one thread sleeps. It is used under its mutex, and must live as long as that, since a notification
/// may arrive after the sleeper has left.
///
/// Each has a condition variable of its own: the waker chooses whom it wakes, and glibc before 2.41 can lose
/// a signal among several waiters (bug 25847).
class Parker {
public:
    [[gnu::noinline]] Parker() = default;
    [[gnu::noinline]] ~Parker() = default;
    Parker(const Parker&) = delete;
    Parker& operator=(const Parker&) = delete;

    /// Returns after `unpark`, `interrupt` or the deadline, or for no reason.
    [[gnu::noinline]] void park(ParkingMutex& mutex, TimePoint deadline) noexcept {
        const Safepoint safepoint;
        mutex.defer(nullptr);
        if (deadline == never) { // It would overflow in `wait_until`.
            signal_.wait(mutex.mutex_);
        } else {
            signal_.wait_until(mutex.mutex_, deadline);
        }
    }

    void unpark(ParkingMutex& mutex) noexcept {
        unparked_ = true;
        mutex.defer(&signal_);
    }

    /// Makes `park` return, so that its caller looks at its conditions again. Several threads may wait for
    /// this.
    [[gnu::noinline]] void interrupt() noexcept { signal_.notify_all(); }

    /// Whether `unpark` was called since the last call of this.
    [[nodiscard]] bool was_unparked() noexcept { return std::exchange(unparked_, false); }

private:
    sync::ConditionVariable signal_;
    bool unparked_ = false;
};

} // namespace queuemgr::detail
