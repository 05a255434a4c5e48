#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/detail/pipeline/low_watermark.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// A stage: a queue that has a `Link` among its observers. A queue owns the stage after it, so detached
/// workers can always pass their items on.
template <class Traits, class Link, class Passed, class Out>
class StageQueue final : public StageInput<typename Traits::Item, Out> {
public:
    using Item = typename Traits::Item;
    using Result = typename Sink<Out>::Result;

    /// Points `route`, which is that of the queue's link, at `next`.
    StageQueue(std::shared_ptr<QueueState<Traits>> queue, Route<Passed, Out>& route,
               std::shared_ptr<StageInput<Passed, Out>> next, const std::shared_ptr<Sink<Out>>& sink,
               std::size_t index)
        : StageInput<Item, Out>(sink, index, *queue), queue_(std::move(queue)), route_(route) {
        route_.next = std::move(next);
        route_.sink = sink;
        route_.queue = queue_.get();
        route_.index = index;
        route_.low_watermark = std::make_unique<LowWatermark>(*queue_);
    }

    /// After a detach the queue may live on, out of the `Flusher`'s reach. Nothing is left before it by then.
    ~StageQueue() override { queue_->flush_for_good(); }

    [[gnu::flatten]] SendStatus offer(Item& item, const SendOptions* options, TimePoint deadline,
                                      Ticket<Result>& ticket) override {
        const auto mark = [&ticket, options](StampFor<Link>& link) {
            if (options != nullptr) {
                link.stamp.stop_token = options->stop_token;
            }
            if (ticket.window != nullptr) {
                ticket.reservation = &ticket.window->reserve();
            }
            link.stamp.reservation = ticket.reservation;
        };
        return options == nullptr ? queue_->send_from(nullptr, item, deadline, mark)
                                  : queue_->send(item, deadline, *options, mark);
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

    void wait_for_low_watermark() noexcept override {
        if (route_.blocks && queue_->is_open()) {
            route_.low_watermark->wait();
        }
    }

    void cancel(const typename Sink<Out>::Buffer& window) override {
        const auto in_window = [&window](typename Traits::Entry& entry) {
            const auto* const reservation = EntryAccess::stamps(entry).StampFor<Link>::stamp.reservation;
            return reservation != nullptr && reservation->buffer == &window;
        };
        static_cast<void>(queue_->cancel_if(in_window));
    }

    void stop() override {
        for (Item& item : queue_->stop()) {
            this->sink().keep(box_item(std::addressof(item), this->index(), *queue_));
        }
    }

    Stats stats() noexcept override {
        Stats figures = queue_->stats();
        figures.pending += queue_->output().held();
        return figures;
    }

    [[nodiscard]] bool has_batches() const noexcept override { return Traits::batched; }

private:
    std::shared_ptr<QueueState<Traits>> queue_;
    Route<Passed, Out>& route_;
};

} // namespace queuemgr::detail
