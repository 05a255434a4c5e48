#pragma once

#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <atomic>
#include <chrono>
#include <mutex>

namespace queuemgr::detail {

/// Waits without touching shared memory. It goes by the clock, since a pause instruction's length varies
/// tenfold between processors.
inline void relax_for(Nanoseconds time) noexcept {
    for (const TimePoint end = now() + time; now() < end;) {
        sync::relax();
    }
}

/// Repeats `succeeds`, ever less often, for about as long as a running thread may take to leave a lock.
[[nodiscard, gnu::noinline]] inline bool retry_briefly(FunctionRef<bool()> succeeds) noexcept {
    constexpr unsigned rounds = 16;
    for (unsigned round = 0; round < rounds; ++round) {
        if (succeeds()) {
            return true;
        }
        for (unsigned step = 0; step <= round / 4; ++step) {
            sync::relax();
        }
    }
    return false;
}

/// A lock for sections of a few instructions: one exchange to take it, one plain store to release it. It
/// never queues: a loser pauses, then yields, then sleeps.
class SpinLock {
public:
    [[gnu::always_inline]] void lock() noexcept {
        if (!try_lock()) [[unlikely]] {
            lock_contended();
        }
    }

    [[gnu::always_inline]] void unlock() noexcept { locked_.store(false, std::memory_order_release); }

private:
    [[nodiscard, gnu::always_inline]] bool try_lock() noexcept {
        return !locked_.exchange(true, std::memory_order_acquire);
    }

    [[gnu::noinline]] void lock_contended() noexcept {
        constexpr unsigned yields = 16;
        if (retry_briefly([this] { return try_lock(); })) {
            return;
        }
        // The holder has probably been preempted, perhaps by this thread.
        for (unsigned round = 0; !try_lock(); round += round < yields ? 1 : 0) {
            // Sleeping lets the holder run even if its priority is lower.
            round < yields ? sync::yield() : sync::sleep_for(std::chrono::microseconds(50));
        }
    }

    sync::Atomic<bool> locked_{false};
};

using SpinGuard = std::lock_guard<SpinLock>;

} // namespace queuemgr::detail
