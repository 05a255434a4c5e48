#pragma once

// Constructors take policy objects in any order. This header sorts them by kind, and explains a wrong one.

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/detail/policy/hook_checks.hpp>
#include <queuemgr/thread/concept.hpp>
#include <queuemgr/thread/jthreads.hpp>

#include <concepts>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

template <class T, class... Types>
concept OneOf = (std::same_as<std::remove_cvref_t<T>, std::remove_cvref_t<Types>> || ...);

template <class Default, class... Types>
struct FirstNotVoid : std::type_identity<Default> {};
template <class Default, class First, class... Rest>
struct FirstNotVoid<Default, First, Rest...>
    : std::conditional_t<std::is_void_v<First>, FirstNotVoid<Default, Rest...>, std::remove_cvref<First>> {};

/// The first of `Types` that is not `void`, or else `Default`.
template <class Default, class... Types>
using FirstOr = typename FirstNotVoid<Default, Types...>::type;

/// The argument of type `Policy`, or else a default one.
template <class Policy>
[[nodiscard]] Policy pick() {
    static_assert(
        std::is_default_constructible_v<Policy>,
        "queuemgr: the constructor needs the function, or a policy object that has no default constructor");
    return Policy();
}

template <class Policy, class First, class... Rest>
[[nodiscard]] Policy pick([[maybe_unused]] First&& first, [[maybe_unused]] Rest&&... rest) {
    if constexpr (OneOf<Policy, First>) {
        static_assert(!OneOf<Policy, Rest...>, "queuemgr: a policy is given twice");
        return std::forward<First>(first);
    } else {
        return pick<Policy>(std::forward<Rest>(rest)...);
    }
}

// A wrong policy is replaced by a right one, so that its error is the only one.

template <class Policy>
struct CheckedThreads {
    static_assert(ThreadPolicy<Policy>,
                  "queuemgr: a thread policy needs `Handle start(qm::WorkerMain)`, where "
                  "Handle has `join()` and `detach()`");
    using Type = std::conditional_t<ThreadPolicy<Policy>, Policy, JThreads>;
};

template <class Policy>
struct CheckedBalancer {
    // Named here for a short error, and a function since Clang adds errors to one in a class.
    using Hooks = std::integral_constant<void (*)(), &check_balancer_hooks<Policy>>;
    static_assert(LoadBalancePolicy<Policy>,
                  "queuemgr: a balancer needs `int load_balance(const qm::Load&)`");
    using Type = std::conditional_t<LoadBalancePolicy<Policy>, Policy, OnDemand>;
};

} // namespace queuemgr::detail
