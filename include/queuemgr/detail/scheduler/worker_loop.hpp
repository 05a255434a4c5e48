#pragma once

// A worker's side of the wake protocol: how it goes from one run of items to the next, spins, changes sources
// and parks.

#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/source_registry.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/scheduler/worker_pool.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spinner.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/reporter.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

[[gnu::noinline]] inline bool Scheduler::may_continue(Source& source, WorkerSlot& slot) noexcept {
    look_for_bias_request();
    return !slot.interrupted.get() && !has_reports(source) &&
           (slot.worker == nullptr || !slice_is_over(*slot.worker));
}

/// Only another source can end it. Needs no lock.
inline bool Scheduler::slice_is_over(const Worker& worker) const noexcept {
    return shared_ && others_are_queued(*worker.source) && has_passed(worker.slice_end);
}

[[gnu::noinline]] inline bool Scheduler::next_run(Source& source, WorkerSlot& slot, bool dry) noexcept {
    if (slot.worker == nullptr || abandoned_.get()) {
        return !dry && !abandoned_.get();
    }
    Worker& worker = *slot.worker;
    look_for_bias_request();
    flush_reports(source);
    if (!dry) {
        const Locked locked(mutex_);
        if (!must_leave(worker)) {
            return true;
        }
    }
    // It is searching before it arms the threshold, so whoever reaches that starts no other thread.
    workers_.begin_search(worker);
    const auto may_stay = [&] { return dry && !slot.interrupted.get() && !others_wait(worker); };
    bool stays = may_stay() && spin_on(worker) && may_stay();
    if (!stays) {
        slot.has_token = !source.arm_if_empty();
        stays = slot.has_token && may_stay();
    }
    if (stays) {
        end_search_unlocked(worker);
        return true;
    }
    worker.was_called = shared_ && run_queue_.size() > 0;
    source.notify_all();
    return !shared_ && wait_in_slot(worker);
}

/// A worker with the token has taken an item.
[[gnu::noinline]] inline void Scheduler::pass_token(Source& source, WorkerSlot& slot) noexcept {
    slot.has_token = false;
    if (source.pending_guess() > 0 || !source.arm_if_empty(true)) {
        backlog_seen_.store(true, std::memory_order_relaxed);
        notify(source);
    }
}

/// Whether other sources wait for a worker. If not, a dry worker takes its own source's token back, since it
/// is about to look there.
[[gnu::noinline]] inline bool Scheduler::others_wait(Worker& worker) noexcept {
    if (worker.source->scheduling.notified.get() && run_queue_.size() <= 1) {
        const Locked locked(mutex_);
        run_queue_.update(*worker.source, false);
        worker.slot->has_token = true;
    }
    return run_queue_.size() > 0;
}

/// A notification may have counted on this worker.
[[gnu::noinline]] inline void Scheduler::end_search_unlocked(Worker& worker) noexcept {
    workers_.end_search(worker);
    if (run_queue_.size() > 0) {
        const Locked locked(mutex_);
        dispatch();
    }
}

/// Spins on the worker's source and on the run queue. Returns whether there may be something to do.
inline bool Scheduler::spin_on(Worker& worker) noexcept {
    Source& source = *worker.source;
    WorkerSlot& slot = *worker.slot;
    // One item after a long sleep is a trickle, where spinning would be in vain.
    if (slot.finished.get() + slot.items_in_places == worker.lone_item ||
        source.scheduling.ending.load(std::memory_order_relaxed)) {
        return false;
    }
    const auto prepare = [&](bool alone) {
        if (alone) { // Then the next sender need not come to the scheduler at all.
            const std::lock_guard guard(source);
            source.threshold().disarm();
        }
        slot.has_token = true;
        // Only a shortcut: callers are told for certain before the worker parks.
        source.notify(source.senders);
        if ((source.others.has_waiters() || source.receivers.has_waiters()) && source.finished()) {
            source.notify_all();
        }
    };
    return spin(prepare, [&]() -> std::size_t {
        const bool called = slot.interrupted.get() || run_queue_.size() > 0 ||
                            source.scheduling.ending.load(std::memory_order_relaxed);
        return called ? 1 : source.pending_guess();
    });
}

/// One worker spins. With more threads than CPUs, a second would be woken for each burst, preempt someone,
/// and park again. So it stays runnable instead, for as long as its yields show that others want its CPU: a
/// woken worker could not run sooner.
inline bool Scheduler::spin(FunctionRef<void(bool)> prepare, FunctionRef<std::size_t()> work) noexcept {
    bool found = false;
    if (spinner_.try_enter()) {
        spinning_.set(true);
        prepare(true);
        found = spinner_.poll(work);
        spinning_.set(false);
        spinner_.leave();
    } else if (shared_) {
        if (backlog_seen_.load(std::memory_order_relaxed) && second_spinner_.try_enter()) {
            prepare(false);
            found = second_spinner_.poll(work);
            backlog_seen_.store(found, std::memory_order_relaxed);
            second_spinner_.leave();
        }
    } else if (spinning_.get() && backlog_seen_.exchange(false, std::memory_order_relaxed) &&
               !yielding_.exchange(true, std::memory_order_relaxed)) {
        prepare(false);
        found = Spinner::poll_while_cpu_is_shared(work);
        yielding_.store(false, std::memory_order_relaxed);
    }
    return found;
}

/// For a worker that is between two items, and has been interrupted or has used up its time slice.
[[gnu::cold, gnu::noinline]] inline bool Scheduler::must_leave(Worker& worker) noexcept {
    Source& source = *worker.source;
    if (has_passed(timer_.fallback_due())) {
        {
            const Unlocked unlocked(mutex_);
            wake(source); // Callbacks may take as long as an item, so no item is left to this worker
                          // meanwhile.
        }
        timer_.fire_inline(true);
    }
    if (worker.uncounted == Worker::Uncounted::long_item ||
        (worker.uncounted == Worker::Uncounted::exempt &&
         !run_queue_.is_exempt(source, source.running() - 1))) {
        worker.uncounted = Worker::Uncounted::none;
        workers_.recount(worker);
    }
    worker.interrupted_at = never;
    const bool blocks = worker.uncounted == Worker::Uncounted::blocked;
    worker.slot->interrupted.set(timer_.missing() || blocks);
    if (blocks) {
        on_backlog(); // The monitor must see whether it still does.
    }
    return threads_.dismissed() || surplus(1) > 0 || source.running() > source.worker_limit() ||
           (worker.counted && (slice_is_over(worker) || workers_.busy() > governor_.limits().max));
}

/// A dedicated worker keeps its slot while it is parked, and with that its state.
[[gnu::noinline]] inline bool Scheduler::wait_in_slot(Worker& worker) noexcept {
    const Locked locked(mutex_);
    deactivate(worker);
    sources_.settle(*worker.source);
    return find_source(worker);
}

/// Returns false, with the lock free, in the child of a fork.
inline bool Scheduler::serve(Worker& worker) noexcept {
    mutex_.unlock();
    {
        const ThreadContext inside = worker.source->enter_as_worker(*worker.slot);
        worker.source->serve(*worker.slot);
    }
    return !abandoned_.get() && (mutex_.lock(), true);
}

inline void Scheduler::vacate(Worker& worker) noexcept {
    sources_.vacate(*std::exchange(worker.source, nullptr), *std::exchange(worker.slot, nullptr));
}

/// The worker takes the source's token from the run queue. But if a shared source is seen to need another
/// worker, it goes to the back at once.
inline void Scheduler::activate(Worker& worker, Source& source) noexcept {
    const bool blocks = source.scheduling.blocks && !source.scheduling.exempt;
    worker.uncounted = source.scheduling.exempt
                           ? Worker::Uncounted::exempt
                           : (blocks ? Worker::Uncounted::blocked : Worker::Uncounted::none);
    worker.trimmed = false;
    worker.interrupted_at = never;
    workers_.update(worker, true);
    worker.slot->interrupted.set(timer_.missing() || blocks);
    source.scheduling.running.add();
    run_queue_.update(source, false);
    worker.slot->has_token = !shared_ || source.pending_guess() <= 1;
    if (!worker.slot->has_token) {
        backlog_seen_.store(true, std::memory_order_relaxed);
        run_queue_.update(source, true);
    }
    sources_.schedule_tick(source);
}

/// If it has the token, its source goes to the back of the run queue.
[[gnu::noinline]] inline void Scheduler::deactivate(Worker& worker) noexcept {
    if (worker.active) {
        Source& source = *worker.source;
        worker.uncounted = Worker::Uncounted::none;
        workers_.update(worker, false);
        source.scheduling.running.set(source.running() - 1);
        run_queue_.update(source, std::exchange(worker.slot->has_token, false) ||
                                      (source.scheduling.notified.get() && !source.threshold().idle()));
    }
}

/// Parks the worker until it may serve a source. Returns false if it is to retire instead.
[[gnu::noinline]] inline bool Scheduler::find_source(Worker& worker) noexcept {
    workers_.end_starting(worker);
    TimePoint idle_since = never;
    while (surplus(1) == 0 && !threads_.dismissed()) {
        Source* source = run_queue_.front();
        if (std::exchange(worker.was_called, false) && source == nullptr &&
            workers_.awake() <= governor_.limits().max) {
            // Another worker was quicker. If this one parked again, each burst would wake it in vain.
            if (shared_) {
                workers_.begin_search(worker);
                const Unlocked unlocked(mutex_);
                static_cast<void>(spin([](bool /*alone*/) {}, [this] { return run_queue_.size(); }));
                continue;
            }
            source = worker.source;
        }
        workers_.end_search(worker);
        if (source == nullptr || (workers_.busy() >= governor_.limits().max && !source->scheduling.exempt)) {
            idle_since = std::min(idle_since, now());
            if (!park(worker)) {
                break;
            }
            worker.was_called = worker.searching;
        } else if (worker.slot != nullptr ||
                   source->reporter().guard(under_lock("no memory for a worker"), [&] {
                       worker.slot = &SourceRegistry::claim_slot(*source, &worker);
                       worker.source = source;
                   })) {
            constexpr std::chrono::microseconds long_sleep(200);

            const TimePoint time = now();
            worker.lone_item = idle_since < time - long_sleep
                                   ? worker.slot->finished.get() + worker.slot->items_in_places + 1
                                   : UINT64_MAX;
            worker.slice_end = time + time_slice;
            activate(worker, *source);
            dispatch();
            return true;
        } else {
            const Unlocked unlocked(mutex_);
            sync::sleep_for(recovery_pause);
        }
    }
    workers_.end_search(worker);
    governor_.begin_retiring();
    dispatch(); // No source must wait until this worker's state is destroyed.
    return false;
}

/// Returns false if the worker is to retire.
[[gnu::noinline]] inline bool Scheduler::park(Worker& worker) noexcept {
    if (run_queue_.size() == 0 && !setup_->balancer_is_default) {
        static_cast<void>(governor_.consult(governor_.load(0, workers_.parked() + 1)));
    }
    workers_.add_parked(worker);
    enforce_thread_limit();
    if (run_queue_.size() > 0) {
        on_backlog();
    }
    const TimePoint since = now();
    while (!worker.parker.was_unparked()) {
        // Without a timer, parked workers watch the alarms, and one of them stays for that.
        const TimePoint alarm_at = timer_.fallback_due();
        const bool must_stay = timer_.missing() && workers_.parked() == 1 && !sources_.all_finished();
        const TimePoint timeout = later(since, governor_.limits().idle_timeout);
        const bool times_out = governor_.above_min() && !must_stay;
        const bool timed_out = has_passed(timeout);
        if ((winding_down_ && !must_stay) || surplus(0) > 0 || (times_out && timed_out) ||
            threads_.dismissed()) {
            workers_.remove_parked(worker);
            return false;
        }
        // A worker that never retires wakes once all the same, to free memory.
        const bool trims = timed_out && !worker.trimmed;
        if (trims || has_passed(alarm_at)) {
            workers_.remove_parked(worker);
            worker.trimmed = worker.trimmed || trims;
            trims ? sources_.trim_idle() : timer_.fire_inline(true);
            break;
        }
        worker.parker.park(mutex_, std::min(alarm_at, times_out || !worker.trimmed ? timeout : never));
    }
    return true;
}

} // namespace queuemgr::detail
