#pragma once

// Turns a thread policy and a balancer into a scheduler.

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/detail/platform/usable_cpus.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/scheduler/dispatch.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/scheduler/thread_registry.hpp>
#include <queuemgr/detail/scheduler/waitable.hpp>
#include <queuemgr/detail/scheduler/worker_loop.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/units.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

template <class Threads, LoadBalancePolicy Balancer>
class SchedulerPolicies final : public SchedulerSetup {
public:
    /// A policy that is not among `args` is made in place, so it need not be movable.
    template <class... Args>
    explicit SchedulerPolicies(std::shared_ptr<Reporter> own_reporter, Args&&... args)
        : threads_(pick<Threads>(std::forward<Args>(args)...)),
          balancer_(pick<Balancer>(std::forward<Args>(args)...)) { // NOLINT(*-use-after-move): picked once
        reporter = std::move(own_reporter);
        balancer_ticks = requires { balancer_.period(); };
        balancer_is_default = std::is_same_v<Balancer, OnDemand>;
    }

    std::unique_ptr<Thread> new_thread() override {
        if constexpr (std::is_same_v<Threads, std::shared_ptr<SchedulerSetup>>) {
            return threads_->new_thread(); // Those of another scheduler.
        } else {
            return std::unique_ptr<Thread>(new PolicyThread<Threads>(threads_));
        }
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

    Sample sample([[maybe_unused]] ThreadRegistry& threads,
                  [[maybe_unused]] std::uint64_t completed) override {
        if constexpr (requires { balancer_.period(); }) {
            return {now().time_since_epoch(), completed, threads.cpu_time(), threads.runnable_share()};
        } else {
            return {};
        }
    }

private:
    Threads threads_;
    Balancer balancer_;
};

/// For a source with a scheduler of its own.
[[nodiscard, gnu::cold, gnu::noinline]] inline Placement
place_dedicated(std::shared_ptr<SourceSetup> source, std::shared_ptr<SchedulerSetup> setup,
                const Options& options) {
    const ThreadLimits limits = ThreadLimits::of(options, setup.get());
    std::shared_ptr<Scheduler> scheduler = Scheduler::make_dedicated(std::move(setup), limits);
    TimerFallback* const fallback = scheduler.get();
    return {std::move(source), std::move(scheduler), fallback, limits};
}

/// Decides where a source runs. `args` may hold its policy objects. `KeepsState` says that its workers have
/// state of their own. <queuemgr/scheduler.hpp> has the case of `Shared`.
template <class Threads, class Balancer, bool KeepsState>
struct Placer {
    template <class... Args>
    [[nodiscard]] static Placement place(const std::shared_ptr<SourceSetup>& source, const Options& options,
                                         Args&&... args) {
        return place_dedicated(
            source,
            std::make_shared<SchedulerPolicies<Threads, Balancer>>(
                std::shared_ptr<Reporter>(source, &source->reporter), std::forward<Args>(args)...),
            options);
    }
};

} // namespace queuemgr::detail
