#pragma once

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/awaiting.hpp>
#include <queuemgr/detail/executor/future_state.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/executor/task_value.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/outcome.hpp>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// Calls `function` with the value of a state that is ready.
template <class F, class R>
decltype(auto) call_with_value(F&& function, [[maybe_unused]] FutureState<R>& source) {
    if constexpr (std::is_void_v<R>) {
        return std::invoke(std::forward<F>(function));
    } else {
        return std::invoke(std::forward<F>(function), source.value());
    }
}

template <class F, class R>
concept TakesValue = (std::is_void_v<R> && std::is_invocable_v<F>) || std::is_invocable_v<F, R>;

/// Sends the task that follows a future, to that future's queue. Returns why it could not, if so. Only a
/// `new_work` task is subject to the queue's bounds: any other is sent by whoever has ended the future, who
/// must not block or drop in turn.
[[nodiscard]] inline std::exception_ptr send_sequel(TaskQueue& queue, Task& task,
                                                    bool new_work = false) noexcept {
    if (queue.abandoned()) {
        task.withdraw();
        return std::make_exception_ptr(NotProcessed(Outcome::dropped));
    }
    // Once the task is accepted it may run, and free the last chunk that holds the queue.
    const std::shared_ptr<void> alive = queue.pin();
    TaskSlot* const sender = own_slot(queue);
    std::exception_ptr error =
        attempt([&] { new_work ? send_task(queue, sender, task) : send_exempt(queue, sender, task); });
    if (sender == nullptr) {
        wake_waiters(queue); // One of them may need it.
    }
    return error;
}

/// The state of `source.then(function)`, whose result is an `R`.
template <class R, class Source, class F>
class Continuation final : public FutureState<R>, FutureInputs {
public:
    template <class Function>
    Continuation(Chunk& chunk, TaskQueue* queue, Function&& function)
        : FutureState<R>(chunk, queue), function_(std::in_place, std::forward<Function>(function)) {}

    void start(StateHandle<Source> source) noexcept {
        source_ = std::move(source);
        this->set_spans_executors(source_->spans_executors());
        if (!source_->follow(*this) && go_on(true) != nullptr) {
            this->publish();
        }
    }

    [[nodiscard]] FutureCore* proceed() noexcept override { return go_on(false); }

private:
    struct Clear {
        void operator()(Continuation* state) const noexcept { state->clear(); }
    };

    /// The task's callable. When it is destroyed, so are the function and the source.
    struct Call {
        explicit Call(Continuation* owner) noexcept : state(owner) {}
        R operator()() const { return state->call(); }
        std::unique_ptr<Continuation, Clear> state;
    };

    [[nodiscard]] FutureCore* go_on(bool new_work) noexcept {
        seal();
        if (!source_->ok()) {
            this->inherit_failure(*source_);
        } else if (this->queue() == nullptr) {
            this->set_from([this]() -> R { return call(); });
        } else {
            Task task(Submitted<R>(), this, Call(this), nullptr);
            if (std::exception_ptr error = send_sequel(*this->queue(), task, new_work)) {
                this->set_failure(Outcome::failed, std::move(error));
            } else {
                return nullptr;
            }
        }
        clear();
        return this;
    }

    R call() {
        if constexpr (std::is_reference_v<R>) {
            auto* const target = std::addressof(call_with_value(std::move(*function_), *source_));
            return *unless_part_of(function_, unless_part_of(*source_, target));
        } else {
            return call_with_value(std::move(*function_), *source_);
        }
    }

    [[nodiscard]] FutureInputs* inputs() noexcept override { return this; }
    void each_input(FunctionRef<void(FutureCore&)> use) override { use(*source_); }

    void clear() noexcept {
        function_.reset();
        source_.reset();
    }

    std::optional<F> function_;
    StateHandle<Source> source_;
};

} // namespace queuemgr::detail
