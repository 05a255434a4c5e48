#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <atomic>
#include <cstddef>

namespace queuemgr::detail {

/// Tells a sender whether it must wake the pool. It rings once, then stays off until it is armed again, so a
/// stream of items costs no wake-up per item. Under the source's lock.
class Bell {
public:
    /// Ring when `items` more have become ready.
    void arm(std::size_t items) noexcept { left_.store(items, std::memory_order_relaxed); }

    void disarm() noexcept { arm(0); }

    /// May also be read under a lock that the source's lock includes, such as a worker's lane.
    [[nodiscard]] bool armed() const noexcept { return left_.load(std::memory_order_relaxed) != 0; }

    /// Counts items that have become ready. If it returns true, the caller must call `Engine::wake`.
    [[nodiscard]] bool rings_for(std::size_t items) noexcept {
        const std::size_t left = left_.load(std::memory_order_relaxed);
        if (left == 0 || items == 0) [[likely]] {
            return false;
        }
        arm(left > items ? left - items : 0);
        return left <= items;
    }

private:
    sync::Atomic<std::size_t> left_{1};
};

} // namespace queuemgr::detail
