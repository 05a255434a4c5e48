#pragma once

#include <queuemgr/detail/pipeline/low_watermark.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stage_item.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stop_token>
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

/// Where a stage's results go.
template <class Passed, class Out>
struct Route {
    std::shared_ptr<StageInput<Passed, Out>> next; ///< Null for the last stage.
    std::shared_ptr<Sink<Out>> sink;
    QueueBase* queue = nullptr; ///< The stage's own.
    std::size_t index = 0;
    std::unique_ptr<LowWatermark> low_watermark;
    bool blocks = true; ///< Whether a sender waits when the stage is full.
};

/// The observer that takes each result of a stage's queue, and passes it on. `T` is the stage's item, and
/// `Passed` what it hands to the next.
template <class T, class Passed, class Out, bool Flat>
class Link {
public:
    using Final = typename Sink<Out>::Result;
    using Reservation = typename Sink<Out>::Reservation;

    static constexpr bool links_stages = true;

    struct Stamp {
        Reservation* reservation = nullptr;
        std::stop_token stop_token; ///< That of the item's send, which goes with it to each stage.
    };

    /// Once the queue is made, `home` points to its route, which is then to be filled in.
    Link(Route<Passed, Out>*& home, UniqueFunction<void(Failure<T>&)> on_error) noexcept
        : home_(&home), on_error_(std::move(on_error)) {}

    void attached(const Options& options) noexcept {
        route_.blocks = options.overflow == Overflow::block;
        *std::exchange(home_, nullptr) = &route_;
    }

    template <class Value>
    void deliver(Stamp& stamp, Result<T, Value>&& result) noexcept {
        route_.low_watermark->end_if_due();
        if (!result.ok()) [[unlikely]] {
            hand_back(stamp.reservation, ResultAccess::as_failure(std::move(result)));
        } else if constexpr (Flat) {
            if constexpr (is_chunk<Value>) {
                if (!result.value().keeps_token) {
                    stamp.stop_token = {};
                }
            }
            auto&& elements = elements_of(result.value());
            Reservation* reservation = route_.sink->split(stamp.reservation, std::ranges::size(elements));
            for (Passed& element : elements) {
                pass_element_on<Value>(element, reservation, stamp.stop_token);
                reservation += reservation != nullptr ? 1 : 0;
            }
        } else if constexpr (!std::is_void_v<Value>) {
            pass_on(result.value(), stamp.reservation, stamp.stop_token);
        } else {
            route_.sink->give_up(stamp.reservation);
        }
    }

    void settled(Stamp& /*stamp*/, Outcome outcome, std::size_t /*worker*/) noexcept {
        if (outcome != Outcome::done && outcome != Outcome::cancelled && !on_error_) [[unlikely]] {
            route_.sink->expect_failure(route_.index);
        }
    }

    void withdrawn(Stamp& stamp) noexcept { route_.sink->give_up(stamp.reservation); }
    void ran_dry(hook::RanDry /*hook*/) noexcept { route_.sink->flusher().look(); }
    void trim(hook::Trim /*hook*/) noexcept { route_.sink->shrink_to_fit(); }

private:
    /// The elements of a range that may not own them are the user's, and so are copied.
    template <class Range, class Element>
    void pass_element_on(Element& element, Reservation* reservation, const std::stop_token& token) noexcept {
        if constexpr (OwnsElements<Range> || std::is_same_v<Range, std::optional<Element>> ||
                      is_chunk<Range>) {
            pass_on(element, reservation, token);
        } else {
            static_assert(std::is_copy_constructible_v<Element>,
                          "queuemgr: this flat_stage's range may not own its elements, and they cannot be "
                          "copied; return a std::vector");
            std::optional<Held<Element>> copy;
            if (std::exception_ptr error = attempt([&] { copy.emplace(std::as_const(element)); })) {
                route_.sink->fail(reservation, failure<T>(Outcome::failed, nullptr, std::move(error)),
                                  route_.index);
            } else {
                pass_on(copy->get(), reservation, token);
            }
        }
    }

    template <class Value>
    void pass_on(Value& value, Reservation* reservation, const std::stop_token& token) noexcept {
        if (route_.sink->cuts_off(route_.index)) [[unlikely]] {
            cancel(value, reservation);
        } else if (route_.next && token.stop_possible()) [[unlikely]] {
            const SendOptions options{.stop_token = token};
            route_.next->forward(value, reservation, &options, *route_.queue);
        } else if (route_.next) {
            route_.next->forward(value, reservation, nullptr, *route_.queue);
        } else if constexpr (std::is_same_v<Value, Out>) {
            std::optional<Held<Out>> held;
            if (std::exception_ptr error = attempt([&] { held.emplace(std::move(value)); })) {
                route_.sink->fail(reservation,
                                  failure(Outcome::failed, std::addressof(value), std::move(error)),
                                  route_.index);
            } else {
                route_.sink->put(reservation, Final(std::move(*held)));
            }
        }
    }

    /// The value comes back as an item of the next stage, or else of this one.
    template <class Value>
    [[gnu::noinline]] void cancel(Value& value, Reservation* reservation) noexcept {
        StageItem item = route_.next ? box_item(std::addressof(value), route_.index + 1, route_.next->queue())
                                     : box_item(std::addressof(value), route_.index, *route_.queue);
        route_.sink->put(reservation, Final(Outcome::cancelled, Held<StageItem>(std::move(item)), nullptr));
    }

    [[gnu::noinline]] void hand_back(Reservation* reservation, Failure<T> own) noexcept {
        const Outcome outcome = own.outcome();
        std::exception_ptr error = own.error(); // The handler may move from `own`, and then throw.
        if (on_error_ && route_.sink->gate().run("OnError failed", [&] { on_error_(own); })) {
            return route_.sink->give_up(reservation);
        }
        Final result =
            failure(outcome, own.has_item() ? std::addressof(own.item()) : nullptr, std::move(error));
        own = Failure<T>(Held<void>()); // The receiver is to be the last to hold the exception.
        route_.sink->fail(reservation, std::move(result), route_.index);
    }

    template <class Item>
    [[nodiscard]] Final failure(Outcome outcome, Item* item, std::exception_ptr error) const noexcept {
        return {outcome, Held<StageItem>(box_item(item, route_.index, *route_.queue)), std::move(error)};
    }

    Route<Passed, Out> route_;
    Route<Passed, Out>** home_;
    UniqueFunction<void(Failure<T>&)> on_error_;
};

} // namespace queuemgr::detail
