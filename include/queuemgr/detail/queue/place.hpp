#pragma once

#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <optional>

namespace queuemgr::detail {

/// Where a `map` expects one result. The map may free it as soon as `filled` is set.
template <class Result>
struct Place {
    alignas(ItemOptions::place_alignment) alignas(std::optional<Result>)
        std::optional<Result> result; ///< Stays empty if the item was handed to someone else.
    sync::Atomic<bool> filled{false}; ///< Sequentially consistent, to pair with `WaitQueue::listening`.
};

} // namespace queuemgr::detail
