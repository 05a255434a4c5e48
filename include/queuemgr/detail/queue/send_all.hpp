#pragma once

#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/options.hpp>

#include <concepts>
#include <cstddef>
#include <ranges>
#include <type_traits>

namespace queuemgr::detail {

/// Sends the elements of a range in order: many under one lock where reading them runs none of the user's
/// code.
template <class Range, class Traits>
std::size_t send_all(QueueState<Traits>& queue, Range& range,
                     const std::same_as<SendOptions> auto&... options) {
    using Item = typename Traits::Item;
    constexpr bool in_runs = sizeof...(options) == 0 && std::ranges::contiguous_range<Range> &&
                             std::ranges::sized_range<Range> &&
                             std::same_as<std::ranges::range_value_t<Range>, Item> && !is_boxed<Item> &&
                             (yields_movable<Range, Item> || std::is_trivially_copy_constructible_v<Item>);
    const auto send_one = [&](Item& item) { return queue.send(item, never, options...); };

    const auto send_run = [&]([[maybe_unused]] auto& position,
                              [[maybe_unused]] std::size_t sent) -> std::size_t {
        if constexpr (in_runs) {
            using Element = std::conditional_t<yields_movable<Range, Item>, Item&, Item>;
            const auto left = static_cast<std::size_t>(std::ranges::size(range)) - sent;
            return queue.try_send_many(left, [&]() -> Element { return *++position; });
        } else {
            return 0;
        }
    };
    return send_each<Item, Range>(range, send_one, send_run);
}

} // namespace queuemgr::detail
