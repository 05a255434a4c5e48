#pragma once

#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/sync/adaptive_backoff.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>

namespace queuemgr::detail {

/// Lets a thread that finds a quick stage full sleep until the stage has worked off most of its backlog.
///
/// A queue wakes a sender for each free place. That is right when items are slow, but when they are quicker
/// than a context switch the two would wait turns every few items. Only speed depends on this class: the
/// sleep is short, and an ordinary send follows it.
class LowWatermark {
public:
    explicit LowWatermark(QueueBase& stage) noexcept : stage_(stage) {}

    [[gnu::noinline]] void wait() noexcept {
        constexpr std::size_t least_backlog = 32;
        constexpr std::chrono::milliseconds longest(5);
        const std::size_t backlog = stage_.backlog_guess();
        if (backlog < least_backlog || !pays()) {
            return;
        }
        const std::size_t level = backlog / 4;
        const auto over = [&] { return stage_.backlog_guess() <= level; };
        const auto over_or_awaited = [&] {
            return over() || (ends_at_.store(level, std::memory_order_relaxed), over());
        };
        const bool in_time = stage_.wait(stage_.others, deadline_in(longest), over, over, over_or_awaited);
        const SpinGuard guard(lock_);
        backoff_.learn(in_time);
    }

    /// Called by the stage after each item.
    void end_if_due() noexcept {
        const std::size_t level = ends_at_.load(std::memory_order_relaxed);
        if (level != 0 && stage_.backlog_guess() <= level) [[unlikely]] {
            ends_at_.store(0, std::memory_order_relaxed);
            stage_.notify(stage_.others);
        }
    }

private:
    [[nodiscard]] bool pays() noexcept {
        const SpinGuard guard(lock_);
        return backoff_.due();
    }

    QueueBase& stage_;
    /// The backlog that a sleeper waits for, or 0. It is a plain atomic, as nothing but timing depends on it.
    std::atomic<std::size_t> ends_at_{0};
    SpinLock lock_;
    AdaptiveBackoff backoff_; ///< Under `lock_`.
};

} // namespace queuemgr::detail
