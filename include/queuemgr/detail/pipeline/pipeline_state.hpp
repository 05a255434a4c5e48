#pragma once

#include <queuemgr/detail/channel/sender_line.hpp>
#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/pipeline/stages.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/reader.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

namespace queuemgr::detail {

/// A function that gives a `T` at each call, until it gives an empty optional.
template <class Next, class T>
concept SourceOf = requires(Next& next) {
    { next().has_value() } -> std::same_as<bool>;
    { next() } -> std::convertible_to<std::optional<T>>;
};

/// What a `Pipeline` owns: its stages, and the way into the first.
template <class In, class Out>
class PipelineState : public std::enable_shared_from_this<PipelineState<In, Out>> {
public:
    using Item = In;
    using Result = typename Sink<Out>::Result;
    using MapBuffer = typename Sink<Out>::Buffer;

    explicit PipelineState(PipelineParts<Out> parts)
        : reader_(std::make_shared<Reader>(std::move(parts.reader))),
          first_(std::static_pointer_cast<StageInput<In, Out>>(std::move(parts.first))),
          first_sequencer_(first_->next_sequencer()),
          stages_(*reader_, *first_) {
        reader_->stages = first_;
    }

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
        Ticket<Out> ticket{.stop_token = options != nullptr ? options->stop_token : std::stop_token()};
        const Entrance<Out> entrance{window, first_sequencer_};
        SendStatus status = SendStatus::closed;
        const std::exception_ptr error = attempt([&] {
            status = first_->offer(item, options, at_once, ticket, entrance);
            if (status != SendStatus::accepted) [[unlikely]] {
                status = offer_again(item, options, deadline, ticket, entrance);
            }
        });
        if (error) [[unlikely]] {
            give_up(stages_.sink(), ticket);
            std::rethrow_exception(error);
        }
        return status;
    }

    /// See `Pipeline::send_from`.
    template <class Next>
    std::size_t send_from(Next& next, const SendOptions* options) {
        stages_.refuse_inside("send_from");
        const std::shared_ptr<void> alive = this->shared_from_this(); // An item may destroy the facade.
        Reading reading{options};
        const auto step = [&](Place& from) noexcept { return read_one(next, reading, from); };
        const Reader::Read read = step;
        reader_->try_begin(read) ? read_on_workers(reading) : read_in_caller(next, reading);
        if (reading.error) {
            std::rethrow_exception(reading.error);
        }
        if (reading.closed) {
            stages_.rethrow_stopping_failure();
            raise(Closed(reading.sent));
        }
        return reading.sent;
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
        Renewal<Out> renewal(std::make_shared<Sink<Out>>(stages_.sink().setup()));
        auto state = std::make_shared<PipelineState>(
            PipelineParts<Out>{renewal.of(first_), reader_->scheduler().renewed(*reader_)});
        if (stages_.closed()) {
            state->stages_.close();
        }
        return state;
    }

private:
    /// One call of `send_from`.
    struct Reading {
        const SendOptions* options;
        std::size_t sent = 0;
        bool closed = false;
        // So that other senders do not starve it, it reads once after each wait without looking again.
        bool has_room = false;       ///< In the window, and for results.
        bool stage_has_room = false; ///< Also if the last item has not had to wait there.
        std::exception_ptr error{};

        [[nodiscard]] bool stop_requested() const noexcept {
            return options != nullptr && options->stop_token.stop_requested();
        }
    };

    /// Called by one worker at a time.
    template <class Next>
    [[nodiscard]] Reader::Step read_one(Next& next, Reading& reading, Place& from) noexcept {
        Sink<Out>& sink = stages_.sink();
        if (sink.closed() || reading.stop_requested()) [[unlikely]] {
            reading.closed = sink.closed();
            return Reader::Step::ended;
        }
        if (!reading.has_room && !sink.has_room(line_.size())) [[unlikely]] {
            return Reader::Step::stalled;
        }
        if (!std::exchange(reading.stage_has_room, true) && first_->throttle_if_full()) [[unlikely]] {
            return Reader::Step::held_back;
        }
        reading.has_room = false;
        Reader::Step step = Reader::Step::ended;
        if (std::exception_ptr error = attempt([&] {
                if (std::optional<In> item = next()) [[likely]] {
                    from.passes_on = true;
                    reading.stage_has_room =
                        first_->admit(*item, reading.options, {sink.window(), first_sequencer_}, &from);
                    ++reading.sent;
                    step = Reader::Step::sent;
                }
            })) [[unlikely]] {
            reading.error = std::move(error);
        }
        return step;
    }

    /// The caller waits for room whenever the workers have found none.
    void read_on_workers(Reading& reading) {
        Sink<Out>& sink = stages_.sink();
        const AtExit end([this] { reader_->end(); });
        // On a stop request, a worker must come to see that, though the first stage is full.
        constexpr std::int64_t any_holds = 1024;
        bool released = false;
        const AtExit restore(
            [&] { released ? reader_->scheduler().hold_back(*reader_, any_holds) : void(); });
        const auto wake = [&] {
            released = true;
            reader_->scheduler().hold_back(*reader_, -any_holds);
            sink.notify_all();
        };
        const sync::StopCallback<FunctionRef<void()>> on_stop(
            reading.options != nullptr ? reading.options->stop_token : std::stop_token(), wake);
        do {
            reading.has_room =
                sink.has_room(line_.size()) ||
                wait_in_line(never, [&] { return sink.closed() || reading.stop_requested(); }, [] {});
            reading.closed = sink.closed();
        } while (!reading.closed && reader_->read_until_stalled());
    }

    /// For a second call at the same time, which must not wait for the input of the first.
    template <class Next>
    void read_in_caller(Next& next, Reading& reading) {
        reader_->count_caller(1);
        const AtExit end([this] { reader_->count_caller(-1); });
        const auto ends = [&] {
            reading.closed = stages_.closed();
            return reading.closed || reading.stop_requested();
        };
        const auto read = [&] {
            const ThreadContext inside = reader_->enter();
            return std::optional<In>(next());
        };
        for (; !ends(); ++reading.sent) {
            std::optional<In> item = read();
            if (!item) {
                return;
            }
            // A blocked send does not see a stop request, so it has a deadline.
            constexpr std::chrono::milliseconds patience(20);
            SendStatus status = SendStatus::full;
            while (status == SendStatus::full && !ends() &&
                   !attempt([&] { status = send(*item, reading.options, deadline_in(patience)); })) {
            }
            if (status != SendStatus::accepted) { // It has no sender to go back to.
                first_->admit(*item, reading.options, {stages_.sink().window(), first_sequencer_}, nullptr);
            }
        }
    }

    /// Waits its turn for `Sink::has_room`, or until it `gives_up`, and calls `then` before the next sender's
    /// turn. Returns false at the deadline.
    bool wait_in_line(TimePoint deadline, FunctionRef<bool()> gives_up, FunctionRef<void()> then) {
        Sink<Out>& sink = stages_.sink();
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
        const auto ahead = [&] { return with_line([&] { return line_.ahead_of(&sender); }); };
        const auto may_go_on = [&] { return sink.has_room(ahead()) || gives_up(); };
        while (!may_go_on()) {
            // A sequencer that holds senders back has flushed the only batches that could be in the way.
            const bool flush = !sink.within_limits(ahead());
            const auto changed = [&] { return may_go_on() || (!flush && !sink.within_limits(ahead())); };
            if (!stages_.wait_on(sink.senders, deadline, flush, changed, changed, changed)) {
                return false;
            }
        }
        then();
        return true;
    }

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
            set_full(!sink.within_limits(line_.size()));
            stages_.retry_starts();
            return SendStatus::full;
        }
        const std::shared_ptr<void> alive = this->shared_from_this(); // The item may destroy the facade.
        SendStatus status = SendStatus::full;
        wait_in_line(deadline, closed, [&] { status = send_to(sink.window(), item, options, deadline); });
        return status;
    }

    /// The workers of all stages count as the first stage's own: if they waited for it, it would wait for
    /// them.
    [[nodiscard, gnu::noinline]] SendStatus offer_again(In& item, const SendOptions* options,
                                                        TimePoint deadline, Ticket<Out>& ticket,
                                                        const Entrance<Out>& entrance) {
        if (!stages_.inside()) {
            if (deadline == never) {
                first_->wait_for_low_watermark();
            }
            return first_->offer(item, options, deadline, ticket, entrance);
        }
        const ThreadContext inside = first_->queue().enter();
        return first_->offer(item, options, deadline, ticket, entrance);
    }

    std::shared_ptr<Reader> reader_;
    std::shared_ptr<StageInput<In, Out>> first_;
    Sequencer* first_sequencer_;
    Stages<Out> stages_;
    sync::Atomic<bool> full_{false};
    SpinLock line_lock_;
    SenderLine line_; ///< Those who wait for `Sink::has_room`. Under `line_lock_`.
};

} // namespace queuemgr::detail
