#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/context.hpp>
#include <queuemgr/detail/util/consumption.hpp>
#include <queuemgr/exec/call.hpp>

#include <functional>
#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {

template <class Exec>
concept HasWorkerState = requires { typename Exec::WorkerState; };

template <class Exec>
concept Batched = requires(const Exec& exec) { exec.batch_limits(); };

template <class Exec>
struct WorkerStateOf {
    struct Type {};
};

template <HasWorkerState Exec>
struct WorkerStateOf<Exec> {
    using Type = typename Exec::WorkerState;
};

/// An Exec policy's `process` as a callable, with the worker's state bound if it has one.
template <class Exec>
struct BoundExec {
    Exec& exec;
    typename WorkerStateOf<Exec>::Type& state;

    template <class... Args, class Self = Exec>
        requires(!HasWorkerState<Self>)
    auto operator()(Args&&... args) const
        noexcept(noexcept(std::declval<Self&>().process(std::forward<Args>(args)...)))
            -> decltype(std::declval<Self&>().process(std::forward<Args>(args)...)) {
        return exec.process(std::forward<Args>(args)...);
    }

    template <class... Args, HasWorkerState Self = Exec>
    auto operator()(Args&&... args) const
        -> decltype(std::declval<Self&>().process(state, std::forward<Args>(args)...)) {
        return exec.process(state, std::forward<Args>(args)...);
    }
};

template <class F>
struct ItemParameter<BoundExec<Call<F>>> : ItemParameter<F> {};

template <class F, class Argument, class C>
concept Takes = std::is_invocable_v<F&, Argument> || std::is_invocable_v<F&, Argument, C&>;

/// An item is moved into a function that can take it so, unless it must be kept for another attempt.
template <class F, class T, class C, bool Keep>
struct ArgumentFor {
    using Type = T&;
};

template <class F, class T, class C>
    requires Takes<F, T&&, C>
struct ArgumentFor<F, T, C, false> {
    using Type = T&&;
};

template <class F, class T, class C, bool Keep = false>
concept CanProcess = Takes<F, typename ArgumentFor<F, T, C, Keep>::Type, C>;

template <class F, class T, class C, bool Keep>
concept IgnoresContext = std::is_invocable_v<F&, typename ArgumentFor<F, T, C, Keep>::Type>;

template <class F, class Argument, class T, class C>
[[gnu::always_inline]] inline void note_call([[maybe_unused]] const T& item,
                                             [[maybe_unused]] const C& context) noexcept {
    if constexpr (std::is_rvalue_reference_v<Argument> && !Consumption::impossible<T>) {
        ContextAccess::notes(context).consumption.template before_call<F>(item);
    }
}

/// Calls `function(item)`, or else `function(item, context)`.
template <bool Keep, class F, class T, class C, class Argument = typename ArgumentFor<F, T, C, Keep>::Type>
    requires std::is_invocable_v<F&, Argument>
auto call_with_item(F& function, T& item, C& context) noexcept(std::is_nothrow_invocable_v<F&, Argument>)
    -> std::invoke_result_t<F&, Argument> {
    note_call<F, Argument>(item, context);
    return std::invoke(function, static_cast<Argument>(item));
}

template <bool Keep, class F, class T, class C, class Argument = typename ArgumentFor<F, T, C, Keep>::Type>
    requires(!std::is_invocable_v<F&, Argument>)
auto call_with_item(F& function, T& item, C& context) noexcept(std::is_nothrow_invocable_v<F&, Argument, C&>)
    -> std::invoke_result_t<F&, Argument, C&> {
    note_call<F, Argument>(item, context);
    return std::invoke(function, static_cast<Argument>(item), context);
}

template <class F, class T, class C, bool Keep = false>
using ReturnOf = decltype(call_with_item<Keep>(std::declval<F&>(), std::declval<T&>(), std::declval<C&>()));

} // namespace detail

/// Does the work: `process(item)` or `process(item, Context<T>&)`. What it returns comes back as the result,
/// and `void` makes the queue one-way. It runs unlocked, on many workers at once, and may block, throw and
/// call the queue.
///
/// If the policy declares a type `WorkerState`, each worker has one, value-initialised and destroyed on its
/// own thread, which `process` takes by reference before the item.
template <class Policy, class T>
concept ExecPolicy = detail::CanProcess<detail::BoundExec<Policy>, T, Context<T>>;

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
