#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace queuemgr::detail::platform {

/// Nanoseconds from the CPU's own counter, at under half the cost of the steady clock. It is for statistics,
/// never for deadlines: its rate is measured, and a reading on one CPU may be a little behind another's.
class TickClock {
public:
    /// The first clock of a process takes half a millisecond to measure the rate.
    TickClock() noexcept : nanoseconds_per_tick_(measured_rate()) {}

    [[nodiscard]] static std::int64_t now() noexcept {
#if defined(__x86_64__) && defined(__GNUC__)
        return static_cast<std::int64_t>(__builtin_ia32_rdtsc());
#else
        return steady_now();
#endif
    }

    /// The time from one `now()` to a later one; never negative.
    [[nodiscard]] std::chrono::nanoseconds between(std::int64_t from, std::int64_t to) const noexcept {
        const double ticks = static_cast<double>(to > from ? to - from : 0);
        return std::chrono::nanoseconds(static_cast<std::int64_t>(ticks * nanoseconds_per_tick_));
    }

private:
    struct Instant {
        std::int64_t ticks;
        std::int64_t nanoseconds;
    };

    static std::int64_t steady_now() noexcept {
        return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    }

    /// Both clocks at once: the tightest of a few tries, since the thread may be preempted between them.
    static Instant read_both() noexcept {
        Instant best{};
        std::int64_t least_spread = INT64_MAX;
        for (int attempt = 0; attempt < 8; ++attempt) {
            const std::int64_t before = steady_now();
            const std::int64_t ticks = now();
            const std::int64_t spread = steady_now() - before;
            if (spread < least_spread) {
                least_spread = spread;
                best = {ticks, before + spread / 2};
            }
        }
        return best;
    }

    static double measure_rate() noexcept {
        const Instant first = read_both();
        Instant last = first;
        while (last.nanoseconds - first.nanoseconds < 500'000 || last.ticks <= first.ticks) {
            last = read_both();
        }
        return static_cast<double>(last.nanoseconds - first.nanoseconds) /
               static_cast<double>(last.ticks - first.ticks);
    }

    static double measured_rate() noexcept {
        // Not a guarded static: a fork during its initialisation would leave the child waiting for ever.
        static constinit std::atomic<double> known{0};
        double rate = known.load(std::memory_order_relaxed);
        if (rate <= 0) {
            rate = measure_rate();
            known.store(rate, std::memory_order_relaxed);
        }
        return rate;
    }

    double nanoseconds_per_tick_;
};

} // namespace queuemgr::detail::platform
