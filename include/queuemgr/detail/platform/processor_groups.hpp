#pragma once

// Windows divides its CPUs into groups of at most 64, and a thread's affinity names the CPUs of one group.
// The library numbers the CPUs straight through, group after group.

#include <queuemgr/detail/platform/win32.hpp>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace queuemgr::detail::platform {

/// Some CPUs of one group.
struct GroupMask {
    std::size_t group = 0;
    std::uint64_t mask = 0;

    bool operator==(const GroupMask&) const = default;
};

struct ProcessorGroups {
    struct Group {
        std::size_t size = 0;
        std::uint64_t allowed = 0; ///< The CPUs that this process may use.
    };

    std::array<Group, 64> groups{}; ///< Twice as many as Windows supports.
    std::size_t current = 0;        ///< The calling thread's group.
    bool threads_span_groups =
        false; ///< A thread with no affinity runs in all groups, not only its starter's.

    /// How many CPUs the threads that the calling thread starts may run on.
    [[nodiscard]] constexpr std::size_t allowed_cpus() const noexcept {
        std::size_t count = 0;
        for (std::size_t group = 0; group < groups.size(); ++group) {
            if (threads_span_groups || group == current) {
                count += static_cast<std::size_t>(std::popcount(groups[group].allowed));
            }
        }
        return count;
    }

    /// The allowed ones of `cpus` in one group; an empty mask if there are none. Successive workers fill each
    /// group in turn, one for each CPU.
    [[nodiscard]] constexpr GroupMask affinity(std::span<const std::size_t> cpus,
                                               std::size_t worker) const noexcept {
        ProcessorGroups wanted{.threads_span_groups = true};
        for (std::size_t cpu : cpus) {
            std::size_t group = 0;
            for (; group < groups.size() && cpu >= groups[group].size; ++group) {
                cpu -= groups[group].size;
            }
            if (group < groups.size()) {
                wanted.groups[group].allowed |= groups[group].allowed & (std::uint64_t{1} << cpu);
            }
        }
        const std::size_t total = wanted.allowed_cpus();
        if (total == 0) {
            return {};
        }
        worker %= total;
        for (std::size_t group = 0;; ++group) {
            const std::uint64_t mask = wanted.groups[group].allowed;
            const auto count = static_cast<std::size_t>(std::popcount(mask));
            if (worker < count) {
                return {group, mask};
            }
            worker -= count;
        }
    }
};

#ifdef _WIN32

namespace win32 {
/// `GROUP_AFFINITY`.
struct GroupAffinity {
    Mask mask = 0;
    unsigned short group = 0;
    unsigned short reserved[3]{};
};
} // namespace win32

[[nodiscard]] inline ProcessorGroups processor_groups() noexcept {
    win32::GroupAffinity own;
    win32::call_kernel<int>("GetThreadGroupAffinity", win32::GetCurrentThread(), &own);
    win32::Mask process = 0;
    win32::Mask system = 0;
    // The masks are those of one group. They differ only if the process has been confined, and so to that
    // group.
    const bool confined = win32::GetProcessAffinityMask(win32::GetCurrentProcess(), &process, &system) != 0 &&
                          process != system;

    // Threads span groups since Windows 11 and Server 2022, which also brought this function.
    ProcessorGroups found{.current = own.group,
                          .threads_span_groups =
                              win32::find_function<win32::Procedure>(
                                  L"kernel32.dll", "SetThreadSelectedCpuSetMasks") != nullptr};
    const auto count = win32::call_kernel<unsigned short>("GetActiveProcessorGroupCount");
    for (unsigned short group = 0; group < count && group < found.groups.size(); ++group) {
        const std::size_t size = win32::call_kernel<unsigned long>("GetActiveProcessorCount", group);
        const win32::Mask all =
            size < 8 * sizeof(win32::Mask) ? (win32::Mask{1} << size) - 1 : ~win32::Mask{0};
        found.groups[group] = {size, !confined ? all : group == own.group ? process : 0};
    }
    return found;
}

/// Confines the calling thread. On failure `GetLastError` has the cause.
[[nodiscard]] inline bool set_group_affinity(GroupMask cpus) noexcept {
    const win32::GroupAffinity wanted{static_cast<win32::Mask>(cpus.mask),
                                      static_cast<unsigned short>(cpus.group)};
    win32::GroupAffinity previous;
    return win32::call_kernel<int>("SetThreadGroupAffinity", win32::GetCurrentThread(), &wanted, &previous) !=
           0;
}

#endif

} // namespace queuemgr::detail::platform
