#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/branch.hpp>
#include <queuemgr/chunks.hpp>
#include <queuemgr/detail/pipeline/chain.hpp>
#include <queuemgr/detail/pipeline/pipeline_state.hpp>
#include <queuemgr/detail/policy/send_calls.hpp>
#include <queuemgr/detail/queue/mapping.hpp>
#include <queuemgr/detail/queue/receive_calls.hpp>
#include <queuemgr/detail/scheduler/owner.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/scheduler.hpp>
#include <queuemgr/stage.hpp>
#include <queuemgr/stage_item.hpp>
#include <queuemgr/units.hpp>

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr {

/// A chain of queues on one set of workers, that turns `In`s into `Out`s. A full stage makes the
/// stage before it wait, and so in the end the sender. An item that fails skips the later stages.
///
/// It keeps the promises of a `QueueMgr`, with the workers of all stages as its own. It inherits the same
/// calls to send and to receive. A send's stop token holds at all stages, and its other options at the first.
/// The window of `map` is by default `default_stage_capacity`.
template <class In, class Out = void>
class Pipeline : public detail::SendCalls<Pipeline<In, Out>, In>,
                 public detail::ReceiveCalls<Pipeline<In, Out>, In> {
    using State = detail::PipelineState<In, Out>;

public:
    /// What is sent.
    using Item = In;
    /// What the last stage passes on; `void` on a one-way pipeline.
    using Value = Out;
    /// What is received. Unless it is `ok()`, its `item()` names the stage and holds what that was given.
    using Result = queuemgr::Result<StageItem, Out>;

    /// `parts` are the stages from front to back; optionally `Shared`; and on a one-way pipeline optionally
    /// an `OnError` that takes a `Failure<StageItem>&`. Throws as the constructor of a queue does.
    template <detail::PipelinePart... Parts>
    explicit Pipeline(PipelineOptions options, Parts... parts)
        : state_(std::make_shared<State>(detail::make_stages<In, Out>(std::move(options), parts...))) {}

    /// The same with default options.
    template <detail::PipelinePart... Parts>
    explicit Pipeline(Parts... parts) : Pipeline(PipelineOptions(), std::move(parts)...) {}

    Pipeline(const Pipeline&) = delete;
    Pipeline& operator=(const Pipeline&) = delete;
    ~Pipeline() = default;

    /// Sends each element in order, and returns how many. Throws `Closed`, which tells how many were
    /// accepted.
    template <detail::RangeOf<In> Range = std::initializer_list<In>>
    std::size_t send_all(Range&& range) {
        return send_range<Range>(range, nullptr);
    }

    /// The same, with options for each item.
    template <detail::RangeOf<In> Range = std::initializer_list<In>>
    std::size_t send_all(Range&& range, const SendOptions& options) {
        return send_range<Range>(range, &options);
    }

    /// Has the workers call `next()`, one at a time and only when there is room, and sends what it returns.
    /// Returns how many items that were, once it has returned an empty optional. Throws what `next` throws,
    /// and else as `send_all` does; or `Deadlock` on a worker of any stage.
    template <detail::SourceOf<In> Next>
    std::size_t send_from(Next&& next) {
        return state_->send_from(next, nullptr);
    }

    /// The same, with options for each item. A stop request also ends the reading.
    template <detail::SourceOf<In> Next>
    std::size_t send_from(Next&& next, const SendOptions& options) {
        return state_->send_from(next, &options);
    }

    /// Waits until nothing waits or runs in any stage, and no `send_from` is reading. On a one-way pipeline
    /// without `OnError` it then rethrows the first failure since the last call; on any pipeline, one that
    /// has stopped it. Throws `Deadlock` on a worker of any stage.
    void wait() { state_->stages().wait(detail::never); }

    /// The same, but returns false if that takes longer than `time`.
    [[nodiscard]] bool wait_for(Duration time) {
        return state_->stages().wait(detail::deadline_in(time.get()));
    }

    /// Changes the limits of one stage, counted from 0. Throws `std::out_of_range` if there is no such stage.
    void resize(std::size_t stage_index, const Limits& limits) {
        state_->stages().resize(stage_index, limits);
    }

    /// No stage starts an item until `resume`. Running items finish their stage.
    void pause() { state_->stages().set_paused(true); }

    /// Ends a pause. So do `cancel` and a shutdown.
    void resume() { state_->stages().set_paused(false); }

    /// Closes the pipeline, requests stop of the running items, and has all others handed back as
    /// `cancelled`. It waits for none of that, and any thread may call it, a worker too.
    void cancel() {
        const std::shared_ptr<State> alive =
            state_->shared_from_this(); // A stop callback may destroy the facade.
        alive->stages().cancel();
    }

    /// Refuses further sends from outside, blocked ones included. Accepted items go on through all stages.
    void close() { state_->stages().close(); }

    /// Ends the pipeline, and returns the items that were waiting at any stage: none for `drain`. An item
    /// that is running finishes its stage but starts no other. `discard` returns it too; after `detach` it is
    /// a `cancelled` result, or on a one-way pipeline is kept for the next call of `shutdown`.
    std::vector<StageItem> shutdown(Shutdown mode = Shutdown::drain) {
        // A stop callback or an item may destroy the facade.
        const std::shared_ptr<State> alive = state_->shared_from_this();
        return alive->stages().shutdown(mode);
    }

    /// The figures of each stage, from front to back.
    [[nodiscard]] std::vector<StageStats> stats() const { return state_->stages().stats(); }

private:
    friend detail::SendCalls<Pipeline, In>;
    friend detail::ReceiveCalls<Pipeline, In>;

    static constexpr void require_results() noexcept {
        static_assert(
            !std::is_void_v<Out>,
            "queuemgr: this pipeline is one-way: its last stage returns void, so there is nothing to "
            "receive. Return a value, or use wait() and OnError");
    }

    void receive_into(std::optional<Result>& result, detail::TimePoint deadline, bool until_idle) {
        require_results();
        state_->receive(result, deadline, until_idle);
    }

    template <class Range>
    [[nodiscard]] auto start_mapping(Range&& input, Count window) {
        require_results();
        return std::make_unique<detail::Mapping<State, Range>>(*state_, std::forward<Range>(input), window);
    }

    template <class Range>
    std::size_t send_range(Range& range, const SendOptions* options) {
        const auto send_one = [&](In& item) { return state_->send(item, options, detail::never); };
        return detail::send_each<In, Range>(
            range, send_one, [](auto& /*position*/, std::size_t /*sent*/) { return std::size_t{0}; });
    }

    [[nodiscard]] SendStatus offer_item(In& item, detail::TimePoint deadline) const {
        return state_->send(item, nullptr, deadline);
    }
    [[nodiscard]] SendStatus offer_item(In& item, detail::TimePoint deadline,
                                        const SendOptions& options) const {
        return state_->send(item, &options, deadline);
    }

    detail::Owner<State> state_;
};

/// Makes a pipeline that takes `In`s, and deduces what it yields. `parts` are as for `Pipeline`.
template <class In, detail::PipelinePart... Parts>
[[nodiscard]] auto make_pipeline(PipelineOptions options, Parts... parts) {
    return Pipeline<In, typename detail::Yield<0, In, Parts...>::Type>(std::move(options),
                                                                       std::move(parts)...);
}

/// The same with default options.
template <class In, detail::PipelinePart... Parts>
[[nodiscard]] auto make_pipeline(Parts... parts) {
    return make_pipeline<In>(PipelineOptions(), std::move(parts)...);
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
