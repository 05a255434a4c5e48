#pragma once

#include <queuemgr/detail/sync/adaptive_backoff.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <utility>

namespace queuemgr::detail {

/// Polls briefly before a thread goes to sleep, but only while that has lately paid, and on one thread at
/// most.
///
/// A wake-up costs tens of microseconds, so polling wins when items follow each other closely. On a trickle
/// it would only burn CPU.
class Spinner {
public:
    /// Whether the caller may poll. If so, it calls `poll` and then `leave`.
    [[nodiscard]] bool try_enter() noexcept {
        if (entered_.exchange(true, std::memory_order_acquire)) {
            return false;
        }
        if (!backoff_.due()) {
            leave();
            return false;
        }
        return true;
    }

    void leave() noexcept { entered_.store(false, std::memory_order_release); }

    /// Returns whether `available()`, a count or a bool, became more than zero within some 50 microseconds.
    [[nodiscard, gnu::noinline]] bool poll(FunctionRef<std::size_t()> available) noexcept {
        if (handovers_ == 0 || busy_polls_.due()) {
            const bool found = poll_busily(available);
            busy_polls_.learn(found);
            if (found) {
                backoff_.learn(true);
                return true;
            }
        }
        // The thread that we wait for may need this very CPU.
        const TimePoint start = now();
        for (TimePoint before = start;;) {
            yield_cpu();
            const std::size_t found = available();
            const TimePoint after = now();
            if (found > 0 || after - start >= patience) {
                // Being kept off the CPU by a producer of many items is no miss.
                backoff_.learn(after - start < patience ||
                               static_cast<std::size_t>((after - start) / dense_gap) < found);
                note_handover(after - before > longest_idle_yield, found);
                return found > 0;
            }
            before = after;
        }
    }

    /// Yields until `found()`, but gives up as soon as no other thread takes the CPU, so it burns none that
    /// is idle.
    [[nodiscard]] static bool poll_while_cpu_is_shared(FunctionRef<std::size_t()> found) noexcept {
        constexpr unsigned most_yields = 16;
        TimePoint before = now();
        for (unsigned count = 0; count < most_yields; ++count) {
            yield_cpu();
            if (found() > 0) {
                return true;
            }
            const TimePoint after = now();
            if (after - std::exchange(before, after) <= longest_idle_yield) {
                break;
            }
        }
        return false;
    }

private:
    /// Longer than a wake-up, or two threads that wait for each other would never both start to poll.
    static constexpr Nanoseconds patience = std::chrono::microseconds(50);
    static constexpr Nanoseconds dense_gap = std::chrono::microseconds(2);
    static constexpr Nanoseconds longest_idle_yield{1500};

    [[nodiscard]] static bool poll_busily(FunctionRef<std::size_t()> available) noexcept {
        constexpr unsigned polls = 64;
        for (unsigned count = 0; count < polls; ++count) {
            if (available() > 0) {
                return true;
            }
            sync::relax();
        }
        return false;
    }

    /// Two threads that yield one CPU to each other stay on it, even if another is idle. A sleep now and then
    /// lets the system place this one afresh.
    void note_handover(bool shared_cpu, std::size_t found) noexcept {
        constexpr unsigned between_sleeps = 32;
        constexpr std::size_t many =
            256; // Then the handovers cost little, and a sleeper would be woken too soon.
        handovers_ = shared_cpu ? handovers_ + 1 : 0;
        if (shared_cpu && found < many && handovers_ % between_sleeps == 0) {
            backoff_.skip_once();
        }
    }

    sync::Atomic<bool> entered_{false}; ///< Guards the fields below, as a lock would.
    unsigned handovers_ = 0;            ///< Polls in a row that let another thread run.
    AdaptiveBackoff
        busy_polls_; ///< After a handover they only delay that thread, unless it is not the one awaited.
    AdaptiveBackoff backoff_;
};

} // namespace queuemgr::detail
