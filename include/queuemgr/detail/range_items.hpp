#pragma once

#include <queuemgr/detail/exceptions.hpp>
#include <queuemgr/detail/held.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <ranges>
#include <type_traits>

namespace queuemgr::detail {

/// Whether the elements of `Range`, as deduced from a forwarding reference, are its caller's no longer.
template <class Range>
inline constexpr bool is_given_away =
    !std::is_lvalue_reference_v<Range> && !std::ranges::view<Range> && !std::ranges::borrowed_range<Range>;

/// Whether an element is a `T` that may be moved from.
template <class Range, class T, class Element = std::ranges::range_reference_t<Range>>
inline constexpr bool yields_movable = std::same_as<Element, T> || std::same_as<Element, T&&> ||
                                       (std::same_as<Element, T&> && is_given_away<Range>);

/// A range whose elements can be sent as `T`s. For `T`s that cannot be copied, `with_item` has the better
/// error.
template <class Range, class T>
concept RangeOf =
    std::ranges::input_range<Range> && (std::same_as<std::ranges::range_value_t<Range>, T> ||
                                        std::convertible_to<std::ranges::range_reference_t<Range>, T>);

/// Calls `use` with a `T&` that it may move from: the element itself if that is allowed, else a copy.
template <class T, class Range, class Use>
decltype(auto) with_item(std::ranges::iterator_t<Range>& position, Use use) {
    if constexpr (yields_movable<Range, T>) {
        auto&& element = *position;
        return use(element);
    } else if constexpr (std::convertible_to<decltype(*position), T>) {
        Held<T> copy(FromCall{}, [&]() -> T { return *position; });
        return use(copy.get());
    } else {
        static_assert(yields_movable<Range, T>,
                      "queuemgr: these items cannot be copied; pass std::move(container)");
        return use(const_cast<T&>(*position));
    }
}

/// Sends the elements in order with `send_one(item)`, and returns how many. After each, `send_more(position,
/// sent)` may send some that follow: it moves `position` to the last of them, and returns how many.
template <class T, class Range, class SendOne, class SendMore>
std::size_t send_each(Range& range, SendOne send_one, SendMore send_more) {
    std::size_t sent = 0;
    for (auto position = std::ranges::begin(range); position != std::ranges::end(range); ++position) {
        if (with_item<T, Range>(position, send_one) != SendStatus::accepted) {
            raise(Closed(sent));
        }
        ++sent;
        sent += send_more(position, sent);
    }
    return sent;
}

} // namespace queuemgr::detail
