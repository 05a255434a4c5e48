#pragma once

#ifdef __linux__

#include <cstddef>

#include <sched.h>

namespace queuemgr::detail::platform {

/// A thread's CPU affinity on Linux.
class CpuSet {
public:
    /// The most CPUs a kernel is built for. It refuses to fill a smaller set than its own, as `cpu_set_t` can
    /// be.
    static constexpr std::size_t capacity = 8192;

    /// A thread's CPUs, by default the caller's; empty if the system does not tell.
    [[nodiscard]] static CpuSet of_thread(int thread = 0) noexcept {
        CpuSet set;
        static_cast<void>(::sched_getaffinity(thread, sizeof(parts_), set.parts_));
        return set;
    }

    /// Confines the calling thread to these CPUs. On failure `errno` has the cause.
    [[nodiscard]] bool apply() const noexcept { return ::sched_setaffinity(0, sizeof(parts_), parts_) == 0; }

    void add(std::size_t cpu) noexcept { CPU_SET_S(cpu, sizeof(parts_), parts_); }

    [[nodiscard]] std::size_t size() const noexcept {
        return static_cast<std::size_t>(CPU_COUNT_S(sizeof(parts_), parts_));
    }

    [[nodiscard]] bool operator==(const CpuSet& other) const noexcept {
        return CPU_EQUAL_S(sizeof(parts_), parts_, other.parts_);
    }

private:
    cpu_set_t parts_[capacity / CPU_SETSIZE]{};
};

} // namespace queuemgr::detail::platform

#endif
