#pragma once

#include <queuemgr/detail/channel/sender_line.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/pipeline/stages.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>

#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// What a `Pipeline` owns: its stages, and the way into the first.
template <class In, class Out>
class PipelineState : public std::enable_shared_from_this<PipelineState<In, Out>> {
public:
    using Item = In;
    using Result = typename Sink<Out>::Result;
    using MapBuffer = typename Sink<Out>::Buffer;

    explicit PipelineState(std::shared_ptr<StageInput<In, Out>> first)
        : first_(std::move(first)), stages_(*first_) {}

    [[nodiscard]] Stages<Out>& stages() noexcept { return stages_; }

    /// With no deadline, it throws the failure that has closed the pipeline, if one has.
    [[nodiscard]] SendStatus send(In& item, const SendOptions* options, TimePoint deadline) {
        if (first_->queue().cancelled())
            [[unlikely]] { // Else a handler that sends its item again would never end.
            return refused(deadline);
        }
        Sink<Out>& sink = stages_.sink();
        const bool has_room = sink.has_room(line_.size());
        if (has_room && full_.load(std::memory_order_relaxed)) [[unlikely]] {
            set_full(false);
        }
        const SendStatus status =
            has_room ? send_to(sink.window(), item, options, deadline) : await_room(item, options, deadline);
        return status == SendStatus::closed ? refused(deadline) : status;
    }

    /// The item's results get their place in `window`, unless that is null.
    [[nodiscard]] SendStatus send_to(MapBuffer* window, In& item, const SendOptions* options,
                                     TimePoint deadline) {
        Ticket<Result> ticket{nullptr, window};
        SendStatus status = SendStatus::closed;
        const std::exception_ptr error = attempt([&] {
            status = first_->offer(item, options, at_once, ticket);
            if (status != SendStatus::accepted) [[unlikely]] {
                status = offer_again(item, options, deadline, ticket);
            }
        });
        if (error) [[unlikely]] {
            stages_.sink().give_up(ticket.reservation);
            std::rethrow_exception(error);
        }
        return status;
    }

    void receive(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        if (!stages_.sink().try_pop(result)) {
            stages_.await_result(result, deadline, until_idle);
        }
    }

    // For a `Mapping`.

    [[nodiscard]] std::shared_ptr<void> pin() { return this->shared_from_this(); }
    [[nodiscard]] Reporter& reporter() const noexcept { return stages_.sink().reporter(); }
    [[nodiscard]] bool abandoned() const noexcept { return stages_.sink().abandoned(); }
    void refuse_after_fork(const char* what) const { stages_.sink().refuse_after_fork(what); }
    void refuse_inside(const char* call) const { stages_.refuse_inside(call); }
    [[nodiscard]] static std::size_t usual_map_window() noexcept { return default_stage_capacity; }
    [[nodiscard]] SendStatus send_to(MapBuffer& buffer, In& item) {
        const SendStatus status = send_to(&buffer, item, nullptr, never);
        return status == SendStatus::closed ? refused(never) : status;
    }
    void cancel(const MapBuffer& buffer) { stages_.cancel(buffer); }

    [[nodiscard]] bool wait_for_map(FunctionRef<bool()> progress) {
        return stages_.wait_on(stages_.sink().receivers, never, true, progress, progress, progress);
    }

    // For `Owner`.

    void start() { stages_.start(); }
    void abandon() noexcept { stages_.abandon(); }

    void finish() noexcept { stages_.finish(); }

    [[nodiscard]] std::shared_ptr<PipelineState> renewed() {
        auto state = std::make_shared<PipelineState>(
            first_->renewed(std::make_shared<Sink<Out>>(stages_.sink().setup())));
        if (stages_.closed()) {
            state->stages_.close();
        }
        return state;
    }

private:
    [[nodiscard, gnu::noinline]] SendStatus refused(TimePoint deadline) {
        if (deadline == never) {
            stages_.rethrow_stopping_failure();
        }
        return SendStatus::closed;
    }

    /// A sender that has been refused may not wait, so the batches go until one is let in.
    [[gnu::noinline]] void set_full(bool full) noexcept {
        if (full_.exchange(full) != full) {
            stages_.sink().flusher().count_waiters(full ? 1 : -1);
        }
    }

    /// As on a queue, a worker's `send` never waits.
    [[nodiscard, gnu::noinline]] SendStatus await_room(In& item, const SendOptions* options,
                                                       TimePoint deadline) {
        const bool inside = stages_.inside();
        Sink<Out>& sink = stages_.sink();
        // The first stage is closed by then, and refuses the item itself.
        const auto closed = [&] { return !inside && stages_.closed(); };
        if ((inside && deadline == never) || closed()) {
            return send_to(sink.window(), item, options, deadline);
        }
        if (deadline == at_once) {
            set_full(true);
            stages_.retry_starts();
            return SendStatus::full;
        }
        const std::shared_ptr<void> alive = this->shared_from_this(); // The item may destroy the facade.
        SenderLine::Sender sender;
        const auto with_line = [this](auto use) {
            const SpinGuard guard(line_lock_);
            return use();
        };
        with_line([&] { line_.join(sender); });
        const AtExit leave([&] {
            with_line([&] { line_.leave(sender); });
            sink.notify(sink.senders);
        });
        const auto may_offer = [&] {
            return sink.has_room(with_line([&] { return line_.ahead_of(&sender); })) || closed();
        };
        if (!stages_.wait_on(sink.senders, deadline, true, may_offer, may_offer, may_offer)) {
            return SendStatus::full;
        }
        return send_to(sink.window(), item, options, deadline);
    }

    /// The workers of all stages count as the first stage's own: if they waited for it, it would wait for
    /// them.
    [[nodiscard, gnu::noinline]] SendStatus offer_again(In& item, const SendOptions* options,
                                                        TimePoint deadline, Ticket<Result>& ticket) {
        if (!stages_.inside()) {
            if (deadline == never) {
                first_->wait_for_low_watermark();
            }
            return first_->offer(item, options, deadline, ticket);
        }
        const ThreadContext inside = first_->queue().enter();
        return first_->offer(item, options, deadline, ticket);
    }

    std::shared_ptr<StageInput<In, Out>> first_;
    Stages<Out> stages_;
    sync::Atomic<bool> full_{false};
    SpinLock line_lock_;
    SenderLine line_; ///< Those who wait for `Sink::has_room`. Under `line_lock_`.
};

} // namespace queuemgr::detail
