#pragma once

// Everything through which the library's threads meet or tell time. A test defines QUEUEMGR_SYNC_HEADER to
// supply the same names and so run the shipped code under a scheduler of its own.
#include <atomic>
#include <cstddef>
#include <cstdint>

#ifdef QUEUEMGR_SYNC_HEADER
#include QUEUEMGR_SYNC_HEADER
#else

#include <queuemgr/detail/platform/cpu_relax.hpp>
#include <queuemgr/detail/platform/process_fence.hpp>
#include <queuemgr/detail/platform/sleep.hpp>
#include <queuemgr/detail/platform/thread_state.hpp>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

namespace queuemgr::detail::sync {

template <class T>
using Atomic = std::atomic<T>;
using Mutex = std::mutex;
using ConditionVariable = std::condition_variable_any;
using Thread = std::jthread;
using Clock = std::chrono::steady_clock;
template <class Callback>
using StopCallback = std::stop_callback<Callback>;

[[nodiscard]] constexpr bool may_have_process_fence() noexcept { return platform::may_have_process_fence; }
using platform::is_runnable;
using platform::process_fence;
using platform::register_process_fence;
using platform::this_thread_number;

/// In place of `process_fence`: no processor holds a store back for this long.
inline void outwait_stores() noexcept { std::this_thread::sleep_for(std::chrono::milliseconds(5)); }

/// A release store that later loads may overtake, as others see it, unless they call `process_fence`.
[[gnu::always_inline]] inline void store_unfenced(Atomic<const void*>& target, const void* value) noexcept {
    target.store(value, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

// These decide when a lock is biased. A test lowers them, so that small programs bias their locks too.
inline constexpr std::uint32_t uses_of_a_busy_thread = 16;
inline constexpr std::uint32_t uses_to_repay_handshake = 256;
inline constexpr std::uint32_t uses_to_repay_fence = 16384;
inline constexpr std::chrono::nanoseconds slowest_use_for_bias(200);
inline constexpr std::chrono::milliseconds slowest_fence(5);
inline constexpr std::size_t most_bias_owners = 512;

/// A scan of more waiting items than this lets senders go on meanwhile. A test lowers it too.
inline constexpr std::size_t longest_locked_scan = 2048;

/// One step of a busy wait.
inline void relax() noexcept { platform::cpu_relax(); }

inline void yield() noexcept { std::this_thread::yield(); }

using platform::sleep_for;

/// Short sleeps that can be cut shorter. Nothing is ordered by them, and a call of `end_all` may be missed.
class ShortSleeps {
public:
    void take(std::chrono::nanoseconds longest) noexcept {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        signal_.wait_for(lock, longest);
        --sleepers_;
    }

    [[nodiscard]] bool any() const noexcept { return sleepers_.load(std::memory_order_relaxed) > 0; }

    void end_all() noexcept {
        if (any()) {
            signal_.notify_all();
        }
    }

private:
    std::atomic<unsigned> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable signal_;
};

/// The calling thread's `T`, which must have no destructor: those are unsafe on MinGW.
template <class T>
[[nodiscard, gnu::always_inline]] inline T& per_thread() noexcept {
    thread_local constinit T value{};
    return value;
}

template <class T>
[[nodiscard]] T& per_process() noexcept {
    static constinit T value{};
    return value;
}

} // namespace queuemgr::detail::sync

#endif

namespace queuemgr::detail {

/// Two lines, since processors fetch them in pairs, and on some a line is this long.
inline constexpr std::size_t cache_line = 128;

/// A number that one thread at a time writes, and so needs no read-modify-write. Whoever reads a value also
/// sees what its writer did before.
class Counter {
public:
    [[nodiscard, gnu::always_inline]] std::uint64_t get() const noexcept {
        return value_.load(std::memory_order_acquire);
    }
    [[gnu::always_inline]] void set(std::uint64_t value) noexcept {
        value_.store(value, std::memory_order_release);
    }
    [[gnu::always_inline]] void add(std::uint64_t count = 1) noexcept {
        set(value_.load(std::memory_order_relaxed) + count);
    }

private:
    sync::Atomic<std::uint64_t> value_{0};
};

/// A flag that orders nothing: a lock does that, or a stale value does no harm.
class Flag {
public:
    constexpr Flag() noexcept = default;
    constexpr explicit Flag(bool value) noexcept : value_(value) {}
    [[nodiscard, gnu::always_inline]] bool get() const noexcept {
        return value_.load(std::memory_order_relaxed);
    }

    /// Leaves the cache line shared if nothing changes. One thread at a time may call it.
    void set(bool value) noexcept {
        if (get() != value) {
            value_.store(value, std::memory_order_relaxed);
        }
    }

private:
    sync::Atomic<bool> value_{false};
};

} // namespace queuemgr::detail
