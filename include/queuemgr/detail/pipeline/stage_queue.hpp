#pragma once

#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/queue/queue_state.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// A stage: a queue that has a `Link` among its observers. A queue owns the stage after it, so detached
/// workers can always pass their items on.
template <class Setup, class Link, class Passed, class Out>
class StageQueue final : public StageInput<typename Setup::Item, Out> {
public:
    using Item = typename Setup::Item;
    using Result = typename Sink<Out>::Result;

    /// Points `route`, which is that of the queue's link, at `next`.
    StageQueue(std::shared_ptr<QueueState<Setup>> queue, Route<Passed, Out>& route,
               std::shared_ptr<StageInput<Passed, Out>> next, const std::shared_ptr<Sink<Out>>& sink,
               std::size_t index)
        : StageInput<Item, Out>(sink, index, queue->engine(), queue->ledger()),
          queue_(std::move(queue)),
          route_(route) {
        route_.next = std::move(next);
        route_.sink = sink;
        route_.engine = &queue_->engine();
        route_.index = index;
        route_.low_watermark = std::make_unique<LowWatermark>(queue_->engine(), *queue_);
    }

    /// After a detach the queue may live on, out of the `Flusher`'s reach. Nothing is left before it by then.
    ~StageQueue() override { queue_->inbox().flush_for_good(); }

    [[gnu::flatten]] SendStatus offer(Item& item, const SendOptions* options, TimePoint deadline,
                                      Ticket<Result>& ticket) override {
        return queue_->intake().send_from(nullptr, item, options, deadline, [&ticket](StampFor<Link>& link) {
            if (ticket.window != nullptr) {
                ticket.slot = &ticket.window->append();
            }
            link.stamp.slot = ticket.slot;
        });
    }

    std::shared_ptr<StageInput<Item, Out>> renewed(const std::shared_ptr<Sink<Out>>& sink) override {
        std::shared_ptr<StageInput<Passed, Out>> next;
        if constexpr (!std::is_void_v<Passed>) {
            next = route_.next ? route_.next->renewed(sink) : nullptr;
        }
        // The old stages are never destroyed, since the parent's items are in them.
        std::construct_at(&route_.next);
        return std::make_shared<StageQueue>(queue_->renewed(), route_, std::move(next), sink, this->index());
    }

    [[nodiscard]] AnyStage<Out>* next() const noexcept override { return route_.next.get(); }

    void while_flushing(FunctionRef<void()> body) override {
        const auto flushing = queue_->inbox().flushing();
        body();
    }

    void wait_for_low_watermark() noexcept override {
        if (route_.blocks && queue_->inbox().phase() == Phase::open) {
            route_.low_watermark->take();
        }
    }

    void cancel(const Window<Result>& window) override {
        const auto in_window = [&window](typename Setup::Entry& entry) {
            const Slot<Result>* const slot = entry.body.observer_stamps.StampFor<Link>::stamp.slot;
            return slot != nullptr && slot->window == &window;
        };
        static_cast<void>(queue_->sweeper().cancel_if(in_window));
    }

    void stop() override {
        for (Item& item : queue_->stop()) {
            this->sink().keep(box_item(std::addressof(item), this->index(), this->engine()));
        }
    }

    bool wait(TimePoint deadline) override { return queue_->wait(deadline); }
    Stats stats() noexcept override {
        Stats figures = queue_->stats();
        figures.pending += queue_->outlet().sequencer().held();
        return figures;
    }

    [[nodiscard]] bool has_batches() const noexcept override { return Setup::batched; }
    void flush_once() noexcept override { queue_->inbox().flush_once(); }
    void resize(const Limits& limits) override { queue_->resize(limits); }
    void close() noexcept override { queue_->enter(Phase::closed); }
    void begin_draining() noexcept override { queue_->begin_draining(); }
    void drain() noexcept override { queue_->drain(); }
    void detach() noexcept override { queue_->detach(); }

private:
    std::shared_ptr<QueueState<Setup>> queue_;
    Route<Passed, Out>& route_;
};

} // namespace queuemgr::detail
