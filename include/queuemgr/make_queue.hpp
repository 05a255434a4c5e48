#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/policy/erased_exec.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/call.hpp>
#include <queuemgr/exec/function.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/exec/per_worker.hpp>
#include <queuemgr/queue_mgr.hpp>

#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {

/// Sorts policies of any kind into `QueueMgr`'s parameters. `void` marks a kind that has not been given.
template <class Container = void, class Threads = void, class Balancer = void, class... Os>
struct Sorted {
    template <class Given, class Default>
    using Or = std::conditional_t<std::is_void_v<Given>, Default, Given>;

    static constexpr bool retries = Observers<Os...>::retries;

    template <class T, class Exec>
    using Queue = QueueMgr<T, Or<Container, Fifo>, Or<Threads, JThreads>, Or<Balancer, OnDemand>,
                           std::conditional_t<sizeof...(Os) == 0, Exec, Observed<Exec, Os...>>>;

    template <class P>
    auto operator+(std::type_identity<P> /*policy*/) const {
        if constexpr (HasContainer<P>) {
            static_assert(std::is_void_v<Container>,
                          "queuemgr: a queue has one container, but two are given");
            return Sorted<P, Threads, Balancer, Os...>();
        } else if constexpr (ThreadPolicy<P>) {
            static_assert(std::is_void_v<Threads>,
                          "queuemgr: a queue has one thread policy, but two are given");
            return Sorted<Container, P, Balancer, Os...>();
        } else if constexpr (LoadBalancePolicy<P>) {
            static_assert(std::is_void_v<Balancer>, "queuemgr: a queue has one balancer, but two are given");
            return Sorted<Container, Threads, P, Os...>();
        } else if constexpr (Observer<P>) {
            return Sorted<Container, Threads, Balancer, Os..., P>();
        } else {
            static_assert(is_on_error<P> || OneOf<P, Batch<>, PerWorker<>>,
                          "queuemgr: this is not a policy. A container has `template <class Entry> struct "
                          "Container`, a thread policy `Handle start(qm::WorkerMain)`, a balancer `int "
                          "load_balance(const qm::Load&)`, and an observer a type `Stamp`");
            return *this;
        }
    }
};

template <class... Policies>
using Sort = decltype((Sorted<>() + ... + std::type_identity<std::remove_cvref_t<Policies>>()));

/// An Exec policy stands for itself; anything else is a function to call.
template <class F, class T>
using ExecFor = std::conditional_t<ExecPolicy<F, T> || Batched<F> || HasWorkerState<F>, F, Call<F>>;

/// The Exec policy of a `Queue`.
template <class In, class Out, bool Keep, class... Policies>
using QueueExec =
    std::conditional_t<OneOf<Batch<>, Policies...> || OneOf<PerWorker<>, Policies...>,
                       ErasedExec<In, Out, Keep, OneOf<Batch<>, Policies...>>, Function<In, Out, Keep>>;

} // namespace detail

/// A queue whose function's type is erased, so that it is easy to spell as a class member. `Out` is what the
/// function returns. `Policies` are the types of a container, thread policy, balancer or observers, in any
/// order, and `Batch<>` or `PerWorker<>` if the function is one.
template <class In, class Out = void, class... Policies>
using Queue = typename detail::Sort<Policies...>::template Queue<
    In, detail::QueueExec<In, Out, detail::Sort<Policies...>::retries, Policies...>>;

/// Makes a queue of `T`s, and deduces its policies. What `function` returns comes back; `void` makes the
/// queue one-way. `function` may also be an Exec policy. `policies` are policy objects and `OnError`, in any
/// order.
template <class T, class F, class... Policies>
[[nodiscard]] auto make_queue(F function, Options options, Policies&&... policies) {
    using Made = typename detail::Sort<Policies...>::template Queue<T, detail::ExecFor<F, T>>;
    return Made(std::move(function), std::move(options), std::forward<Policies>(policies)...);
}

/// The same with default options.
template <class T, class F, class... Policies>
    requires(!detail::OneOf<Options, Policies...>)
[[nodiscard]] auto make_queue(F function, Policies&&... policies) {
    return make_queue<T>(std::move(function), Options(), std::forward<Policies>(policies)...);
}

/// Does not compile, and says why.
template <class T, class F, class Policy, class... Policies>
[[nodiscard]] auto make_queue(F function, Policy&& policy, Options options, Policies&&... policies) {
    static_assert(sizeof(F) == 0,
                  "queuemgr: the options come straight after the function, before any policy");
    return make_queue<T>(std::move(function), std::move(options), std::forward<Policy>(policy),
                         std::forward<Policies>(policies)...);
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
