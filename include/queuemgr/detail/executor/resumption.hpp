#pragma once

#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>

#include <coroutine>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// The base of an awaiter, and the role of the task that resumes its coroutine. A coroutine is resumed even
/// if that task never runs, since its frame belongs to its own type, which alone knows how to end it.
class Resumption : public Join {
public:
    struct Role {
        template <class F, class Dispose>
        static void run(Join* /*join*/, F& coroutine, Dispose dispose, std::size_t /*worker*/) {
            const AtExit at_end(dispose);
            coroutine();
        }

        static void miss(Join* join, Outcome outcome, std::exception_ptr error) noexcept {
            auto& awaiter = static_cast<Resumption&>(*join);
            awaiter.error_ = error ? std::move(error) : std::make_exception_ptr(NotProcessed(outcome));
            awaiter.resume_here();
        }
    };

protected:
    Resumption() = default;
    ~Resumption() = default;

    void suspend(std::coroutine_handle<> coroutine, TaskQueue& queue) noexcept {
        coroutine_ = coroutine;
        reports_to_ = &queue;
    }

    /// For when no task can do it.
    void resume_here() const noexcept {
        TaskQueue* const queue = reports_to_;
        const std::shared_ptr<void> alive =
            queue->pin(); // The coroutine may destroy this awaiter, and the executor.
        if (const std::exception_ptr error = attempt([coroutine = coroutine_] { coroutine.resume(); })) {
            report_on(queue, "a coroutine failed", error);
        }
    }

    /// Once the task is accepted, the awaiter may be gone.
    [[nodiscard]] Task make_task() noexcept { return {Role(), this, coroutine_, nullptr}; }

    void rethrow_if_missed() {
        if (error_) {
            std::rethrow_exception(std::exchange(error_, nullptr));
        }
    }

private:
    std::coroutine_handle<> coroutine_;
    TaskQueue* reports_to_ = nullptr;
    std::exception_ptr error_;
};

/// What `Executor::schedule` returns.
class [[nodiscard]] ScheduleAwaiter final : Resumption {
public:
    ScheduleAwaiter(TaskQueue& queue, int priority, std::optional<SendOptions> options) noexcept
        : queue_(&queue), priority_(priority), options_(std::move(options)) {}

    /// For coroutine types that wrap what they await. It must not have been awaited yet.
    ScheduleAwaiter(ScheduleAwaiter&& other) noexcept
        : ScheduleAwaiter(*other.queue_, other.priority_, std::move(other.options_)) {}

    [[nodiscard]] static bool await_ready() noexcept { return false; }

    void await_suspend(std::coroutine_handle<> suspended) {
        suspend(suspended, *queue_);
        const std::optional<SendOptions> options = std::move(options_);
        Task task = make_task();
        task.set_priority(priority_);
        TaskSlot* const sender = own_slot(*queue_);
        if (queue_->overflow() == Overflow::drop_oldest) {
            // To drop it would run the coroutine all the same, and on a sender that had asked for no such
            // thing.
            options ? send_exempt(*queue_, sender, task, *options) : send_exempt(*queue_, sender, task);
        } else {
            options ? send_task(*queue_, task, *options) : send_task(*queue_, sender, task);
        }
    }

    void await_resume() { rethrow_if_missed(); }

private:
    TaskQueue* queue_;
    int priority_;
    std::optional<SendOptions> options_;
};

} // namespace queuemgr::detail
