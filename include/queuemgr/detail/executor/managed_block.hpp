#pragma once

#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace queuemgr::detail {

/// How a worker waits for another task of its own executor without holding a place that this task may need.
///
/// While it sleeps it is not counted, so the scheduler may replace it. When its wait is over it goes on at
/// once, since its replacement may be blocked on a lock that it holds. That makes a surplus, which leaves
/// between tasks.
///
/// Replacements are limited. Beyond the limit, or when no thread can be had, waiting tasks may have nobody to
/// take them. And a replacement may block on the waiter. So each waiter looks for the tasks that it needs now
/// and then.
class ManagedBlock {
public:
    ManagedBlock(TaskQueue& queue, TaskSlot& slot) noexcept : queue_(queue), slot_(slot) {}

    /// Sleeps until `ready` or the deadline. It also ends if `look` returns true, which is called at
    /// intervals that grow to `longest_sleep`.
    void sleep(TimePoint deadline, FunctionRef<bool()> ready, FunctionRef<bool()> look,
               Nanoseconds longest_sleep) noexcept {
        slot_.blocked.set(true);
        const bool replaced = queue_.scheduler().begin_managed_block(queue_, slot_);
        for (Nanoseconds time = longest_sleep / 64;
             !queue_.sleep_until(std::min(deadline, now() + time), ready) && !has_passed(deadline) &&
             !look();) {
            time = std::min(2 * time, longest_sleep);
        }
        if (replaced) {
            queue_.scheduler().end_managed_block(queue_, slot_);
        }
        slot_.blocked.set(false);
    }

    /// Whether another worker is there to take waiting tasks, or could come, if this one slept.
    [[nodiscard]] bool others_could_work() noexcept {
        return has_free_worker() ||
               queue_.scheduler().has_free_place(queue_, slot_.blocked.get() ? nullptr : &slot_);
    }

private:
    /// Whether another worker is free, or will be after its task. One whose task has timed out in a wait is
    /// likely to wait again.
    [[nodiscard]] bool has_free_worker() noexcept {
        return queue_.any_slot([this](const WorkerSlot& any) {
            const auto& slot = static_cast<const TaskSlot&>(any);
            return &slot != &slot_ && slot.occupied.get() && !slot.blocked.get() &&
                   slot.timed_out.get() != slot.finished.get() + 1;
        }) && !stalled();
    }

    /// Whether all workers have been busy for a long time without starting or finishing a task, as if blocked
    /// on one that waits.
    [[nodiscard]] bool stalled() noexcept {
        constexpr std::chrono::milliseconds long_time(500);
        const std::uint64_t progress =
            (2 * queue_.total(&WorkerSlot::finished)) + queue_.total(&WorkerSlot::running);
        if (std::exchange(slot_.progress, progress) != progress) {
            slot_.progress_seen = now();
        }
        return has_passed(slot_.progress_seen + long_time);
    }

    TaskQueue& queue_;
    TaskSlot& slot_;
};

} // namespace queuemgr::detail
