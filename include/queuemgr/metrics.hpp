#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/observe/prometheus_writer.hpp>
#include <queuemgr/detail/observe/worker_table.hpp>
#include <queuemgr/detail/observe/worker_timings.hpp>
#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/detail/platform/tick_clock.hpp>
#include <queuemgr/detail/sync/fork_safe_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/metrics_snapshot.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace queuemgr {

/// An item that has run for longer than `MetricsOptions::slow_after`.
struct SlowItem {
    std::string_view queue;           ///< The queue's name; valid during the call.
    std::size_t worker = 0;           ///< Its worker's index, or `no_worker` if a sender ran it.
    std::chrono::nanoseconds elapsed; ///< How long it has run so far.
};

/// The settings of `Metrics`.
struct MetricsOptions {
    /// An item that runs for longer is counted as slow. It must be above zero.
    Duration slow_after = Duration::forever();
    /// Called once per slow item: on the timer's thread while it still runs, or else on its own as it ends.
    /// Calls may overlap.
    std::function<void(const SlowItem&)> on_slow{};
};

/// An observer that times each item of one queue. Give the queue a copy, and keep one to read from: copies
/// share their figures, which outlive the queue. Any thread may read at any time.
class Metrics {
public:
    /// Throws `std::invalid_argument` if the options make no sense.
    explicit Metrics(MetricsOptions options = {}) : shared_(std::make_shared<Shared>(std::move(options))) {
        if (shared_->slow_after == std::chrono::nanoseconds::zero()) {
            detail::raise(std::invalid_argument("queuemgr: slow_after must be above zero"));
        }
        if (shared_->on_slow && !watches()) {
            detail::raise(std::invalid_argument("queuemgr: on_slow needs a slow_after"));
        }
    }

    /// The timings so far, together with `stats`, which should be the queue's `stats()`.
    [[nodiscard]] MetricsSnapshot snapshot(const Stats& stats) const {
        MetricsSnapshot total;
        {
            const std::lock_guard lock(shared_->mutex);
            total.name = shared_->name;
        }
        total.stats = stats;
        total.slow_items = shared_->slow_items.load(std::memory_order_relaxed);
        const auto add = [&](std::size_t /*worker*/, const detail::WorkerTimings& timings) {
            timings.wait.add_to(total.wait);
            timings.run.add_to(total.run);
        };
        add(no_worker, shared_->senders);
        shared_->workers.for_each(add);
        return total;
    }

    // The rest is called by the queue: see `Observer`.

    /// When the item was sent, or last started or finished.
    struct Stamp {
        std::int64_t ticks = 0;
    };

    /// Throws `std::invalid_argument` for a second queue, whose worker indices would clash with the first's.
    void attached(const Options& options) {
        const std::lock_guard lock(shared_->mutex);
        if (shared_->attached) {
            detail::raise(std::invalid_argument("queuemgr: this Metrics already belongs to the queue \"" +
                                                shared_->name + "\"; make one for each queue"));
        }
        shared_->name = options.name;
        shared_->attached = true;
    }

    static void accepted(Stamp& stamp) noexcept { stamp.ticks = Clock::now(); }

    void started(Stamp& stamp, std::size_t worker) {
        const std::chrono::nanoseconds waited = lap(stamp);
        if (worker == no_worker) [[unlikely]] {
            record_for_sender(shared_->senders.wait, waited);
            return;
        }
        detail::WorkerTimings& timings = shared_->workers[worker];
        timings.wait.record(waited);
        if (timings.items_in_hand++ == 0) {
            timings.running_since.set(static_cast<std::uint64_t>(stamp.ticks));
        }
    }

    void finished(Stamp& stamp, std::size_t worker) {
        const std::chrono::nanoseconds ran = lap(stamp);
        if (worker == no_worker) [[unlikely]] {
            record_for_sender(shared_->senders.run, ran);
            if (ran > shared_->slow_after) {
                report(worker, ran);
            }
            return;
        }
        detail::WorkerTimings& timings = shared_->workers[worker];
        timings.run.record(ran);
        if (timings.items_in_hand == 0) [[unlikely]] {
            return; // `started` failed for want of memory, or ran before a fork.
        }
        if (--timings.items_in_hand == 0) {
            const std::uint64_t since = timings.running_since.get();
            timings.running_since.set(0);
            if (ran > shared_->slow_after && timings.claim_report(since)) [[unlikely]] {
                report(worker, ran);
            }
        }
    }

    [[nodiscard]] std::chrono::nanoseconds period() const noexcept {
        constexpr std::chrono::nanoseconds shortest = std::chrono::milliseconds(1);
        return watches() ? std::max(shared_->slow_after / 8, shortest) : std::chrono::nanoseconds::zero();
    }

    void tick(const Stats& /*stats*/) {
        const std::int64_t now = Clock::now(); // First, or an item that has ended could seem to run on.
        shared_->workers.for_each([&](std::size_t worker, detail::WorkerTimings& timings) {
            const std::uint64_t since = timings.running_since.get();
            const std::chrono::nanoseconds ran =
                shared_->clock.between(static_cast<std::int64_t>(since), now);
            if (since != 0 && ran > shared_->slow_after && timings.claim_report(since)) {
                report(worker, ran);
            }
        });
    }

private:
    using Clock = detail::platform::TickClock;

    struct Shared {
        explicit Shared(MetricsOptions options)
            : slow_after(options.slow_after.get()), on_slow(std::move(options.on_slow)) {}

        /// The parent's running items never end in the child, where they would all seem slow.
        static void in_child(void* shared) noexcept {
            static_cast<Shared*>(shared)->workers.for_each(
                [](std::size_t /*worker*/, detail::WorkerTimings& timings) {
                    timings.running_since.set(0);
                    timings.items_in_hand = 0;
                });
        }

        const Clock clock;
        const std::chrono::nanoseconds slow_after;
        const std::function<void(const SlowItem&)> on_slow;
        detail::WorkerTable<detail::WorkerTimings> workers;
        detail::sync::Atomic<std::uint64_t> slow_items{0};

        detail::ForkSafeLock mutex;
        bool attached = false;         // Under `mutex`.
        std::string name;              // Written once, under `mutex`, before any item.
        detail::WorkerTimings senders; // For items that run in their caller. Written under `mutex`.

        detail::platform::ForkWatch watch{in_child, this};
    };

    [[nodiscard]] bool watches() const noexcept { return shared_->slow_after != Duration::forever().get(); }

    /// The time since the stamp, which is then set to now.
    std::chrono::nanoseconds lap(Stamp& stamp) const noexcept {
        const std::int64_t now = Clock::now();
        return shared_->clock.between(std::exchange(stamp.ticks, now), now);
    }

    [[gnu::noinline]] void record_for_sender(detail::LiveHistogram& times, std::chrono::nanoseconds time) {
        const std::lock_guard lock(shared_->mutex);
        times.record(time);
    }

    [[gnu::noinline]] void report(std::size_t worker, std::chrono::nanoseconds elapsed) {
        shared_->slow_items.fetch_add(1, std::memory_order_relaxed);
        if (shared_->on_slow) {
            shared_->on_slow(SlowItem{shared_->name, worker, elapsed});
        }
    }

    std::shared_ptr<Shared> shared_;
};

/// A page for Prometheus to scrape. Throws `std::invalid_argument` if two queues have the same name.
[[nodiscard]] inline std::string prometheus_text(const std::vector<MetricsSnapshot>& queues) {
    return detail::PrometheusWriter(queues).write();
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
