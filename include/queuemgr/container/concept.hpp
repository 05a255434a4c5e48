#pragma once

#include <queuemgr/container/entry.hpp>

#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr {

/// The container that `Policy` provides for entries of type `E`.
template <class Policy, class E>
using ContainerOf = typename Policy::template Container<E>;

/// Makes that container: from the policy object if it takes one, else by default.
template <class E, class Policy>
[[nodiscard]] ContainerOf<Policy, E> make_container(const Policy& policy) {
    if constexpr (requires { ContainerOf<Policy, E>(policy); }) {
        return ContainerOf<Policy, E>(policy);
    } else {
        return {};
    }
}

namespace detail {

template <class Policy>
struct DeclaredStamp {
    using Type = NoStamp;
};

template <class Policy>
    requires requires { typename Policy::Stamp; }
struct DeclaredStamp<Policy> {
    using Type = typename Policy::Stamp;
};

template <template <class> class>
struct IsTemplate;

template <class Policy>
concept HasContainer = requires { typename IsTemplate<Policy::template Container>; };

template <class C, class E>
concept HasPush = requires(C container, E entry) { container.push(std::move(entry)); };

template <class C, class E>
concept HasPop = requires(C container) {
    { container.pop() } -> std::same_as<E>;
};

template <class C>
concept HasEmpty = requires(C container) { static_cast<bool>(container.empty()); };

template <class C>
concept HasSize = requires(C container) { static_cast<std::size_t>(container.size()); };

} // namespace detail

/// The `Stamp` that a policy declares, or `NoStamp`.
template <class Policy>
using StampOf = typename detail::DeclaredStamp<Policy>::Type;

/// Holds waiting entries and chooses their order. All calls run under the queue's lock: they must be quick
/// and must not call the queue. A `push` or `pop` that throws must leave the container and the entry as they
/// were. docs/policies.md lists the optional hooks.
template <class C, class E>
concept EntryContainer =
    detail::HasPush<C, E> && detail::HasPop<C, E> && detail::HasEmpty<C> && detail::HasSize<C>;

/// A class with a member template `Container<Entry>` that is an `EntryContainer` for items of type `T`.
template <class Policy, class T>
concept ContainerPolicy =
    detail::HasContainer<Policy> &&
    EntryContainer<ContainerOf<Policy, Entry<T, StampOf<Policy>>>, Entry<T, StampOf<Policy>>>;

/// The worker that asks a self-synchronising container for an entry.
struct Taker {
    std::size_t index; ///< Its worker index.
    const bool&
        paused; ///< To be read under a lock that the container's `lock()` takes. If set, give nothing.
};

/// A container that workers take from without the queue's lock. `try_pop`, `empty` and `size` may run
/// alongside any other call, and `lock()` keeps `try_pop` out until `unlock()`. The queue still makes `push`
/// calls one at a time, and calls `pop`, `evict` and `extract_if` only under both its own lock and `lock()`,
/// or `extract_if` alone while `Taker::paused` is set.
template <class C, class E>
concept SelfSynchronising = EntryContainer<C, E> && requires(C container, const Taker& taker) {
    { container.try_pop(taker) } noexcept -> std::same_as<std::optional<E>>;
    container.lock();
    container.unlock();
};

} // namespace queuemgr
