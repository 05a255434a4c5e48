#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/leased_lock.hpp>
#include <queuemgr/detail/sync/seam.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/tenant.hpp>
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
/// When items are shorter than a cache line's journey, two threads that alternate are several times slower
/// than one alone. So busy users take turns in long runs. A loser waits in proportion to its own last run, so
/// an occasional user goes straight in.
class TurnLock {
public:
    /// Takes no turn, and counts as no use.
    [[gnu::always_inline]] void lock() noexcept {
        if (!lock_.enter_on_lease() && !lock_.try_lock()) [[unlikely]] {
            lock_contended(0, Wait::yielding);
        }
    }

    /// For the path of an item.
    [[gnu::always_inline]] void lock_in_turns() noexcept {
        if (!lock_.enter_on_lease()) [[unlikely]] {
            lock_without_lease();
        }
        lock_.count_use();
    }

    /// Makes the caller's last use count as `items` uses towards its next wait.
    static void credit(std::size_t items) noexcept {
        std::uint32_t& run = seam::per_thread<Run>().uses;
        run = static_cast<std::uint32_t>(std::min<std::size_t>(run + items, long_run));
    }

    [[gnu::always_inline]] void unlock() noexcept { lock_.unlock(); }

private:
    static constexpr std::memory_order relaxed = std::memory_order_relaxed;
    static constexpr Nanoseconds longest_nap = std::chrono::microseconds(50);
    static constexpr std::uint32_t long_run = 1024;

    /// How to lend the CPU to a preempted holder. A yield is cheaper, but may cost a time slice, which an
    /// occasional sender or receiver cannot afford.
    enum class Wait : std::uint8_t { yielding, napping };

    /// The calling thread's uses of any such lock since it last lost one, up to `long_run`.
    struct Run {
        std::uint32_t uses = 0;
    };

    [[gnu::noinline]] void lock_without_lease() noexcept {
        std::uint32_t& run = seam::per_thread<Run>().uses;
        if (!lock_.try_lock()) [[unlikely]] {
            lock_contended(run, run < seam::uses_of_a_busy_thread ? Wait::napping : Wait::yielding);
            run = 0;
        }
        credit(1);
        if (run < seam::uses_of_a_busy_thread) {
            return;
        }
        if (begged_.load(relaxed)) [[unlikely]] {
            give_way();
        } else if (lock_.lease_if_due()) [[unlikely]] {
            run = long_run;
        }
    }

    /// `run` is how many uses have earned the caller a wait, or 0 if it takes no turn.
    [[gnu::noinline]] void lock_contended(std::uint32_t run, Wait wait) noexcept {
        constexpr std::uint8_t losses_between_looks = 7;
        const Away away;
        naps_.end_all(); // An heir may be waiting for us to leave.
        std::uint8_t until_look = until_look_.load(relaxed);
        if (run > 0 && wait == Wait::napping && until_look > 0) {
            --until_look;
        } else if (run > 0 && !await_turn(run, wait)) {
            until_look = losses_between_looks;
        }
        const auto insist_on = [&](auto condition) { insist(wait, condition); };
        insist_on([&] { return lock_.inherit(insist_on) || lock_.try_lock(); });
        until_look_.store(until_look, relaxed);
    }

    /// Stays away while the lock is in constant use, up to a turn. Returns whether it was in such use at all.
    [[nodiscard]] bool await_turn(std::uint32_t run, Wait wait) const noexcept {
        constexpr Nanoseconds first_look(500);
        constexpr Nanoseconds longest_look = std::chrono::microseconds(8);
        constexpr Nanoseconds gap_if_constant(60);
        constexpr Nanoseconds longest_turn = std::chrono::microseconds(100);
        constexpr Nanoseconds time_per_own_use = std::chrono::microseconds(4);
        constexpr std::uint32_t uses_per_own_use = 64;

        TimePoint time = now();
        const TimePoint end = time + std::min(longest_turn, run * time_per_own_use);
        const std::uint32_t first_use = lock_.uses();
        std::uint32_t uses = first_use;
        for (Nanoseconds look = first_look;; look = std::min(2 * look, longest_look)) {
            for (const TimePoint until = time + look; time < until; time = now()) {
                (wait == Wait::yielding && look > first_look) ? seam::yield() : seam::relax();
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

    /// Tries until it `succeeds`, and soon begs the lock's user to `give_way`. If that has been preempted,
    /// perhaps by this thread, it needs a CPU to do so.
    template <class Succeeds>
    void insist(Wait wait, Succeeds succeeds) noexcept {
        if (retry_briefly(succeeds)) {
            return;
        }
        const auto beg = [&] {
            begged_.store(true, relaxed);
            return retry_briefly(succeeds);
        };
        // In the end everyone naps, which lets the user run even if its priority is lower.
        for (unsigned yields = wait == Wait::yielding ? 16 : 0; !beg(); yields -= yields > 0 ? 1 : 0) {
            yields > 0 ? seam::yield() : naps_.take(longest_nap);
        }
        begged_.store(naps_.any(), relaxed);
    }

    /// Without this, a loser would get the lock from a busy user only by luck.
    [[gnu::noinline]] void give_way() noexcept {
        unlock();
        naps_.end_all();
        const auto served = [this] { return !begged_.load(relaxed); };
        if (!retry_briefly(served)) {
            for (const TimePoint end = now() + longest_nap; !served() && now() < end;) {
                yield_cpu();
            }
            begged_.store(false, relaxed);
        }
        lock();
    }

    seam::Naps naps_;
    [[maybe_unused]] std::array<std::byte, cache_line - sizeof(seam::Naps) % cache_line> gap_;
    [[no_unique_address]] LeasedLock lock_;
    // Only timing depends on these, so they bypass the seam.
    std::atomic<std::uint8_t> until_look_{0}; ///< Losses for which a look would be in vain.
    std::atomic<bool> begged_{false};
};

/// A guard for `lock_in_turns`.
template <class Lock>
[[nodiscard, gnu::always_inline]] inline std::lock_guard<Lock> in_turns(Lock& lock) noexcept {
    lock.lock_in_turns();
    return {lock, std::adopt_lock};
}

} // namespace queuemgr::detail
