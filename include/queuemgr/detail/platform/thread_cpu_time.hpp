#pragma once

// `thread_cpu_time(thread)`: the CPU time that a thread, neither joined nor detached, has used. Zero if the
// system does not tell, as it may not once the thread has ended.

#include <queuemgr/detail/platform/win32.hpp>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace queuemgr::detail::platform {

/// How much time may pass before a thread's CPU time shows it.
#ifdef _WIN32
inline constexpr std::chrono::milliseconds cpu_clock_step(16);
#else
inline constexpr std::chrono::milliseconds cpu_clock_step(0);
#endif

#if defined(_WIN32)

[[nodiscard]] inline std::chrono::nanoseconds thread_cpu_time(void* thread) noexcept {
    std::uint64_t ticks[4]{}; // Creation, exit, kernel and user time, in units of 100 ns.
    const auto slot = [&ticks](int index) { return reinterpret_cast<_FILETIME*>(&ticks[index]); };
    win32::GetThreadTimes(thread, slot(0), slot(1), slot(2), slot(3));
    return std::chrono::nanoseconds(static_cast<std::int64_t>(ticks[2] + ticks[3]) * 100);
}

#ifdef WIN_PTHREADS_H
/// MinGW's standard threads are POSIX threads over Windows ones.
[[nodiscard]] inline std::chrono::nanoseconds thread_cpu_time(pthread_t thread) noexcept {
    return thread_cpu_time(::pthread_gethandle(thread));
}
#endif

#elif defined(__APPLE__)

// Declared here to keep the macros of <mach/mach.h> out of users' code.
extern "C" int thread_info(unsigned thread, unsigned flavor, int* info, unsigned* count);

[[nodiscard]] inline std::chrono::nanoseconds thread_cpu_time(pthread_t thread) noexcept {
    constexpr unsigned basic_info = 3;
    int info[10]{}; // Begins with the seconds and microseconds of user time, then of system time.
    unsigned count = 10;
    thread_info(::pthread_mach_thread_np(thread), basic_info, info, &count);
    return std::chrono::seconds(info[0] + info[2]) + std::chrono::microseconds(info[1] + info[3]);
}

#else

[[nodiscard]] inline std::chrono::nanoseconds thread_cpu_time(pthread_t thread) noexcept {
    clockid_t clock{};
    timespec used{};
    if (::pthread_getcpuclockid(thread, &clock) != 0 || ::clock_gettime(clock, &used) != 0) {
        return {};
    }
    return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

#endif

} // namespace queuemgr::detail::platform
