#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/container/entry.hpp>
#include <queuemgr/container/fifo.hpp>
#include <queuemgr/context.hpp>
#include <queuemgr/detail/channel/batcher.hpp>
#include <queuemgr/detail/channel/channel.hpp>
#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/consumption.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/concept.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/result.hpp>

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// What `process` is called with, and what one item's result holds.
template <class T, class Exec, bool Keep>
struct Signature {
    static constexpr bool valid = CanProcess<BoundExec<Exec>, T, Context<T>, Keep>;
    static constexpr bool ignores_context = IgnoresContext<BoundExec<Exec>, T, Context<T>, Keep>;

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
    static constexpr bool ignores_context =
        IgnoresContext<BoundExec<Exec>, std::span<T>, BatchContext<T>, false>;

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

template <class Stamps>
struct WithWeight : Stamps {
    std::size_t weight = 0;
};

template <bool Wanted, template <class> class With, class Stamps>
using StampsIf = std::conditional_t<Wanted, With<Stamps>, Stamps>;

/// The types that follow from a queue's item, container, value and observers. They do not depend on its
/// function, so all queues that differ only in that share all their code but the `Processor`.
template <class T, class ContainerPolicyT, class ValueT, class ObserversT, bool Batched>
struct QueueTraits {
    using Item = T;
    using Value = ValueT;
    using Result = queuemgr::Result<T, Value>;
    using ContainerPolicy = ContainerPolicyT;
    using Observers = ObserversT;

    static constexpr bool batched = Batched;
    static constexpr bool retries = Observers::retries;
    static constexpr bool weighs = Observers::weighs;
    /// It is in a pipeline, which can be cancelled.
    static constexpr bool is_stage = Observers::links_stages;
    /// Its items may run in `Places`: no policy of it needs to see each one wait, or each worker come and go.
    static constexpr bool may_have_places =
        is_stage && !Batched && !weighs && !Observers::hears_workers && std::is_same_v<ContainerPolicy, Fifo>;
    /// Its link to the next stage is its only observer.
    static constexpr bool only_links = is_stage && Observers::count == 1;
    /// An observer takes all results.
    static constexpr bool delivers = Observers::template delivers<Result>;
    /// Results wait to be received.
    static constexpr bool two_way = !std::is_void_v<Value> && !delivers;
    /// A success leaves nothing to pass on.
    static constexpr bool one_way = std::is_void_v<Value> && !delivers;

    /// Out of a `Fifo` it is the oldest that leaves, so its entries need not remember when they came.
    using Stamps =
        StampsIf<Batched && !std::is_same_v<ContainerPolicy, Fifo>, WithArrival,
                 StampsIf<retries, WithLastError, StampsIf<weighs, WithWeight, typename Observers::Stamps>>>;
    using Entry = queuemgr::Entry<T, StampOf<ContainerPolicy>, Stamps>;
    using Channel = detail::Channel<Entry, ContainerPolicy, Batched>;
};

/// A worker's place in a queue. Its worker alone writes the fields.
struct QueueSlot : WorkerSlot {
    CallNotes notes;
    bool passes_on = false; ///< It is a `Place` whose item has succeeded, and that may carry a result on.
    void* loop = nullptr;   ///< The worker's `ItemLoop`, for an item that helps with others.
    /// That of the item in hand, on an ordered queue. It is only compared. Sequentially consistent, to pair
    /// with `Output::throttled_`.
    sync::Atomic<const void*> reservation{nullptr};
};

template <class Traits>
class QueueState;

/// A `Processor`, whatever its Exec policy.
template <class Traits>
struct AnyProcessor {
    virtual ~AnyProcessor() = default;

    /// Takes and processes the queue's items; or if `only` is not null, that entry alone.
    virtual void serve(QueueState<Traits>& queue, QueueSlot& slot,
                       std::optional<typename Traits::Entry>* only) noexcept = 0;
    [[nodiscard]] virtual std::unique_ptr<WorkerSlot> new_slot() = 0;
    /// A `Place`, or null unless `Traits::may_have_places`.
    [[nodiscard]] virtual std::unique_ptr<WorkerSlot> new_place(QueueState<Traits>& queue) = 0;
    /// An Exec policy may have its own way back for a failure, such as the item's future.
    [[nodiscard]] virtual bool reclaim(typename Traits::Result& failure) noexcept = 0;
    virtual void trim(hook::Trim why) noexcept = 0;
};

/// What a queue is made with and never changes, as far as that does not depend on its types.
struct QueueSettings : SourceSetup, ChannelSettings {
    /// It takes `on_report` from `options`.
    [[gnu::cold, gnu::noinline]] explicit QueueSettings(Options& options)
        : SourceSetup{{options.name, std::move(options.on_report)}},
          ChannelSettings{options.overflow},
          ordered(options.ordered) {}
    [[gnu::cold, gnu::noinline]] ~QueueSettings() = default;

    std::function<void()> on_ready;
    bool ordered;
    std::size_t max_weight = 0;
    bool retries_in_order =
        false; ///< For a pipeline: a lone worker waits out a retry's pause, so that no item overtakes.
};

/// The rest.
template <class Traits>
struct QueueSetup : QueueSettings {
    /// The policies are made in place, so they need not be movable.
    template <class MakeContainer, class MakeObservers>
    QueueSetup(Options& options, MakeContainer make_container, MakeObservers make_observers)
        : QueueSettings(options), container(make_container()), observers(make_observers()) {
        retries = Traits::retries;
    }

    typename Traits::ContainerPolicy container;
    std::unique_ptr<AnyProcessor<Traits>> processor;
    typename Traits::Observers observers;
    UniqueFunction<void(Failure<typename Traits::Item>&)> on_error;
    typename SendTarget<typename Traits::Item>::Send send_from_context = nullptr;
};

} // namespace queuemgr::detail
