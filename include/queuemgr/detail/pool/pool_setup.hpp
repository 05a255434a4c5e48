#pragma once

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/platform/thread_origin.hpp>
#include <queuemgr/detail/platform/usable_cpus.hpp>
#include <queuemgr/detail/pool/roster.hpp>
#include <queuemgr/detail/queue/arguments.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/thread/concept.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

namespace queuemgr::detail {

class ThreadContext;

/// What a pool is made with and never changes. The thread and balance policies hide behind virtual functions,
/// which are off the path of an item, so that the engine is compiled once for all queues.
struct PoolSetup {
    virtual ~PoolSetup() = default;

    [[nodiscard]] virtual std::unique_ptr<Thread> new_thread() = 0;

    // The balancer's hooks, with their defaults filled in.
    [[nodiscard]] virtual int load_balance(const Load& load) = 0;
    [[nodiscard]] virtual std::size_t threshold(const Load& load) = 0;
    [[nodiscard]] virtual Nanoseconds period() = 0;
    [[nodiscard]] virtual std::size_t default_max_threads() = 0;
    [[nodiscard]] virtual std::size_t min_threads(std::size_t max_threads) = 0;

    std::string name;

    platform::ThreadOrigin origin;
    bool balancer_ticks = false; ///< It has a `period`.
    /// Under hidden visibility each shared library has its own slot. A pool keeps to its maker's.
    ThreadContext*& (*thread_slot)() noexcept = &sync::per_thread<ThreadContext*>;
};

template <ThreadPolicy Threads, LoadBalancePolicy Balancer>
class PoolPolicies final : public PoolSetup {
public:
    /// A policy that is not among `args` is made in place, so it need not be movable.
    template <class... Args>
    explicit PoolPolicies(const std::string& pool_name, Args&&... args)
        : threads_(pick<Threads>(std::forward<Args>(args)...)),
          balancer_(pick<Balancer>(std::forward<Args>(args)...)) { // NOLINT(*-use-after-move): picked once
        name = pool_name;
        balancer_ticks = requires { balancer_.period(); };
    }

    std::unique_ptr<Thread> new_thread() override {
        return std::unique_ptr<Thread>(new PolicyThread<Threads>(threads_));
    }

    int load_balance(const Load& load) override { return balancer_.load_balance(load); }

    std::size_t threshold(const Load& load) override {
        if constexpr (requires { balancer_.threshold(load); }) {
            return balancer_.threshold(load);
        } else {
            return 0;
        }
    }

    Nanoseconds period() override {
        if constexpr (requires { balancer_.period(); }) {
            return Duration(balancer_.period()).get();
        } else {
            return {};
        }
    }

    std::size_t default_max_threads() override {
        if constexpr (requires { balancer_.default_max_threads(); }) {
            return balancer_.default_max_threads();
        } else {
            return platform::usable_cpus();
        }
    }

    std::size_t min_threads(std::size_t max_threads) override {
        if constexpr (requires { balancer_.min_threads(max_threads); }) {
            return balancer_.min_threads(max_threads);
        } else {
            return 0;
        }
    }

private:
    Threads threads_;
    Balancer balancer_;
};

/// A pool's limits, checked.
struct ThreadLimits {
    std::size_t asked_min = 0; ///< As the user gave it.
    std::size_t min = 0;       ///< As the balancer may have raised it.
    std::size_t max = 1;
    Nanoseconds idle_timeout = Nanoseconds::max();

    [[nodiscard]] static ThreadLimits of(const Options& options, PoolSetup& setup) {
        ThreadLimits defaults;
        if (!options.max_threads.given()) {
            defaults.max =
                std::max(setup.default_max_threads(), options.min_threads.checked("min_threads", 0));
        }
        return defaults.with({options.min_threads, options.max_threads, options.idle_timeout}, setup);
    }

    [[nodiscard]] ThreadLimits with(const Limits& changes, PoolSetup& setup) const {
        ThreadLimits next = *this;
        next.asked_min = changes.min_threads.checked("min_threads", asked_min);
        next.max = changes.max_threads.checked("max_threads", max);
        if (next.max == 0) {
            raise(std::invalid_argument("queuemgr: max_threads is 0, but must be at least 1"));
        }
        if (next.asked_min > next.max) {
            raise(std::invalid_argument("queuemgr: min_threads is " + std::to_string(next.asked_min) +
                                        ", but must not exceed max_threads, which is " +
                                        std::to_string(next.max)));
        }
        next.min = std::clamp(setup.min_threads(next.max), next.asked_min, next.max);
        if (next.min == static_cast<std::size_t>(-1)) {
            raise(std::invalid_argument("queuemgr: min_threads, or max_threads under Fixed, is " +
                                        std::to_string(next.min) + ", but must not be unlimited"));
        }
        if (changes.idle_timeout) {
            next.idle_timeout =
                *changes.idle_timeout == Duration() ? Nanoseconds::max() : changes.idle_timeout->get();
        }
        return next;
    }
};

} // namespace queuemgr::detail
