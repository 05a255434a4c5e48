#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/container/entry.hpp>
#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/processor.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/concept.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/result.hpp>

#include <memory>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

template <class T>
inline constexpr bool is_on_error = false;

template <class Handler>
inline constexpr bool is_on_error<OnError<Handler>> = true;

/// The handler of an `OnError`, checked, with its type erased.
template <class T, class Handler>
[[nodiscard]] UniqueFunction<void(Failure<T>&)> error_handler(Handler handler) {
    static_assert(std::is_invocable_v<Handler&, Failure<T>&> || std::is_invocable_v<Handler&, Failure<T>&&>,
                  "queuemgr: the handler of OnError must take a qm::Failure<T>&");
    refuse_null(handler);
    return UniqueFunction<void(Failure<T>&)>([call = std::move(handler)](Failure<T>& failure) mutable {
        if constexpr (std::is_invocable_v<Handler&, Failure<T>&&>) {
            call(std::move(failure));
        } else if constexpr (std::is_invocable_v<Handler&, Failure<T>&>) {
            call(failure);
        }
    });
}

template <class Policy, class T>
struct CheckedContainer {
    static_assert(HasContainer<Policy>,
                  "queuemgr: a container policy needs a member `template <class Entry> struct Container`");
    using Type = Fifo;
};

template <HasContainer Policy, class T>
struct CheckedContainer<Policy, T> {
    using E = Entry<T, StampOf<Policy>>;
    using C = ContainerOf<Policy, E>;
    static_assert(HasPush<C, E>, "queuemgr: a container needs `void push(Entry&&)`");
    static_assert(HasPop<C, E>, "queuemgr: a container needs `Entry pop()`");
    static_assert(HasEmpty<C>, "queuemgr: a container needs `bool empty() const`");
    static_assert(HasSize<C>, "queuemgr: a container needs `std::size_t size() const`");
    using Type = std::conditional_t<EntryContainer<C, E>, Policy, Fifo>;
};

/// Stands in for a wrong Exec policy.
template <class T>
struct NoExec {
    template <class... Args>
    explicit NoExec(const Args&... /*args*/) {}
    static T&& process(T& item) noexcept { return std::move(item); }
};

template <class Exec, class T, bool Keep>
struct CheckedExec {
    static constexpr bool valid = Signature<T, Exec, Keep>::valid;
    static constexpr bool consumes = !valid && Signature<T, Exec, false>::valid;
    static_assert(valid || consumes || Batched<Exec>,
                  "queuemgr: an Exec policy needs `process(item)` or `process(item, qm::Context<T>&)`, and a "
                  "function must take the same arguments");
    static constexpr bool batch_of_bool = Batched<Exec> && std::is_same_v<T, bool>;
    static_assert(!batch_of_bool,
                  "queuemgr: Batch cannot make a span of bool; send a char or a struct instead");
    static_assert(valid || !Batched<Exec>,
                  "queuemgr: the function of a Batch must take a std::span<T>, and "
                  "optionally a qm::BatchContext<T>&, and return nothing or a std::vector");
    static_assert(!consumes, "queuemgr: under Retry the function must not consume its item, since it may be "
                             "needed again; take it by reference");
    using Type = std::conditional_t<valid && !batch_of_bool, Exec, NoExec<T>>;
};

/// Refuses options that the queue's policies give no meaning, and returns its bounds.
[[nodiscard, gnu::cold, gnu::noinline]] inline QueueLimits
check_options(const Options& options, bool one_way, bool has_keys, bool has_worker_state, bool weighs) {
    const QueueLimits limits = QueueLimits{.weighs = weighs}.with(options.capacity, options.max_outstanding);
    const auto refuse_if = [](bool wrong, const char* reason) { wrong ? refuse_argument({reason}) : void(); };
    const bool in_caller = options.overflow == Overflow::run_in_caller;
    refuse_if(options.overflow > Overflow::run_in_caller, "overflow is none of Overflow's values");
    refuse_if(options.overflow != Overflow::block && options.capacity == 0U &&
                  (options.max_outstanding != 0U || weighs),
              "overflow acts at capacity, which is 0; at max_outstanding or MaxWeight a send always waits");
    refuse_if(one_way && options.ordered, "ordered is true, but a one-way queue has no results to put "
                                          "in order; to run items in order, use Keyed");
    refuse_if(one_way && options.on_ready,
              "on_ready is set, but a one-way queue has no results; use OnError");
    refuse_if(in_caller && has_keys,
              "overflow is run_in_caller, which would run an item ahead of others with its key");
    refuse_if(in_caller && has_worker_state,
              "overflow is run_in_caller, but callers have no per-worker state");
    return limits;
}

template <class T, class ContainerP, class ThreadP, class BalanceP, class ExecP>
struct Assembly : Assembly<T, ContainerP, ThreadP, BalanceP, Observed<ExecP>> {};

/// Turns `QueueMgr`'s template parameters and constructor arguments into its state.
template <class T, class ContainerP, class ThreadP, class BalanceP, class ExecP, class... Os>
struct Assembly<T, ContainerP, ThreadP, BalanceP, Observed<ExecP, Os...>> {
    static_assert(std::is_object_v<T> && !std::is_const_v<T> && std::is_move_constructible_v<T>,
                  "queuemgr: an item must be a movable, non-const object; send a pointer to anything else");

    using Container = typename CheckedContainer<ContainerP, T>::Type;
    using Threads = typename CheckedThreads<ThreadP>::Type;
    using Balancer = typename CheckedBalancer<BalanceP>::Type;
    using Exec = typename CheckedExec<ExecP, T, Observers<Os...>::retries>::Type;
    using Call = Signature<T, Exec, Observers<Os...>::retries>;
    using Traits =
        QueueTraits<T, Container, typename Call::template Value<>, Observers<Os...>, Batched<Exec>>;
    using Setup = QueueSetup<Traits>;
    using State = QueueState<Traits>;

    /// An Exec policy that hides another has a state in any case, so it is asked about that one.
    template <class First = NoStamp, class... Rest>
    [[nodiscard]] static constexpr bool keeps_state() noexcept {
        if constexpr (requires { Exec::template keeps_state<std::decay_t<First>>; }) {
            return Exec::template keeps_state<std::decay_t<First>>;
        } else {
            return HasWorkerState<Exec>;
        }
    }

    template <class Arg>
    static constexpr bool is_policy =
        OneOf<Arg, ContainerP, ThreadP, BalanceP, ExecP, Os...> || is_on_error<std::remove_cvref_t<Arg>>;

    template <class... Args>
    [[nodiscard]] static auto make(Options&& options, Args&&... args) {
        std::shared_ptr<State> state;
        call_unseen([&] { state = assemble(options, std::forward<Args>(args)...); });
        return state;
    }

private:
    // NOLINTBEGIN(bugprone-use-after-move): each argument is picked once
    template <class... Args>
    [[nodiscard]] static auto assemble(Options& options, Args&&... args) {
        static_assert((0 + ... + int{is_on_error<std::remove_cvref_t<Args>>}) <= 1,
                      "queuemgr: OnError is given twice");
        static_assert(
            !Traits::batched || (!is_boxed<T> && !is_boxed<typename Traits::Value>),
            "queuemgr: Batch moves its items into a span, so they and their results need a noexcept move "
            "and at most 1 KiB; send a std::unique_ptr instead");
        const QueueLimits limits = check_options(options, Traits::one_way, Traits::Channel::tracks_running,
                                                 HasWorkerState<Exec>, Traits::weighs);
        const auto setup = std::make_shared<Setup>(
            options, [&] { return pick<Container>(std::forward<Args>(args)...); },
            [&] { return Observers<Os...>(pick<Os>(std::forward<Args>(args)...)...); });
        Placement placement = Placer<Threads, Balancer, keeps_state<Args...>()>::place(
            setup, options, std::forward<Args>(args)...);
        auto processor =
            std::make_unique<Processor<Traits, Exec>>([&] { return make_exec(std::forward<Args>(args)...); });
        if constexpr (Traits::batched) {
            setup->batch_limits = processor->exec().batch_limits();
        }
        if constexpr (!ignores_context<Args...>()) {
            setup->send_from_context = State::send_from_context;
        }
        setup->processor = std::move(processor);
        (set_handler(*setup, std::forward<Args>(args)), ...);
        options.max_threads = placement.limits.max;
        setup->observers.each(hook::Attached{options});
        setup->observers.each(hook::WeightLimit{setup->max_weight});
        setup->on_ready = std::move(options.on_ready);
        return State::make(std::move(placement), limits);
    }
    // NOLINTEND(bugprone-use-after-move)
    /// An Exec policy that hides its function's type takes a context in any case, so it is asked about the
    /// function.
    template <class First = NoStamp, class... Rest>
    [[nodiscard]] static constexpr bool ignores_context() noexcept {
        if constexpr (requires { Exec::template ignores_context<std::decay_t<First>>; }) {
            return Exec::template ignores_context<std::decay_t<First>>;
        } else {
            return Call::ignores_context;
        }
    }

    [[nodiscard]] static Exec make_exec() { return pick<Exec>(); }

    template <class First, class... Rest>
    [[nodiscard]] static Exec make_exec(First&& first, [[maybe_unused]] Rest&&... rest) {
        static_assert((is_policy<Rest> && ...),
                      "queuemgr: after the function and the options, each argument must "
                      "be OnError or one of the policies that the queue's type names");
        if constexpr (is_policy<First>) {
            return pick<Exec>(std::forward<First>(first), std::forward<Rest>(rest)...);
        } else {
            return Exec(std::forward<First>(first));
        }
    }

    template <class Arg>
    static void set_handler([[maybe_unused]] Setup& setup, [[maybe_unused]] Arg&& arg) {
        if constexpr (is_on_error<std::remove_cvref_t<Arg>>) {
            static_assert(Traits::one_way,
                          "queuemgr: OnError is for one-way queues, whose function returns void; "
                          "here a failure comes back as a result");
            setup.on_error = error_handler<T>(std::forward<Arg>(arg).handler);
        }
    }
};

} // namespace queuemgr::detail
