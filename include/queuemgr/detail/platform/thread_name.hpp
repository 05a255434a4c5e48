#pragma once

#include <queuemgr/detail/platform/win32.hpp>

#include <cstddef>
#include <cstdio>
#include <string_view>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace queuemgr::detail::platform {

/// "name/index" in the bytes that the system allows. Names often differ only at the end, so a long one loses
/// its middle, between UTF-8 characters: "image-~ncoder/3".
struct ThreadName {
#if defined(__linux__)
    static constexpr std::size_t system_limit = 15;
#elif defined(__FreeBSD__)
    static constexpr std::size_t system_limit = 19;
#else
    static constexpr std::size_t system_limit = 63;
#endif

    /// `limit` is from 15 to 63.
    ThreadName(std::string_view name, std::size_t index, std::size_t limit = system_limit) noexcept {
        if (name.empty()) {
            name = "queuemgr";
        }
        char suffix[12];
        const int suffix_size = std::snprintf(suffix, sizeof(suffix), "/%u", static_cast<unsigned>(index));
        const std::size_t room = limit - static_cast<std::size_t>(suffix_size);
        char* end = text;
        if (name.size() > room) {
            const auto splits = [name](std::size_t at) {
                return at < name.size() && (static_cast<unsigned char>(name[at]) & 0xC0U) == 0x80U;
            };
            std::size_t head = (room - 1) / 2;
            while (head > 0 && splits(head)) {
                --head;
            }
            std::size_t tail = name.size() - (room - 1 - head);
            while (splits(tail)) {
                ++tail;
            }
            end += name.copy(end, head);
            *end++ = '~';
            name.remove_prefix(tail);
        }
        end += name.copy(end, name.size());
        std::string_view(suffix).copy(end, static_cast<std::size_t>(suffix_size));
    }

    char text[64]{};
};

/// Names the calling thread for debuggers and process viewers, where the system has names.
inline void name_this_thread([[maybe_unused]] const ThreadName& name) noexcept {
#if defined(_WIN32)
    using Describe = long(__stdcall*)(void*, const wchar_t*);
    constexpr unsigned utf8 = 65001;
    constexpr int capacity = sizeof(name.text);
    wchar_t wide[capacity];
    const auto describe = win32::find_function<Describe>(L"kernelbase.dll", "SetThreadDescription");
    if (describe != nullptr && win32::MultiByteToWideChar(utf8, 0, name.text, -1, wide, capacity) != 0) {
        describe(win32::GetCurrentThread(), wide);
    }
#elif defined(__APPLE__)
    ::pthread_setname_np(name.text);
#elif defined(__linux__) || defined(__FreeBSD__)
    ::pthread_setname_np(::pthread_self(), name.text);
#endif
}

} // namespace queuemgr::detail::platform
