#pragma once

// The timekeeper: one thread outside `max_threads`, which exists only while alarms are set and for an idle
// timeout afterwards. It never runs `process`, so items expire even while every worker is stuck.

#include <queuemgr/detail/pool/engine_class.hpp>

#include <exception>
#include <optional>

namespace queuemgr::detail {

inline void Engine::call_source_by(TimePoint time) noexcept {
    MutexLock lock(mutex_);
    alarms_.ring_by(Alarm::source, time);
    ensure_timekeeper(lock);
}

inline void Engine::ensure_timekeeper(MutexLock& lock) noexcept {
    if (has_timekeeper_ || alarms_.next() == never || (winding_down_.get() && source_.finished())) {
        return;
    }
    has_timekeeper_ = true;
    if (const std::exception_ptr error = launch(lock, false)) {
        has_timekeeper_ = false;
        note_failed_start(error);
    }
}

/// Ticks run while any worker is awake. Once all are parked the bell is armed, so the next item leads here.
inline void Engine::schedule_ticks() noexcept {
    if (parked_count_ == governor_.active()) {
        return;
    }
    const auto schedule = [this](Alarm alarm, Nanoseconds period) {
        if (period > Nanoseconds::zero()) {
            alarms_.ring_by(alarm, later(now(), period));
        }
    };
    if (alarms_.due(Alarm::balancer) == never) {
        schedule(Alarm::balancer, governor_.period());
    }
    if (alarms_.due(Alarm::observer) == never) {
        schedule(Alarm::observer, source_.tick_period());
    }
}

inline void Engine::keep_time(MutexLock& lock) noexcept {
    TimePoint last_use = now();
    while (!(winding_down_.get() && source_.finished())) {
        if (const std::optional<Alarm> alarm = alarms_.take_due()) {
            // An alarm that finds no work left does not prolong this thread's life.
            last_use = source_.finished() ? last_use : now();
            answer(*alarm, lock);
            continue;
        }
        TimePoint deadline = alarms_.next();
        if (deadline == never) {
            deadline = later(last_use, governor_.limits().idle_timeout);
            if (has_passed(deadline)) {
                break;
            }
        }
        alarms_.timekeeper().sleep(mutex_, deadline);
    }
    has_timekeeper_ = false;
}

inline void Engine::answer(Alarm alarm, MutexLock& lock) noexcept {
    switch (alarm) {
    case Alarm::source:
        lock.unlock();
        source_.on_timer();
        lock.lock();
        break;
    case Alarm::balancer:
        dispatch(lock, Sample{now().time_since_epoch(),
                              roster_.total(&Worker::done) + roster_.total(&Worker::threw),
                              roster_.cpu_time(), roster_.runnable_share()});
        break;
    case Alarm::observer:
        lock.unlock();
        source_.on_tick();
        lock.lock();
        schedule_ticks();
        break;
    case Alarm::restart: restart(lock); break;
    }
}

} // namespace queuemgr::detail
