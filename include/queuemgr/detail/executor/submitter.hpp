#pragma once

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/arenas.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// The calling thread's way into an executor.
struct Submitter {
    explicit Submitter(TaskQueue& target) noexcept : queue(target), worker(own_slot(target)) {}

    /// A block that keeps the queue alive.
    template <class T>
    [[nodiscard]] Block allocate() const {
        Arenas& arenas = static_cast<TaskProcessor&>(*queue.setup().processor).exec().arenas;
        return arenas.of(worker).allocate<T>([this] { return queue.pin(); });
    }

    template <class Role, class F>
    [[nodiscard]] Task make_task(Join* join, F&& function) const {
        refuse_null(function);
        return {Role(), join, std::forward<F>(function),
                [this]<class T>(std::type_identity<T> /*type*/) { return this->allocate<T>(); }};
    }

    void send(Task& task) const { send_task(queue, worker, task); }

    TaskQueue& queue;
    TaskSlot* worker; ///< Null outside the executor's workers.
};

} // namespace queuemgr::detail
