#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/executor/continuation.hpp>
#include <queuemgr/detail/executor/future_state.hpp>
#include <queuemgr/detail/executor/task_value.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/units.hpp>

#include <stdexcept>
#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {
struct FutureAccess;
} // namespace detail

/// The result of a task: a value, a reference or `void`; or what the task threw; or `NotProcessed` if it
/// expired, or was cancelled or discarded. It is move-only, and may outlive its executor.
///
/// Its destructor does not wait. A failure that nobody has collected by then is reported.
template <class R>
class [[nodiscard]] Future {
public:
    /// What `get` returns.
    using Value = R;

    /// A future that is not `valid`.
    Future() noexcept = default;

    /// False once the result has been passed on: by a move, `get`, `then`, `when_all` or `co_await`. Every
    /// other call then throws `std::logic_error`.
    [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }

    /// Whether `get` would return at once.
    [[nodiscard]] bool ready() const { return state().ready(); }

    /// Waits for the task, whose callable is destroyed by then. One of the executor's workers helps
    /// meanwhile. Several threads may wait at once.
    void wait() const { static_cast<void>(state().wait(detail::never)); }

    /// The same, but returns false if that takes longer than `time`. A worker helps only if no other could
    /// run the task, and is then late by as long as that takes.
    [[nodiscard]] bool wait_for(Duration time) const { return state().wait(detail::deadline_in(time.get())); }

    /// Waits, then returns the result or throws the failure.
    R get() {
        wait();
        const detail::StateHandle<R> last = std::move(state_);
        return last->take();
    }

    /// Has `function(value)` run as a task once the value is there, and returns the future of that. A failure
    /// skips `function` and passes on. If the executor refuses the task, the new future fails with `Closed`.
    template <class F>
        requires detail::TakesValue<std::decay_t<F>, R>
    auto then(F&& function) {
        using Function = std::decay_t<F>;
        using Next = detail::TaskValue<decltype(detail::call_with_value(std::declval<Function>(), state())),
                                       Function, R>;
        detail::refuse_null(function);
        auto* const next = detail::make_state<detail::Continuation<Next, R, Function>>(
                               state().queue(), std::forward<F>(function))
                               .release();
        Future<Next> future(*next);
        next->start(std::move(state_));
        return future;
    }

private:
    template <class>
    friend class Future;
    friend detail::FutureAccess;

    explicit Future(detail::FutureState<R>& shared) noexcept : state_(&shared) {}

    [[nodiscard]] detail::FutureState<R>& state() const {
        if (!valid()) [[unlikely]] {
            detail::raise(
                std::logic_error("queuemgr: the future is empty; its result was taken or moved away"));
        }
        return *state_;
    }

    detail::StateHandle<R> state_;
};

namespace detail {

/// For the executor's other parts.
struct FutureAccess {
    template <class R>
    [[nodiscard]] static Future<R> make(FutureState<R>& state) noexcept {
        return Future<R>(state);
    }

    template <class R>
    [[nodiscard]] static FutureState<R>& state(const Future<R>& future) {
        return future.state();
    }
};

} // namespace detail

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
