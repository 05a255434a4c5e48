#pragma once

#include <queuemgr/detail/pipeline/pipeline_state.hpp>
#include <queuemgr/detail/pipeline/window.hpp>
#include <queuemgr/detail/queue/map_input.hpp>
#include <queuemgr/detail/queue/unseen_failures.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// One call of a pipeline's `map`. Its results go to a window of its own, so they mix with no other sender's.
template <class In, class Out, class Range>
class PipelineMapping {
public:
    using Result = typename Sink<Out>::Result;

    PipelineMapping(PipelineState<In, Out>& state, Range&& input, Count window)
        : state_(state.shared_from_this()),
          input_(std::forward<Range>(input)),
          limit_(checked_window(window, default_stage_capacity)) {}
    PipelineMapping(const PipelineMapping&) = delete;
    PipelineMapping& operator=(const PipelineMapping&) = delete;

    /// Cancels the items that wait, and waits for those that run: they may refer to the input.
    ~PipelineMapping() {
        if (state_->stages().first_engine().abandoned()) {
            return; // The items are the parent's.
        }
        UnseenFailures unseen(state_->stages().sink().engine().reporter());
        if (window_.size() > 0) {
            // Without the memory to cancel them, they are merely waited for.
            static_cast<void>(attempt([this] { state_->stages().cancel(window_); }));
        }
        for (std::optional<Result> result; window_.size() > 0;) {
            if (window_.try_pop(result)) {
                unseen.add(*result);
            } else {
                await_progress();
            }
        }
    }

    /// As a queue's `map`, it sends an item for each result, and more while the next result is not ready.
    void next(std::optional<Result>& result) {
        const auto send = [this](In& item) { return state_->send_to(&window_, item, nullptr, never); };
        state_->stages().first_engine().refuse_after_fork("map");
        if (!std::exchange(started_, true)) {
            state_->stages().refuse_inside("map");
        }
        for (;;) {
            static_cast<void>(window_.front());
            const bool sent = window_.size() < limit_ && input_.send_next(send);
            if (window_.try_pop(result)) {
                return;
            }
            if (!sent && window_.size() == 0 && input_.exhausted()) {
                input_.rethrow_error();
                return;
            }
            if (!sent && (window_.size() >= limit_ || input_.exhausted())) {
                await_progress();
            }
        }
    }

private:
    /// Until there is a result, or an item has ended without one.
    void await_progress() {
        const std::size_t before = window_.size();
        // While this thread sleeps, others read the window for it, one at a time.
        const auto progress = [&] { return window_.front() != nullptr || window_.size() < before; };
        if (before > 0) {
            Stages<Out>& stages = state_->stages();
            stages.block(stages.sink().engine().receivers, never, true, progress, progress, progress);
        }
    }

    std::shared_ptr<PipelineState<In, Out>> state_;
    MapInput<In, Range> input_;
    std::size_t limit_;
    bool started_ = false;
    Window<Result> window_;
};

} // namespace queuemgr::detail
