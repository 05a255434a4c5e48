#pragma once

// How a thread waits for a join.
//
// A worker must not just block, or nested waits would use up the pool. Nor may it run any task that it finds:
// the waiting task cannot go on until that one returns, so if that one waits for it in turn, both hang,
// although no dependency is circular. Therefore a waiting worker
//
// 1. runs only tasks that hold up its join, and has a new thread do so once half of its stack is used;
// 2. runs none if its wait has a deadline, unless no other worker could;
// 3. if it finds none, sleeps in a `ManagedBlock`, so that another thread may run the other tasks in its
// place;
// 4. looks again now and then. Each task that holds up its join is
//    either running or will be found, so this alone ends every wait.

#include <queuemgr/detail/executor/helping.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/managed_block.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/sync/spinner.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/errors.hpp>

#include <chrono>

namespace queuemgr::detail {

/// What a wait needs to know of a join.
struct Awaited {
    const Join& join;
    TaskQueue& queue; ///< Whose waiters hear of its end.
    FunctionRef<bool()> done;
    FunctionRef<bool()> watch; ///< The same as `done`, having first asked to be told with `wake_waiters`.
    FunctionRef<Search()> where;
};

/// One wait of a worker of `queue`. That is not the join's own queue if a `when_all` spans executors.
class WorkerWait {
public:
    WorkerWait(TaskQueue& queue, TaskSlot& worker, const Awaited& awaited, TimePoint deadline) noexcept
        : queue_(queue),
          block_(queue, worker),
          worker_(worker),
          helper_(queue, worker, awaited.join),
          awaited_(awaited),
          deadline_(deadline) {}

    /// Returns false if the deadline passes first.
    [[nodiscard]] bool run() noexcept {
        while (!over()) {
            if (!may_help()) {
                if (!Spinner().poll(awaited_.done)) {
                    sleep(awaited_.watch, [this] { return !block_.others_could_work(); });
                }
            } else if (Helper::has_stack()) {
                help_or_sleep();
            } else if (!move_to_new_stack()) {
                sleep(awaited_.watch, [] { return true; });
            }
        }
        if (awaited_.done()) {
            return true;
        }
        worker_.timed_out.set(worker_.finished.get() + 1);
        return false;
    }

private:
    [[nodiscard]] bool over() const noexcept { return awaited_.done() || has_passed(deadline_); }

    [[nodiscard]] bool may_help() noexcept {
        return deadline_ == never || queue_.max_threads() == 1 || !block_.others_could_work();
    }

    [[nodiscard, gnu::noinline]] bool move_to_new_stack() noexcept {
        return queue_.scheduler().work_on_new_stack(queue_, worker_, [this] {
            while (!over() && may_help()) {
                help_or_sleep();
            }
        });
    }

    void help_or_sleep() noexcept {
        if (!helper_.run_own() && !look_further()) {
            sleep([this] { return awaited_.watch() || helper_.has_indexed(); },
                  [this] {
                      // By now it is worth making sure.
                      const auto where = [this] {
                          return over() || awaited_.where() == Search::nowhere ? Search::nowhere
                                                                               : Search::everywhere;
                      };
                      return helper_.has_in_lanes() || helper_.search(where);
                  });
        }
    }

    /// Returns whether it has run or found a task, or the wait is over.
    [[nodiscard, gnu::noinline]] bool look_further() noexcept {
        const auto where = [this] { return over() ? Search::nowhere : awaited_.where(); };
        if (helper_.run_indexed() || helper_.run_from_any_lane() ||
            (where() == Search::everywhere && helper_.search(where))) {
            return true;
        }
        // Most waits that get here are for a stolen task, which soon ends or forks.
        return Spinner().poll([this] { return awaited_.done() || helper_.run_from_any_lane(); }) ||
               helper_.search(where);
    }

    [[gnu::noinline]] void sleep(FunctionRef<bool()> ready, FunctionRef<bool()> look) noexcept {
        // The end of another executor's join is told only to that one's waiters.
        const bool is_told = &awaited_.queue == &queue_;
        block_.sleep(deadline_, ready, look, std::chrono::milliseconds(is_told ? 64 : 1));
    }

    TaskQueue& queue_;
    ManagedBlock block_;
    TaskSlot& worker_;
    Helper helper_;
    const Awaited& awaited_;
    TimePoint deadline_;
};

/// Waits until the join is done. Returns false if the deadline passes first, or if the tasks were left behind
/// by a `fork`.
[[nodiscard]] inline bool await_join(const Awaited& awaited, TimePoint deadline) noexcept {
    TaskQueue& queue = awaited.queue;
    if (queue.abandoned()) {
        return awaited.done();
    }
    if (TaskSlot* const worker = own_slot(queue)) {
        return WorkerWait(queue, *worker, awaited, deadline).run();
    }
    return queue.wait(queue.others, deadline, awaited.done, awaited.done, awaited.watch);
}

/// Call it after a sequentially consistent change to a join that is being watched.
inline void wake_waiters(TaskQueue& queue) noexcept { queue.notify(queue.others); }

[[noreturn, gnu::noinline]] inline void refuse_self_wait() { raise(Deadlock("a task's wait for itself")); }

/// Throws `Deadlock` if the calling thread is in a task of `join`.
inline void refuse_own_task(TaskQueue& queue, const Join& join) {
    if (const TaskSlot* const worker = own_slot(queue); worker != nullptr && worker->serving == &join) {
        refuse_self_wait();
    }
}

} // namespace queuemgr::detail
