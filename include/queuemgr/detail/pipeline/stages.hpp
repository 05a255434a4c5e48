#pragma once

#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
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

    explicit Stages(AnyStage<Out>& first) : sink_(first.sink()) {
        for (AnyStage<Out>* stage = &first; stage != nullptr; stage = stage->next()) {
            stages_.push_back(stage);
            sink_.flusher().add(stage->shared_from_this());
        }
    }

    [[nodiscard]] Sink<Out>& sink() const noexcept { return sink_; }
    [[nodiscard]] bool closed() const noexcept { return closed_.load(); }

    /// Starts each stage's minimum of workers. If one fails, it joins the others and throws.
    void start() {
        for (AnyStage<Out>* stage : stages_) {
            if (const std::exception_ptr error = attempt([stage] { stage->engine().start(); })) {
                drain();
                std::rethrow_exception(error);
            }
        }
    }

    void retry_starts() noexcept {
        for (AnyStage<Out>* stage : stages_) {
            stage->engine().retry_starts();
        }
    }

    /// In the child of a fork.
    void abandon() noexcept {
        for (AnyStage<Out>* stage : stages_) {
            stage->engine().abandon();
        }
    }

    /// Whether the calling thread works for any stage, or runs a callback.
    [[nodiscard]] bool inside() const noexcept {
        return sink_.engine().inside() ||
               std::ranges::any_of(stages_, [](auto* stage) { return stage->engine().inside(); });
    }

    void refuse_inside(const char* call) const {
        if (inside()) {
            raise(Deadlock(call));
        }
    }

    /// The engine of the first stage tells whether this is the parent's pipeline, seen from the child of a
    /// fork.
    [[nodiscard]] Engine& first_engine() const noexcept { return stages_.front()->engine(); }

    /// As `Engine::block` on the sink. `ready` is also tested whenever a stage runs out of work, and if
    /// `flush`, no batch waits meanwhile for items that are not on their way.
    bool block(WaitQueue& room, TimePoint deadline, bool flush, FunctionRef<bool()> succeeds,
               FunctionRef<std::size_t()> promising, FunctionRef<bool()> ready) {
        retry_starts();
        if (has_passed(deadline)) {
            return succeeds();
        }
        // Watching takes each stage's lock, so poll first. Keeping the spinner spares the engine's poll.
        const bool polls = room.spinner.try_enter();
        const AtExit leave([&] { polls ? room.spinner.leave() : void(); });
        bool success = false;
        flushing(flush, [&] {
            success = polls && room.spinner.poll(promising) && succeeds();
            if (!success) {
                watching_from(0, [&] { success = sleep(room, deadline, succeeds, ready); });
            }
        });
        return success;
    }

    /// Waits for a result until the deadline, or until none can come.
    [[gnu::noinline]] void await_result(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        if (deadline != at_once) {
            refuse_inside("receive");
        }
        const auto ended = [&] { return (until_idle || closed()) && all_finished(); };
        // An item finishes after its result is in, so the end is checked first.
        const auto got_one_or_ended = [&] {
            const bool end = deadline != at_once && sink_.ready_guess() == 0 && ended();
            return sink_.try_pop(result) || end;
        };
        block(
            sink_.engine().receivers, deadline, until_idle, got_one_or_ended,
            [&] { return ended() ? 1 : sink_.ready_guess(); }, [&] { return sink_.has_result() || ended(); });
    }

    bool wait(TimePoint deadline) {
        refuse_inside("wait");
        bool finished = false;
        // Any stage may send to the first.
        flushing(true, [&] {
            const auto waits = [deadline](auto* stage) { return stage->wait(deadline); };
            while (!(finished = all_finished()) && std::ranges::all_of(stages_, waits)) {
            }
        });
        if (finished) {
            sink_.failures().rethrow_first();
        }
        return finished;
    }

    /// Destroys the waiting items that have a slot in `window`.
    void cancel(const Window<Result>& window) {
        for (AnyStage<Out>* stage : stages_) {
            stage->cancel(window);
        }
    }

    void resize(std::size_t index, const Limits& limits) {
        if (index >= stages_.size()) {
            raise(std::out_of_range("queuemgr: there is no stage " + std::to_string(index) + " among " +
                                    std::to_string(stages_.size())));
        }
        stages_[index]->resize(limits);
    }

    [[nodiscard]] std::vector<StageStats> stats() {
        std::vector<StageStats> figures;
        figures.reserve(stages_.size());
        for (AnyStage<Out>* stage : stages_) {
            figures.push_back({stage->stats(), stage->name()});
        }
        figures.back().ready = sink_.ready();
        figures.back().pending += sink_.early();
        return figures;
    }

    /// A later stage that is closed still takes the items of the one before.
    void close() noexcept {
        for (AnyStage<Out>* stage : stages_) {
            stage->close();
        }
        sink_.flusher().count_waiters(closed_.exchange(true) ? 0 : 1);
        sink_.engine().notify_all();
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
        mode == Shutdown::detach ? detach() : drain();
        return sink_.take_kept();
    }

    /// The facade's destructor.
    void finish() noexcept {
        if (inside()) {
            begin_draining();
            detach();
        } else {
            drain();
        }
    }

private:
    /// As `Ledger::all_finished`: a stage accepts an item before the one before it counts that as finished.
    [[nodiscard]] bool all_finished() const noexcept {
        std::uint64_t balance = 0;
        for (const AnyStage<Out>* stage : stages_) {
            balance += stage->ledger().finished();
        }
        for (const AnyStage<Out>* stage : stages_) {
            balance -= stage->ledger().accepted();
        }
        return balance == 0;
    }

    void flushing(bool wanted, FunctionRef<void()> body) {
        if (!wanted) {
            return body();
        }
        sink_.flusher().count_waiters(1);
        const AtExit leave([this] { sink_.flusher().count_waiters(-1); });
        stages_.front()->while_flushing(body);
    }

    void watching_from(std::size_t index, FunctionRef<void()> body) {
        if (index == stages_.size()) {
            body();
        } else {
            stages_[index]->engine().watch([this] { sink_.engine().notify_all(); },
                                           [&] { watching_from(index + 1, body); });
        }
    }

    /// While a stage lacks a thread, there may be nobody but this caller to try again.
    [[nodiscard]] bool sleep(WaitQueue& room, TimePoint deadline, FunctionRef<bool()> succeeds,
                             FunctionRef<bool()> ready) {
        constexpr std::chrono::milliseconds retry_interval(10);
        const auto lacks_thread = [this] {
            return std::ranges::any_of(stages_,
                                       [](auto* stage) { return stage->engine().short_of_threads(); });
        };
        for (;; retry_starts()) {
            const bool retrying = lacks_thread();
            bool success = false;
            sink_.engine().block(
                room, retrying ? std::min(deadline, now() + retry_interval) : deadline,
                [&] { return (success = succeeds()) || (!retrying && lacks_thread()); }, ready,
                [&] { return ready() || (!retrying && lacks_thread()); });
            if (success || has_passed(deadline)) {
                return success;
            }
        }
    }

    void begin_draining() noexcept {
        close();
        for (AnyStage<Out>* stage : stages_) {
            stage->begin_draining();
        }
    }

    void drain() noexcept {
        if (sink_.detached()) {
            return;
        }
        // 1. Refuse outside sends, and let the stages finish in turn. A later one may send to the first.
        begin_draining();
        while (!all_finished()) {
            for (AnyStage<Out>* stage : stages_) {
                stage->engine().finish_work();
            }
        }
        // 2. Refuse all sends, and end the threads.
        for (AnyStage<Out>* stage : stages_) {
            stage->drain();
        }
    }

    void detach() noexcept {
        sink_.set_detached();
        for (AnyStage<Out>* stage : stages_) {
            stage->detach();
        }
        sink_.gate().close();
    }

    Sink<Out>& sink_;
    std::vector<AnyStage<Out>*> stages_;
    sync::Atomic<bool> closed_{false};
};

} // namespace queuemgr::detail
