#pragma once

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/detail/scheduler/source.hpp>

#include <array>
#include <cstddef>

namespace queuemgr::detail {

/// An executor's arenas: one for outside threads, and the rest shared out among the workers. They belong to
/// its queue, since tasks may outlive a detached executor. Their chunks keep that queue alive, so `release`
/// must break the cycle.
class Arenas {
public:
    [[nodiscard]] Arena& of(const WorkerSlot* worker) noexcept {
        return arenas_[worker != nullptr ? 1 + worker->index % for_workers : 0];
    }

    void release(bool for_good) noexcept {
        for (Arena& arena : arenas_) {
            arena.release(for_good);
        }
    }

private:
    static constexpr std::size_t for_workers = 32;

    using Array = std::array<Arena, 1 + for_workers>;

    /// The old ones may be locked, and their chunks hold the parent's queue. They are leaked.
    static void in_child(void* arenas) noexcept { ::new (arenas) Array(); }

    Array arenas_;
    platform::ForkWatch watch_{in_child, &arenas_};
};

} // namespace queuemgr::detail
