#pragma once

#include <queuemgr/detail/util/exceptions.hpp>

#include <system_error>

#ifdef _WIN32
#include <queuemgr/detail/platform/win32.hpp>

struct _SECURITY_ATTRIBUTES;
#else
#include <array>
#include <cerrno>
#include <cstdint>

#include <fcntl.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/eventfd.h>
#endif
#endif

namespace queuemgr::detail::platform {

#ifdef _WIN32

namespace win32 {
extern "C" {
__declspec(dllimport) void* __stdcall CreateEventW(_SECURITY_ATTRIBUTES*, int, int, const wchar_t*);
__declspec(dllimport) int __stdcall ResetEvent(void*);
__declspec(dllimport) int __stdcall SetEvent(void*);
}
} // namespace win32

/// A flag that the system's wait calls can watch.
class Event {
public:
    using Handle = void*;

    Event() : handle_(win32::CreateEventW(nullptr, /*manual reset*/ 1, 0, nullptr)) {
        if (handle_ == nullptr) {
            raise(std::system_error(static_cast<int>(win32::GetLastError()), std::system_category(),
                                    "queuemgr: cannot create an event"));
        }
    }
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event() { win32::CloseHandle(handle_); }

    [[nodiscard]] Handle handle() const noexcept { return handle_; }
    void set() const noexcept { win32::SetEvent(handle_); }
    void clear() const noexcept { win32::ResetEvent(handle_); }
    static void renew_in_child() noexcept {}

private:
    Handle handle_;
};

#else

/// The two ends of a channel, which may be one descriptor. Neither blocks, nor survives `exec`.
struct Ends {
    int read = -1;
    int write = -1;
};

[[nodiscard]] inline Ends open_pipe() noexcept {
    std::array<int, 2> ends{-1, -1};
    if (::pipe(ends.data()) == 0) {
        for (const int end : ends) {
            ::fcntl(end, F_SETFD, FD_CLOEXEC);
            ::fcntl(end, F_SETFL, O_NONBLOCK);
        }
    }
    return {ends[0], ends[1]};
}

[[nodiscard]] inline Ends open_channel() noexcept {
#ifdef __linux__
    const int both = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return {both, both};
#else
    return open_pipe();
#endif
}

/// A flag that the system's wait calls can watch: its descriptor is readable while it is set.
class Event {
public:
    using Handle = int;

    explicit Event(Ends (*open)() noexcept = open_channel) : open_(open), ends_(open()) {
        if (ends_.read < 0) {
            raise(std::system_error(errno, std::generic_category(), "queuemgr: cannot open a descriptor"));
        }
    }
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event() { close(); }

    [[nodiscard]] Handle handle() const noexcept { return ends_.read; }

    /// The write fails only if the channel is full, and so is readable already.
    void set() const noexcept {
        const std::uint64_t one = 1;
        [[maybe_unused]] const auto written = ::write(ends_.write, &one, sizeof(one));
    }

    void clear() const noexcept {
        std::array<std::uint64_t, 16> buffer{};
        while (::read(ends_.read, buffer.data(), sizeof(buffer)) == sizeof(buffer)) {
        }
    }

    /// Puts a channel of the child's own under the same numbers, or parent and child would take each other's
    /// wake-ups. Call it while the child has one thread.
    void renew_in_child() noexcept {
        // Closing first leaves room under the descriptor limit, and gives numbers no higher than the old.
        close();
        const Ends fresh = open_();
        if (fresh.read < 0) {
            ends_ = {};
            return;
        }
        renumber(fresh.write, ends_.write);
        if (fresh.read != fresh.write) {
            renumber(fresh.read, ends_.read);
        }
    }

private:
    static void renumber(int from, int to) noexcept {
        if (from != to) {
            ::dup2(from, to);
            ::fcntl(to, F_SETFD, FD_CLOEXEC);
            ::close(from);
        }
    }

    void close() const noexcept {
        ::close(ends_.read);
        if (ends_.write != ends_.read) {
            ::close(ends_.write);
        }
    }

    Ends (*open_)() noexcept;
    Ends ends_;
};

#endif

} // namespace queuemgr::detail::platform
