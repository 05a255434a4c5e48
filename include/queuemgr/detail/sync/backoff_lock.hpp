#pragma once

#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// A spin lock that is taken once per item. Put it at the start of a cache line, and what it guards after it.
///
/// When items take less time than moving a cache line, two threads that alternate are several times slower
/// than one alone. So a thread that finds the lock in heavy use backs off, and busy users get it in long
/// runs. The back-off is in proportion to the thread's own last run, so an occasional user goes straight in.
class BackoffLock {
public:
    /// Does not back off, and counts as no use.
    [[gnu::noinline]] void lock() noexcept {
        if (!lock_.try_enter_biased() && !lock_.try_lock()) [[unlikely]] {
            lock_contended(0, Wait::yielding);
        }
    }

    /// For the path of an item.
    [[gnu::always_inline]] void lock_with_backoff() noexcept {
        if (!lock_.try_enter_biased()) [[unlikely]] {
            lock_unbiased();
        }
        lock_.count_use();
    }

    /// Makes the caller's last use count as `items` uses towards its next wait.
    static void count_uses(std::size_t items) noexcept {
        std::uint32_t& run = sync::per_thread<Run>().uses;
        run = static_cast<std::uint32_t>(std::min<std::size_t>(run + items, long_run));
    }

    [[gnu::always_inline]] void unlock() noexcept { lock_.unlock(); }

private:
    static constexpr std::memory_order relaxed = std::memory_order_relaxed;
    static constexpr Nanoseconds longest_sleep = std::chrono::microseconds(50);
    static constexpr std::uint32_t long_run = 1024;

    /// How to lend the CPU to a preempted holder. A yield is cheaper, but may cost a time slice, which an
    /// occasional sender or receiver cannot afford.
    enum class Wait : std::uint8_t { yielding, sleeping };

    /// The calling thread's uses of any such lock since it last lost one, up to `long_run`.
    struct Run {
        std::uint32_t uses = 0;
    };

    [[gnu::noinline]] void lock_unbiased() noexcept {
        std::uint32_t& run = sync::per_thread<Run>().uses;
        if (!lock_.try_lock()) [[unlikely]] {
            lock_contended(run, run < sync::uses_of_a_busy_thread ? Wait::sleeping : Wait::yielding);
            run = 0;
        }
        count_uses(1);
        if (run < sync::uses_of_a_busy_thread) {
            return;
        }
        if (handoff_requested_.load(relaxed)) [[unlikely]] {
            hand_off();
        } else if (lock_.bias_if_due()) [[unlikely]] {
            run = long_run;
        }
    }

    /// `run` is how many uses have earned the caller a wait, or 0 if it does not back off.
    [[gnu::noinline]] void lock_contended(std::uint32_t run, Wait wait) noexcept {
        constexpr std::uint8_t losses_between_looks = 7;
        const Safepoint safepoint;
        sleeps_.end_all(); // A revoker may be waiting for us to leave.
        std::uint8_t until_look = until_look_.load(relaxed);
        if (run > 0 && wait == Wait::sleeping && until_look > 0) {
            --until_look;
        } else if (run > 0 && !back_off(run, wait)) {
            until_look = losses_between_looks;
        }
        const auto wait_until = [&](FunctionRef<bool()> condition) { lock_slow_path(wait, condition); };
        wait_until([&] { return lock_.revoke(wait_until) || lock_.try_lock(); });
        until_look_.store(until_look, relaxed);
    }

    /// Stays away while the lock is in constant use, for 100 µs at most. Returns whether it was in such
    /// use at all.
    [[nodiscard]] bool back_off(std::uint32_t run, Wait wait) const noexcept {
        constexpr Nanoseconds first_look(500);
        constexpr Nanoseconds longest_look = std::chrono::microseconds(8);
        constexpr Nanoseconds gap_if_constant(60);
        constexpr Nanoseconds longest_backoff = std::chrono::microseconds(100);
        constexpr Nanoseconds time_per_own_use = std::chrono::microseconds(4);
        constexpr std::uint32_t uses_per_own_use = 64;

        TimePoint time = now();
        const TimePoint end = time + std::min(longest_backoff, run * time_per_own_use);
        const std::uint32_t first_use = lock_.uses();
        std::uint32_t uses = first_use;
        for (Nanoseconds look = first_look;; look = std::min(2 * look, longest_look)) {
            for (const TimePoint until = time + look; time < until; time = now()) {
                (wait == Wait::yielding && look > first_look) ? sync::yield() : sync::relax();
            }
            const std::uint32_t before = std::exchange(uses, lock_.uses());
            if ((uses - before) * gap_if_constant < look && !lock_.occupied()) {
                return look > first_look;
            }
            if (time >= end || uses - first_use >= run * uses_per_own_use) {
                return true;
            }
        }
    }

    /// Tries until it `succeeds`, and soon asks the lock's user to `hand_off`. If that has been preempted,
    /// perhaps by this thread, it needs a CPU to do so.
    [[gnu::noinline]] void lock_slow_path(Wait wait, FunctionRef<bool()> succeeds) noexcept {
        if (retry_briefly(succeeds)) {
            return;
        }
        const auto request_handoff = [&] {
            handoff_requested_.store(true, relaxed);
            return retry_briefly(succeeds);
        };
        // In the end everyone sleeps, which lets the user run even if its priority is lower.
        for (unsigned yields = wait == Wait::yielding ? 16 : 0; !request_handoff();
             yields -= yields > 0 ? 1 : 0) {
            yields > 0 ? sync::yield() : sleeps_.take(longest_sleep);
        }
        handoff_requested_.store(sleeps_.any(), relaxed);
    }

    /// Without this, a loser would get the lock from a busy user only by luck.
    [[gnu::noinline]] void hand_off() noexcept {
        unlock();
        sleeps_.end_all();
        const auto served = [this] { return !handoff_requested_.load(relaxed); };
        if (!retry_briefly(served)) {
            for (const TimePoint end = now() + longest_sleep; !served() && now() < end;) {
                yield_cpu();
            }
            handoff_requested_.store(false, relaxed);
        }
        lock();
    }

    sync::ShortSleeps sleeps_;
    [[maybe_unused]] std::array<std::byte, cache_line - sizeof(sync::ShortSleeps) % cache_line> gap_;
    [[no_unique_address]] BiasedLock lock_;
    // Only timing depends on these, so they are plain atomics.
    std::atomic<std::uint8_t> until_look_{0}; ///< Losses for which a look would be in vain.
    std::atomic<bool> handoff_requested_{false};
};

/// A guard for `lock_with_backoff`.
template <class Lock>
[[nodiscard, gnu::always_inline]] inline std::lock_guard<Lock> lock_guard_with_backoff(Lock& lock) noexcept {
    lock.lock_with_backoff();
    return {lock, std::adopt_lock};
}

} // namespace queuemgr::detail
