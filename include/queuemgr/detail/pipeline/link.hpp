#pragma once

#include <queuemgr/detail/pipeline/low_watermark.hpp>
#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/ordering.hpp>
#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/throttle.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stage_item.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Containers whose elements can be counted and reached without running code that may fail.
template <class Value>
concept Spreadable =
    std::ranges::sized_range<Value> && !std::ranges::view<Value> &&
    std::is_same_v<std::ranges::range_reference_t<Value>, std::ranges::range_value_t<Value>&>;

template <Spreadable Container>
[[nodiscard]] Container& elements_of(Container& container) noexcept {
    return container;
}

template <class T>
[[nodiscard]] std::span<T> elements_of(std::optional<T>& maybe) noexcept {
    return maybe ? std::span<T>(std::addressof(*maybe), 1) : std::span<T>();
}

/// What `chunks` makes of an item: nothing, or for the first of a batch all of them.
template <class T>
struct ChunkOf : std::optional<std::vector<T>> {
    bool keeps_token = false; ///< All its items have the same stop token.
};

template <class T>
inline constexpr bool is_chunk = false;
template <class T>
inline constexpr bool is_chunk<ChunkOf<T>> = true;

/// Where a stage stands in its pipeline.
struct StagePosition {
    std::size_t index = 0;
    /// If it is in a branch, the index of the outermost stage that fans out.
    std::optional<std::size_t> branches_from;
};

/// A stage's connections. They live as long as its queue.
template <class Out>
struct Wiring {
    explicit Wiring(const StagePosition& where) noexcept : position(where) {}

    StagePosition position;
    typename Node<Out>::Pointer next; ///< It may be null if the stage returns nothing.
    std::shared_ptr<Sink<Out>> sink;
    QueueBase* queue = nullptr; ///< The stage's own.
    std::optional<LowWatermark> low_watermark;
    Throttle throttle;
    bool may_cut_off = false; ///< The pipeline has `stop_on_failure`.
    Flag past_failure;        ///< In a branch, whether it has passed on a failure that stops the pipeline.
};

/// The observer that takes each result of a stage's queue, and passes it on. `T` is the stage's item, and
/// `Passed` what it hands to the next.
template <class T, class Passed, class Out, bool Flat>
class Link {
public:
    using Final = typename Sink<Out>::Result;
    using Stamp = Ticket<Out>;

    static constexpr bool links_stages = true;

    Link(std::unique_ptr<Wiring<Out>> wiring, UniqueFunction<void(Failure<T>&)> on_error) noexcept
        : wiring_(std::move(wiring)), on_error_(std::move(on_error)) {}

    void took(hook::Took /*hook*/) noexcept {
        wiring_->low_watermark->end_if_due();
        look_for_room();
    }

    template <class Value>
    void deliver(Stamp& ticket, Result<T, Value>&& result) noexcept {
        look_for_room();
        if (!result.ok()) [[unlikely]] {
            return hand_back(ticket, ResultAccess::as_failure(std::move(result)));
        }
        auto* const slot = static_cast<QueueSlot*>(wiring_->queue->own_slot());
        Place* const from = slot != nullptr && slot->passes_on ? static_cast<Place*>(slot) : nullptr;
        if constexpr (std::is_void_v<Value>) {
            give_up(sink(), ticket);
        } else {
            pass_value_on(ticket, result.value(), from);
        }
    }

    template <class Value>
    [[gnu::always_inline]] void pass_on(Stamp& ticket, [[maybe_unused]] Held<Value>& value,
                                        [[maybe_unused]] Place* from) noexcept {
        if constexpr (std::is_void_v<Value>) {
            give_up(sink(), ticket);
        } else {
            pass_value_on(ticket, value.get(), from);
        }
    }

    void settled(Stamp& /*ticket*/, Outcome outcome, std::size_t /*worker*/) noexcept {
        if (outcome != Outcome::done && outcome != Outcome::cancelled && !on_error_) [[unlikely]] {
            const StagePosition& position = wiring_->position;
            sink().expect_failure(position.branches_from ? *position.branches_from + 1 : position.index);
        }
    }

    void withdrawn(Stamp& ticket) noexcept { give_up(sink(), ticket); }

    void ran_dry(hook::RanDry /*hook*/) noexcept {
        look_for_room();
        sink().flusher().look();
    }

    void trim(hook::Trim /*hook*/) noexcept { sink().shrink_to_fit(); }

private:
    [[nodiscard]] Sink<Out>& sink() const noexcept { return *wiring_->sink; }

    void look_for_room() noexcept {
        wiring_->throttle.release_if([this] { return wiring_->queue->has_room_for_one(); });
    }

    /// Whether all that it passes on from now is to be cancelled.
    [[nodiscard]] bool cuts_off() const noexcept {
        return sink().cuts_off(wiring_->position.index) || wiring_->past_failure.get();
    }

    template <class Value>
    [[gnu::always_inline]] void pass_value_on(Ticket<Out>& ticket, Value& value, Place* from) noexcept {
        if constexpr (is_chunk<Value>) {
            if (!value.keeps_token) {
                ticket.stop_token = {};
            }
        }
        if constexpr (Flat) {
            spread<Value>(elements_of(value), ticket, from);
        } else {
            pass_to_next(value, ticket, from);
        }
    }

    template <class Range, class Elements>
    void spread(Elements&& elements, const Ticket<Out>& whole, Place* from) noexcept {
        const auto count = static_cast<std::size_t>(std::ranges::size(elements));
        if (count == 0) {
            return give_up(sink(), whole);
        }
        auto* reservation = count == 1 ? whole.reservation : sink().split(whole.reservation, count);
        Sequencer::Turn* turn =
            count == 1 ? whole.turn : Sequencer::split(whole.turn, count, sink().reporter());
        for (Passed& element : elements) {
            Ticket<Out> ticket{reservation, turn, whole.stop_token};
            pass_element_on<Range>(element, ticket, from);
            reservation += reservation != nullptr ? 1 : 0;
            turn += turn != nullptr ? 1 : 0;
        }
    }

    /// The elements of a range that may not own them are the user's, and so are copied.
    template <class Range, class Element>
    void pass_element_on(Element& element, Ticket<Out>& ticket, Place* from) noexcept {
        if constexpr (OwnsElements<Range> || std::is_same_v<Range, std::optional<Element>> ||
                      is_chunk<Range>) {
            pass_to_next(element, ticket, from);
        } else {
            static_assert(std::is_copy_constructible_v<Element>,
                          "queuemgr: this flat_stage's range may not own its elements, and they cannot be "
                          "copied; return a std::vector");
            std::optional<Held<Element>> copy;
            if (std::exception_ptr error = attempt([&] { copy.emplace(std::as_const(element)); })) {
                fail(ticket, failure(Outcome::failed, nullptr, std::move(error)));
            } else {
                pass_to_next(copy->get(), ticket, from);
            }
        }
    }

    template <class Value>
    [[gnu::always_inline]] void pass_to_next(Value& value, Ticket<Out>& ticket, Place* from) noexcept {
        Input<Value, Out>& next = as_input<Value>(*wiring_->next);
        wiring_->may_cut_off&& cuts_off() ? next.cancel(value, ticket) : next.pass(value, ticket, from);
    }

    [[gnu::noinline]] void hand_back(const Ticket<Out>& ticket, Failure<T> own) noexcept {
        const Outcome outcome = own.outcome();
        std::exception_ptr error = own.error(); // The handler may move from `own`, and then throw.
        if (on_error_ && sink().gate().run("OnError failed", [&] { on_error_(own); })) {
            return give_up(sink(), ticket);
        }
        Final result =
            failure(outcome, own.has_item() ? std::addressof(own.item()) : nullptr, std::move(error));
        own = Failure<T>(Held<void>()); // The receiver is to be the last to hold the exception.
        fail(ticket, std::move(result));
    }

    void fail(const Ticket<Out>& ticket, Final&& result) noexcept {
        const StagePosition& position = wiring_->position;
        if (!sink().setup()->stop_on_failure || result.outcome() == Outcome::cancelled ||
            !position.branches_from || ticket.turn == nullptr) {
            sink().fail(ticket.reservation, std::move(result), position.index);
        } else if (cuts_off()) {
            sink().cancel(ticket.reservation, std::move(result));
        } else {
            // It has only later items, and so have the stages before the branches. Other branches may not.
            wiring_->past_failure.set(true);
            wiring_->queue->cancel_waiting();
            wiring_->queue->request_stop();
            sink().cut_off(*position.branches_from + 1);
            return AnyOrdering<Out>::fail_in_turn(ticket, std::move(result));
        }
        Sequencer::skip(ticket.turn);
    }

    [[nodiscard]] Final failure(Outcome outcome, T* item, std::exception_ptr error) const noexcept {
        return {outcome, Held<StageItem>(sink().box(item, wiring_->position.index)), std::move(error)};
    }

    std::unique_ptr<Wiring<Out>> wiring_;
    UniqueFunction<void(Failure<T>&)> on_error_;
};

} // namespace queuemgr::detail
