#pragma once

// The timer. Its threads are outside `max_threads`, and exist only while alarms are set and for an idle
// timeout afterwards. They never run `process`, so items expire even while every worker is stuck.
//
// One of them, the timekeeper, watches the alarms. Before it runs anything that may take long, such as a
// user's callback, it gives up that role; if an alarm is set meanwhile, another thread takes it. The first
// then stays in reserve, so that two threads take turns and no more are started.
//
// If no thread can be had, the workers and callers stand in. A caller may hold locks that a callback needs,
// so it runs those only if it waits for the items' outcomes anyway.

#include <queuemgr/detail/pool/engine_class.hpp>

#include <exception>
#include <optional>

namespace queuemgr::detail {

inline void Engine::call_source_by(TimePoint time) noexcept {
    MutexLock lock(mutex_);
    alarms_.ring_by(Alarm::source, time);
    timer_.last_use = now();
    ensure_timekeeper(lock);
}

[[gnu::noinline]] inline void Engine::set_bias_alarm() noexcept {
    MutexLock lock(mutex_);
    bias_alarm_set_.set(true);
    alarms_.ring_by(Alarm::bias, at_once);
    ensure_timekeeper(lock);
}

inline bool Engine::timer_has_ended() noexcept { return winding_down_.get() && source_.finished(); }

inline TimePoint Engine::timer_retires_at() const noexcept {
    return timer_.last_use == at_once ? at_once : later(timer_.last_use, governor_.limits().idle_timeout);
}

inline void Engine::ensure_timekeeper(MutexLock& lock) noexcept {
    if (timer_.has_keeper || alarms_.next() == never || timer_has_ended()) {
        return;
    }
    std::exception_ptr error;
    if (!timer_.has_reserve) {
        if (leave_start_to_starter()) {
            return;
        }
        timer_.has_keeper = true;
        error = launch(lock, Thread::Role::timer);
        if (!error) {
            return set_timer_missing(false);
        }
        timer_.has_keeper = false;
    }
    // A thread may have gone into reserve during the start.
    if (std::exchange(timer_.has_reserve, false)) {
        timer_.has_keeper = true;
        timer_.reserve.wake(mutex_);
        return set_timer_missing(false);
    }
    alarms_.drop_housekeeping();
    set_timer_missing(alarms_.next() != never);
    if (timer_.missing) {
        note_failed_start(error);
        stir_idle_threads();
    }
}

inline void Engine::set_timer_missing(bool missing) noexcept {
    if (std::exchange(timer_.missing, missing) != missing) {
        after_headcount_change();
    }
}

/// Ticks run while any worker is awake. Once all are parked the bell is armed, so the next item leads here.
inline void Engine::schedule_ticks() noexcept {
    if (parked_count_ == governor_.active()) {
        return;
    }
    const auto schedule = [this](Alarm alarm, Nanoseconds period) {
        if (period > Nanoseconds::zero()) {
            timer_.last_use = now();
            alarms_.ring_by(alarm, later(timer_.last_use, period));
        }
    };
    if (alarms_.due(Alarm::balancer) == never) {
        schedule(Alarm::balancer, governor_.period());
    }
    if (alarms_.due(Alarm::observer) == never && !timer_.ticking) {
        schedule(Alarm::observer, source_.tick_period());
    }
}

/// A timer thread's life. It begins as the timekeeper.
inline void Engine::run_timer(MutexLock& lock) noexcept {
    while (keep_time(lock) && (!std::exchange(timer_.has_keeper, true) || wait_in_reserve())) {
        set_timer_missing(false);
    }
    if (timer_.has_reserve) {
        timer_.reserve.stir();
    }
    ensure_timekeeper(lock); // It may have been dismissed.
}

/// Ends with the role given up. Returns false if the thread is to retire.
inline bool Engine::keep_time(MutexLock& lock) noexcept {
    while (!timer_has_ended() && !dismissed()) {
        if (const std::optional<Alarm> alarm = alarms_.take_due()) {
            // An alarm that finds no work left does not prolong this thread's life.
            if (*alarm < Alarm::join && !source_.finished()) {
                timer_.last_use = now();
            }
            if (!answer_promptly(*alarm, lock, Callbacks::allowed)) {
                timer_.has_keeper = false;
                ensure_timekeeper(lock);
                answer_at_length(*alarm, lock);
                return true;
            }
            continue;
        }
        const TimePoint deadline = alarms_.next() != never ? alarms_.next() : timer_retires_at();
        if (alarms_.next() == never && has_passed(deadline)) {
            break;
        }
        alarms_.timekeeper().sleep(mutex_, deadline);
    }
    timer_.has_keeper = false;
    return false;
}

/// Returns whether the thread has been made the timekeeper.
inline bool Engine::wait_in_reserve() noexcept {
    if (std::exchange(timer_.has_reserve, true)) {
        return false;
    }
    const TimePoint since = now();
    while (!timer_.reserve.take_go()) {
        const TimePoint deadline =
            std::min(later(since, governor_.limits().idle_timeout), timer_retires_at());
        if (timer_has_ended() || dismissed() || has_passed(deadline)) {
            timer_.has_reserve = false;
            return false;
        }
        timer_.reserve.sleep(mutex_, deadline);
    }
    return true;
}

/// Returns false if `answer_at_length` must follow.
inline bool Engine::answer_promptly(Alarm alarm, MutexLock& lock, Callbacks callbacks) noexcept {
    switch (alarm) {
    case Alarm::source: {
        lock.unlock();
        const bool has_callbacks = source_.on_timer(callbacks == Callbacks::allowed);
        lock.lock();
        return !has_callbacks;
    }
    case Alarm::balancer:
        dispatch(lock, Sample{now().time_since_epoch(),
                              roster_.total(&Worker::done) + roster_.total(&Worker::threw),
                              roster_.cpu_time(), roster_.runnable_share()});
        return true;
    case Alarm::restart: restart(lock); return true;
    case Alarm::observer:
        if (callbacks == Callbacks::forbidden) {
            schedule_ticks();
            return true;
        }
        return std::exchange(timer_.ticking, true);
    case Alarm::join: return std::exchange(timer_.joining, true);
    case Alarm::bias: break;
    }
    return false;
}

inline void Engine::answer_at_length(Alarm alarm, MutexLock& lock) noexcept {
    const auto unlocked = [&](auto action) {
        lock.unlock();
        action();
        lock.lock();
    };
    if (alarm == Alarm::source) {
        unlocked([this] { source_.run_callbacks(); });
    } else if (alarm == Alarm::observer) {
        unlocked([this] { source_.on_tick(); });
        timer_.ticking = false;
        schedule_ticks();
    } else if (alarm == Alarm::join) {
        // A thread's end runs the destructors of the user's `thread_local`s.
        for (Roster::Threads exited = roster_.take_exited(); !exited.empty();
             exited = roster_.take_exited()) {
            unlocked([&] { roster_.join(exited); });
        }
        timer_.joining = false;
    } else {
        unlocked(BiasSwitch::enable);
    }
}

/// Answers the alarms that are due, if there is no thread for them.
inline void Engine::stand_in_for_timer(MutexLock& lock, Callbacks callbacks) noexcept {
    const ThreadContext inside = visit(ThreadContext::Purpose::work);
    while (timer_.missing) {
        alarms_.drop_housekeeping();
        const std::optional<Alarm> alarm = alarms_.take_due();
        if (!alarm) {
            set_timer_missing(alarms_.next() != never);
            return;
        }
        if (!answer_promptly(*alarm, lock, callbacks)) {
            answer_at_length(*alarm, lock);
        }
    }
}

} // namespace queuemgr::detail
