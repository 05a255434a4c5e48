#pragma once

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/scheduler/alarm_heap.hpp>
#include <queuemgr/detail/scheduler/governor.hpp>
#include <queuemgr/detail/scheduler/run_queue.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/source_registry.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/scheduler/thread_registry.hpp>
#include <queuemgr/detail/scheduler/timer.hpp>
#include <queuemgr/detail/scheduler/waitable.hpp>
#include <queuemgr/detail/scheduler/worker_pool.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spinner.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// Runs sources on a pool of threads. A dedicated scheduler has one source, whose workers keep their slots
/// while they are parked. A shared one (see `SharedScheduler`) has any number. docs/engine.md explains the
/// protocol.
///
/// Public functions are called with no lock held, by a thread that keeps the source alive. Private ones need
/// the lock, and may release it for a while. They are defined in worker_loop.hpp and dispatch.hpp.
class Scheduler : public TimerFallback,
                  public std::enable_shared_from_this<Scheduler>,
                  ThreadRegistry::Host,
                  Timer::Host {
public:
    /// The most items that a worker runs between two calls of `may_continue`.
    static constexpr unsigned run_length = 64;

    [[gnu::cold, gnu::noinline]] Scheduler(std::shared_ptr<SchedulerSetup> setup, const ThreadLimits& limits,
                                           bool shared = false)
        : setup_(std::move(setup)),
          shared_(shared),
          governor_(*setup_, limits),
          threads_(*this, *setup_, mutex_, changed_),
          timer_(*this, threads_, mutex_, governor_.limits().idle_timeout),
          workers_(governor_, mutex_),
          run_queue_(shared, mutex_),
          sources_(mutex_, changed_, timer_, run_queue_, governor_.limits().idle_timeout) {}
    [[gnu::cold, gnu::noinline]] virtual ~Scheduler() = default;

    // For a source's senders.

    /// Takes the source's wake token, and sees to it that a worker comes.
    [[gnu::noinline]] void notify(Source& source) noexcept {
        {
            const Locked locked(mutex_);
            if (sources_.add(source)) {
                workers_.limit_starting(run_queue_.size());
                run_queue_.update(source, true);
                dispatch();
            }
        }
        if (shared_ && short_of_threads()) [[unlikely]] {
            source.arm_for_next_item();
        }
        // A thread that is inside may be in a scan, or be the timer's watcher. It flushes later.
        if (has_reports(source) && !source.inside()) [[unlikely]] {
            flush_reports(source);
        }
    }

    /// Call it after any other change that may have made items ready.
    void wake(Source& source) noexcept {
        if (!source.arm_if_empty()) {
            notify(source);
        }
    }

    /// Adds `change` to the reasons why the source is `held_back`. The calls that undo each other may come in
    /// either order.
    void hold_back(Source& source, std::int64_t change) noexcept {
        source.scheduling.holds.fetch_add(change);
        if (change < 0) {
            wake(source);
        }
    }

    /// No hold counts any more.
    void release_for_good(Source& source) noexcept { hold_back(source, INT32_MIN); }

    /// Asks for a call of `Source::on_timer`.
    [[gnu::noinline]] void set_timer(Source& source, TimePoint time) noexcept {
        const Locked locked(mutex_);
        if (sources_.add(source)) {
            timer_.set(source.scheduling.alarm, time);
            timer_.keep_thread();
            timer_.ensure_thread();
        } else if (source.detached()) {
            const Unlocked unlocked(mutex_);
            SourceRegistry::withdraw_alarm(source);
        }
    }

    /// Call it after items have been finished by a thread that has no slot.
    void after_finishing_elsewhere(Source& source) noexcept {
        if (source.finished()) {
            const Locked locked(mutex_);
            sources_.settle(source);
        }
    }

    /// Whether one of the threads runs below the priority that it should have. Takes no lock.
    [[nodiscard]] bool checks_sender_priority() const noexcept { return threads_.checks_sender_priority(); }

    /// Called before a send that is off the quickest path, which some are now and then.
    void before_send() noexcept {
        look_for_bias_request();
        if (checks_sender_priority()) [[unlikely]] {
            check_sender_priority();
        }
    }

    /// Whether a start has failed, and has not been retried. Takes no lock.
    [[nodiscard]] bool short_of_threads() const noexcept { return short_of_threads_.get(); }

    void retry_starts() noexcept final {
        if (short_of_threads()) [[unlikely]] {
            const Locked locked(mutex_);
            restart();
            timer_.fire_inline(false);
        }
    }

    // For `Source::serve`.

    /// Returns false if the worker must leave before it has run anything.
    [[nodiscard]] bool first_run(WorkerSlot& slot) noexcept {
        return shared_ || slot.worker == nullptr || wait_in_slot(*slot.worker);
    }

    /// Called by a worker that has taken an item, before it runs it.
    [[gnu::always_inline]] void begin_item(Source& source, WorkerSlot& slot) noexcept {
        if (slot.has_token) [[unlikely]] {
            pass_token(source, slot);
        }
    }

    /// Called after `run_length` items, and when the slot is `interrupted`. Returns false if the worker has
    /// to call `next_run`.
    [[nodiscard]] bool may_continue(Source& source, WorkerSlot& slot) noexcept;

    /// Called then, and when the source is `dry`. It may wait for items. Returns false if the worker must
    /// leave the slot.
    [[nodiscard]] bool next_run(Source& source, WorkerSlot& slot, bool dry) noexcept;

    /// For a worker that takes no items while others are quick enough, but keeps looking. It takes the
    /// source's token, so that no more workers are sought. Returns false if it has to call `may_continue`, or
    /// go on.
    [[nodiscard]] bool may_stand_by(Source& source, WorkerSlot& slot) noexcept {
        return slot.worker != nullptr && !others_wait(*slot.worker) && may_continue(source, slot);
    }

    /// Call it before a worker that is leaving its slot runs a user's callback.
    void before_callback(Source& source, WorkerSlot& slot) noexcept {
        if (slot.worker != nullptr && !abandoned_.get()) {
            end_search_unlocked(*slot.worker);
            if (shared_ && std::exchange(slot.has_token, false)) {
                notify(source);
            }
        }
    }

    /// Makes the calling thread a worker, outside the limits, for the length of `work`.
    [[gnu::cold, gnu::noinline]] void work_as_guest(Source& source, FunctionRef<void(WorkerSlot&)> work) {
        const Locked locked(mutex_);
        WorkerSlot& slot = SourceRegistry::claim_slot(source, nullptr);
        slot.interrupted.set(false);
        const AtExit leave([&] { sources_.vacate(source, slot); });
        const Unlocked unlocked(mutex_);
        const ThreadContext inside = source.enter_as_worker(slot);
        const AtExit notify_waiters([&] { source.notify_all(); });
        work(slot);
    }

    // For a source whose items run in places. See detail/processor/places.hpp.

    /// Call it before the source is first used.
    static void use_places(Source& source) noexcept { source.scheduling.has_places = true; }

    /// The source owns it from now on, and it counts in the source's totals.
    void add_place(Source& source, std::unique_ptr<WorkerSlot> place) noexcept {
        const Locked locked(mutex_);
        SourceRegistry::add_place(source, std::move(place));
    }

    // For a worker that waits for another item of its source. See detail/executor/managed_block.hpp.

    /// Leaves the worker's place to another, if the source's limits allow. If so, `end_managed_block` must
    /// follow.
    [[nodiscard]] bool begin_managed_block(Source& source, WorkerSlot& slot) noexcept {
        const Locked locked(mutex_);
        return may_replace(source, slot) && (set_replaced(source, *slot.worker, true), true);
    }

    void end_managed_block(Source& source, WorkerSlot& slot) noexcept {
        const Locked locked(mutex_);
        set_replaced(source, *slot.worker, false);
    }

    /// Whether the source could have one more worker; if `blocking` is given, once that has begun a managed
    /// block.
    [[nodiscard]] bool has_free_place(Source& source, const WorkerSlot* blocking) noexcept {
        const Locked locked(mutex_);
        const std::size_t leaving = blocking != nullptr && may_replace(source, *blocking) ? 1 : 0;
        return source.running() - leaving < source.max_threads() && !short_of_threads();
    }

    /// Has a new thread take over the slot for the length of `work`, and waits for it. Returns false if no
    /// thread can be had.
    [[nodiscard]] bool work_on_new_stack(Source& source, WorkerSlot& slot,
                                         FunctionRef<void()> work) noexcept {
        return threads_.run_on_new_thread(slot.index, [&, listener = BlockingScope::listener()] {
            const ThreadContext inside = source.enter_as_worker(slot);
            BlockingScope::Listener* const outer = std::exchange(BlockingScope::listener(), listener);
            work();
            BlockingScope::listener() = outer;
        });
    }

    // For a source's owner.

    /// Starts a dedicated scheduler's minimum of workers. If one fails, it throws.
    [[gnu::cold, gnu::noinline]] void start(Source& source) {
        if (!shared_ && source.scheduling.limits.min > 0) {
            const Locked locked(mutex_);
            static_cast<void>(sources_.add(source));
            start_minimum();
        }
    }

    void resize(Source& source, const Limits& changes) {
        const Locked locked(mutex_);
        Source::Scheduling& state = source.scheduling;
        state.limits = state.limits.with(changes, shared_ ? nullptr : setup_.get());
        state.max_threads.set(state.limits.max);
        if (!shared_) {
            governor_.set_limits(state.limits);
        }
        if (sources_.add(source)) {
            run_queue_.update(source);
            interrupt_all();
            restart();
        }
    }

    /// The fields about threads, and `done`. On a shared scheduler, the totals of threads are not the
    /// source's.
    [[nodiscard]] Stats stats(Source& source) noexcept {
        retry_starts();
        flush_reports(source);
        std::size_t busy = 0;
        static_cast<void>(source.any_slot(
            [&](const WorkerSlot& slot) { return busy += slot.running.get() > 0 ? 1U : 0U, false; }));
        const std::uint64_t done = source.total(&WorkerSlot::done);
        const Locked locked(mutex_);
        Stats figures = shared_ ? Stats() : thread_totals();
        figures.threads = shared_ ? source.running() : governor_.threads();
        if (source.scheduling.has_places) { // Its items' workers may have come from another source.
            figures.threads = std::max(busy, std::min(figures.threads, source.max_threads()));
        }
        figures.busy = busy - std::min(busy, source.scheduling.replaced);
        figures.done = done;
        return figures;
    }

    /// Call it before a wait for the source to finish. It may sleep for a moment.
    virtual void before_wait(Source& /*source*/, TimePoint /*deadline*/) noexcept {}

    /// Waits until the source has finished. If no thread can be had, the caller does the work.
    void finish_work(Source& source) noexcept;

    /// For a source that has finished for good: waits until the scheduler has done with it, and joins a
    /// dedicated one's threads.
    [[gnu::cold, gnu::noinline]] void close(Source& source) noexcept {
        const BlockingScope blocking;
        const Locked locked(mutex_);
        begin_ending(source);
        sources_.close(source);
        if (!shared_) {
            threads_.join_all();
        }
    }

    /// In place of `close`: keeps the source alive for as long as it has work.
    [[gnu::cold, gnu::noinline]] void detach(Source& source) noexcept {
        const Locked locked(mutex_);
        source.scheduling.detached.store(true);

        begin_ending(source);
        if (!shared_) {
            threads_.detach_all();
        }
        sources_.settle(source);
    }

    /// In the child of a fork, where it may only store. If the thread that forked is a worker, it ends after
    /// its item.
    void abandon(Source& source) noexcept {
        abandoned_.set(true);
        source.set_abandoned();
        static_cast<void>(
            source.any_slot([](WorkerSlot& slot) { return slot.interrupted.set(true), false; }));
    }

    /// Where the source's replacement runs in the child of a fork. It takes no lock.
    [[nodiscard, gnu::cold, gnu::noinline]] Placement renewed(const Source& source) const {
        const std::shared_ptr<SourceSetup>& setup = source.source_setup();
        std::shared_ptr<Scheduler> fresh =
            setup->shared ? setup->shared->scheduler() : make_dedicated(setup_, source.scheduling.limits);
        TimerFallback* const fallback = fresh.get();
        return {setup, std::move(fresh), fallback, source.scheduling.limits};
    }

    [[nodiscard, gnu::cold, gnu::noinline]] static std::shared_ptr<Scheduler>
    make_dedicated(std::shared_ptr<SchedulerSetup> setup, const ThreadLimits& limits) {
        return std::make_shared<Scheduler>(std::move(setup), limits);
    }

protected:
    static constexpr Nanoseconds time_slice = std::chrono::microseconds(100);

    /// A worker's life. Returns false, with the lock free, in the child of a fork.
    [[nodiscard]] virtual bool run_worker(Worker& worker) noexcept {
        return serve(worker) && (vacate(worker), true);
    }
    /// Sources wait in the run queue, and no worker is on its way to them.
    virtual void on_backlog() noexcept {}
    virtual void on_monitor_alarm() noexcept {}

    // worker_loop.hpp
    [[nodiscard]] bool serve(Worker& worker) noexcept;
    void vacate(Worker& worker) noexcept;
    void activate(Worker& worker, Source& source) noexcept;
    void deactivate(Worker& worker) noexcept;
    [[nodiscard]] bool find_source(Worker& worker) noexcept;
    [[nodiscard]] bool park(Worker& worker) noexcept;
    [[nodiscard]] bool must_leave(Worker& worker) noexcept;
    [[nodiscard]] bool slice_is_over(const Worker& worker) const noexcept;
    // These are called unlocked.
    [[nodiscard]] bool wait_in_slot(Worker& worker) noexcept;
    void pass_token(Source& source, WorkerSlot& slot) noexcept;
    [[nodiscard]] bool spin_on(Worker& worker) noexcept;
    [[nodiscard]] bool spin(FunctionRef<void(bool alone)> prepare, FunctionRef<std::size_t()> work) noexcept;
    [[nodiscard]] bool others_wait(Worker& worker) noexcept;
    void end_search_unlocked(Worker& worker) noexcept;

    // dispatch.hpp
    void dispatch(const Sample* sample = nullptr) noexcept;
    [[nodiscard]] std::size_t consult_balancer(bool needs_thread, const Sample* sample) noexcept;
    void enforce_thread_limit() noexcept;
    void start_workers(std::size_t count, bool exempt) noexcept;
    void start_worker();
    void note_failed_start(const std::exception_ptr& error) noexcept;
    void restart() noexcept;
    [[nodiscard]] bool run_in_role(Thread& thread) noexcept;
    void answer(Alarm& alarm, Timer::Firing& firing) noexcept;

    void start_minimum() {
        while (governor_.below_min()) {
            start_worker();
        }
    }

    /// Needs no lock.
    [[nodiscard]] bool others_are_queued(const Source& source) const noexcept {
        return run_queue_.size() > (source.scheduling.queued.get() ? 1U : 0U);
    }

    /// How many workers should retire now, if `keep` must stay. A shared scheduler's surplus parks instead.
    [[nodiscard]] std::size_t surplus(std::size_t keep) const noexcept {
        return std::max(shared_ ? 0 : governor_.above(governor_.limits().max), governor_.unwanted(keep));
    }

    /// Has all threads look at their conditions again.
    [[gnu::cold, gnu::noinline]] void interrupt_all() noexcept {
        workers_.interrupt_active();
        workers_.interrupt_parked(workers_.parked());
        timer_.interrupt();
    }

    /// From now on a worker that runs dry retires.
    void wind_down() noexcept {
        winding_down_ = true;
        threads_.set_ending();
        interrupt_all();
    }

    [[nodiscard]] Stats thread_totals() const noexcept {
        return {.threads_started = threads_.started_total.load(),
                .threads_retired = threads_.retired,
                .failed_starts = threads_.failed_starts};
    }

    // Read often, and seldom written. The flags are written under `mutex_`.
    std::shared_ptr<SchedulerSetup> setup_;
    const bool shared_;
    Flag short_of_threads_;
    Flag stranded_; ///< That, and no worker is counted.
    Flag abandoned_;
    Flag bias_alarm_set_;

    alignas(cache_line) Spinner spinner_;
    Spinner second_spinner_;
    Flag spinning_;                          ///< A worker has `spinner_`.
    sync::Atomic<bool> yielding_{false};     ///< A second one stays runnable beside it.
    sync::Atomic<bool> backlog_seen_{false}; ///< A hint that this may save a wake-up.

    // The scheduler's lock, and what it guards.
    alignas(cache_line) ParkingMutex mutex_;
    Parker changed_; ///< Where threads wait for other threads to end or to leave a source.
    Governor governor_;
    ThreadRegistry threads_;
    Timer timer_;
    WorkerPool workers_;
    RunQueue run_queue_;
    SourceRegistry sources_;
    Alarm balancer_alarm_{Alarm::Kind::balancer};
    Alarm restart_alarm_{Alarm::Kind::restart};
    bool winding_down_ = false;

private:
    void begin_ending(Source& source) noexcept {
        source.scheduling.ending.store(true);
        if (!shared_) {
            wind_down();
        }
    }

    /// With one worker, no two items ever run at once, so nobody is replaced.
    [[nodiscard]] static bool may_replace(const Source& source, const WorkerSlot& slot) noexcept {
        constexpr std::size_t least_limit = 16;
        const std::size_t max = source.max_threads();
        return max > 1 && source.scheduling.replaced < std::max(least_limit, max) && slot.worker != nullptr;
    }

    void set_replaced(Source& source, Worker& worker, bool replaced) noexcept {
        replaced ? ++source.scheduling.replaced : --source.scheduling.replaced;
        source.scheduling.running.set(replaced ? source.running() - 1 : source.running() + 1);
        worker.waits += replaced ? 1 : -1;
        workers_.recount(worker);
        run_queue_.update(source);
        if (source.running() > source.max_threads()) {
            workers_.interrupt_active();
        }
        replaced ? dispatch() : enforce_thread_limit();
    }

    [[nodiscard]] bool has_reports(const Source& source) const noexcept {
        return source.reporter().has_deferred() || setup_->reporter->has_deferred();
    }

    void flush_reports(Source& source) noexcept {
        source.reporter().flush();
        setup_->reporter->flush();
    }

    /// Has the timer act on a hot lock's request for biasing.
    void look_for_bias_request() noexcept {
        if (BiasSwitch::requested() && !bias_alarm_set_.get() && !abandoned_.get()) [[unlikely]] {
            set_bias_alarm();
        }
    }

    [[gnu::cold, gnu::noinline]] void set_bias_alarm() noexcept {
        const Locked locked(mutex_);
        bias_alarm_set_.set(true);
        timer_.enable_bias_soon();
    }

    [[gnu::cold, gnu::noinline]] void check_sender_priority() noexcept {
        threads_.check_sender_priority([this] { interrupt_all(); }, [this] { restart(); });
    }

    // For `TimerFallback` and the two hosts. If a virtual function were defined elsewhere, GCC would compile
    // the whole scheduler into every file that includes it.

    [[nodiscard]] TimePoint fallback_due() const noexcept final { return timer_.fallback_due(); }
    [[nodiscard]] bool run_thread(Thread& thread) noexcept final { return run_in_role(thread); }
    [[nodiscard]] std::shared_ptr<void> pin() noexcept final { return weak_from_this().lock(); }
    void on_unjoined_exit() noexcept final { timer_.join_exited_soon(); }
    void on_alarm(Alarm& alarm, Timer::Firing& firing) noexcept final { answer(alarm, firing); }
    [[nodiscard, gnu::cold]] bool has_ended() noexcept final {
        return winding_down_ && sources_.all_finished();
    }

    [[gnu::cold]] void fire_alarms_inline(bool may_call_back) noexcept final {
        const Locked locked(mutex_);
        timer_.fire_inline(may_call_back);
    }

    [[gnu::cold]] void on_timer_missing(const std::exception_ptr& error) noexcept final {
        note_failed_start(error);
        interrupt_all();
    }

    [[gnu::cold]] void on_priority_deficit() noexcept final {
        for (Source& source : sources_.all()) {
            const std::lock_guard guard(source);
            source.force_slow_sends();
        }
    }
};

} // namespace queuemgr::detail
