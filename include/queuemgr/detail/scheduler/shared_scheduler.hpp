#pragma once

#include <queuemgr/detail/scheduler/alarm_heap.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/scheduler/worker_pool.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/stats.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// A scheduler for any number of sources. It aims at `max_threads` workers that run, and leaves those that
/// are blocked out of the count.
///
/// A worker that waits inside the library says so. For the others there is the monitor, which looks at the
/// workers while sources wait for one.
class SharedScheduler final : public Scheduler {
public:
    SharedScheduler(std::shared_ptr<SchedulerSetup> setup, const ThreadLimits& limits,
                    std::size_t usual_limit)
        : Scheduler(std::move(setup), limits, true) {
        run_queue_.usual_limit = usual_limit;
    }

    // These take no lock.
    [[nodiscard]] const std::shared_ptr<SchedulerSetup>& setup() const noexcept { return setup_; }
    [[nodiscard]] std::size_t max_threads() const noexcept { return governor_.limits().max; }
    /// The default of a source's `max_threads`.
    [[nodiscard]] std::size_t usual_limit() const noexcept { return run_queue_.usual_limit; }

    [[nodiscard]] Stats stats() noexcept {
        retry_starts();
        setup_->reporter->flush();
        const Locked locked(mutex_);
        Stats figures = thread_totals();
        for (const Worker& worker : workers_.all()) {
            figures.threads += worker.in_use ? 1 : 0;
            figures.busy +=
                worker.active && (worker.slot->running.get() > 0 || worker.slot->in_places.get()) ? 1U : 0U;
        }
        for (Source& source : sources_.all()) {
            figures.pending += source.pending_guess();
        }
        return figures;
    }

    /// While sources wait for a worker and every CPU has one, a caller that spun would keep a CPU from them,
    /// and one that was woken for each of many sources would preempt them. So it sleeps until the run queue
    /// is empty, for one time slice at most.
    void before_wait(Source& source, TimePoint deadline) noexcept override {
        if (others_are_queued(source) && BlockingScope::listener() == nullptr && !source.finished()) {
            const Locked locked(mutex_);
            if (workers_.awake() >= usual_limit()) {
                run_queue_.sleep_until_empty(caller_, std::min(deadline, now() + time_slice));
            }
        }
    }

    // For `Owner`.

    void start() {
        const Locked locked(mutex_);
        start_minimum();
    }

    /// Only detached sources are left. They, or the calling thread, may keep a worker for ever.
    void finish() noexcept {
        {
            const BlockingScope blocking;
            const Locked locked(mutex_);
            wind_down();
            !sources_.all().empty() || threads_.has_this_thread() ? threads_.detach_all()
                                                                  : threads_.join_all();
        }
        setup_->reporter->report_withheld();
    }

    void abandon() noexcept { abandoned_.set(true); }

    [[nodiscard]] std::shared_ptr<SharedScheduler> renewed() const {
        return std::make_shared<SharedScheduler>(setup_, governor_.limits(), usual_limit());
    }

private:
    static constexpr Nanoseconds monitor_period = std::chrono::microseconds(400);
    static constexpr Nanoseconds long_item = std::chrono::milliseconds(10);

    struct Listener : BlockingScope::Listener {
        SharedScheduler& scheduler;
        Worker& worker;
    };

    static void on_wait(BlockingScope::Listener& listener, int change) noexcept {
        const Listener& own = static_cast<Listener&>(listener);
        own.scheduler.count_wait(own.worker, change);
    }

    void count_wait(Worker& worker, int change) noexcept {
        if (abandoned_.get()) {
            return;
        }
        const Locked locked(mutex_);
        worker.waits += change;
        worker.seen.time = never;
        workers_.recount(worker);
        workers_.end_search(worker);
        change > 0 ? dispatch() : enforce_thread_limit();
    }

    [[nodiscard]] bool run_worker(Worker& worker) noexcept override {
        Listener listener{{on_wait}, *this, worker};
        BlockingScope::Listener* const outer = std::exchange(BlockingScope::listener(), &listener);
        const AtExit leave([outer] { BlockingScope::listener() = outer; });
        while (find_source(worker)) {
            if (!serve(worker)) {
                return false;
            }
            deactivate(worker);
            vacate(worker);
        }
        return true;
    }

    void on_backlog() noexcept override {
        timer_.repeat(monitor_alarm_, monitor_period);
        timer_.ensure_thread();
    }

    void on_monitor_alarm() noexcept override {
        const TimePoint time = now();
        ++looks_;
        for (Worker& worker : workers_.all()) {
            if (worker.active && worker.waits == 0 && worker.uncounted != Worker::Uncounted::exempt) {
                worker.uncounted = why_uncounted(worker, time);
                // Workers change stages too often to be found out anew each time.
                Source::Scheduling& source = worker.source->scheduling;
                source.blocks = source.has_places && worker.uncounted == Worker::Uncounted::blocked;
                workers_.recount(worker);
                // It ends its time slice, or lets us know when it is no longer stuck.
                if (!worker.counted || (run_queue_.size() > 0 && time >= worker.slice_end)) {
                    worker.slot->interrupted.set(true);
                    if (worker.interrupted_at == never) {
                        worker.interrupted_at = time;
                        worker.cpu_time_when_interrupted = worker.seen.cpu_time;
                    }
                }
            }
        }
        dispatch(); // If sources still wait, that leads to the next look.
        if (run_queue_.size() > 0) {
            on_backlog();
        }
    }

    /// A worker is blocked if it has used less than half a CPU since the last look, and does not wait for one
    /// now.
    [[nodiscard]] Worker::Uncounted why_uncounted(Worker& worker, TimePoint time) noexcept {
        using Uncounted = Worker::Uncounted;
        Worker::Seen& seen = worker.seen;
        const bool fresh = seen.time == never;
        bool blocked = worker.uncounted == Uncounted::blocked;
        if (fresh || time - seen.time >= 2 * platform::cpu_clock_step) {
            const Nanoseconds used = threads_.cpu_time_of(*worker.thread);
            const auto runnable = [&] {
                return sync::is_runnable(worker.thread->number.load(std::memory_order_relaxed));
            };
            // Asking the system takes microseconds, and there may be many that are blocked.
            constexpr std::size_t looks_per_question = 8;
            if (fresh) {
                seen.runnable = false;
            } else if (2 * (used - seen.cpu_time) >= time - seen.time) {
                blocked = false;
            } else if (!blocked) {
                blocked = !runnable();
            } else if ((looks_ + worker.index) % looks_per_question == 0) {
                // One that has just woken waits for a CPU too, so it takes two such answers in a row.
                blocked = !std::exchange(seen.runnable, runnable()) || !seen.runnable;
            }
            seen.time = time;
            seen.cpu_time = used;
        }
        if (blocked) {
            return Uncounted::blocked;
        }
        // By the wall clock alone, each worker too many would make the others' items long. But a thread
        // policy may give no CPU time.
        const bool is_long = worker.interrupted_at <= time - long_item &&
                             (seen.cpu_time - worker.cpu_time_when_interrupted >= long_item ||
                              worker.interrupted_at <= time - 10 * long_item);
        return is_long ? Uncounted::long_item : Uncounted::none;
    }

    Parker caller_;
    Alarm monitor_alarm_{Alarm::Kind::monitor};
    std::size_t looks_ = 0;
};

} // namespace queuemgr::detail
