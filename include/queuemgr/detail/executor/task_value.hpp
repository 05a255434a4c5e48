#pragma once

// What the future of a task holds. The task's function and arguments end with the task, so a reference into
// them would dangle.

#include <queuemgr/detail/util/exceptions.hpp>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <type_traits>

namespace queuemgr::detail {

/// Whether an argument of this type is the task's own, and not a way to something outside.
template <class Argument>
concept Owned = std::is_object_v<Argument> && !std::is_pointer_v<Argument> &&
                std::is_same_v<std::unwrap_reference_t<Argument>, Argument>;

/// Whether a `Target&` that an `F` returns is likely enough to refer into that or its arguments. A plain
/// lambda and a number can give only a const reference to themselves, short of `mutable` or `&&`.
template <class Target, class F, class... Args>
inline constexpr bool may_refer_into =
    !std::is_trivially_destructible_v<F> || ((Owned<Args> && !std::is_scalar_v<Args>) || ...) ||
    (std::is_const_v<Target> && ((std::is_class_v<F> && !std::is_empty_v<F>) || ... || Owned<Args>));

/// A future takes the value itself, unless it is given an lvalue reference that is safe to keep, or cannot be
/// copied from.
template <class Returned, class F, class... Args>
using TaskValue = std::conditional_t<std::is_lvalue_reference_v<Returned> &&
                                         (!may_refer_into<std::remove_reference_t<Returned>, F, Args...> ||
                                          !std::is_copy_constructible_v<std::remove_cvref_t<Returned>>),
                                     Returned, std::remove_cvref_t<Returned>>;

/// Returns `target`, or throws `std::logic_error` if it points into `owner`.
template <class Target, class Owner>
[[nodiscard]] Target* unless_part_of(const Owner& owner, Target* target) {
    if (reinterpret_cast<std::uintptr_t>(target) - reinterpret_cast<std::uintptr_t>(std::addressof(owner)) <
        sizeof(Owner)) {
        raise(std::logic_error("queuemgr: a task returned a reference into its own function or arguments, "
                               "which end with it; return a value"));
    }
    return target;
}

} // namespace queuemgr::detail
