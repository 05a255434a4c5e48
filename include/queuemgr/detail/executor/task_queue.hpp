#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/detail/executor/arenas.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_container.hpp>
#include <queuemgr/detail/queue/assembly.hpp>
#include <queuemgr/result.hpp>

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// An executor's Exec policy.
struct RunTask {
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

/// The shared state of a `QueueMgr` of tasks, which is the same type for any thread policy and balancer.
/// Futures hold on to it, and so may outlive their executor.
using TaskQueue = TaskAssembly<JThreads, OnDemand>::State;

/// The role of a task that nobody waits for. What it throws is a failure of the queue's.
struct Posted {
    template <class F, class Dispose>
    static void run(Join* /*join*/, F& function, Dispose dispose, std::size_t /*worker*/) {
        const AtExit at_end(dispose);
        static_cast<void>(std::invoke(std::move(function)));
    }

    static void miss(Join* /*join*/, Outcome /*outcome*/, std::exception_ptr /*error*/) noexcept {}
};

[[noreturn, gnu::noinline]] inline void refuse_task() { raise(Closed()); }

/// Sends a task, and waits for room if need be. If that throws, the task is withdrawn.
inline void send_task(TaskQueue& queue, Worker* sender, Task& task, const SendOptions* options) {
    const AtExit unless_accepted([&] { task.withdraw(); });
    if (queue.intake().send_from(sender, task, options, never) != SendStatus::accepted) [[unlikely]] {
        refuse_task();
    }
}

// The usual cases, each compiled once for all callables, and without the others' code in its way.

[[gnu::noinline, gnu::flatten]] inline void send_from_worker(TaskQueue& queue, Worker& sender, Task& task) {
    send_task(queue, &sender, task, nullptr);
}

[[gnu::noinline, gnu::flatten]] inline void send_from_outside(TaskQueue& queue, Task& task) {
    send_task(queue, nullptr, task, nullptr);
}

inline void send_task(TaskQueue& queue, Worker* sender, Task& task) {
    sender != nullptr ? send_from_worker(queue, *sender, task) : send_from_outside(queue, task);
}

/// Sends a task that carries on earlier work: it neither waits for room nor takes part in overflow. If that
/// throws, the task is withdrawn.
inline void send_exempt(TaskQueue& queue, Worker* sender, Task& task, const SendOptions* options) {
    if (sender != nullptr && options == nullptr && queue.setup().overflow != Overflow::drop_oldest) {
        return send_from_worker(queue, *sender, task); // That does neither.
    }
    const AtExit unless_accepted([&] { task.withdraw(); });
    if (queue.intake().send_exempt(task, options) != SendStatus::accepted) [[unlikely]] {
        refuse_task();
    }
}

/// For an error that belongs to no executor.
[[gnu::noinline]] inline void report_without_queue(const char* what,
                                                   const std::exception_ptr& error) noexcept {
    const std::string no_name;
    Reporter(no_name).report(what, error);
}

/// While it lives, the calling worker runs a task of `join`.
class Serving {
public:
    Serving(TaskQueue& queue, const Join& join) noexcept
        : slot_(queue.engine().own_worker()->serving), outer_(std::exchange(slot_, &join)) {}
    Serving(const Serving&) = delete;
    Serving& operator=(const Serving&) = delete;
    ~Serving() { slot_ = outer_; }

private:
    const void*& slot_;
    const void* outer_;
};

} // namespace queuemgr::detail
