#pragma once

#include <queuemgr/detail/platform/cpu_quota.hpp>
#include <queuemgr/detail/platform/cpu_set.hpp>
#include <queuemgr/detail/platform/processor_groups.hpp>

#include <atomic>
#include <cstddef>
#include <thread>

#ifdef __linux__
#include <unistd.h>
#endif

namespace queuemgr::detail::platform {

/// How many CPUs the calling thread may run on; 0 if the system does not tell.
[[nodiscard]] inline std::size_t allowed_cpus() noexcept {
#if defined(__linux__)
    if (const std::size_t count = CpuSet::of_thread().size(); count != 0) {
        return count;
    }
#elif defined(_WIN32)
    if (const std::size_t count = processor_groups().allowed_cpus(); count != 0) {
        return count;
    }
#endif
    return std::thread::hardware_concurrency();
}

/// The process's quota in CPUs. It takes several files to find, so it is read once.
[[nodiscard]] inline std::size_t quota_cpus() {
#ifdef __linux__
    // Not a guarded static: a fork during its initialisation would leave the child waiting for ever.
    static constinit std::atomic<std::size_t> known{0};
    if (known.load(std::memory_order_relaxed) == 0) {
        known.store(cgroup::cpu_quota(""), std::memory_order_relaxed);
    }
    return known.load(std::memory_order_relaxed);
#else
    return cgroup::unlimited;
#endif
}

/// The lesser of the two counts, and at least 1.
[[nodiscard]] constexpr std::size_t usable_cpus(std::size_t allowed, std::size_t quota) noexcept {
    const std::size_t least = allowed < quota ? allowed : quota;
    return least == 0 ? 1 : least;
}

/// How many threads started from the calling thread can run at once.
[[nodiscard, gnu::noinline]] inline std::size_t usable_cpus() {
    return usable_cpus(allowed_cpus(), quota_cpus());
}

/// The same for the main thread, where the system tells.
[[nodiscard]] inline std::size_t usable_cpus_of_process() {
#ifdef __linux__
    if (const std::size_t count = CpuSet::of_thread(::getpid()).size(); count != 0) {
        return usable_cpus(count, quota_cpus());
    }
#endif
    return usable_cpus();
}

} // namespace queuemgr::detail::platform
