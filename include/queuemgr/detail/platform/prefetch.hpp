#pragma once

#include <cstddef>

namespace queuemgr::detail::platform {

/// How much one prefetch brings.
inline constexpr std::size_t prefetched_bytes = 64;

/// Starts to fetch a cache line that is about to be read.
[[gnu::always_inline]] inline void prefetch_to_read([[maybe_unused]] const void* address) noexcept {
#ifdef __GNUC__
    __builtin_prefetch(address, 0);
#endif
}

/// Starts to take a cache line, which is about to be written, away from other processors.
[[gnu::always_inline]] inline void prefetch_to_write([[maybe_unused]] const void* address) noexcept {
#if defined(__GNUC__) && defined(__x86_64__)
    // Without -mprfchw the builtin would only ask for a shared copy.
    asm volatile("prefetchw {(%0)|[%0]}" : : "r"(address));
#elif defined(__GNUC__)
    __builtin_prefetch(address, 1);
#endif
}

/// The same for `size` bytes.
[[gnu::always_inline]] inline void prefetch_to_write(const std::byte* first, std::size_t size) noexcept {
    for (std::size_t offset = 0; offset < size; offset += prefetched_bytes) {
        prefetch_to_write(first + offset);
    }
}

} // namespace queuemgr::detail::platform
