#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/executor/grain.hpp>
#include <queuemgr/detail/executor/loop.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/executor/executor_class.hpp>

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {

/// How many indices lie from `first` up to `last`. The difference may not fit their own type.
template <std::integral Index>
[[nodiscard]] constexpr std::uint64_t count_between(Index first, Index last) noexcept {
    return first < last ? static_cast<std::uint64_t>(last) - static_cast<std::uint64_t>(first) : 0;
}

template <std::integral Index>
[[nodiscard]] constexpr Index index_at(Index first, std::uint64_t offset) noexcept {
    return static_cast<Index>(static_cast<std::uint64_t>(first) + offset);
}

/// Calls `use` for the indices of a piece, which count from `first`. Returns where it stopped.
template <std::integral Index, class Use>
[[nodiscard, gnu::always_inline]] inline std::uint64_t each_index(Index first, Piece piece, const Use& use) {
    Index index = index_at(first, piece.begin);
    std::uint64_t left = piece.end - piece.begin;
    while (left > 0) {
        std::uint64_t count = std::min(left, piece.stride);
        if (count >= loop_block) {
            // At -O2, GCC vectorises a loop only if it knows that no remainder is left.
            count = count / loop_block * loop_block;
            for (std::uint64_t step = 0; step < count; ++step) {
                use(index++);
            }
        } else {
            for (std::uint64_t step = 0; step < count; ++step) {
                use(index++);
            }
        }
        left -= count;
        if (piece.hungry != nullptr && piece.hungry->load(std::memory_order_relaxed)) [[unlikely]] {
            break;
        }
    }
    return piece.end - left;
}

/// A bound of a loop in the type of its indices. A negative one must not become a huge one.
template <std::integral Index, std::integral Bound>
[[nodiscard]] constexpr Index as_index(Bound bound) {
    if constexpr (std::is_signed_v<Bound> && std::is_unsigned_v<Index>) {
        if (bound < 0) {
            raise(std::invalid_argument("queuemgr: one bound of the loop is " + std::to_string(bound) +
                                        ", but the other's type is unsigned"));
        }
    }
    return static_cast<Index>(bound);
}

template <class Range>
concept Indexable = std::ranges::random_access_range<Range> && std::ranges::sized_range<Range>;

template <class Range>
[[nodiscard]] auto length_of(Range& range) {
    return static_cast<std::ranges::range_difference_t<Range>>(std::ranges::size(range));
}

template <class Combine, class T, class Left, class Right>
concept CombinesInto = std::invocable<const Combine&, Left, Right> &&
                       std::convertible_to<std::invoke_result_t<const Combine&, Left, Right>, T>;

/// As for `std::reduce`: `Combine` takes sums and terms in any mix, and its result converts to a sum.
template <class Combine, class T, class Term>
concept Reduces = CombinesInto<Combine, T, T, T> && CombinesInto<Combine, T, T, Term> &&
                  CombinesInto<Combine, T, Term, T> && CombinesInto<Combine, T, Term, Term>;

/// Whether `combine(sum, term)` is known to begin by widening the term to a `T`.
template <class Combine, class T, class Term>
concept WidensTerm = (std::same_as<Combine, std::plus<>> || std::same_as<Combine, std::multiplies<>>) &&
                     std::is_arithmetic_v<T> && std::is_arithmetic_v<std::remove_cvref_t<Term>> &&
                     std::same_as<std::common_type_t<T, Term>, T>;

/// A term that has nothing to be combined with yet. It keeps its element, to which it may refer.
template <class Element, class Transform>
class LoneTerm {
public:
    using Term = std::invoke_result_t<const Transform&, Element>;

    template <class ElementAt, std::integral Index>
    LoneTerm(const ElementAt& element_at, Index index, const Transform& transform)
        : element_(element_at(index)), term_(std::invoke(transform, std::forward<Element>(element_))) {}
    LoneTerm(const LoneTerm&) = delete;
    LoneTerm& operator=(const LoneTerm&) = delete;

    [[nodiscard]] Term&& take() noexcept { return std::forward<Term>(term_); }

private:
    Element element_;
    Term term_;
};

/// Folds `initial` and `transform(element_at(index))` of `count` indices from `first`, in their order.
template <std::integral Index, class ElementAt, class T, class Combine, class Transform>
[[nodiscard]] T reduce(Executor& executor, Index first, std::uint64_t count, const ElementAt& element_at,
                       T initial, const Combine& combine, const Transform& transform) {
    refuse_null(combine);
    refuse_null(transform);
    using Lone = LoneTerm<std::invoke_result_t<const ElementAt&, Index>, Transform>;
    const auto combined = [&]<class Left, class Right>(Left&& left, Right&& right) {
        return static_cast<T>(std::invoke(combine, std::forward<Left>(left), std::forward<Right>(right)));
    };
    const auto first_sum = [&]<class Term>(Term&& left, Term&& right) {
        if constexpr (WidensTerm<Combine, T, Term>) {
            return combined(static_cast<T>(left),
                            right); // Two ints may overflow where their sum's type does not.
        } else {
            return combined(std::forward<Term>(left), std::forward<Term>(right));
        }
    };

    // What a piece came to: one of the two.
    struct Part {
        std::optional<T> sum;
        std::optional<Lone> lone;
    };
    using Parts = std::map<std::uint64_t, Part>;
    SpinLock lock;
    Parts parts; // By the start of their piece. Under `lock`.
    Loop::run(ExecutorAccess::enter(executor), count, [&](const Piece& piece) {
        Parts own; // Allocates before the lock is taken.
        Part& part = own[piece.begin];
        const Index start = index_at(first, piece.begin);
        std::uint64_t stop = piece.end;
        if (piece.end - piece.begin == 1) {
            part.lone.emplace(element_at, start, transform);
        } else {
            T sum = first_sum(std::invoke(transform, element_at(start)),
                              std::invoke(transform, element_at(index_at(start, 1))));
            Piece rest = piece;
            rest.begin += 2;
            stop = each_index(first, rest, [&](Index index) {
                sum = combined(std::move(sum), std::invoke(transform, element_at(index)));
            });
            part.sum.emplace(std::move(sum));
        }
        const SpinGuard guard(lock);
        parts.merge(own);
        return stop;
    });
    for (auto& [start, part] : parts) {
        initial = part.sum ? combined(std::move(initial), std::move(*part.sum))
                           : combined(std::move(initial), part.lone->take());
    }
    return initial;
}

} // namespace detail

/// Calls `function(index)` for each index from `first` up to, not including, `last`; none if `last` is lower.
/// Up to `max_threads` threads share the work, the caller among them. If a call throws, the loop ends
/// early, and the first exception is rethrown.
template <std::integral First, std::integral Last, class F, class Index = std::common_type_t<First, Last>>
    requires std::invocable<const F&, Index>
void parallel_for(Executor& executor, First first, Last last, const F& function) {
    detail::refuse_null(function);
    const auto from = detail::as_index<Index>(first);
    const std::uint64_t count = detail::count_between(from, detail::as_index<Index>(last));
    detail::Loop::run(
        detail::ExecutorAccess::enter(executor), count, [from, &function](const detail::Piece& piece) {
            return detail::each_index(from, piece,
                                      [&](Index index) { static_cast<void>(std::invoke(function, index)); });
        });
}

/// The same with `function(element)` for each element of a random-access range.
template <detail::Indexable Range, class F>
    requires std::invocable<const F&, std::ranges::range_reference_t<Range>>
void parallel_for(Executor& executor, Range&& range, const F& function) {
    detail::refuse_null(function);
    parallel_for(executor, 0, detail::length_of(range),
                 [elements = std::ranges::begin(range), &function](auto index) {
                     static_cast<void>(std::invoke(function, elements[index]));
                 });
}

/// Folds `initial` and the terms `transform(index)` with `combine`, in parallel as `parallel_for` does. As
/// for `std::transform_reduce`, `combine` takes `T`s and terms in any mix, and must be associative. It need
/// not be commutative: the order is kept, only the grouping varies from run to run.
template <std::integral First, std::integral Last, std::movable T, class Combine,
          class Transform = std::identity, class Index = std::common_type_t<First, Last>>
    requires std::invocable<const Transform&, Index> &&
             detail::Reduces<Combine, T, std::invoke_result_t<const Transform&, Index>>
[[nodiscard]] T parallel_reduce(Executor& executor, First first, Last last, T initial, const Combine& combine,
                                const Transform& transform = {}) {
    const auto from = detail::as_index<Index>(first);
    const std::uint64_t count = detail::count_between(from, detail::as_index<Index>(last));
    return detail::reduce(
        executor, from, count, [](Index index) { return index; }, std::move(initial), combine, transform);
}

/// The same with `transform(element)` for each element of a random-access range.
template <detail::Indexable Range, std::movable T, class Combine, class Transform = std::identity>
    requires std::invocable<const Transform&, std::ranges::range_reference_t<Range>> &&
             detail::Reduces<Combine, T,
                             std::invoke_result_t<const Transform&, std::ranges::range_reference_t<Range>>>
[[nodiscard]] T parallel_reduce(Executor& executor, Range&& range, T initial, const Combine& combine,
                                const Transform& transform = {}) {
    using Index = std::ranges::range_difference_t<Range>;
    const auto element_at = [elements = std::ranges::begin(range)](Index index) -> decltype(auto) {
        return elements[index];
    };
    const auto count = static_cast<std::uint64_t>(detail::length_of(range));
    return detail::reduce(executor, Index{0}, count, element_at, std::move(initial), combine, transform);
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
