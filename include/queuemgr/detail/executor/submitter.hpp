#pragma once

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <memory>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// The calling thread's way into an executor.
struct Submitter {
    explicit Submitter(TaskQueue& target) noexcept : queue(target), worker(target.engine().own_worker()) {}

    /// A block that keeps the queue alive.
    template <class T>
    [[nodiscard]] Block allocate() const {
        return queue.setup().exec.arenas.of(worker).allocate<T>([this] { return queue.engine().pin(); });
    }

    template <class Role, class F>
    [[nodiscard]] Task make_task(Join* join, F&& function) const {
        refuse_null(function);
        return {Role(), join, std::forward<F>(function),
                [this]<class T>(std::type_identity<T> /*type*/) { return this->allocate<T>(); }};
    }

    void send(Task& task) const { send_task(queue, worker, task); }

    TaskQueue& queue;
    Worker* worker; ///< Null outside the executor's workers.
};

} // namespace queuemgr::detail
