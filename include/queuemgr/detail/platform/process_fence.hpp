#pragma once

#include <chrono>
#include <thread>

#ifdef __linux__
#include <unistd.h>
#endif

namespace queuemgr::detail::platform {

/// Linux's `membarrier`. Its numbers are spelled out, since their headers would leak macros.
[[nodiscard]] inline bool membarrier([[maybe_unused]] int command) noexcept {
#if defined(__linux__) && defined(__LP64__) && defined(__x86_64__)
    return ::syscall(324, command, 0, 0) == 0;
#elif defined(__linux__) && defined(__LP64__) && defined(__aarch64__)
    return ::syscall(283, command, 0, 0) == 0;
#else
    return false;
#endif
}

inline constexpr int private_expedited = 8;
inline constexpr int register_private_expedited = 16;

/// Found out as the program loads: registering takes microseconds then, and milliseconds once there are
/// threads. The child of a fork inherits it.
inline const bool has_process_fence = membarrier(register_private_expedited);

/// Has every thread of this process pass a full memory fence. It interrupts the CPUs that run them, and takes
/// some microseconds. Needs `has_process_fence`.
inline void process_fence() noexcept {
    if (!membarrier(private_expedited)) {
        // A sandbox has closed since. No processor holds a store back for this long.
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
}

} // namespace queuemgr::detail::platform
