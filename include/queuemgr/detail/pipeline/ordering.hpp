#pragma once

#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/stage_item.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Where a sequencer stands in its pipeline.
struct OrderingPosition {
    std::size_t stage_before;
    /// The stage that it holds back, which passes its items on in order. If there is none, it holds back the
    /// senders.
    std::optional<std::size_t> holds_back;
    bool in_branch;
};

/// The sequencer of an `Ordering`, whatever its item.
template <class Out>
class AnyOrdering : public Sequencer {
public:
    using Result = typename Sink<Out>::Result;

    AnyOrdering(Sink<Out>& sink, const OrderingPosition& where) : position(where), sink_(sink) {}

    /// Under `stop_on_failure`, for an item that has failed in a branch. Other branches may have earlier
    /// items that fail too, so the failure waits for its turn where they meet. All that comes after it there
    /// is cancelled.
    [[gnu::noinline]] static void fail_in_turn(const Ticket<Out>& ticket, Result&& failure) noexcept {
        auto& self = static_cast<AnyOrdering&>(of(*ticket.turn));
        self.arrive(
            *ticket.turn, nullptr, [&] { self.pass_failure_on(ticket, std::move(failure)); },
            [&] {
                std::unique_ptr<Parcel> parcel;
                self.sink_.reporter().retry_forever("no memory to keep items in order", [&] {
                    parcel = std::make_unique<FailureParcel>(self, ticket, failure);
                });
                return parcel;
            });
    }

    const OrderingPosition position;

protected:
    /// Only for the thread that passes items on.
    [[nodiscard]] bool cuts_off() const noexcept {
        return past_failure_ || sink_.cuts_off(position.stage_before);
    }

private:
    struct FailureParcel final : Parcel {
        FailureParcel(AnyOrdering& at, const Ticket<Out>& its_ticket, Result& moved) noexcept
            : ordering(at), ticket(its_ticket), failure(std::move(moved)) {}

        void pass_on(Place* /*from*/) noexcept override {
            ordering.pass_failure_on(ticket, std::move(failure));
        }

        AnyOrdering& ordering;
        Ticket<Out> ticket;
        Result failure;
    };

    void pass_failure_on(Ticket<Out> ticket, Result&& failure) noexcept {
        ticket.turn = outer_of(*ticket.turn);
        if (std::exchange(past_failure_, true)) {
            sink_.cancel(ticket.reservation, std::move(failure));
        } else if (position.in_branch && ticket.turn != nullptr) {
            return fail_in_turn(ticket, std::move(failure));
        } else {
            sink_.fail(ticket.reservation, std::move(failure), position.stage_before);
        }
        skip(ticket.turn);
    }

    Sink<Out>& sink_;
    bool past_failure_ = false;
};

/// What branches that return nothing pass on.
struct Nothing {};

/// The node that gives the next its items in order.
template <class T, class Out>
class Ordering final : public Input<T, Out>, AnyOrdering<Out> {
public:
    using Pointer = typename Node<Out>::Pointer;

    /// `next` is null if `T` is `Nothing`, of which none ever comes.
    Ordering(const std::shared_ptr<Sink<Out>>& sink, const OrderingPosition& where, Pointer next)
        : Input<T, Out>(sink),
          AnyOrdering<Out>(*sink, where),
          next_(std::move(next)),
          following_(next_ ? next_->next_sequencer() : nullptr) {}

    void pass(T& item, Ticket<Out>& ticket, Place* from) noexcept override {
        if (ticket.turn == nullptr) [[unlikely]] { // A stage has sent it to itself.
            return as_input<T>(*next_).pass(item, ticket, from);
        }
        this->arrive(
            *ticket.turn, from, [&] { pass_on(item, ticket, from); }, [&] { return wrap(item, ticket); });
    }

    StageItem box(T& item) noexcept override { return as_input<T>(*next_).box(item); }
    Sequencer* next_sequencer() noexcept override { return this; }

    void connect(Topology<Out>& topology, Source& feeder, std::vector<Places*>& places) override {
        add_once<AnyOrdering<Out>>(topology.orderings, this);
        next_ ? next_->connect(topology, feeder, places) : void();
    }

    Pointer renewed(Renewal<Out>& renewal) override {
        return std::make_shared<Ordering>(renewal.sink, this->position, renewal.of(next_));
    }

private:
    struct ItemParcel final : Sequencer::Parcel {
        ItemParcel(Ordering& at, T& moved, const Ticket<Out>& its_ticket)
            : ordering(at), item(std::move(moved)), ticket(its_ticket) {}

        void pass_on(Place* from) noexcept override { ordering.pass_on(item, ticket, from); }

        Ordering& ordering;
        T item;
        Ticket<Out> ticket;
    };

    [[nodiscard, gnu::noinline]] std::unique_ptr<Sequencer::Parcel> wrap(T& item,
                                                                         Ticket<Out>& ticket) noexcept {
        std::unique_ptr<Sequencer::Parcel> parcel;
        if (std::exception_ptr error =
                attempt([&] { parcel = std::make_unique<ItemParcel>(*this, item, ticket); })) {
            ticket.turn = Sequencer::outer_of(*ticket.turn);
            this->fail(item, ticket, std::move(error));
        }
        return parcel;
    }

    void pass_on(T& item, Ticket<Out>& ticket, Place* from) noexcept {
        ticket.turn = Sequencer::outer_of(*ticket.turn);
        if (this->cuts_off()) [[unlikely]] {
            return this->cancel(item, ticket);
        }
        if (std::exception_ptr error = attempt([&] { Sequencer::take_turn(following_, ticket.turn); }))
            [[unlikely]] {
            return this->fail(item, ticket, std::move(error));
        }
        as_input<T>(*next_).pass(item, ticket, from);
    }

    Pointer next_;
    Sequencer* following_;
};

} // namespace queuemgr::detail
