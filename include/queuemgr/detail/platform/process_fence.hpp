#pragma once

#ifdef __linux__
#include <unistd.h>
#endif

namespace queuemgr::detail::platform {

// Linux's `membarrier`. Its numbers are spelled out, since their headers would leak macros. Android's filter
// kills an app that makes the call.
#if defined(QUEUEMGR_NO_BIASED_LOCK) || !defined(__linux__) || defined(__ANDROID__) || !defined(__LP64__) || \
    !(defined(__x86_64__) || defined(__aarch64__))

inline constexpr bool may_have_process_fence = false;

[[nodiscard]] inline bool membarrier(int /*command*/) noexcept { return false; }

#else

inline constexpr bool may_have_process_fence = true;

[[nodiscard]] inline bool membarrier(int command) noexcept {
#ifdef __x86_64__
    return ::syscall(324, command, 0, 0) == 0;
#else
    return ::syscall(283, command, 0, 0) == 0;
#endif
}

#endif

/// Takes milliseconds once there are threads. The child of a fork inherits it.
[[nodiscard]] inline bool register_process_fence() noexcept { return membarrier(16); }

/// Has every thread of this process pass a full memory fence. It interrupts the CPUs that run them, and takes
/// some microseconds. It fails without `register_process_fence`, or if a sandbox has closed since.
[[nodiscard]] inline bool process_fence() noexcept { return membarrier(8); }

} // namespace queuemgr::detail::platform
