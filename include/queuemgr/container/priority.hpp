#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/node_pool.hpp>

#include <cmath>
#include <compare>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <iterator>
#include <set>
#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {

/// Named by the container's class, and outside it, since Clang adds errors to one in a class.
template <bool Valid>
void check_priority() {
    static_assert(Valid, "queuemgr: Priority needs a function that compares two const items, or one that "
                         "gives an item's urgency; with none, the items need `<`");
}

/// A type with values that are neither below nor above any other: NaN, and what holds one.
template <class Value>
concept PartiallyOrdered = requires(const Value& a, const Value& b) {
    { a <=> b } -> std::same_as<std::partial_ordering>;
};

/// `less(a, b)`, with unordered values below all others. A tree that took them as equal to everything would
/// misplace the rest.
template <PartiallyOrdered Value, class Less>
[[nodiscard]] bool less_with_nan_lowest(const Value& a, const Value& b, const Less& less) {
    // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
    const auto is_nan = [](const Value& value) { return std::is_neq(value <=> value); };
    return !is_nan(b) && (is_nan(a) || less(a, b));
}

/// Whether `Compare` goes by the items' own order.
template <class Compare, class Item>
concept NaturalOrder =
    std::same_as<Compare, std::less<>> || std::same_as<Compare, std::less<Item>> ||
    std::same_as<Compare, std::ranges::less> || std::same_as<Compare, std::greater<>> ||
    std::same_as<Compare, std::greater<Item>> || std::same_as<Compare, std::ranges::greater>;

} // namespace detail

/// The greatest item first, as in `std::priority_queue`, and equal items in the order of their sending.
/// `Overflow::drop_oldest` drops the oldest of the least urgent.
template <class Compare = std::less<>>
struct Priority {
    /// `compare(a, b)` says whether `a` is less urgent than `b`; or `compare(a)` gives an urgency to order
    /// by. A NaN is the least urgent; a comparison that reads one inside an item must rank it itself.
    [[no_unique_address]] Compare compare{};

    /// An `EntryContainer`. A tree rather than a heap: both ends are cheap, and a comparison that throws does
    /// so before anything has changed.
    template <class E>
    class Container {
    public:
        /// Throws `std::invalid_argument` if `compare` is null, as a pointer is by default.
        explicit Container(const Priority& policy)
            : entries_(MoreUrgent{&policy.compare}, detail::NodeAllocator<E>(nodes_)) {
            detail::refuse_null(policy.compare, "the function of Priority");
        }

        void push(E&& entry) {
            // Equal and falling priorities are common, and belong at the end.
            const bool last = entries_.empty() || !entries_.key_comp()(entry, *entries_.rbegin());
            const auto place = last ? entries_.end() : entries_.upper_bound(entry);
            typename Tree::node_type node = make_node(std::move(entry));
            if (const std::exception_ptr error =
                    detail::attempt([&] { entries_.insert(place, std::move(node)); })) {
                entry = std::move(node.value()); // NOLINT(bugprone-use-after-move): a failed insert leaves it
                std::rethrow_exception(error);
            }
        }

        [[nodiscard]] E pop() noexcept { return remove(entries_.begin()); }

        [[nodiscard]] E evict() {
            const auto last = std::prev(entries_.end());
            const auto oldest = entries_.lower_bound(*last);
            return remove(oldest != entries_.end() ? oldest : last); // A faulty comparison may find none.
        }

        [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

        [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

        template <class Take>
        void extract_if(Take take) noexcept {
            for (auto entry = entries_.begin(); entry != entries_.end();) {
                entry = take(const_cast<E&>(*entry)) ? entries_.erase(entry) : std::next(entry);
            }
        }

    private:
        using Item = typename E::Item;
        static constexpr bool compares = std::is_invocable_v<const Compare&, const Item&, const Item&>;
        static constexpr bool gives_urgency = requires(const Compare& urgency, const Item& item) {
            std::invoke(urgency, item) < std::invoke(urgency, item);
        };

        using Checked =
            std::integral_constant<void (*)(), &detail::check_priority<compares || gives_urgency>>;

        struct MoreUrgent {
            const Compare* compare;

            bool operator()(const E& left, const E& right) const {
                const Item& a = right.item();
                const Item& b = left.item();
                if constexpr (compares && detail::NaturalOrder<Compare, Item> &&
                              detail::PartiallyOrdered<Item>) {
                    return detail::less_with_nan_lowest(a, b, *compare);
                } else if constexpr (compares && std::floating_point<Item>) {
                    // The user's comparison may have a place for NaN.
                    return std::invoke(*compare, a, b) ||
                           (std::isnan(a) && !std::isnan(b) && !std::invoke(*compare, b, a));
                } else if constexpr (compares) {
                    return std::invoke(*compare, a, b);
                } else if constexpr (gives_urgency) {
                    if constexpr (detail::PartiallyOrdered<decltype(std::invoke(*compare, a))>) {
                        return detail::less_with_nan_lowest(std::invoke(*compare, a),
                                                            std::invoke(*compare, b), std::less());
                    } else {
                        return std::invoke(*compare, a) < std::invoke(*compare, b);
                    }
                } else {
                    return false; // Only to keep the error short.
                }
            }
        };

        using Tree = std::multiset<E, MoreUrgent, detail::NodeAllocator<E>>;

        [[nodiscard]] typename Tree::node_type make_node(E&& entry) const {
            Tree empty(entries_.key_comp(), entries_.get_allocator());
            return empty.extract(empty.emplace(std::move(entry)));
        }

        [[nodiscard]] E remove(typename Tree::const_iterator place) noexcept {
            return std::move(entries_.extract(place).value());
        }

        detail::NodePool nodes_;
        Tree entries_;
    };
};

template <class Compare>
Priority(Compare) -> Priority<Compare>;
Priority() -> Priority<>;

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
