#pragma once

// The wake protocol. A wake-up per item would cost more than most items, so senders wake the pool only when
// the bell rings, and the workers pass the word among themselves.
//
// Invariant: the bell is armed, or some thread has the duty to dispatch, or no worker is parked and no more
// may start whatever the backlog. The thread for which the bell rings has the duty, and hands it to the
// worker that it wakes or starts. A worker keeps it until it parks, or has taken an item and called
// `pass_duty`.
//
// While the bell is armed, no item waits unless the balancer wants it so, or it is the only one and a worker
// with nothing else to do is awake.

#include <queuemgr/detail/pool/engine_class.hpp>

#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>

namespace queuemgr::detail {

inline void Engine::wake() noexcept {
    MutexLock lock(mutex_);
    dispatch(lock);
}

[[gnu::noinline]] inline void Engine::pass_duty(Worker& worker) noexcept {
    worker.has_duty = false;
    {
        const std::lock_guard source_lock(source_);
        taker_is_awake_ = true;
        if (source_.pending() == 0) {
            source_.bell().arm(1);
            return;
        }
        backlog_seen_.store(true, std::memory_order_relaxed);
        if (standing_by_.load(std::memory_order_relaxed)) {
            return;
        }
    }
    wake();
}

/// Restores the invariant, from any state. Looking at the backlog and arming the bell are one step under the
/// source's lock, so no item slips in between.
inline void Engine::dispatch(MutexLock& lock, const std::optional<Sample>& sample) noexcept {
    std::size_t to_start = 0;
    bool to_unpark = false;
    {
        const std::lock_guard source_lock(source_);
        const bool covered = spinner_has_duty_.get();
        Load load = governor_.load(source_.pending(), parked_count_ + (covered ? 1 : 0));
        load.sample = sample;
        // A worker that is awake and has no item will look before it parks, far sooner than another could
        // wake.
        const bool about_to_be_taken = load.pending == 1 && taker_is_awake_ && source_.has_lone_item();
        const bool needs_worker = load.pending > 0 && !covered && !about_to_be_taken;
        to_unpark = needs_worker && !parked_.empty();
        if (sample || (needs_worker && !to_unpark)) {
            to_start = governor_.consult(load);
            to_start = needs_worker && !to_unpark ? to_start : 0;
        }
        if (covered || to_unpark || to_start > 0) {
            source_.bell().disarm();
        } else {
            source_.bell().arm(needs_worker ? governor_.items_until_next_look(load) : 1);
        }
    }
    if (to_unpark) {
        // The newest, whose cache is warm, so that the others can time out.
        Worker& worker = *parked_.back();
        unpark(worker);
        worker.waiter.wake(mutex_);
    }
    after_headcount_change();
    start_workers(lock, to_start);
    schedule_ticks();
    ensure_timekeeper(lock);
}

[[gnu::noinline]] inline bool Engine::attend_to_interruption(Worker& worker) noexcept {
    if (abandoned_.get()) {
        return false;
    }
    MutexLock lock(mutex_);
    if (timer_.missing && has_passed(alarms_.next())) {
        // Callbacks may take as long as an item, so no item is left to this worker meanwhile.
        {
            const std::lock_guard source_lock(source_);
            taker_is_awake_ = false;
        }
        dispatch(lock);
        stand_in_for_timer(lock, Callbacks::allowed);
        worker.has_duty = true;
    }
    return governor_.surplus(1) == 0 && !dismissed();
}

inline bool Engine::rest(Worker& worker) noexcept {
    look_for_bias_request();
    // One item after a long sleep is a trickle, where polling would be in vain.
    const bool trickle = worker.finished.get() == worker.lone_item;
    if (!trickle && !called_away() && (spin(worker) || stand_by(worker))) {
        return true;
    }
    if (abandoned_.get()) {
        return false;
    }
    MutexLock lock(mutex_);
    if (park(worker)) {
        return true;
    }
    governor_.begin_retiring();
    dispatch(lock); // Its duty, if it has one, must not wait until its state is destroyed.
    return false;
}

inline bool Engine::spin(Worker& worker) noexcept {
    if (!spinner_.try_enter()) {
        return false;
    }
    // With the duty taken, the next sender does not wake a worker for an item that this one will take.
    {
        const std::lock_guard source_lock(source_);
        source_.bell().disarm();
        spinner_has_duty_.set(true);
        worker.has_duty = true;
    }
    tell_callers_early();
    const bool found = spinner_.poll([this] { return called_away() ? 1 : source_.pending_guess(); });
    spinner_has_duty_.set(false);
    spinner_.leave();
    return found;
}

/// With more threads than CPUs, a second worker would be woken for each burst, preempt someone, and park
/// again. So one dry worker stays runnable instead, for as long as its yields show that others want its CPU.
/// Busy workers leave their duty to it: it runs as soon as a CPU is free, and a woken worker could not run
/// sooner.
inline bool Engine::stand_by(Worker& worker) noexcept {
    if (!spinner_has_duty_.get() || !backlog_seen_.exchange(false, std::memory_order_relaxed) ||
        standing_by_.exchange(true, std::memory_order_relaxed)) {
        return false;
    }
    worker.has_duty = true;
    tell_callers_early();
    const bool found =
        Spinner::poll_while_cpu_is_shared([this] { return called_away() || source_.pending_guess() > 0; });
    standing_by_.store(false, std::memory_order_relaxed);
    return found;
}

/// Only a shortcut: parking tells these callers for certain.
inline void Engine::tell_callers_early() noexcept {
    notify(senders);
    if ((waiters.listening() || receivers.listening()) && source_.finished()) {
        notify_all();
    }
}

/// Returns true when there may be an item, and false when the worker is to retire.
inline bool Engine::park(Worker& worker) noexcept {
    {
        const std::lock_guard source_lock(source_);
        taker_is_awake_ = false;
        if (source_.pending() > 0) {
            return governor_.surplus(1) == 0 && !dismissed();
        }
        source_.bell().arm(1);
        worker.has_duty = false;
    }
    // The pool's lock is held from arming until the worker is listed, so whoever the bell rings for finds it.
    static_cast<void>(governor_.consult(governor_.load(0, parked_count_ + 1)));
    parked_.push_back(worker);
    ++parked_count_;
    after_headcount_change();
    tell_callers();

    constexpr std::chrono::microseconds long_sleep(200);
    const TimePoint since = now();
    bool may_trim = true;
    while (!worker.waiter.take_go()) {
        // Without a timer, sleeping workers watch the alarms, and one of them stays for that.
        const TimePoint alarm_at = timer_.missing ? alarms_.next() : never;
        const bool must_stay = timer_.missing && parked_count_ == 1 && !source_.finished();
        const TimePoint deadline =
            governor_.above_min() && !must_stay ? later(since, governor_.limits().idle_timeout) : never;
        const bool retires = (winding_down_.get() && !must_stay) || governor_.surplus(0) > 0 ||
                             has_passed(deadline) || dismissed();
        if (retires || has_passed(alarm_at)) {
            unpark(worker);
            return !retires;
        }
        // A worker that never retires wakes once all the same.
        const TimePoint trim_at = may_trim ? later(since, governor_.limits().idle_timeout) : never;
        if (has_passed(trim_at)) {
            may_trim = false;
            trim_if_idle();
        } else {
            worker.waiter.sleep(mutex_, std::min({deadline, alarm_at, trim_at}));
        }
    }

    worker.lone_item = now() - since > long_sleep ? worker.finished.get() + 1 : 0;
    worker.has_duty = true;
    return true;
}

/// Needs the lock, which it may release for a while.
inline void Engine::trim_if_idle() noexcept {
    if (parked_count_ == governor_.active() && aside_.uncounted == 0 && !winding_down_.get()) {
        mutex_.unlock();
        source_.trim();
        mutex_.lock();
    }
}

inline void Engine::unpark(Worker& worker) noexcept {
    parked_.remove(worker);
    --parked_count_;
}

/// Lets the surplus go: parked workers first, one after another, and else busy ones between two items.
inline void Engine::after_headcount_change() noexcept {

    interrupted_.set(governor_.surplus(1) > 0 || timer_.missing || handicaps_.starters > 0);
    if (!parked_.empty() && governor_.surplus(0) > 0) {
        parked_.front()->waiter.stir();
    }
}

} // namespace queuemgr::detail
