#pragma once

// Settings that a thread applies to itself. Each returns why the system refused, if it did.

#include <queuemgr/detail/platform/cpu_set.hpp>
#include <queuemgr/detail/platform/processor_groups.hpp>
#include <queuemgr/detail/platform/signal_mask.hpp>
#include <queuemgr/detail/platform/thread_scheduling.hpp>
#include <queuemgr/detail/platform/win32.hpp>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <vector>

#if defined(__APPLE__)
#include <pthread/qos.h>
#elif defined(__linux__)
#include <unistd.h>
#endif

namespace queuemgr::detail::platform {

[[nodiscard]] inline std::error_code last_error() noexcept {
#ifdef _WIN32
    return {static_cast<int>(win32::GetLastError()), std::system_category()};
#else
    return {errno, std::generic_category()};
#endif
}

/// Confines the calling thread to those of `cpus` that it may use; there must be one. On Windows
/// the `worker`'s index chooses among their processor groups.
[[nodiscard]] inline std::error_code set_affinity([[maybe_unused]] const std::vector<std::size_t>& cpus,
                                                  [[maybe_unused]] std::size_t worker) noexcept {
#if defined(__linux__)
    CpuSet set;
    for (const std::size_t cpu : cpus) {
        if (cpu < CpuSet::capacity) {
            set.add(cpu);
        }
    }
    return set.apply() ? std::error_code() : last_error();
#elif defined(_WIN32)
    const GroupMask chosen = processor_groups().affinity(cpus, worker);
    if (chosen.mask == 0) {
        return std::make_error_code(std::errc::invalid_argument);
    }
    return set_group_affinity(chosen) ? std::error_code() : last_error();
#else
    return std::make_error_code(std::errc::not_supported);
#endif
}

/// Sets the calling thread's priority to a `level` from -2 (lowest) through 0 (normal) to 2 (highest).
[[nodiscard]] inline std::error_code set_priority([[maybe_unused]] int level) noexcept {
    priority_was_chosen() = true;
#if defined(__linux__)
    // On Linux each thread has a nice value of its own. -1 is a valid one, so only errno shows a failure.
    constexpr int nice_values[] = {19, 10, 0, -10, -20};
    const int current = ::nice(0);
    const int change = nice_values[level + 2] - current;
    errno = 0;
    if (::nice(change) != -1 || errno == 0) {
        return {};
    }
    // The process runs at a lower priority still, and may not raise it. Only a level above normal needs that.
    return change < 0 && level <= 0 ? std::error_code() : last_error();
#elif defined(_WIN32)
    return win32::SetThreadPriority(win32::GetCurrentThread(), level) != 0 ? std::error_code() : last_error();
#elif defined(__APPLE__)
    constexpr qos_class_t classes[] = {QOS_CLASS_BACKGROUND, QOS_CLASS_UTILITY, QOS_CLASS_DEFAULT,
                                       QOS_CLASS_USER_INITIATED, QOS_CLASS_USER_INTERACTIVE};
    return {::pthread_set_qos_class_self_np(classes[level + 2], 0), std::generic_category()};
#else
    return std::make_error_code(std::errc::not_supported);
#endif
}

/// Makes the calling thread block `numbers` and no other signal. Windows has no signals to block.
[[nodiscard]] inline std::error_code
set_signal_mask([[maybe_unused]] const std::vector<int>& numbers) noexcept {
#ifndef _WIN32
    Signals blocked = 0;
    for (const int number : numbers) {
        if (number < 1 || number > last_signal) {
            return std::make_error_code(std::errc::invalid_argument);
        }
        blocked = blocked | signal_bit(number);
    }
    set_blocked_signals(blocked);
#endif
    return {};
}

/// Calls `start` with every signal blocked, so that a thread it starts receives none before it has set its
/// mask.
template <class Start>
[[nodiscard]] std::error_code with_signals_blocked(Start start) noexcept {
#ifdef _WIN32
    return start();
#else
    const Signals own = blocked_signals();
    set_blocked_signals(~Signals{0});
    const std::error_code error = start();
    set_blocked_signals(own);
    return error;
#endif
}

} // namespace queuemgr::detail::platform
