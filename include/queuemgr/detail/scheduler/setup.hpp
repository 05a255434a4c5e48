#pragma once

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/platform/thread_origin.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace queuemgr::detail {

class ThreadRegistry;

/// What a scheduler is made with and never changes. The thread and balance policies hide behind virtual
/// functions, which are off the path of an item, so that the scheduler is compiled once for all queues.
struct SchedulerSetup {
    virtual ~SchedulerSetup() = default;

    [[nodiscard]] virtual std::unique_ptr<Thread> new_thread() = 0;

    // The balancer's hooks, with their defaults filled in.
    [[nodiscard]] virtual int load_balance(const Load& load) = 0;
    [[nodiscard]] virtual std::size_t threshold(const Load& load) = 0;
    [[nodiscard]] virtual Nanoseconds period() = 0;
    [[nodiscard]] virtual std::size_t default_max_threads() = 0;
    [[nodiscard]] virtual std::size_t min_threads(std::size_t max_threads) = 0;

    /// Only a balancer with ticks is given one, so no other needs the code.
    [[nodiscard]] virtual Sample sample(ThreadRegistry& threads, std::uint64_t completed) = 0;

    std::shared_ptr<Reporter> reporter; ///< It has the name.
    platform::ThreadOrigin origin;
    bool balancer_ticks = false;      ///< It has a `period`.
    bool balancer_is_default = false; ///< Then its answer at the limit is known.
};

/// The limits on threads of a scheduler or a source, checked.
struct ThreadLimits {
    std::size_t asked_min = 0; ///< As the user gave it.
    std::size_t min = 0;       ///< As the balancer may have raised it.
    std::size_t max = 1;
    Nanoseconds idle_timeout = Nanoseconds::max();

    /// `balancer` is null for a source on a shared scheduler. `default_max` counts only then.
    [[nodiscard, gnu::cold, gnu::noinline]] static ThreadLimits
    of(const Options& options, SchedulerSetup* balancer, std::size_t default_max = 0) {
        ThreadLimits defaults;
        if (!options.max_threads.given()) {
            defaults.max = std::max(balancer != nullptr ? balancer->default_max_threads() : default_max,
                                    options.min_threads.checked("min_threads", 0));
        }
        return defaults.with({options.min_threads, options.max_threads, options.idle_timeout}, balancer);
    }

    [[nodiscard, gnu::cold, gnu::noinline]] ThreadLimits with(const Limits& changes,
                                                              SchedulerSetup* balancer) const {
        ThreadLimits next = *this;
        next.asked_min = changes.min_threads.checked("min_threads", asked_min);
        next.max = changes.max_threads.checked("max_threads", max);
        if (next.max == 0) {
            refuse_argument({"max_threads is 0, but must be at least 1"});
        }
        if (next.asked_min > next.max) {
            refuse_argument({"min_threads is ", Decimal(next.asked_min),
                             ", but must not exceed max_threads, which is ", Decimal(next.max)});
        }
        next.min =
            std::clamp(balancer != nullptr ? balancer->min_threads(next.max) : 0, next.asked_min, next.max);
        if (next.min == static_cast<std::size_t>(-1)) {
            refuse_argument({"min_threads, or max_threads under Fixed, is ", Decimal(next.min),
                             ", but must not be unlimited"});
        }
        if (changes.idle_timeout) {
            next.idle_timeout =
                *changes.idle_timeout == Duration() ? Nanoseconds::max() : changes.idle_timeout->get();
        }
        return next;
    }
};

/// For what has threads and no queue.
inline void refuse_queue_options(const char* what, bool given) {
    if (given) {
        refuse_argument(
            {"a ", what,
             " has no queue, so capacity, max_outstanding, overflow, ordered and on_ready do not apply"});
    }
}

inline void refuse_queue_options(const char* what, const Limits& limits) {
    refuse_queue_options(what, limits.capacity != 0U || limits.max_outstanding != 0U);
}

inline void refuse_queue_options(const char* what, const Options& options) {
    refuse_queue_options(what, options.capacity != 0U || options.max_outstanding != 0U ||
                                   options.overflow != Overflow::block || options.ordered ||
                                   options.on_ready);
}

} // namespace queuemgr::detail
