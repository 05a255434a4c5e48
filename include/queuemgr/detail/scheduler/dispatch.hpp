#pragma once

// The scheduler's side of the wake protocol: how it finds workers for the run queue, and what it does when a
// thread cannot start.

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/scheduler/alarm_heap.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/source_registry.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/scheduler/thread_registry.hpp>
#include <queuemgr/detail/scheduler/timer.hpp>
#include <queuemgr/detail/scheduler/worker_pool.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <mutex>

namespace queuemgr::detail {

/// Restores the invariant, from any state: each source in the run queue has a worker on its way, unless the
/// budget of threads is used up, the balancer wants no more, or a start has failed.
[[gnu::noinline]] inline void Scheduler::dispatch(const Sample* sample) noexcept {
    const bool any = run_queue_.front() != nullptr;
    while (workers_.parked() > 0 &&
           (run_queue_.exempt() > workers_.searching() ||
            (run_queue_.size() > workers_.searching() && workers_.awake() < governor_.limits().max))) {
        workers_.unpark_newest();
    }
    const std::size_t on_their_way = any ? workers_.searching() + workers_.starting() : 0;
    const bool uncovered = run_queue_.size() > on_their_way;
    const bool exempt = run_queue_.exempt() > on_their_way;
    const bool needs_thread = uncovered && !exempt && workers_.parked() == 0;
    const bool worth_asking = needs_thread && (governor_.below_max() || !setup_->balancer_is_default);
    const std::size_t to_start =
        worth_asking || sample != nullptr ? consult_balancer(needs_thread, sample) : 0;
    enforce_thread_limit();
    if (exempt || to_start > 0 || governor_.below_min()) {
        start_workers(exempt ? 1 : to_start, exempt);
    }
    if (uncovered && !exempt && to_start == 0) {
        on_backlog();
    }
    // Once all are parked, the next item leads here again.
    if (setup_->balancer_ticks && balancer_alarm_.due == never && workers_.awake() > 0) {
        timer_.repeat(balancer_alarm_, governor_.period());
    }
    timer_.ensure_thread();
}

/// Returns how many workers to start.
///
/// A dedicated scheduler looks at the backlog and arms the threshold in one step under its source's lock, so
/// no item slips in between. A shared one must not wait for one source's lock, under which the user's code
/// may run. It needs no threshold either, since its monitor asks again.
[[gnu::noinline]] inline std::size_t Scheduler::consult_balancer(bool needs_thread,
                                                                 const Sample* sample) noexcept {
    Source* const own = shared_ ? nullptr : sources_.all().front();
    std::unique_lock<Source> source_lock;
    std::size_t pending = 0;
    if (own != nullptr) {
        source_lock = std::unique_lock(*own);
        pending = own->pending();
        if (pending == 0 && own->scheduling.queued.get()) { // A worker has come and taken the items.
            own->threshold().arm_idle();
            run_queue_.update(*own, false);
        }
    } else if (Source* const next = run_queue_.front()) {
        // Each other source counts as one item.
        pending = std::max<std::size_t>(next->pending_guess(), 1) + run_queue_.size() - 1;
    }
    Load load = governor_.load(pending, workers_.parked() + workers_.searching());
    needs_thread = needs_thread && load.pending > 0;
    if (sample != nullptr) {
        load.sample = *sample;
    } else if (!needs_thread) {
        return 0;
    }
    const std::size_t to_start = governor_.consult(load);
    if (needs_thread && to_start == 0 && own != nullptr) {
        own->threshold().arm_after(governor_.items_until_next_look(load));
    }
    return needs_thread ? to_start : 0;
}

/// Lets the surplus go: parked workers first, one after another, and else active ones between two items.
[[gnu::noinline]] inline void Scheduler::enforce_thread_limit() noexcept {
    stranded_.set(short_of_threads() && governor_.threads() == 0);
    if (surplus(1) > 0 || workers_.busy() > governor_.limits().max) {
        workers_.interrupt_active();
    }
    if (surplus(0) > 0) {
        workers_.interrupt_parked(1);
    }
}

/// Starts `count` workers, and any more that the minimum lacks.
[[gnu::cold, gnu::noinline]] inline void Scheduler::start_workers(std::size_t count, bool exempt) noexcept {
    // The lock is free during each start, and the new workers ask the balancer too. Theirs count as well.
    const std::size_t goal = governor_.active() + count;
    const auto wanted = [&](std::size_t started) {
        return started < count && (exempt || (governor_.active() < goal && governor_.below_max()));
    };
    for (std::size_t started = 0; wanted(started) || (!winding_down_ && governor_.below_min()); ++started) {
        if (!shared_ && sources_.all().empty()) {
            return;
        }
        if (threads_.leave_start_to_starter() ||
            !succeeds([this] { start_worker(); }, [this] { note_failed_start(caught()); })) {
            // The next send tries again, or else `restart`. On a shared scheduler, `notify` sees to the
            // first.
            if (Source* const source = shared_ ? nullptr : run_queue_.front()) {
                source->arm_for_next_item();
            }
            return;
        }
    }
}

[[gnu::cold, gnu::noinline]] inline void Scheduler::start_worker() {
    Worker& worker = workers_.add();
    bool started = false;
    const AtExit unless_started([&] {
        if (!started) {
            workers_.end_starting(worker);
            governor_.remove();
            if (worker.slot != nullptr) {
                vacate(worker);
            }
            worker.in_use = false;
        }
    });
    if (!shared_) {
        worker.slot = &SourceRegistry::claim_slot(*sources_.all().front(), &worker);
        worker.source = sources_.all().front();
    }
    stranded_.set(false);
    threads_.start(Thread::Role::worker, &worker, shared_ ? worker.index : worker.slot->index);
    started = true;
}

[[gnu::cold, gnu::noinline]] inline void
Scheduler::note_failed_start(const std::exception_ptr& error) noexcept {
    constexpr std::chrono::milliseconds retry_interval(10);
    ++threads_.failed_starts;
    // A library that has its queue's reports must not see the process's scheduler write to stderr.
    Source* affected = run_queue_.front();
    affected = affected != nullptr ? affected : timer_.next_source();
    affected = affected != nullptr ? affected : sources_.all().front();
    Reporter& reporter =
        affected != nullptr && !setup_->reporter->has_handler() && affected->reporter().has_handler()
            ? affected->reporter()
            : *setup_->reporter;
    if (!shared_ || affected != nullptr || reporter.has_handler() ||
        governor_.below_min()) { // Else nobody needs the thread.
        reporter.report(under_lock(ThreadRegistry::start_failed), error);
    }
    short_of_threads_.set(true);
    timer_.set(restart_alarm_, now() + retry_interval);
    enforce_thread_limit();
    for (Source& source : sources_.all()) {
        source.interrupt_waiters();
    }
}

/// Starts whatever threads are missing.
[[gnu::cold, gnu::noinline]] inline void Scheduler::restart() noexcept {
    short_of_threads_.set(false);
    timer_.cancel(restart_alarm_);
    dispatch();
}

[[gnu::cold, gnu::noinline]] inline void Scheduler::finish_work(Source& source) noexcept {
    const BlockingScope blocking;
    const auto stranded = [&] { return stranded_.get() && source.pending_guess() > 0; };
    // The work is done outside the wait, where this caller might have the hand-off and keep the others
    // asleep.
    while (source.wait_until(never, [&] { return source.finished() || stranded(); }) && !source.finished()) {
        const Locked locked(mutex_);
        if (stranded() && source.running() < source.worker_limit()) {
            // It counts as a worker, so that the source's limit holds if starts recover. But it is outside a
            // shared scheduler's budget, since its item may wait for another source.
            if (!shared_) {
                governor_.add();
                stranded_.set(false);
            }
            source.scheduling.running.add();
            run_queue_.update(source);
            {
                const Unlocked unlocked(mutex_);
                source.reporter().retry_forever("no memory to finish the work with", [&] {
                    work_as_guest(source, [&](WorkerSlot& slot) { source.serve(slot); });
                });
            }
            if (!shared_) {
                governor_.remove();
            }
            source.scheduling.running.set(source.running() - 1);
            run_queue_.update(source);
            restart();
        } else if (stranded()) { // Its workers are all blocked.
            const Unlocked unlocked(mutex_);
            sync::sleep_for(recovery_pause);
        }
    }
}

[[gnu::cold, gnu::noinline]] inline bool Scheduler::run_in_role(Thread& thread) noexcept {
    if (thread.role == Thread::Role::starter) {
        threads_.run_starter([this] { restart(); });
        return true;
    }
    if (thread.role == Thread::Role::timer) {
        timer_.run();
    } else {
        Worker& worker = *thread.worker;
        worker.thread = &thread;
        if (shared_ || setup_->balancer_ticks) {
            thread.number.store(sync::this_thread_number(), std::memory_order_relaxed);
        }
        if (!run_worker(worker)) {
            return false;
        }
        thread.worker = nullptr;
        worker.in_use = false;
        governor_.end_retiring();
        ++threads_.retired;
        restart(); // Its place may have been the last, with items waiting for one.
    }
    sources_.trim_idle();
    return true;
}

[[gnu::cold, gnu::noinline]] inline void Scheduler::answer(Alarm& alarm, Timer::Firing& firing) noexcept {
    if (alarm.source != nullptr) {
        sources_.on_alarm(alarm, firing, shared_);
    } else if (&alarm == &balancer_alarm_) {
        const Sample sample = setup_->sample(threads_, sources_.attempts());
        dispatch(&sample);
    } else {
        &alarm == &restart_alarm_ ? restart() : on_monitor_alarm();
    }
    if (firing.may_call_back && setup_->reporter->has_deferred()) {
        timer_.before_blocking(firing);
        const Unlocked unlocked(mutex_);
        setup_->reporter->flush();
    }
}

} // namespace queuemgr::detail
