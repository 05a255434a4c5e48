#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/units.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>

namespace queuemgr {

/// An `Observer` that bounds the total weight of the items that wait or run, in bytes or any other unit. At
/// the limit `send` waits. An item that is heavier than the limit goes in alone.
template <class WeightOf>
class MaxWeight {
public:
    /// It keeps nothing with an item.
    using Stamp = NoStamp;

    /// `weight_of(const T&)` gives an integer. Throws `std::invalid_argument` if it is null, or unless
    /// `limit` is at least 1.
    MaxWeight(WeightOf weight_of, Count limit)
        : weight_of_(std::move(weight_of)), limit_(limit.checked("the limit of MaxWeight", 0)) {
        detail::refuse_null(weight_of_, "the function of MaxWeight");
        if (limit_ == 0) {
            detail::refuse_argument({"the limit of MaxWeight is 0, but must be at least 1"});
        }
    }

    /// As given.
    [[nodiscard]] std::size_t max_weight() const noexcept { return limit_; }

    /// Throws `std::invalid_argument` if the item's is negative.
    template <class T>
    [[nodiscard]] std::size_t weight(const T& item) const {
        constexpr bool weighs = requires {
            requires std::integral<std::remove_cvref_t<std::invoke_result_t<const WeightOf&, const T&>>>;
        };
        static_assert(
            weighs, "queuemgr: the function of MaxWeight must take the item as const, and return an integer");
        if constexpr (weighs) {
            return Count(std::invoke(weight_of_, item)).checked("an item's weight", 0);
        } else {
            return 0;
        }
    }

private:
    [[no_unique_address]] WeightOf weight_of_;
    std::size_t limit_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
