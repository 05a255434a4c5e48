#pragma once

#include <cstddef>
#include <cstdint>

#ifdef _WIN32
#include <queuemgr/detail/platform/win32.hpp>
#else
#include <pthread.h>
#endif

namespace queuemgr::detail::platform {

/// An address in the caller's frame, on the real stack even under AddressSanitizer.
[[nodiscard, gnu::always_inline]] inline std::uintptr_t stack_position() noexcept {
#ifdef __GNUC__
    return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
#else
    const char here = 0;
    return reinterpret_cast<std::uintptr_t>(&here);
#endif
}

/// The address below which more than half of the calling thread's stack is in use.
[[nodiscard]] inline std::uintptr_t stack_midpoint() noexcept {
    std::uintptr_t low = 0;
    std::size_t size = 0;
#if defined(_WIN32)
    using GetLimits = void(__stdcall*)(win32::Mask*, win32::Mask*);
    if (const auto get = win32::find_function<GetLimits>(L"kernel32.dll", "GetCurrentThreadStackLimits")) {
        win32::Mask bottom = 0;
        win32::Mask top = 0;
        get(&bottom, &top);
        low = bottom;
        size = top - bottom;
    }
#elif defined(__APPLE__)
    size = ::pthread_get_stacksize_np(::pthread_self());
    low = reinterpret_cast<std::uintptr_t>(::pthread_get_stackaddr_np(::pthread_self())) - size;
#elif defined(__linux__)
    if (pthread_attr_t attributes; ::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
        void* bottom = nullptr;
        ::pthread_attr_getstack(&attributes, &bottom, &size);
        ::pthread_attr_destroy(&attributes);
        low = reinterpret_cast<std::uintptr_t>(bottom);
    }
#endif
    // If the system does not tell, or this is a fiber, assume half of the smallest common default from here
    // on.
    constexpr std::size_t assumed = std::size_t{64} * 1024;
    const std::uintptr_t here = stack_position();
    return here - low < size ? low + (size / 2) : here - assumed;
}

} // namespace queuemgr::detail::platform
