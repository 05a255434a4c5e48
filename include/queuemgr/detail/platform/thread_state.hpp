#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#ifdef __linux__
#include <unistd.h>
#endif

namespace queuemgr::detail::platform {

/// The number under which `is_runnable` finds the calling thread; 0 if the system does not tell.
[[nodiscard]] inline long this_thread_number() noexcept {
#ifdef __linux__
    // Not `gettid`: /proc may belong to another PID namespace.
    std::array<char, 64> path{};
    if (::readlink("/proc/thread-self", path.data(), path.size() - 1) > 0) {
        return std::strtol(path.data() + (std::string_view(path.data()).rfind('/') + 1), nullptr, 10);
    }
#endif
    return 0;
}

/// Whether a thread of this process is known to run or to wait for a CPU, as opposed to being blocked.
[[nodiscard]] inline bool is_runnable(long thread) noexcept {
    if (thread == 0) {
        return false;
    }
    std::array<char, 64> text{};
    static_cast<void>(std::snprintf(text.data(), text.size(), "/proc/self/task/%ld/stat", thread));
    std::FILE* const file = std::fopen(text.data(), "re");
    if (file == nullptr) {
        return false;
    }
    // "number (name) state ...", where the name may hold any byte.
    const std::string_view line(text.data(), std::fread(text.data(), 1, text.size(), file));
    static_cast<void>(std::fclose(file));
    const std::size_t name_end = line.rfind(')');
    return name_end != std::string_view::npos && line.substr(name_end).starts_with(") R");
}

} // namespace queuemgr::detail::platform
