#pragma once

#include <chrono>
#include <thread>

namespace queuemgr::detail::platform {

/// Sleeps for at least `time`. MinGW rounds a sleep down to whole milliseconds, so a caller that meant to
/// stand back briefly would spin. Its timed waits on condition variables round up, and need no help.
inline void sleep_for(std::chrono::nanoseconds time) noexcept {
#ifdef _WIN32
    std::this_thread::sleep_for(std::chrono::ceil<std::chrono::milliseconds>(time));
#else
    std::this_thread::sleep_for(time);
#endif
}

} // namespace queuemgr::detail::platform
