#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/detail/platform/usable_cpus.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/scheduler/owner.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/shared_scheduler.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/thread/concept.hpp>
#include <queuemgr/thread/jthreads.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr {

class Scheduler;

namespace detail {
[[nodiscard]] inline queuemgr::Scheduler process_scheduler();
} // namespace detail

/// Workers that many queues and executors share: give each `Shared{scheduler}`. It aims at `max_threads`
/// running workers, by default one per usable CPU, and adds more while workers are blocked.
///
/// It is a handle: copies name the same workers, which end when the last copy and the last of their queues
/// have gone.
class Scheduler {
public:
    /// Of `options` it takes `name`, `min_threads`, `max_threads`, `idle_timeout` and `on_report`. `policies`
    /// are a thread policy and a balancer, each optional, in any order. Throws as the constructor of
    /// `QueueMgr` does.
    template <class... Policies>
    explicit Scheduler(const Options& options, Policies&&... policies) {
        using Threads =
            detail::FirstOr<JThreads, std::conditional_t<detail::StartsThreads<std::remove_cvref_t<Policies>>,
                                                         Policies, void>...>;
        using Balancer =
            detail::FirstOr<OnDemand, std::conditional_t<LoadBalancePolicy<std::remove_cvref_t<Policies>>,
                                                         Policies, void>...>;
        static_assert((detail::OneOf<Policies, Threads, Balancer> && ...),
                      "queuemgr: after the options, a Scheduler takes one thread policy that starts threads, "
                      "and one balancer");
        detail::refuse_queue_options("Scheduler", options);
        detail::call_unseen([&] {
            const std::shared_ptr<detail::SchedulerSetup> setup = std::make_shared<
                detail::SchedulerPolicies<Threads, typename detail::CheckedBalancer<Balancer>::Type>>(
                std::make_shared<detail::Reporter>(options.name, options.on_report),
                std::forward<Policies>(policies)...);
            const detail::ThreadLimits limits = detail::ThreadLimits::of(options, setup.get());
            handle_ = std::make_shared<Handle>(std::make_shared<detail::SharedScheduler>(
                setup, limits, std::max(limits.max, detail::platform::usable_cpus())));
        });
    }

    /// The same with default options.
    Scheduler() : Scheduler(Options()) {}

    // It has no move, so that no handle is ever empty.
    Scheduler(const Scheduler&) = default;
    Scheduler& operator=(const Scheduler&) = default;
    ~Scheduler() = default;

    /// `threads`, `busy`, `pending` and the totals of threads. Each queue counts the outcomes of its own
    /// items.
    [[nodiscard]] Stats stats() const { return handle_->owner->stats(); }

    /// How many workers it aims to keep running.
    [[nodiscard]] std::size_t max_threads() const { return handle_->owner->max_threads(); }

private:
    template <class, class, bool>
    friend struct detail::Placer;
    friend Scheduler detail::process_scheduler();

    struct Handle final : detail::SchedulerHandle {
        explicit Handle(std::shared_ptr<detail::SharedScheduler> state) : owner(std::move(state)) {}
        std::shared_ptr<detail::Scheduler> scheduler() override { return owner->shared_from_this(); }

        detail::Owner<detail::SharedScheduler> owner;
    };

    std::shared_ptr<Handle> handle_;
};

/// The thread policy that runs a queue or an executor on the workers of a `Scheduler`. Its `max_threads` is
/// then the most of its items that run at once.
struct Shared {
    /// Default: the process's own, which is made on first use.
    std::optional<Scheduler> scheduler{};
};

namespace detail {

/// It is no guarded static, since a fork during its initialisation would leave the child waiting for ever.
/// One that is needed after `exit` has released it is made again.
[[nodiscard]] inline queuemgr::Scheduler process_scheduler() {
    static constinit std::atomic<const queuemgr::Scheduler*> instance{nullptr};
    // Sequentially consistent with `instance`: `exit` sees a reader and leaks the handle, or the reader sees
    // null.
    static constinit std::atomic<std::size_t> readers{0};
    ++readers;
    const AtExit leave([] { --readers; });
    const queuemgr::Scheduler* found = instance.load();
    if (found == nullptr) {
        auto made = std::make_unique<const queuemgr::Scheduler>(
            Options{.name = "queuemgr", .max_threads = platform::usable_cpus_of_process()});
        made->handle_->owner->setup()->origin.use_process(); // Its first user may be any thread.
        if (instance.compare_exchange_strong(found, made.get())) {
            found = made.release();
            static_cast<void>(std::atexit([] {
                const queuemgr::Scheduler* const last = instance.exchange(nullptr);
                delete (readers == 0 ? last : nullptr);
            }));
        }
    }
    return *found;
}

template <class Balancer, bool KeepsState>
struct Placer<Shared, Balancer, KeepsState> {
    template <class... Args>
    [[nodiscard]] static Placement place(const std::shared_ptr<SourceSetup>& source, const Options& options,
                                         Args&&... args) {
        const Shared shared = pick<Shared>(args...);
        const auto handle = (shared.scheduler ? *shared.scheduler : process_scheduler()).handle_;
        if constexpr (KeepsState || !std::is_same_v<Balancer, OnDemand>) {
            // A balancer counts threads, and a worker's state belongs to one. So these get their own, of the
            // scheduler's kind.
            return Placer<std::shared_ptr<SchedulerSetup>, Balancer, KeepsState>::place(
                source, options, handle->owner->setup(), std::forward<Args>(args)...);
        } else {
            const ThreadLimits limits = ThreadLimits::of(options, nullptr, handle->owner->usual_limit());
            source->shared = handle;
            return {source, handle->scheduler(), &*handle->owner, limits};
        }
    }
};

} // namespace detail
} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
