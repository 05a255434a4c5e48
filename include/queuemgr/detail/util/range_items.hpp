#pragma once

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <type_traits>

namespace queuemgr::detail {

/// A container in the standard's manner: it has an allocator for its elements, and they are const when it is.
/// Less is no proof: a slice need not declare itself a view, and an intrusive list has every other member.
template <class Range, class Value = std::ranges::range_value_t<Range>>
concept AllocatesElements = !std::ranges::view<Range> && !std::ranges::borrowed_range<Range> &&
                            std::same_as<typename Range::allocator_type::value_type, Value> &&
                            std::same_as<std::ranges::range_reference_t<const Range>, const Value&>;

template <class Range>
inline constexpr bool owns_elements = std::is_bounded_array_v<Range> || AllocatesElements<Range>;

template <class Value, std::size_t Size>
inline constexpr bool owns_elements<std::array<Value, Size>> = true;

template <class Range>
inline constexpr bool owns_elements<std::ranges::owning_view<Range>> = owns_elements<Range>;

/// A range, not a reference to one, whose elements are certain to end with it. So nobody misses what is moved
/// out of an rvalue.
template <class Range>
concept OwnsElements = std::ranges::range<Range> && owns_elements<std::remove_cv_t<Range>>;

/// Whether the elements of `Range`, as deduced from a forwarding reference, are its caller's no longer.
template <class Range>
concept GivenAway = !std::is_reference_v<Range> && OwnsElements<Range>;

/// Whether an element is a `T` that may be moved from.
template <class Range, class T, class Element = std::ranges::range_reference_t<Range>>
inline constexpr bool yields_movable =
    std::same_as<Element, T> || std::same_as<Element, T&&> || (std::same_as<Element, T&> && GivenAway<Range>);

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
                      "queuemgr: these items cannot be copied; pass std::move(container) for a "
                      "standard container, or else a std::ranges::subrange of std::move_iterator");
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
