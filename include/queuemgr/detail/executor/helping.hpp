#pragma once

// How a worker runs the tasks that hold up the join that it waits for. See awaiting.hpp.

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_container.hpp>
#include <queuemgr/detail/executor/task_index.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/platform/stack_size.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

namespace queuemgr::detail {

/// Where a join's tasks may wait, beside the ends of the lanes and the index.
enum class Search : std::uint8_t { nowhere, in_lanes, everywhere };

/// Finds tasks in time that does not grow with the backlog. Most are at an end of a lane. Those that a worker
/// sends with options are in the index. For any other, the tasks ahead of it are moved to the index, which
/// happens to each only once.
class Helper {
public:
    Helper(TaskQueue& queue, TaskSlot& worker, const Join& awaited) noexcept
        : queue_(queue), worker_(worker), awaited_(awaited) {}

    /// Whether half of the thread's stack is free.
    [[nodiscard, gnu::always_inline]] static bool has_stack() noexcept {
        const std::uintptr_t here = platform::stack_position();
        return sync::per_thread<StackLimit>().inverted > ~here || here > find_stack_limit();
    }

    // These three return whether they have run a task.

    [[nodiscard]] bool run_own() noexcept { return run_from(worker_.index); }

    [[nodiscard]] bool run_from_any_lane() noexcept {
        for (std::size_t step = 1, count = tasks().lane_count(); step <= count; ++step) {
            if (run_from((worker_.index + step) % count)) {
                return true;
            }
        }
        return false;
    }

    [[nodiscard]] bool run_indexed() noexcept {
        auto& shared = tasks().shared();
        std::optional<Entry> entry;
        if (shared.indexed() > 0) {
            const std::lock_guard guard(shared);
            entry = shared.remove(find_indexed());
        }
        return run(entry);
    }

    /// Returns whether `run_indexed` would now find a task. It gives up as soon as `where()` is `nowhere`.
    [[nodiscard, gnu::noinline]] bool search(FunctionRef<Search()> where) noexcept {
        // Senders may add as fast as this moves, so it keeps to what is there now.
        for (std::size_t left = tasks().size(); left > 0 && index_some(where(), left);) {
            if (has_indexed()) {
                return true;
            }
        }
        return false;
    }

    /// Whether `run_from_any_lane` would find a task.
    [[nodiscard]] bool has_in_lanes() noexcept {
        bool found = false;
        const auto note = [&](const Task& task) {
            found = found || is_needed(task, awaited_);
            return false;
        };
        for (std::size_t lane = 0; lane < tasks().lane_count() && !found; ++lane) {
            static_cast<void>(tasks().try_pop_if(taker(), lane, note));
        }
        return found;
    }

    /// Whether `run_indexed` would find a task. It may be called on any thread, as the condition of a wait.
    [[nodiscard]] bool has_indexed() noexcept {
        const std::lock_guard guard(tasks().shared());
        return find_indexed().has_value();
    }

    /// `joins` are those that the awaited one follows. See `TaskIndex::refile`.
    void refile(std::span<const Join* const> joins) noexcept {
        queue_.channel().without_senders([&] {
            const std::lock_guard guard(tasks().shared());
            for (const Join* const join : joins) {
                tasks().shared().index().refile(join);
            }
        });
    }

private:
    using Entry = TaskQueue::Entry;
    using Tasks = TaskContainer::Container<Entry>;

    [[nodiscard]] Tasks& tasks() const noexcept { return queue_.channel().container(); }
    [[nodiscard]] Taker taker() const noexcept { return queue_.channel().taker(worker_); }

    [[nodiscard]] static bool is_needed(const Task& task, const Join& awaited) noexcept {
        return task.join() != nullptr && task.join()->holds_up(awaited);
    }

    /// The thread helps only above this address. It is inverted, so that zero is the highest, and stands for
    /// unknown.
    struct StackLimit {
        std::uintptr_t inverted = 0;
    };

    [[nodiscard, gnu::noinline]] static std::uintptr_t find_stack_limit() noexcept {
        std::uintptr_t& inverted = sync::per_thread<StackLimit>().inverted;
        if (inverted == 0) {
            inverted = ~platform::stack_midpoint();
        }
        return ~inverted;
    }

    /// Needs the lock of the shared tasks.
    [[nodiscard]] std::optional<TaskIndex<Entry>::Place> find_indexed() noexcept {
        return taker().paused ? std::nullopt : tasks().shared().index().find(&awaited_);
    }

    /// Moves a few tasks to the index, and counts them off `left`. Returns whether there were any.
    [[nodiscard]] bool index_some(Search where, std::size_t& left) noexcept {
        constexpr std::size_t most_under_one_lock = 64;
        const bool in_fifo = where == Search::everywhere && tasks().shared().unindexed() > 0;
        if (where == Search::nowhere || (!in_fifo && tasks().lanes_are_short())) {
            return false;
        }
        const std::size_t before = left;
        // Senders count the waiting tasks.
        queue_.reporter().guard("no memory to look for a task", [&] {
            queue_.channel().without_senders([&] {
                const std::lock_guard no_takers(tasks());
                while (left > 0 && before - left < most_under_one_lock && !taker().paused &&
                       (tasks().index_from_long_lane() || (in_fifo && tasks().shared().index_oldest()))) {
                    --left;
                }
            });
        });
        return left < before;
    }

    [[nodiscard]] bool run(std::optional<Entry>& entry) noexcept {
        if (!entry) {
            return false;
        }
        TaskProcessor::help_with(worker_, entry);
        return true;
    }

    [[nodiscard]] bool run_from(std::size_t lane) noexcept {
        std::optional<Entry> entry = tasks().try_pop_if(
            taker(), lane, [awaited = &awaited_](const Task& task) { return is_needed(task, *awaited); });
        return run(entry);
    }

    TaskQueue& queue_;
    TaskSlot& worker_;
    const Join& awaited_;
};

} // namespace queuemgr::detail
