#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/queue/plain_source.hpp>
#include <queuemgr/detail/scheduler/owner.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/thread/jthreads.hpp>
#include <queuemgr/units.hpp>

#include <concepts>
#include <memory>
#include <utility>

namespace queuemgr {

namespace detail {

template <class S>
concept HasTake = requires(S source) { source.take().has_value(); };

template <class S>
concept HasProcess = requires(S source, decltype(source.take()) item) { source.process(*item); };

template <class S>
concept HasGiveBack = requires(S source) { source.give_back(*source.take()); } ||
                      requires(S source, decltype(source.take()) item) { source.give_back(*item); };

} // namespace detail

/// Where a `ThreadPool` gets its work: `std::optional<Item> take()`, `process(Item&)` and `give_back(Item)`.
///
/// `process` runs unlocked, on many workers at once. The others run under one lock, so the source needs none
/// of its own; they must not call the pool. Each item that is taken is given back, even if `process` throws
/// or the pool has detached. An optional `detached()` runs, under that lock, when the pool's owner goes.
template <class S>
concept WorkSource = detail::HasTake<S> && detail::HasProcess<S> && detail::HasGiveBack<S>;

/// curl's thread pool: elastic workers over a source that the user provides. It takes only after `signal`, at
/// a worker's start and after an item. The pool owns the source, unless `Source` is a reference.
///
/// The destructor drains: it goes on until the source is empty, if any worker is taking from it.
template <class Source, class Threads = JThreads, class Balancer = OnDemand>
class ThreadPool {
    static_assert(detail::HasTake<Source>, "queuemgr: a source needs `std::optional<Item> take()`");
    static_assert(!detail::HasTake<Source> || detail::HasProcess<Source>,
                  "queuemgr: a source needs `void process(Item&)`");
    static_assert(!detail::HasTake<Source> || detail::HasGiveBack<Source>,
                  "queuemgr: a source needs `void give_back(Item)`");

public:
    /// Of `options` it takes `name`, `min_threads`, `max_threads`, `idle_timeout` and `on_report`. `policies`
    /// are policy objects, in any order. Throws as `QueueMgr`'s constructor does.
    template <class... Policies>
    explicit ThreadPool(Source source, const Options& options, Policies&&... policies)
        : state_(make(std::forward<Source>(source), options, std::forward<Policies>(policies)...)) {
        state_->signal(state_->stats().threads);
    }

    /// The same with default options.
    template <class... Policies>
        requires(!detail::OneOf<Options, Policies...>)
    explicit ThreadPool(Source source, Policies&&... policies)
        : ThreadPool(std::forward<Source>(source), Options(), std::forward<Policies>(policies)...) {}

    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool() = default;

    /// Tells the pool that the source has this many more items, and wakes or starts up to as many workers.
    /// After `shutdown` it does nothing.
    void signal(Count items = 1) { state_->signal(items.checked("items", 1)); }

    /// Calls `change(source)` under the source's lock, and returns what it returns. `signal` afterwards.
    template <std::invocable<Source&> Change>
    decltype(auto) update(Change change) {
        return state_->update(change);
    }

    /// Waits until no worker has or looks for an item. It then rethrows the first exception that the source
    /// has thrown since the last call. Throws `Deadlock` on the pool's own worker.
    void wait() { state_->wait_until_finished(detail::never); }

    /// The same, but returns false if that takes longer than `time`.
    [[nodiscard]] bool wait_for(Duration time) {
        return state_->wait_until_finished(detail::deadline_in(time.get()));
    }

    /// As `QueueMgr::resize`, for the limits on threads.
    void resize(const Limits& limits) {
        detail::refuse_queue_options("ThreadPool", limits);
        state_->resize(limits);
    }

    /// `drain` finishes what was signalled, and joins. `discard` stops taking, and joins. `detach` stops
    /// taking, and returns at once. It may be repeated.
    void shutdown(Shutdown mode = Shutdown::drain) { state_->shutdown(mode); }

    /// `pending` counts the signals that no worker has yet answered.
    [[nodiscard]] Stats stats() const { return state_->stats(); }

private:
    using State = detail::PlainSource<Source>;
    using CheckedThreads = typename detail::CheckedThreads<Threads>::Type;
    using CheckedBalancer = typename detail::CheckedBalancer<Balancer>::Type;

    template <class... Policies>
    [[nodiscard]] static std::shared_ptr<State> make(Source source, const Options& options,
                                                     Policies&&... policies) {
        static_assert(
            (detail::OneOf<Policies, Threads, Balancer> && ...),
            "queuemgr: after the options, each argument must be a policy that the pool's type names");
        detail::refuse_queue_options("ThreadPool", options);
        const auto setup = std::make_shared<typename State::Setup>(options, std::forward<Source>(source));
        std::shared_ptr<State> state;
        detail::call_unseen([&] {
            state = std::make_shared<State>(detail::Placer<CheckedThreads, CheckedBalancer, false>::place(
                setup, options, std::forward<Policies>(policies)...));
        });
        return state;
    }

    detail::Owner<State> state_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
