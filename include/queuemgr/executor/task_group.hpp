#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/executor/awaiting.hpp>
#include <queuemgr/detail/executor/helping.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/submitter.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/policy/send_calls.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/executor/executor_class.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

namespace queuemgr {

/// Tasks that are waited for together: fork and join. Any thread may call `run` and `cancel`, the group's own
/// tasks too; one thread at a time may wait. It must not outlive its executor.
class TaskGroup final : detail::Join {
public:
    /// An empty group, whose tasks will run on `executor`.
    explicit TaskGroup(Executor& executor) : TaskGroup(detail::ExecutorAccess::enter(executor)) {}

    TaskGroup(const TaskGroup&) = delete;
    TaskGroup& operator=(const TaskGroup&) = delete;

    /// Waits. A failure that `wait` has not rethrown is reported.
    ~TaskGroup() {
        if (!done() || failure_.any()) [[unlikely]] {
            finish_unwaited();
        }
    }

    /// Has `function()` run as a task of this group. Throws `Closed` as `Executor::post` does.
    template <detail::TaskFunction F>
    void run(F&& function) {
        const detail::Submitter submitter(queue_);
        const bool by_owner = submitter.worker == owner_ && owner_ != nullptr;
        if (!by_owner) {
            queue_.refuse_after_fork("TaskGroup");
        }
        detail::Task task = submitter.make_task<Role>(this, std::forward<F>(function));
        if (submitter.worker == nullptr) [[unlikely]] {
            return send_from_outside(task);
        }
        by_owner ? owners_count_.add() : static_cast<void>(others_count_.fetch_add(one));
        bool sent = false;
        const detail::AtExit unless_sent([&] {
            if (!sent) [[unlikely]] {
                count_out();
            }
        });
        detail::send_from_worker(queue_, *submitter.worker, task);
        sent = true;
    }

    /// Waits for all tasks, and on one of the executor's workers helps meanwhile. Then it rethrows the first
    /// exception, or throws `NotProcessed` if the executor gave up a task. The group can be used again.
    void wait() {
        const bool complete = join();
        if (!complete || cancelled()) [[unlikely]] {
            reset_and_rethrow(complete);
        }
    }

    /// Skips the tasks that have not started, until `wait` returns. A task that throws has the same effect.
    void cancel() noexcept { cancelled_.store(true, std::memory_order_relaxed); }

    /// Whether tasks are being skipped. A long task can poll it.
    [[nodiscard]] bool cancelled() const noexcept { return cancelled_.load(std::memory_order_relaxed); }

private:
    // The unfinished tasks are the sum of two counts, so that a task which the owner forks and then runs
    // itself costs no atomic read-modify-write. The low bit of `others_count_` asks for a wake-up.
    static constexpr std::int64_t watched = 1;
    static constexpr std::int64_t one = 2;

    struct Role {
        template <class F, class Dispose>
        static void run(Join* join, F& function, Dispose dispose, std::size_t worker) noexcept {
            auto& group = static_cast<TaskGroup&>(*join);
            if (!group.helped_by(worker)) [[unlikely]] {
                return run_for_another(group, function, dispose);
            }
            group.call(function);
            dispose();
            group.count_out_as_owner();
        }

        template <class F, class Dispose>
        [[gnu::noinline]] static void run_for_another(TaskGroup& group, F& function,
                                                      Dispose dispose) noexcept {
            {
                const detail::Serving serving(group.queue_, group);
                group.call(function);
            }
            dispose();
            group.count_out();
        }

        static void miss(Join* join, Outcome outcome, std::exception_ptr error) noexcept {
            auto& group = static_cast<TaskGroup&>(*join);
            group.cancel();
            group.failure_.keep(error ? error : std::make_exception_ptr(NotProcessed(outcome)));
            group.count_out();
        }
    };

    explicit TaskGroup(const detail::Submitter& submitter) noexcept
        : Join(submitter.worker != nullptr ? submitter.worker->serving : nullptr),
          queue_(submitter.queue),

          owner_(submitter.worker) {}

    [[nodiscard]] bool helped_by(std::size_t worker) const noexcept {
        return owner_ != nullptr && owner_->index == worker && owner_waits_;
    }

    template <class F>
    [[gnu::always_inline]] void call(F& function) noexcept {
        if (cancelled()) [[unlikely]] {
            return;
        }
        if (const std::exception_ptr error = detail::attempt([&]() noexcept(std::is_nothrow_invocable_v<F>) {
                static_cast<void>(std::invoke(std::move(function)));
            })) [[unlikely]] {
            cancel();
            failure_.keep_or_report(error, queue_.reporter(), detail::later_failure);
        }
    }

    /// `owners_count_` never goes below zero, so the other count is at most zero when the sum is.
    void count_out_as_owner() noexcept {
        const std::uint64_t count = owners_count_.get();
        count > 0 ? owners_count_.set(count - 1) : count_out();
    }

    /// The group may be destroyed as soon as the count is down.
    [[gnu::noinline]] void count_out() noexcept {
        detail::TaskQueue& queue = queue_;
        const std::int64_t left = others_count_.fetch_sub(one) - one;
        if ((left & watched) != 0 && left <= watched) {
            detail::wake_waiters(queue);
        }
    }

    /// Unless the owner is the caller, its count can only grow, so that is read last.
    [[nodiscard]] bool done() const noexcept {
        const std::int64_t others = others_count_.load() & ~watched;
        return others + one * static_cast<std::int64_t>(owners_count_.get()) == 0;
    }

    /// Returns false if the tasks were left behind by a `fork`.
    [[nodiscard, gnu::noinline, gnu::flatten]] bool join() {
        if (owner_ == nullptr || detail::own_slot(queue_) != owner_) [[unlikely]] {
            return done() || await();
        }
        if (std::exchange(owner_waits_, true)) [[unlikely]] {
            detail::refuse_self_wait();
        }
        const detail::AtExit at_end([this] { owner_waits_ = false; });
        detail::Helper helper(queue_, *owner_, *this);
        while (!done()) {
            if (!detail::Helper::has_stack() || !helper.run_own()) {
                return await();
            }
        }
        return true;
    }

    [[nodiscard, gnu::noinline]] bool await() {
        detail::refuse_own_task(queue_, *this);
        bool is_watched = false; // Under the waiters' mutex, until the wait is over.
        const auto is_done = [this] { return done(); };
        const auto watch = [&] {
            if (!std::exchange(is_watched, true)) {
                others_count_.fetch_add(watched);
            }
            return done();
        };
        const auto where = [this] {
            return from_outside_.load(std::memory_order_relaxed) ? detail::Search::everywhere
                                                                 : detail::Search::in_lanes;
        };
        const bool complete = detail::await_join({*this, queue_, is_done, watch, where}, detail::never);
        if (is_watched) {
            others_count_.fetch_sub(watched);
        }
        return complete;
    }

    [[gnu::noinline]] void reset_and_rethrow(bool complete) {
        if (!complete) {
            detail::raise(NotProcessed(Outcome::dropped));
        }
        cancelled_.store(false, std::memory_order_relaxed);
        failure_.rethrow_if_any();
    }

    [[gnu::noinline]] void finish_unwaited() noexcept {
        if (join() && failure_.any()) {
            queue_.reporter().report("a task group's failure was never collected", failure_.take());
        }
    }

    /// The task is counted only as it is accepted. While its sender waits for room, no worker could find it,
    /// and one that
    /// waited for it might be the one that has to make the room.
    [[gnu::noinline, gnu::flatten]] void send_from_outside(detail::Task& task) {
        bool counted = false;
        const detail::AtExit unless_accepted([&] {
            if (!task.empty()) [[unlikely]] {
                task.withdraw();
                counted ? count_out() : void();
            }
        });
        const auto count_in = [&](auto& /*stamps*/) {
            others_count_.fetch_add(one);
            counted = true;
        };
        from_outside_.store(true, std::memory_order_relaxed);
        if (queue_.send_as(nullptr, task, detail::never, count_in) != SendStatus::accepted) {
            detail::refuse_closed();
        }
    }

    detail::TaskQueue& queue_;

    detail::TaskSlot* owner_;      ///< The worker that made the group, if one did.
    detail::Counter owners_count_; ///< Written by the owner alone.
    detail::sync::Atomic<std::int64_t> others_count_{
        0};                                 ///< In steps of `one`. Pairs with `WaitQueue::has_waiters`.
    bool owner_waits_ = false;              ///< Used by the owner alone.
    std::atomic<bool> from_outside_{false}; ///< A hint that a task may be in no lane. It is a plain atomic.
    detail::sync::Atomic<bool> cancelled_{false};
    detail::FirstFailure failure_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
