#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/container/entry.hpp>
#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/queue/batcher.hpp>
#include <queuemgr/detail/queue/observers.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/concept.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/result.hpp>

#include <exception>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

namespace queuemgr::detail {

/// What `process` is called with, and what one item's result holds.
template <class T, class Exec, bool Keep>
struct Signature {
    static constexpr bool valid = CanProcess<BoundExec<Exec>, T, Context<T>, Keep>;

    template <class Self = Exec>
    using Value = std::remove_cvref_t<ReturnOf<BoundExec<Self>, T, Context<T>, Keep>>;
};

template <class Returned>
struct ElementOf {
    using Type = typename Returned::value_type;
};

template <>
struct ElementOf<void> {
    using Type = void;
};

/// Whether a batch's function returns nothing, or a result for each item.
template <class Returned>
concept BatchOutput =
    std::is_void_v<Returned> || std::is_same_v<Returned, std::vector<typename Returned::value_type>>;

template <class T, Batched Exec, bool Keep>
struct Signature<T, Exec, Keep> {
    static constexpr bool valid =
        requires { requires BatchOutput<ReturnOf<BoundExec<Exec>, std::span<T>, BatchContext<T>>>; };

    template <class Self = Exec>
    using Value = typename ElementOf<ReturnOf<BoundExec<Self>, std::span<T>, BatchContext<T>>>::Type;
};

/// The queue's own data in an entry, which it stores with the observers' stamps.
template <class Stamps>
struct WithArrival : Stamps {
    Batcher::Group* arrival = nullptr; ///< Valid while the entry is in the container.
};

template <class Stamps>
struct WithLastError : Stamps {
    std::exception_ptr last_error; ///< That of the latest attempt, if there has been one.
};

template <bool Wanted, template <class> class With, class Stamps>
using StampsIf = std::conditional_t<Wanted, With<Stamps>, Stamps>;

/// What a queue is made with and never changes, and the types that follow from it. Each part of the queue is
/// a template over this one type.
template <class T, class ContainerPolicyT, class ExecT, class ObserversT>
struct QueueSetup {
    using Item = T;
    using ContainerPolicy = ContainerPolicyT;
    using Exec = ExecT;
    using Stamp = StampOf<ContainerPolicy>;
    /// Out of a `Fifo` it is the oldest that leaves, so its entries need not remember when they came.
    static constexpr bool stamps_arrivals = Batched<Exec> && !std::is_same_v<ContainerPolicy, Fifo>;
    using ObserverStamps =
        StampsIf<stamps_arrivals, WithArrival,
                 StampsIf<ObserversT::retries, WithLastError, typename ObserversT::Stamps>>;
    using Entry = queuemgr::Entry<T, Stamp, ObserverStamps>;

    static constexpr bool batched = Batched<Exec>;
    static constexpr bool retries = ObserversT::retries;
    static constexpr bool ticks = ObserversT::ticks;

    using Value = typename Signature<T, Exec, retries>::template Value<>;
    using Result = queuemgr::Result<T, Value>;

    /// An observer takes all results.
    static constexpr bool delivers = ObserversT::template delivers<Result>;
    /// Results wait to be received.
    static constexpr bool two_way = !std::is_void_v<Value> && !delivers;
    /// A success leaves nothing to pass on.
    static constexpr bool one_way = std::is_void_v<Value> && !delivers;

    ContainerPolicy container;
    Exec exec;
    ObserversT observers;
    UniqueFunction<void(Failure<T>&)> on_error;
    std::function<void()> on_ready;
    Overflow overflow;
    bool ordered;

    // A pipeline sets these before the queue is used.
    bool retries_in_order = false; ///< A lone worker sits out a retry's pause, so that no item overtakes.
    bool flushes_when_closed = true;
};

} // namespace queuemgr::detail
