#pragma once

#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <atomic>
#include <exception>
#include <utility>

namespace queuemgr::detail {

/// Keeps the first of the errors that several tasks may meet, for the thread that joins them.
class FirstFailure {
public:
    /// Whether there has been one. It orders nothing.
    [[nodiscard]] bool any() const noexcept { return claimed_.load(std::memory_order_relaxed); }

    /// Later ones go to `others`, unless that is null.
    [[gnu::noinline]] void add(std::exception_ptr error, Reporter* others) noexcept {
        if (!claimed_.exchange(true, std::memory_order_relaxed)) {
            error_ = std::move(error);
        } else if (others != nullptr) {
            others->report("a task failed after another of its group or loop had", error);
        }
    }

    /// Call it once the tasks have been joined.
    [[nodiscard]] std::exception_ptr take() noexcept {
        claimed_.store(false, std::memory_order_relaxed);
        return std::exchange(error_, nullptr);
    }

private:
    sync::Atomic<bool> claimed_{false};
    std::exception_ptr error_; ///< Written by whoever set `claimed_`.
};

} // namespace queuemgr::detail
