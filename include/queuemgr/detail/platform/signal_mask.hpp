#pragma once

#ifndef _WIN32

#include <atomic>
#include <csignal>
#include <cstdint>
#include <type_traits>

#include <pthread.h>

namespace queuemgr::detail::platform {

#ifdef _SIG_MAXSIG
inline constexpr int last_signal = _SIG_MAXSIG; // FreeBSD's `NSIG` leaves out the real-time signals.
#else
inline constexpr int last_signal = NSIG - 1;
#endif

/// The operations of an unsigned integer that a set needs, on 128 bits.
struct WideSignals {
    constexpr WideSignals(std::uint64_t low_bits = 0, std::uint64_t high_bits = 0) noexcept
        : low(low_bits), high(high_bits) {}

    friend constexpr WideSignals operator&(WideSignals a, WideSignals b) noexcept {
        return {a.low & b.low, a.high & b.high};
    }
    friend constexpr WideSignals operator|(WideSignals a, WideSignals b) noexcept {
        return {a.low | b.low, a.high | b.high};
    }
    constexpr WideSignals operator~() const noexcept { return {~low, ~high}; }
    bool operator==(const WideSignals&) const = default;

    std::uint64_t low;
    std::uint64_t high;
};

/// A set of signals, one bit each. Unlike `sigset_t` it has set operations and fits an atomic.
using Signals = std::conditional_t<last_signal <= 64, std::uint64_t, WideSignals>;
static_assert(last_signal <= 128);

template <class Set = Signals>
[[nodiscard]] constexpr Set signal_bit(int number) noexcept {
    const std::uint64_t bit = std::uint64_t{1} << ((number - 1) % 64);
    if constexpr (std::is_same_v<Set, WideSignals>) {
        return number <= 64 ? Set(bit, 0) : Set(0, bit);
    } else {
        return bit;
    }
}

/// The signals that the calling thread blocks.
[[nodiscard]] inline Signals blocked_signals() noexcept {
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    Signals blocked = 0;
    for (int number = 1; number <= last_signal; ++number) {
        if (sigismember(&mask, number) == 1) {
            blocked = blocked | signal_bit(number);
        }
    }
    return blocked;
}

/// Makes the calling thread block exactly these signals.
inline void set_blocked_signals(Signals blocked) noexcept {
    sigset_t mask;
    sigemptyset(&mask);
    for (int number = 1; number <= last_signal; ++number) {
        if ((blocked & signal_bit(number)) != 0) {
            sigaddset(&mask, number);
        }
    }
    ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

} // namespace queuemgr::detail::platform

/// Each signal's bit is atomic by itself, which is all that a set that only grows needs, and takes no lock.
template <>
struct std::atomic<queuemgr::detail::platform::WideSignals> {
    using Set = queuemgr::detail::platform::WideSignals;

    constexpr atomic(Set set = {}) noexcept : low_(set.low), high_(set.high) {}

    [[nodiscard]] Set load(std::memory_order order = std::memory_order_seq_cst) const noexcept {
        return {low_.load(order), high_.load(order)};
    }

    Set fetch_or(Set set, std::memory_order order = std::memory_order_seq_cst) noexcept {
        return {low_.fetch_or(set.low, order), high_.fetch_or(set.high, order)};
    }

private:
    std::atomic<std::uint64_t> low_;
    std::atomic<std::uint64_t> high_;
};

#endif
