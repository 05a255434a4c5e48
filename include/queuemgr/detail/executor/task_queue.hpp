#pragma once

#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/context.hpp>
#include <queuemgr/detail/executor/arenas.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_container.hpp>
#include <queuemgr/detail/policy/send_calls.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/processor.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/queue/assembly.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/thread/jthreads.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <utility>

namespace queuemgr::detail {

/// A worker's place in an executor. Its worker alone writes the fields.
struct TaskSlot : QueueSlot {
    const void* serving = nullptr; ///< What the task in hand is a part of.
    Counter timed_out;             ///< `finished` + 1 when a wait last timed out. Others read it.
    Flag blocked;                  ///< It sleeps in a wait. Others read it.
    // For `ManagedBlock::stalled`.
    std::uint64_t progress = 0;
    TimePoint progress_seen = at_once;
};

/// An executor's Exec policy.
struct RunTask {
    using Slot = TaskSlot;

    template <class>
    static constexpr bool ignores_context = true; ///< But for the worker's index.
    static void process(Task& task, Context<Task>& context) { task.run(context.worker_index()); }

    /// A task with a join, and that has not run, fails there, and not in `OnError` or `wait`.
    [[nodiscard]] static bool reclaim(Failure<Task>& failure) noexcept {
        if (failure.item().join() == nullptr || failure.item().empty()) {
            return false;
        }
        const Outcome outcome = failure.outcome();
        failure.item().miss(outcome, outcome == Outcome::failed ? failure.error() : nullptr);
        return true;
    }

    void trim(hook::Trim why) noexcept { arenas.release(why.for_good); }

    Arenas arenas;
};

template <class Threads, class Balancer>
using TaskAssembly = Assembly<Task, TaskContainer, Threads, Balancer, RunTask>;

/// The queue of an executor, which is the same type for any thread policy and balancer. Futures hold on to
/// it, and so may outlive their executor.
using TaskQueue = TaskAssembly<JThreads, OnDemand>::State;
using TaskProcessor = Processor<TaskAssembly<JThreads, OnDemand>::Traits, RunTask>;

/// The calling thread's slot, or null.
[[nodiscard, gnu::always_inline]] inline TaskSlot* own_slot(const TaskQueue& queue) noexcept {
    return static_cast<TaskSlot*>(queue.own_slot());
}

/// The role of a task that nobody waits for. What it throws is a failure of the queue's.
struct Posted {
    template <class F, class Dispose>
    static void run(Join* /*join*/, F& function, Dispose dispose, std::size_t /*worker*/) {
        const AtExit at_end(dispose);
        static_cast<void>(std::invoke(std::move(function)));
    }

    static void miss(Join* /*join*/, Outcome /*outcome*/, std::exception_ptr /*error*/) noexcept {}
};

/// Has `send()` send the task. If that throws or is refused, the task is withdrawn.
template <class Send>
[[gnu::always_inline]] inline void send_or_withdraw(Task& task, Send send) {
    const AtExit unless_accepted([&] { task.withdraw(); });
    if (send() != SendStatus::accepted) [[unlikely]] {
        refuse_closed();
    }
}

// These wait for room if need be.

inline void send_task(TaskQueue& queue, Task& task, const SendOptions& options) {
    send_or_withdraw(task, [&] { return queue.send(task, never, options); });
}

// The usual cases, each compiled once for all callables, and without the others' code in its way.

[[gnu::noinline, gnu::flatten]] inline void send_from_worker(TaskQueue& queue, TaskSlot& sender, Task& task) {
    send_or_withdraw(task, Inlined{[&] { return queue.send_as(&sender, task, never); }});
}

[[gnu::noinline, gnu::flatten]] inline void send_from_outside(TaskQueue& queue, Task& task) {
    send_or_withdraw(task, Inlined{[&] { return queue.send_as(nullptr, task, never); }});
}

inline void send_task(TaskQueue& queue, TaskSlot* sender, Task& task) {
    sender != nullptr ? send_from_worker(queue, *sender, task) : send_from_outside(queue, task);
}

/// Sends a task that carries on earlier work: it neither waits for room nor takes part in overflow. If that
/// throws, the task is withdrawn.
void send_exempt(TaskQueue& queue, TaskSlot* sender, Task& task,
                 const std::same_as<SendOptions> auto&... options) {
    if (sender != nullptr && sizeof...(options) == 0 && queue.overflow() != Overflow::drop_oldest) {
        return send_from_worker(queue, *sender, task); // That does neither.
    }
    send_or_withdraw(task, [&] { return queue.send_exempt(task, options...); });
}

/// `queue` is null for an error that belongs to no executor.
[[gnu::cold, gnu::noinline]] inline void report_on(TaskQueue* queue, const char* what,
                                                   const std::exception_ptr& error) noexcept {
    queue != nullptr ? queue->reporter().report(what, error) : Reporter({}, {}).report(what, error);
}

/// While it lives, the calling worker runs a task of `join`.
class Serving {
public:
    Serving(TaskQueue& queue, const Join& join) noexcept
        : serving_(own_slot(queue)->serving), outer_(std::exchange(serving_, &join)) {}
    Serving(const Serving&) = delete;
    Serving& operator=(const Serving&) = delete;
    ~Serving() { serving_ = outer_; }

private:
    const void*& serving_;
    const void* outer_;
};

} // namespace queuemgr::detail
