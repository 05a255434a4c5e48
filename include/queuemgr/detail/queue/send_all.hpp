#pragma once

#include <queuemgr/detail/queue/intake.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/options.hpp>

#include <concepts>
#include <cstddef>
#include <ranges>
#include <type_traits>

namespace queuemgr::detail {

/// Sends the elements of a range in order: many under one lock where reading them runs none of the user's
/// code.
template <class Range, class Setup>
std::size_t send_all(Intake<Setup>& intake, Range& range, const SendOptions* options) {
    using Item = typename Setup::Item;
    constexpr bool in_runs = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                             std::same_as<std::ranges::range_value_t<Range>, Item> && !is_boxed<Item> &&
                             (yields_movable<Range, Item> || std::is_trivially_copy_constructible_v<Item>);
    const auto send_one = [&](Item& item) { return intake.send(item, options, never); };

    const auto send_run = [&]([[maybe_unused]] auto& position,
                              [[maybe_unused]] std::size_t sent) -> std::size_t {
        if constexpr (in_runs) {
            using Element = std::conditional_t<yields_movable<Range, Item>, Item&, Item>;
            const auto left = static_cast<std::size_t>(std::ranges::size(range)) - sent;
            return options == nullptr ? intake.send_run(left, [&]() -> Element { return *++position; }) : 0;
        } else {
            return 0;
        }
    };
    return send_each<Item, Range>(range, send_one, send_run);
}

} // namespace queuemgr::detail
