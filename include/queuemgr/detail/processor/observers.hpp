#pragma once

#include <queuemgr/detail/policy/hook_checks.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/units.hpp>

#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace queuemgr::detail {

struct Place;

template <class O>
struct StampFor {
    [[no_unique_address]] typename O::Stamp stamp{};
};

template <class O, class R>
concept Delivers = requires(O& o, R result) {
    o.deliver(std::move(result));
} || requires(O& o, typename O::Stamp& stamp, R result) { o.deliver(stamp, std::move(result)); };

/// One observer, and which of the hooks that shape a queue it has.
template <class O>
class ObserverHolder {
public:
    using Stamp = typename O::Stamp;

    static constexpr bool retries =
        requires(O& o, Stamp& stamp, const std::exception_ptr& error) { o.retry_after(stamp, error); };
    static constexpr bool ticks = requires(O& o, const Stats& stats) { o.tick(stats); };

    static constexpr bool hears_worker_stop = requires(O& o) { o.worker_stopped(std::size_t{}); };

    static constexpr bool hears_workers =
        hears_worker_stop || requires(O& o) { o.worker_started(std::size_t{}); };
    static constexpr bool hears_accept = requires(O& o, Stamp& stamp) { o.accepted(stamp); };
    static constexpr bool weighs = requires(O& o) { o.max_weight(); };
    static constexpr bool links_stages = requires { O::links_stages; };

    explicit ObserverHolder(O from) : observer(std::move(from)) { check_observer_hooks<O>(); }

    O observer;
};

/// Calls a hook on each of a queue's observers that has it. With no observers, all of this vanishes.
template <class... Os>
class Observers : ObserverHolder<Os>... {
public:
    struct Stamps : StampFor<Os>... {};

    static constexpr std::size_t count = sizeof...(Os);
    static constexpr bool retries = (ObserverHolder<Os>::retries || ...);
    static constexpr bool ticks = (ObserverHolder<Os>::ticks || ...);
    static constexpr bool hears_worker_stop = (ObserverHolder<Os>::hears_worker_stop || ...);
    static constexpr bool hears_workers = (ObserverHolder<Os>::hears_workers || ...);
    static constexpr bool hears_accept = (ObserverHolder<Os>::hears_accept || ...);
    static constexpr bool weighs = (ObserverHolder<Os>::weighs || ...);
    static constexpr bool links_stages = (ObserverHolder<Os>::links_stages || ...);
    static_assert((0 + ... + int{ObserverHolder<Os>::weighs}) <= 1, "queuemgr: MaxWeight is given twice");
    template <class R>
    static constexpr bool delivers = (Delivers<Os, R> || ...);

    explicit Observers(Os... observers) : ObserverHolder<Os>(std::move(observers))... {}

    /// Calls `hook(observer)` on those for which it is well-formed. Unlike the other hooks, it may throw.
    template <class Hook>
    void each([[maybe_unused]] Hook hook) {
        (call_if_valid(hook, ObserverHolder<Os>::observer), ...);
    }

    /// The same, but what one throws is reported.
    template <class Hook>
    void tell([[maybe_unused]] Reporter& reporter, [[maybe_unused]] Hook hook) noexcept {
        (reporter.guard(failed<Hook>, [&] { call_if_valid(hook, ObserverHolder<Os>::observer); }), ...);
    }

    /// The same for `hook(observer, stamp)`.
    template <class Hook>
    void tell([[maybe_unused]] Reporter& reporter, [[maybe_unused]] Stamps& stamps,
              [[maybe_unused]] Hook hook) noexcept {
        (reporter.guard(failed<Hook>,
                        [&] {
                            call_if_valid(hook, ObserverHolder<Os>::observer,
                                          static_cast<StampFor<Os>&>(stamps).stamp);
                        }),
         ...);
    }

private:
    template <class Hook>
    static constexpr Topic failed{"an observer failed", requires {Hook::runs_locked;
}
}; // namespace queuemgr::detail

template <class Hook, class... Args>
static void call_if_valid([[maybe_unused]] Hook& hook, [[maybe_unused]] Args&... args) {
    if constexpr (requires { hook(args...); }) {
        hook(args...);
    }
}
}
;

/// The hooks, as function objects that are well-formed only for an observer that has them.
namespace hook {

struct Attached {
    const Options& options;
    template <class O>
    auto operator()(O& observer) const -> decltype(observer.attached(options)) {
        return observer.attached(options);
    }
};

struct WeightLimit {
    std::size_t& limit;
    template <class O>
    auto operator()(O& observer) const -> decltype(void(observer.max_weight())) {
        limit = observer.max_weight();
    }
};

template <class T>
struct Weigh {
    const T& item;
    std::size_t& weight;
    template <class O>
    auto operator()(O& observer) const -> decltype(void(observer.max_weight())) {
        weight = observer.weight(item);
    }
};

struct Accepted {
    static constexpr bool runs_locked = true;
    template <class O, class Stamp>
    auto operator()(O& observer, Stamp& stamp) const -> decltype(observer.accepted(stamp)) {
        return observer.accepted(stamp);
    }
};

struct Started {
    std::size_t worker;
    template <class O, class Stamp>
    auto operator()(O& observer, Stamp& stamp) const -> decltype(observer.started(stamp, worker)) {
        return observer.started(stamp, worker);
    }
};

struct Finished {
    std::size_t worker;
    template <class O, class Stamp>
    auto operator()(O& observer, Stamp& stamp) const -> decltype(observer.finished(stamp, worker)) {
        return observer.finished(stamp, worker);
    }
};

struct RetryAfter {
    const std::exception_ptr& error;
    std::optional<Duration>& pause;
    template <class O, class Stamp>
    auto operator()(O& observer, Stamp& stamp) const -> decltype(void(observer.retry_after(stamp, error))) {
        if (!pause) {
            pause = observer.retry_after(stamp, error);
        }
    }
};

struct Settled {
    Outcome outcome;
    std::size_t worker;
    template <class O, class Stamp>
    auto operator()(O& observer, Stamp& stamp) const -> decltype(observer.settled(stamp, outcome, worker)) {
        return observer.settled(stamp, outcome, worker);
    }
};

template <class R>
struct Deliver {
    R& result;
    template <Delivers<R> O, class Stamp>
    void operator()(O& observer, [[maybe_unused]] Stamp& stamp) const {
        if constexpr (requires { observer.deliver(stamp, std::move(result)); }) {
            observer.deliver(stamp, std::move(result));
        } else {
            observer.deliver(std::move(result));
        }
    }
};

struct Withdrawn {
    template <class O, class Stamp>
    auto operator()(O& observer, Stamp& stamp) const -> decltype(observer.withdrawn(stamp)) {
        return observer.withdrawn(stamp);
    }
};

struct WorkerStarted {
    std::size_t worker;
    template <class O>
    auto operator()(O& observer) const -> decltype(observer.worker_started(worker)) {
        return observer.worker_started(worker);
    }
};

struct WorkerStopped {
    std::size_t worker;
    template <class O>
    auto operator()(O& observer) const -> decltype(observer.worker_stopped(worker)) {
        return observer.worker_stopped(worker);
    }
};

/// For a pipeline's links: a worker has taken entries.
struct Took {
    template <class O>
    auto operator()(O& observer) const -> decltype(observer.took(*this)) {
        return observer.took(*this);
    }
};

/// For a pipeline's links: a shorter way to `deliver` a value, from the place where it was made.
template <class Value>
struct PassOn {
    Held<Value>& value;
    Place& from;

    template <class O, class Stamp>
    void operator()(O& observer, Stamp& stamp) const noexcept {
        observer.pass_on(stamp, value, &from);
    }
};

/// For a pipeline's links: the queue may have finished its items.
struct RanDry {
    template <class O>
    auto operator()(O& observer) const -> decltype(observer.ran_dry(*this)) {
        return observer.ran_dry(*this);
    }
};

/// For a pipeline's links and the executor: see `Source::trim`.
struct Trim {
    bool for_good = false; ///< The queue's owner has gone.

    template <class O>
    auto operator()(O& observer) const -> decltype(observer.trim(*this)) {
        return observer.trim(*this);
    }
};

/// Finds the shortest period that is not zero.
struct Period {
    static constexpr bool runs_locked = true;
    Nanoseconds& shortest;
    template <class O>
    auto operator()(O& observer) const -> decltype(void(observer.period())) {
        const Nanoseconds period = Duration(observer.period()).get();
        if (period > Nanoseconds::zero() && (shortest == Nanoseconds::zero() || period < shortest)) {
            shortest = period;
        }
    }
};

struct Tick {
    const Stats& stats;
    template <class O>
    auto operator()(O& observer) const -> decltype(observer.tick(stats)) {
        return observer.tick(stats);
    }
};

} // namespace hook

} // namespace queuemgr::detail
