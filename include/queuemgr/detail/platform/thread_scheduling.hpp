#pragma once

// The settings of the calling thread that a thread which it starts inherits, beside affinity and signal mask.
// Each has `get`, and a `set` that returns whether the system allowed it.

#include <algorithm>
#include <cfenv>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif

namespace queuemgr::detail::platform {

/// The rounding mode, and whether tiny numbers are flushed to zero.
struct FloatingPoint {
    std::fenv_t environment{};

    [[nodiscard]] static FloatingPoint get() noexcept {
        FloatingPoint own;
        std::fegetenv(&own.environment);
        return own;
    }
    /// No other thread's can be read, so this is the default.
    [[nodiscard]] static FloatingPoint of_process() noexcept {
        const FloatingPoint own = get();
        std::fesetenv(FE_DFL_ENV);
        const FloatingPoint usual = get();
        static_cast<void>(own.set());
        return usual;
    }
    [[nodiscard]] bool set() const noexcept { return std::fesetenv(&environment) == 0; }

    /// Setting it is no dearer than comparing would be.
    bool operator==(const FloatingPoint& /*other*/) const noexcept { return false; }
};

/// Set by a thread policy that has chosen the calling thread's priority.
[[nodiscard]] inline bool& priority_was_chosen() noexcept {
    thread_local constinit bool chosen = false;
    return chosen;
}

#ifdef __linux__

// Declared under names of our own, since their headers would leak macros.
int get_priority(int which, unsigned who) noexcept __asm__("getpriority");
int set_priority_of(int which, unsigned who, int nice) noexcept __asm__("setpriority");
int control_process(int option, ...) noexcept __asm__("prctl");

/// The scheduling class, and the priority within it.
struct Scheduling {
    int policy = SCHED_OTHER;
    int realtime_priority = 0;
    int nice = 0;

    /// `thread` is 0 for the caller.
    [[nodiscard]] static Scheduling get(int thread = 0) noexcept {
        Scheduling own{.policy = ::sched_getscheduler(thread),
                       .nice = get_priority(0, static_cast<unsigned>(thread))};
        sched_param parameters{};
        if (own.policy <
            0) { // musl has only the call below. glibc answers that from a cache, which may be stale.
            own.policy = SCHED_OTHER;
            ::pthread_getschedparam(::pthread_self(), &own.policy, &parameters);
        } else if (own.realtime()) {
            ::sched_getparam(thread, &parameters);
        }
        own.realtime_priority = parameters.sched_priority;
        return own;
    }

    /// Changes only what differs from `own`, the calling thread's.
    void set(const Scheduling& own) const noexcept {
        if (nice != own.nice) {
            set_priority_of(0, 0, nice);
        }
        if (policy != own.policy || realtime_priority != own.realtime_priority) {
            sched_param parameters{};
            parameters.sched_priority = realtime_priority;
            ::pthread_setschedparam(::pthread_self(), policy, &parameters);
        }
    }

    /// What a new thread gets from one that has these.
    [[nodiscard]] Scheduling inherited() const noexcept {
        if ((policy & reset_on_fork) == 0) {
            return *this;
        }
        return realtime() ? Scheduling()
                          : Scheduling{.policy = policy & ~reset_on_fork, .nice = std::max(nice, 0)};
    }

    /// Higher for a thread that gets less of the CPU.
    [[nodiscard]] int rank() const noexcept {
        constexpr int idle_class = 5;
        return realtime() ? -100 - realtime_priority
                          : nice + ((policy & ~reset_on_fork) == idle_class ? 100 : 0);
    }

    bool operator==(const Scheduling&) const = default;

private:
    static constexpr int reset_on_fork = 0x40000000;

    [[nodiscard]] bool realtime() const noexcept {
        return (policy & ~reset_on_fork) == SCHED_FIFO || (policy & ~reset_on_fork) == SCHED_RR;
    }
};

/// How late a sleep may end.
struct TimerSlack {
    int nanoseconds = 0;

    [[nodiscard]] static TimerSlack get() noexcept { return {control_process(30, 0UL, 0UL, 0UL, 0UL)}; }
    [[nodiscard]] static TimerSlack of_process() noexcept { return {50'000}; } ///< The default, likewise.
    [[nodiscard]] bool set() const noexcept {
        return nanoseconds > 0 &&
               control_process(29, static_cast<unsigned long>(nanoseconds), 0UL, 0UL, 0UL) == 0;
    }
    bool operator==(const TimerSlack&) const = default;
};

/// What `ionice` sets. The C library has no call for it.
struct IoPriority {
    long value = -1;

#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__)) && !defined(__ANDROID__)
#ifdef __x86_64__
    static constexpr long set_call = 251;
#else
    static constexpr long set_call = 30;
#endif
    [[nodiscard]] static IoPriority get(int thread = 0) noexcept {
        return {::syscall(set_call + 1, 1, thread)};
    }
    [[nodiscard]] bool set() const noexcept { return ::syscall(set_call, 1, 0, value) == 0; }
#else
    [[nodiscard]] static IoPriority get(int /*thread*/ = 0) noexcept { return {}; }
    [[nodiscard]] static bool set() noexcept { return false; }
#endif
    [[nodiscard]] static IoPriority of_process() noexcept { return get(::getpid()); }
    bool operator==(const IoPriority&) const = default;
};

#endif

} // namespace queuemgr::detail::platform
