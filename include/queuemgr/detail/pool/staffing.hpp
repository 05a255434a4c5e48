#pragma once

// How threads start and end, and what happens when one cannot start.

#include <queuemgr/detail/pool/blocking.hpp>
#include <queuemgr/detail/pool/engine_class.hpp>
#include <queuemgr/detail/pool/thread.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

inline void Engine::start() {
    MutexLock lock(mutex_);
    max_threads_.set(governor_.limits().max);
    while (governor_.below_min()) {
        if (const std::exception_ptr error = start_worker(lock)) {
            lock.unlock();
            wind_down();
            join();
            std::rethrow_exception(error);
        }
    }
}

/// Has them reconsider how long to sleep.
inline void Engine::stir_idle_threads() noexcept {
    for (Worker* worker = parked_.front(); worker != nullptr; worker = decltype(parked_)::next(*worker)) {
        worker->waiter.stir();
    }
    alarms_.timekeeper().stir();
    if (timer_.has_reserve) {
        timer_.reserve.stir();
    }
}

inline void Engine::resize(const Limits& changes) {
    MutexLock lock(mutex_);
    governor_.set_limits(governor_.limits().with(changes, *setup_));
    max_threads_.set(governor_.limits().max);
    stir_idle_threads();
    restart(lock);
}

inline void Engine::wind_down() noexcept {
    const MutexLock lock(mutex_);
    winding_down_.set(true);
    stir_idle_threads();
    after_headcount_change();
}

inline void Engine::join() noexcept {
    const auto all_exited = [this] { return roster_.all_exited(); };
    Roster::Threads exited;
    const auto collect = [&] {
        const MutexLock lock(mutex_);
        if (!all_exited()) {
            return false;
        }
        exited = roster_.take_exited();
        return true;
    };
    const auto promising = [&] {
        const MutexLock lock(mutex_);
        return all_exited();
    };
    block(waiters, never, collect, promising, all_exited);
    roster_.join(exited);
}

inline void Engine::detach() noexcept {
    MutexLock lock(mutex_);
    detached_ = true;
    const Roster::Threads exited = roster_.take_exited();
    lock.unlock();
    roster_.detach(exited);
}

inline void Engine::work_as_guest(FunctionRef<void(Worker&)> work) {
    MutexLock lock(mutex_);
    Worker& seat = roster_.claim_seat();
    seat.has_duty = false;
    lock.unlock();
    const AtExit leave([&] {
        lock.lock();
        seat.occupied = false;
        tell_callers();
    });
    const ThreadContext as_worker(*setup_, this, &seat);
    work(seat);
}

inline bool Engine::work_on_new_stack(Worker& worker, FunctionRef<void()> work) noexcept {
    std::unique_ptr<Thread> thread;
    sync::Atomic<bool> ended{false};
    const auto take_over = [&] {
        setup_->origin.adopt(thread->inherited);
        count_started(*thread);
        {
            const ThreadContext inside(*setup_, this, &worker);
            const std::uintptr_t outer_limit = std::exchange(worker.stack_limit, Worker::unknown_stack);
            work();
            worker.stack_limit = outer_limit;
        }
        ended.store(true, std::memory_order_release);
    };
    FunctionRef<void()> main = take_over;
    const auto call = [](void* function) noexcept { (*static_cast<FunctionRef<void()>*>(function))(); };
    const bool started = reporter_.guard("a thread failed to start, and will be tried again", [&] {
        thread = setup_->new_thread();
        const platform::ThreadOrigin::Starting starting(setup_->origin);
        thread->inherited = starting.inherited();
        thread->start(WorkerMain(pin(), call, &main, setup_->name, worker.index));
    });
    if (started) {
        const Safepoint safepoint;
        roster_.join(*thread);
        while (!ended.load(std::memory_order_acquire)) { // The join has failed.
            sync::sleep_for(recovery_pause);
        }
    }
    const MutexLock lock(mutex_);
    ++(started ? threads_retired_ : failed_starts_);
    return started;
}

inline Stats Engine::stats() noexcept {
    Stats figures;
    figures.done = roster_.total(&Worker::done);
    static_cast<void>(roster_.any_seat([&](const Worker& seat) {
        figures.busy += seat.running.get() > 0 ? 1U : 0U;
        return false;
    }));
    const MutexLock lock(mutex_);
    figures.threads = governor_.threads();
    figures.threads_started = threads_started_.load();
    figures.busy -= std::min(figures.busy, aside_.uncounted);
    figures.threads_retired = threads_retired_;
    figures.failed_starts = failed_starts_;
    return figures;
}

inline void Engine::thread_main(void* argument) noexcept {
    Thread& thread = *static_cast<Thread*>(argument);
    Engine& engine = *thread.engine;
    engine.setup_->origin.adopt(thread.inherited);
    if (engine.setup_->balancer_ticks) {
        thread.number.store(sync::this_thread_number(), std::memory_order_relaxed);
    }
    engine.count_started(thread);
    const OwnThread own{&engine, thread.priority_deficit};
    const OwnThread* const outer = std::exchange(sync::per_thread<const OwnThread*>(), &own);
    const AtExit leave(
        [outer] { sync::per_thread<const OwnThread*>() = outer; }); // A policy may use the thread again.

    MutexLock lock(engine.mutex_, std::defer_lock);
    {
        const ThreadContext inside(*engine.setup_, &engine, thread.worker);
        if (thread.role != Thread::Role::worker) {
            lock.lock();
            thread.role == Thread::Role::timer ? engine.run_timer(lock) : engine.run_starter(lock);
        } else {
            engine.source_.serve(*thread.worker, [&] { return engine.rest(*thread.worker); });
            if (engine.abandoned_.get()) {
                return;
            }
            lock.lock();
            std::exchange(thread.worker, nullptr)->occupied = false;
            engine.governor_.end_retiring();
            ++engine.threads_retired_;
            engine.restart(lock); // Its place may have been the last, with items waiting for one.
        }
    }
    engine.end_thread(thread, lock);
}

inline void Engine::end_thread(Thread& thread, MutexLock& lock) noexcept {
    trim_if_idle();
    thread.releases = !winding_down_.get();
    const Roster::Threads earlier = roster_.exiting(thread);
    const Roster::Threads own = detached_ ? roster_.take_exited() : Roster::Threads();
    if (thread.priority_deficit > 0 && roster_.worst_handicap() == 0) {
        screening_since_.set(0);
    }
    if (thread.role == Thread::Role::worker && thread.releases) {
        // Once the lock is free, `thread` may be gone.
        alarms_.ring_by(Alarm::join, now() + join_delay);
        ensure_timekeeper(lock);
    }
    tell_callers();
    lock.unlock();
    roster_.join(earlier);
    roster_.detach(own);
}

inline void Engine::count_started(Thread& thread) noexcept {
    if (thread.role == Thread::Role::worker && !thread.counted.exchange(true)) {
        ++threads_started_;
    }
}

/// Starts a thread, with the lock released. Returns what went wrong, if anything.
inline std::exception_ptr Engine::launch(MutexLock& lock, Thread::Role role) noexcept {
    const bool as_worker = role == Thread::Role::worker;
    std::unique_ptr<Thread> made;
    std::exception_ptr error = attempt([&] {
        made = as_worker ? setup_->new_thread() : std::make_unique<ServiceThread>();
        made->engine = this;
        made->role = role;
        made->worker = as_worker ? &roster_.claim_seat() : nullptr;
    });
    if (error) {
        return error;
    }
    Thread& thread = roster_.add(std::move(made));
    Worker* const seat = thread.worker;
    if (as_worker) {
        seat->has_duty = true;
    }
    lock.unlock();
    error = attempt([&] {
        const platform::ThreadOrigin::Starting starting(setup_->origin);
        thread.inherited = starting.inherited();
        note_handicap(thread, starting.priority_deficit());
        thread.start(as_worker ? WorkerMain(pin(), thread_main, &thread, setup_->name, seat->index)
                               : WorkerMain(pin(), thread_main, &thread, "queuemgr-timer", 0));
    });
    lock.lock();
    if (!error) {
        count_started(thread);
        roster_.started(thread);
        if (as_worker && thread.releases) {
            alarms_.ring_by(Alarm::join, now() + join_delay); // Its own alarm may have found no handle.
        }
    } else {
        roster_.failed_to_start(thread);
        if (as_worker) {
            seat->occupied = false;
        }
    }
    waiters.wake_next(); // `join` waits for this handle too.
    return error;
}

inline std::exception_ptr Engine::start_worker(MutexLock& lock) noexcept {
    governor_.count_start();
    after_headcount_change();
    std::exception_ptr error = launch(lock, Thread::Role::worker);
    if (error) {
        governor_.undo_start();
        after_headcount_change();
    }
    return error;
}

/// Starts `count` workers, and any more that the minimum lacks.
inline void Engine::start_workers(MutexLock& lock, std::size_t count) noexcept {
    // The lock is free during each start, and the new workers ask the balancer too. Theirs count as well.
    const std::size_t goal = governor_.active() + count;
    const auto wanted = [&](std::size_t started) {
        return started < count && governor_.active() < goal && governor_.below_max();
    };
    for (std::size_t started = 0; wanted(started) || (!winding_down_.get() && governor_.below_min());
         ++started) {
        const bool deferred = leave_start_to_starter();
        if (const std::exception_ptr error = deferred ? nullptr : start_worker(lock); error || deferred) {
            if (error) {
                note_failed_start(error);
            }
            // The duty went to a worker that does not exist. The next send takes it up, or else `restart`.
            const std::lock_guard source_lock(source_);
            source_.bell().arm(1);
            return;
        }
    }
}

inline void Engine::note_failed_start(const std::exception_ptr& error) noexcept {
    constexpr std::chrono::milliseconds retry_interval(10);
    ++failed_starts_;
    reporter_.report("a thread failed to start, and will be tried again", error);
    short_of_threads_.set(true);
    alarms_.ring_by(Alarm::restart, now() + retry_interval);
    // There may be no timekeeper to be had either, so blocked callers watch that alarm too.
    senders.stir_all();
    receivers.stir_all();
    waiters.stir_all();
    waiters.wake_next();
}

/// Starts whatever threads are missing.
inline void Engine::restart(MutexLock& lock) noexcept {
    short_of_threads_.set(false);
    alarms_.due(Alarm::restart) = never;
    dispatch(lock);
}

} // namespace queuemgr::detail
