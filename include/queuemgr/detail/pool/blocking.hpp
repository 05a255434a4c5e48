#pragma once

// How callers block: senders for room, receivers for results, waiters for the end of the work.

#include <queuemgr/detail/pool/engine_class.hpp>

#include <algorithm>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

template <class Attempt, class Promising>
inline bool Engine::block(WaitQueue& room, TimePoint deadline, Attempt attempt, Promising promising,
                          FunctionRef<bool()> ready) {
    retry_starts();
    bool has_baton = false;
    const AtExit pass_on([&] {
        if (has_baton) {
            pass_baton(room);
        }
    });
    while (!attempt()) {
        if (has_passed(deadline)) {
            return false;
        }
        // Polling with the baton would keep the other callers asleep.
        if (!has_baton && room.spinner.try_enter()) {
            const bool found = room.spinner.poll(promising);
            room.spinner.leave();
            if (found && attempt()) {
                break;
            }
        }
        has_baton = sleep_in(room, deadline, ready, has_baton);
    }
    return true;
}

inline WaitQueue::Caller& Engine::lock_and_borrow(WaitQueue& room, MutexLock& lock) noexcept {
    WaitQueue::Caller* caller = nullptr;
    reporter_.retry_forever("no memory to wait with", [&] {
        MutexLock held(mutex_);
        caller = &room.borrow();
        lock = std::move(held);
    });
    return *caller;
}

inline void Engine::watch(FunctionRef<void()> notice, FunctionRef<void()> body) {
    const auto never_ready = [&] {
        notice();
        return false;
    };
    const FunctionRef<bool()> ready = never_ready;
    MutexLock lock;
    WaitQueue::Caller& caller = lock_and_borrow(waiters, lock);
    caller.ready = &ready;
    waiters.enter(caller, false);
    lock.unlock();
    const AtExit leave([&] {
        lock.lock();
        waiters.leave(caller);
        waiters.give_back(caller);
    });
    body();
}

/// Returns whether the caller was woken, and so has the baton.
inline bool Engine::sleep_in(WaitQueue& room, TimePoint deadline, FunctionRef<bool()> ready,
                             bool had_baton) noexcept {
    MutexLock lock;
    WaitQueue::Caller& caller = lock_and_borrow(room, lock);
    const AtExit give_back([&] { room.give_back(caller); });
    caller.ready = &ready;
    room.enter(caller, had_baton);
    while (!caller.waiter.take_go()) {
        const TimePoint alarm_at = timer_.missing ? alarms_.next() : alarms_.due(Alarm::restart);
        if (has_passed(alarm_at)) {
            const Callbacks callbacks =
                &room == &senders || inside() ? Callbacks::forbidden : Callbacks::allowed;
            timer_.missing ? stand_in_for_timer(lock, callbacks) : restart(lock);
        } else if (has_passed(deadline)) {
            room.leave(caller);
            return false;
        } else {
            caller.waiter.sleep(mutex_, std::min(deadline, alarm_at));
        }
    }
    return true;
}

inline void Engine::pass_baton(WaitQueue& room) noexcept {
    const MutexLock lock(mutex_);
    room.pass_baton();
}

[[gnu::noinline]] inline void Engine::wake_next_in(WaitQueue& room) noexcept {
    if (!abandoned()) {
        const MutexLock lock(mutex_);
        room.wake_next();
    }
}

inline void Engine::finish_work() noexcept {
    const auto finished = [this] { return source_.finished(); };
    const auto stranded = [this] {
        const std::lock_guard source_lock(source_);
        return short_of_threads_.get() && governor_.threads() == 0 && source_.pending() > 0;
    };
    const auto ready = [&] { return finished() || stranded(); };
    const auto locked_ready = [&] {
        const MutexLock lock(mutex_);
        return ready();
    };
    // The work is done outside `block`, where this caller might have the baton and keep the others asleep.
    while (block(waiters, never, locked_ready, finished, ready) && !finished()) {
        MutexLock lock(mutex_);
        if (stranded()) {
            governor_.count_start(); // In a worker's place, so that the limit holds if starts recover.
            lock.unlock();
            reporter_.retry_forever("no memory to finish the work with", [this] {
                work_as_guest([this](Worker& seat) { source_.serve(seat, [] { return false; }); });
            });
            lock.lock();
            governor_.undo_start();
            restart(lock);
        }
    }
}

inline void Engine::notify_all() noexcept {
    const MutexLock lock(mutex_);
    tell_callers();
}

inline void Engine::tell_callers() noexcept {
    senders.wake_next();
    receivers.wake_next();
    waiters.wake_next();
    // An alarm for an item that is gone must not keep the timekeeper alive.
    if (timer_.has_keeper && source_.finished()) {
        if (winding_down_.get()) {
            alarms_.timekeeper().stir();
        } else if (alarms_.due(Alarm::source) != never) {
            alarms_.ring_by(Alarm::source, later(now(), governor_.limits().idle_timeout));
        }
    }
}

} // namespace queuemgr::detail
