#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/executor/continuation.hpp>
#include <queuemgr/detail/executor/future_state.hpp>
#include <queuemgr/detail/executor/resumption.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/executor/future.hpp>

#include <coroutine>
#include <utility>

namespace queuemgr {

namespace detail {

template <class R>
class FutureAwaiter final : Resumption {
public:
    explicit FutureAwaiter(Future<R> future) noexcept : future_(std::move(future)) {}

    /// For coroutine types that wrap what they await. It must not have been awaited yet.
    FutureAwaiter(FutureAwaiter&& other) noexcept : FutureAwaiter(std::move(other.future_)) {}

    /// In the child of a fork, `get` throws for a task that was left behind.
    [[nodiscard]] bool await_ready() const { return future_.ready() || queue().abandoned(); }

    [[nodiscard]] bool await_suspend(std::coroutine_handle<> suspended) {
        suspend(suspended, queue());
        return FutureAccess::state(future_).follow(*this);
    }

    /// The future's outcome stands, however the coroutine came to be resumed.
    R await_resume() { return future_.get(); }

private:
    [[nodiscard]] TaskQueue& queue() const { return *FutureAccess::state(future_).queue(); }

    /// Resumes it as a task, so that the stack stays flat and the finished task is counted out.
    [[nodiscard]] FutureCore* proceed() noexcept override {
        Task task = make_task();
        if (send_sequel(queue(), task)) {
            resume_here();
        }
        return nullptr;
    }

    Future<R> future_;
};

} // namespace detail

/// `co_await future` is `future.get()` without blocking. If it suspends, the coroutine goes on as a task of
/// the future's executor; if that has stopped, on the thread that ends the future.
template <class R>
[[nodiscard]] detail::FutureAwaiter<R> operator co_await(Future<R>&& future) noexcept {
    return detail::FutureAwaiter<R>(std::move(future));
}

/// The same for a named future, which is not `valid` afterwards.
template <class R>
[[nodiscard]] detail::FutureAwaiter<R> operator co_await(Future<R>& future) noexcept {
    return detail::FutureAwaiter<R>(std::move(future));
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
