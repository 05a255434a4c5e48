#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/pipeline/throttle.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage_item.hpp>
#include <queuemgr/stats.hpp>

#include <algorithm>
#include <exception>
#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A stage: a queue that has a `Link` among its observers.
template <class Traits, class Link, class Out>
class StageQueue final : public StageInput<typename Traits::Item, Out> {
public:
    using Item = typename Traits::Item;
    using Pointer = typename Node<Out>::Pointer;

    /// Fills in `wiring`, which is that of the queue's link.
    StageQueue(std::shared_ptr<QueueState<Traits>> queue, Wiring<Out>& wiring, Pointer next,
               const std::shared_ptr<Sink<Out>>& sink)
        : StageInput<Item, Out>(sink, *queue), queue_(std::move(queue)), wiring_(wiring) {
        wiring_.next = std::move(next);
        wiring_.sink = sink;
        wiring_.may_cut_off = sink->setup()->stop_on_failure;
        wiring_.queue = queue_.get();
        wiring_.low_watermark.emplace(*queue_);
    }

    /// After a detach the queue may live on, out of the `Flusher`'s reach. Nothing is left before it by then.
    ~StageQueue() override { queue_->count_flushers(1); }

    [[gnu::flatten]] SendStatus offer(Item& item, const SendOptions* options, TimePoint deadline,
                                      Ticket<Out>& ticket, const Entrance<Out>& entrance) override {
        const Mark mark{ticket, &entrance};
        return options == nullptr ? queue_->send_as(nullptr, item, deadline, mark)
                                  : queue_->send(item, deadline, *options, mark);
    }

    [[gnu::flatten]] void pass(Item& item, Ticket<Out>& ticket, Place* from) noexcept override {
        if (!try_carry(item, {ticket, nullptr}, ticket.stop_token == std::stop_token(), from)) [[unlikely]] {
            push(item, ticket);
        }
    }

    [[gnu::flatten]] bool admit(Item& item, const SendOptions* options, const Entrance<Out>& entrance,
                                Place* from) noexcept override {
        Ticket<Out> ticket{.stop_token = options != nullptr ? options->stop_token : std::stop_token()};
        return try_carry(item, {ticket, &entrance}, options == nullptr, from) ||
               (push(item, options, ticket, entrance), false);
    }

    StageItem box(Item& item) noexcept override {
        return this->sink().box(std::addressof(item), wiring_.position.index);
    }

    Sequencer* next_sequencer() noexcept override {
        return wiring_.next ? wiring_.next->next_sequencer() : nullptr;
    }

    void connect(Topology<Out>& topology, Source& feeder, std::vector<Places*>& places) override {
        wiring_.throttle.add_feeder(feeder);
        if (std::exchange(topology.stages[wiring_.position.index], this) == nullptr && wiring_.next) {
            wiring_.next->connect(topology, *queue_, later_);
        }
        if (Places* const own = queue_->places()) {
            own->later = later_;
            add_once(places, own);
        }
        std::ranges::for_each(later_, [&](Places* later) { add_once(places, later); });
    }

    Pointer renewed(Renewal<Out>& renewal) override {
        Pointer next = renewal.of(wiring_.next);
        // The old wiring is never destroyed, since the parent's items are in the nodes that it owns.
        const StagePosition position = wiring_.position;
        std::construct_at(&wiring_, position);
        return std::make_shared<StageQueue>(queue_->renewed(), wiring_, std::move(next), renewal.sink);
    }

    Throttle& throttle() noexcept override { return wiring_.throttle; }

    void wait_for_low_watermark() noexcept override {
        if (queue_->overflow() == Overflow::block && queue_->is_open()) {
            wiring_.low_watermark->wait();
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
            this->sink().keep(box(item));
        }
    }

    Stats stats() noexcept override {
        Stats figures = queue_->stats();
        figures.pending += queue_->output().held();
        return figures;
    }

    [[nodiscard]] bool has_batches() const noexcept override { return Traits::batched; }

private:
    /// Gives an item its ticket, as it is accepted.
    struct Mark {
        Ticket<Out>& ticket;
        const Entrance<Out>* entrance; ///< Null if it has its places.

        [[nodiscard]] bool needs_lock() const noexcept {
            return entrance != nullptr && entrance->window != nullptr;
        }

        void operator()(StampFor<Link>& link) const {
            if (needs_lock()) {
                ticket.reservation = &entrance->window->reserve();
                Sequencer::take_turn(entrance->sequencer, ticket.turn);
            }
            link.stamp = ticket;
        }
    };

    /// Returns whether it has dealt with the item.
    [[nodiscard]] bool try_carry([[maybe_unused]] Item& item, [[maybe_unused]] Mark mark,
                                 [[maybe_unused]] bool may_bypass, [[maybe_unused]] Place* from) noexcept {
        bool carried = false;
        if constexpr (Traits::may_have_places) {
            if (from != nullptr && from->passes_on) [[likely]] {
                if (std::exception_ptr error = attempt(
                        [&] { carried = queue_->try_carry(*from, item, may_bypass, mark); })) [[unlikely]] {
                    return this->fail(item, mark.ticket, std::move(error)), true;
                }
            }
        }
        return carried;
    }

    [[gnu::noinline]] void push(Item& item, Ticket<Out>& ticket) noexcept {
        const SendOptions options{.stop_token = ticket.stop_token};
        push(item, ticket.stop_token.stop_possible() ? &options : nullptr, ticket, {});
    }

    /// If the stage is full, the item goes over its limits, and the feeders are held back. So no thread
    /// waits.
    [[gnu::noinline]] void push(Item& item, const SendOptions* options, Ticket<Out>& ticket,
                                const Entrance<Out>& entrance) noexcept {
        SendStatus status = SendStatus::closed;
        const auto accepts = [&](TimePoint deadline) {
            return (status = offer(item, options, deadline, ticket, entrance)) == SendStatus::accepted;
        };
        std::exception_ptr error = attempt([&] {
            if (accepts(at_once) || (runs_in_caller() && accepts(never))) [[likely]] {
                return;
            }
            // A queue takes sends from inside when it is closed; and when it is full, if they have no
            // deadline.
            const ThreadContext inside = queue_->enter();
            if ((status == SendStatus::full || !accepts(at_once)) && status == SendStatus::full &&
                accepts(never) && !lacks_threads()) {
                this->throttle_if_full();
            }
        });
        if (error) [[unlikely]] {
            this->fail(item, ticket, std::move(error));
        } else if (status != SendStatus::accepted) [[unlikely]] {
            this->sink().strand(ticket.reservation, box(item));
            Sequencer::skip(ticket.turn);
        }
    }

    /// Other threads than workers pass items on when they fill a gap in an order, and must not be kept: a
    /// timer, or a caller of `try_send`.
    [[nodiscard]] bool runs_in_caller() const noexcept {
        return queue_->overflow() == Overflow::run_in_caller && ThreadContext::is_worker();
    }

    /// Then it may be left to further sends to start one.
    [[nodiscard]] bool lacks_threads() const noexcept {
        return queue_->running() == 0 && queue_->scheduler().short_of_threads();
    }

    std::shared_ptr<QueueState<Traits>> queue_;
    Wiring<Out>& wiring_;
    std::vector<Places*> later_;
};

} // namespace queuemgr::detail
