#pragma once

#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/ordering.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/pipeline/stopper.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/processor/reader.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/shared_scheduler.hpp>
#include <queuemgr/detail/scheduler/shutdown.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/sync/wait_queue.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>
#include <queuemgr/stage_item.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A pipeline's stages taken as a whole: waiting for them, and ending them. It does not own them.
template <class Out>
class Stages {
public:
    using Result = typename Sink<Out>::Result;

    Stages(Reader& reader, Node<Out>& first) : sink_(first.sink()), reader_(reader), sources_{&reader} {
        Topology<Out> topology{std::vector<AnyStage<Out>*>(sink_.setup()->stage_names.size()), {}};
        first.connect(topology, reader, reader.places().later);
        stages_ = std::move(topology.stages);
        orderings_ = std::move(topology.orderings);
        sink_.stopper().set_reader(reader);
        for (AnyStage<Out>* stage : stages_) {
            sources_.push_back(&stage->queue());
            sink_.flusher().add(stage->shared_from_this());
            sink_.stopper().add(stage->queue());
        }
        std::ranges::for_each(orderings_, [this](AnyOrdering<Out>* ordering) { connect(*ordering); });
        set_sequencer_limits();
    }

    [[nodiscard]] Sink<Out>& sink() const noexcept { return sink_; }
    [[nodiscard]] bool closed() const noexcept { return sink_.closed(); }

    /// Starts each stage's minimum of workers, or throws.
    void start() {
        for (Source* const source : sources_) {
            source->scheduler().start(*source);
        }
    }

    void retry_starts() noexcept {
        for (Source* const source : sources_) {
            source->scheduler().retry_starts();
        }
    }

    /// In the child of a fork.
    void abandon() noexcept {
        sink_.set_abandoned();
        for (Source* const source : sources_) {
            source->scheduler().abandon(*source);
        }
    }

    /// Whether the calling thread works for any stage, or runs a callback.
    [[nodiscard]] bool inside() const noexcept {
        return sink_.inside() || std::ranges::any_of(sources_, &Source::inside);
    }

    void refuse_inside(const char* call) const {
        if (inside()) {
            raise(Deadlock(call));
        }
    }

    /// As `Waitable::wait` on the sink. `ready` is also tested whenever a stage runs out of work, and if
    /// `flush`, no batch waits meanwhile for items that are not on their way.
    bool wait_on(WaitQueue& queue, TimePoint deadline, bool flush, FunctionRef<bool()> succeeds,
                 FunctionRef<std::size_t()> promising, FunctionRef<bool()> ready) {
        retry_starts();
        if (has_passed(deadline)) {
            return succeeds();
        }
        // Watching takes each stage's lock, so poll first. Keeping the spinner spares the sink's own.
        const bool polls = queue.spinner.try_enter();
        const AtExit leave([&] { polls ? queue.spinner.leave() : void(); });
        bool success = false;
        flushing(flush, [&] {
            success = polls && queue.spinner.poll(promising) && succeeds();
            if (!success) {
                watching_from(0, [&] { success = sleep(queue, deadline, succeeds, ready); });
            }
        });
        return success;
    }

    /// Waits for a result until the deadline, or until none can come.
    [[gnu::noinline]] void await_result(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        if (deadline != at_once) {
            refuse_inside("receive");
        }
        if (until_idle &&
            !reader_.finished()) { // More items are on their way, so batches are not flushed yet.
            const auto promising = [&] { return sink_.has_result() || reader_.finished(); };
            wait_on(
                sink_.receivers, deadline, false, [&] { return sink_.try_pop(result) || reader_.finished(); },
                promising, promising);
            if (result) {
                return;
            }
        }
        const auto ended = [&] { return (until_idle || closed()) && all_finished(); };
        // An item finishes after its result is in, so the end is checked first.
        const auto got_one_or_ended = [&] {
            const bool end = deadline != at_once && sink_.ready_guess() == 0 && ended();
            return sink_.try_pop(result) || end;
        };
        wait_on(
            sink_.receivers, deadline, until_idle, got_one_or_ended,
            [&] { return ended() ? 1 : sink_.ready_guess(); }, [&] { return sink_.has_result() || ended(); });
    }

    bool wait(TimePoint deadline) {
        refuse_inside("wait");
        const auto done = [this] { return all_finished(); };
        const auto all_read = [this] { return reader_.finished(); }; // Until then, batches are not flushed.
        const bool finished =
            done() || ((all_read() || wait_on(sink_.others, deadline, false, all_read, all_read, all_read)) &&
                       wait_on(sink_.others, deadline, true, done, done, done));
        if (finished) {
            for (AnyStage<Out>* stage : stages_) {
                stage->queue().reporter().flush();
                stage->queue().failures().rethrow_if_any();
            }
            sink_.stopper().rethrow_failure();
            sink_.failures().rethrow_if_any();
        }
        return finished;
    }

    /// Destroys the waiting items that have a reservation in `window`.
    void cancel(const typename Sink<Out>::Buffer& window) {
        for (AnyStage<Out>* stage : stages_) {
            stage->cancel(window);
        }
    }

    void resize(std::size_t index, const Limits& limits) {
        if (index >= stages_.size()) {
            raise(std::out_of_range("queuemgr: there is no stage " + std::to_string(index) + " among " +
                                    std::to_string(stages_.size())));
        }
        QueueBase& queue = stages_[index]->queue();
        queue.resize(limits);
        stages_[index]->throttle().release_if([&] { return queue.has_room(); });
        set_sequencer_limits();
    }

    [[nodiscard]] std::vector<StageStats> stats() {
        std::vector<StageStats> figures;
        figures.reserve(stages_.size());
        for (AnyStage<Out>* stage : stages_) {
            figures.push_back({stage->stats(), stage->queue().reporter().name()});
        }
        // What has gone over a stage's capacity is the output of one before it, and waits to be let in.
        for (std::size_t index = 1; index < stages_.size(); ++index) {
            if (stages_[index]->throttle().engaged()) {
                const std::size_t over = stages_[index]->queue().over_capacity();
                figures[index - 1].pending += std::min(over, figures[index].pending);
                figures[index].pending -= std::min(over, figures[index].pending);
            }
        }
        for (const AnyOrdering<Out>* ordering : orderings_) {
            figures[ordering->position.stage_before].pending += ordering->early();
        }
        figures.back().ready = sink_.ready();
        figures.back().pending += sink_.early();
        return figures;
    }

    void set_paused(bool paused) noexcept {
        for (AnyStage<Out>* stage : stages_) {
            stage->queue().set_paused(paused);
        }
    }

    void close() noexcept { sink_.close(); }

    void cancel() noexcept {
        sink_.stopper().cancel(Stopper::all_stages);
        close();
    }

    /// For a sender that has found the pipeline closed: throws the failure that has stopped it, if one has.
    void rethrow_stopping_failure() {
        if (sink_.stopper().has_or_expects_failure() && sink_.setup()->ordered && !inside()) {
            wait(never); // An earlier item may yet fail at a later stage.
        }
        sink_.stopper().rethrow_failure();
    }

    [[nodiscard]] std::vector<StageItem> shutdown(Shutdown mode) {
        if (mode == Shutdown::detach) {
            sink_.set_detached();
        } else {
            refuse_inside("shutdown");
        }
        close();
        if (mode != Shutdown::drain) {
            // From the back, so that whoever passes an item on finds the next stage stopped, not full.
            std::for_each(stages_.rbegin(), stages_.rend(), [](auto* stage) { stage->stop(); });
        }
        call_unseen([&] {
            if (mode == Shutdown::detach) {
                detach(sources_);
                sink_.gate().close();
            } else if (!reader_.detached()) {
                finish_work();
                drain(sources_, [this] { return all_finished(); });
                sink_.setup()->owns_workers ? static_cast<SharedScheduler&>(reader_.scheduler()).finish()
                                            : void();
            }
        });
        return sink_.take_kept();
    }

    /// The facade's destructor.
    void finish() noexcept {
        const bool detaches = inside();
        if (detaches) {
            sink_.set_detached();
        }
        close();
        detaches || reader_.detached() ? void() : finish_work();
        end_with_owner(sources_, detaches, [this] { return all_finished(); });
        detaches ? sink_.gate().close() : sink_.reporter().report_withheld();
    }

private:
    void connect(AnyOrdering<Out>& ordering) {
        const OrderingPosition& position = ordering.position;
        if (position.holds_back) {
            ordering.throttle().add_feeder(stages_[*position.holds_back]->queue());
        } else {
            ordering.throttle().add([&sink = sink_](int change) { sink.hold_back_senders(change); });
        }
        // The item that it waits for may be in a batch, to which no more can come.
        const std::size_t first = position.holds_back ? *position.holds_back + 1 : 0;
        for (std::size_t index = first; index <= position.stage_before; ++index) {
            ordering.throttle().add([weak = stages_[index]->queue().weak_from_this()](int change) {
                if (const std::shared_ptr<Source> stage = weak.lock()) {
                    static_cast<QueueBase&>(*stage).count_flushers(change);
                }
            });
        }
    }

    void set_sequencer_limits() noexcept {
        for (AnyOrdering<Out>* ordering : orderings_) {
            ordering->set_limit(stages_[ordering->position.stage_before]->queue().most_items());
        }
    }

    [[nodiscard]] bool lacks_thread() const noexcept {
        return std::ranges::any_of(sources_,
                                   [](Source* source) { return source->scheduler().short_of_threads(); });
    }

    /// Waits for the workers to finish. If threads are missing, the caller of `drain` may have to do the
    /// work, one stage after another. So then no stage is held back.
    void finish_work() noexcept {
        std::ranges::for_each(sources_, &Source::begin_draining);
        const auto over = [this] { return all_finished() || lacks_thread(); };
        watching_from(0, [&] { sink_.wait_until(never, over); });
        if (!all_finished()) {
            for (Source* const source : sources_) {
                source->scheduler().release_for_good(*source);
            }
        }
    }

    /// As `QueueBase::unfinished_items`: a stage accepts an item before the one before it counts that as
    /// finished.
    [[nodiscard]] bool all_finished() const noexcept {
        if (!reader_.finished()) {
            return false;
        }
        std::uint64_t balance = 0;
        for (const AnyStage<Out>* stage : stages_) {
            balance += stage->queue().finished_items();
        }
        for (const AnyStage<Out>* stage : stages_) {
            balance -= stage->queue().accepted_items();
        }
        return balance == 0;
    }

    void flushing(bool wanted, FunctionRef<void()> body) {
        if (!wanted) {
            return body();
        }
        sink_.flusher().count_waiters(1);
        const AtExit leave([this] { sink_.flusher().count_waiters(-1); });
        const auto first = stages_.front()->queue().flushing();
        body();
    }

    void watching_from(std::size_t index, FunctionRef<void()> body) {
        if (index == sources_.size()) {
            body();
        } else {
            sources_[index]->watch([this] { sink_.notify_all(); }, [&] { watching_from(index + 1, body); });
        }
    }

    /// While a stage lacks a thread, there may be nobody but this caller to try again.
    [[nodiscard]] bool sleep(WaitQueue& queue, TimePoint deadline, FunctionRef<bool()> succeeds,
                             FunctionRef<bool()> ready) {
        constexpr std::chrono::milliseconds retry_interval(10);
        for (;; retry_starts()) {
            const bool retrying = lacks_thread();
            bool success = false;
            sink_.wait(
                queue, retrying ? std::min(deadline, now() + retry_interval) : deadline,
                [&] { return (success = succeeds()) || (!retrying && lacks_thread()); }, ready,
                [&] { return ready() || (!retrying && lacks_thread()); });
            if (success || has_passed(deadline)) {
                return success;
            }
        }
    }

    Sink<Out>& sink_;
    Reader& reader_;
    std::vector<AnyStage<Out>*> stages_;
    std::vector<AnyOrdering<Out>*> orderings_;
    std::vector<Source*> sources_; ///< The reader, and the stages' queues.
};

} // namespace queuemgr::detail
