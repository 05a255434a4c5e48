#pragma once

#include <queuemgr/detail/scheduler/alarm_heap.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/scheduler/thread_registry.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <utility>

namespace queuemgr::detail {

/// A scheduler's alarms, and the threads that answer them. Under the scheduler's lock, which all but `set`,
/// `cancel` and the queries may release for a while.
///
/// Its threads are outside `max_threads`, and exist only while alarms are set and for an idle timeout
/// afterwards. They never run `process`, so items expire even while every worker is stuck.
///
/// One of them, the watcher, waits for the next alarm. Before it runs anything that may block, such as a
/// user's callback, it leaves that role to another thread, which steps in if the first has not come back
/// within `patience`. The first then stays in reserve, so that no more are started. If no thread can be had,
/// the timer is `missing`, and workers and callers stand in.
class Timer {
public:
    /// One thread's run of alarms.
    struct Firing {
        bool may_call_back = true;
        bool watching = false;
    };

    struct Host {
        /// It may release the lock. Before anything that may block, it calls `before_blocking`.
        virtual void on_alarm(Alarm& alarm, Firing& firing) noexcept = 0;
        /// Whether no alarm will matter again.
        [[nodiscard]] virtual bool has_ended() noexcept = 0;
        /// No thread could be had.
        virtual void on_timer_missing(const std::exception_ptr& error) noexcept = 0;

    protected:
        ~Host() = default;
    };

    Timer(Host& host, ThreadRegistry& threads, ParkingMutex& mutex, const Nanoseconds& idle_timeout)
        : host_(host), threads_(threads), mutex_(mutex), idle_timeout_(idle_timeout) {}

    [[nodiscard]] TimePoint next_due() const noexcept { return alarms_.next_due(); }
    [[nodiscard]] Source* next_source() const noexcept {
        return alarms_.first() != nullptr ? alarms_.first()->source : nullptr;
    }
    [[nodiscard]] bool missing() const noexcept { return missing_; }

    /// `next_due()` while the timer is missing, and else `never`. Needs no lock.
    [[nodiscard]] TimePoint fallback_due() const noexcept {
        return fallback_due_.load(std::memory_order_relaxed);
    }

    /// Brings an alarm forward, never back. `ensure_thread` must follow.
    [[gnu::noinline]] void set(Alarm& alarm, TimePoint time) noexcept {
        if (time < next_due()) {
            watcher_.interrupt();
        }
        if (time < alarm.due) {
            alarms_.set(alarm, time);
        }
    }

    void cancel(Alarm& alarm) noexcept {
        if (alarm.due != never) {
            if (alarms_.first() == &alarm) {
                watcher_.interrupt();
            }
            alarms_.set(alarm, never);
        }
    }

    /// Its thread is to wait an idle timeout for more alarms.
    void keep_thread() noexcept { last_use_ = now(); }

    /// Sets a periodic alarm, unless it is set or `period` is zero.
    [[gnu::noinline]] void repeat(Alarm& alarm, Nanoseconds period) noexcept {
        if (alarm.due == never && period > Nanoseconds::zero()) {
            keep_thread();
            set(alarm, later(last_use_, period));
        }
    }

    /// Workers often retire together, and then join each other, so this waits a little.
    void join_exited_soon() noexcept {
        set(join_, now() + std::chrono::milliseconds(1));
        ensure_thread();
    }

    void enable_bias_soon() noexcept {
        set(bias_, at_once);
        ensure_thread();
    }

    /// Has its threads reconsider how long to sleep.
    [[gnu::noinline]] void interrupt() noexcept {
        watcher_.interrupt();
        reserve_.interrupt();
    }

    /// Sees to it that a thread watches the alarms, if any is set.
    void ensure_thread() noexcept {
        if (!has_watcher_ && next_due() != never) {
            find_watcher();
        }
    }

    [[gnu::cold, gnu::noinline]] void before_blocking(Firing& firing) noexcept {
        if (std::exchange(firing.watching, false)) {
            has_watcher_ = false;
            ++others_firing_;
            ensure_thread();
        }
        step_in_at_ = now() + patience;
    }

    /// A timer thread's life. It begins as the watcher.
    [[gnu::cold, gnu::noinline]] void run() noexcept {
        Firing firing{.watching = true};
        while (!host_.has_ended() && !threads_.dismissed()) {
            const TimePoint due =
                firing.watching && others_firing_ > 0 ? std::max(next_due(), step_in_at_) : next_due();
            if (has_passed(due)) {
                fire_first(firing);
            } else if (!firing.watching) {
                --others_firing_;
                if (std::exchange(has_watcher_, true) && !wait_in_reserve()) {
                    return;
                }
                firing.watching = true;
                set_missing(false);
            } else if (due == never && has_passed(retires_at())) {
                break;
            } else {
                watcher_.park(mutex_, due != never ? due : retires_at());
            }
        }
        firing.watching ? static_cast<void>(has_watcher_ = false) : static_cast<void>(--others_firing_);
        reserve_.interrupt();
        ensure_thread(); // It may have been dismissed.
    }

    /// Answers the alarms that are due, if the timer is missing.
    [[gnu::cold, gnu::noinline]] void fire_inline(bool may_call_back) noexcept {
        Firing firing{.may_call_back = may_call_back};
        // A periodic alarm may come due again meanwhile, and must not keep the caller here.
        for (const TimePoint time = now(); missing_ && (drop_housekeeping(), next_due() <= time);) {
            fire_first(firing);
        }
        set_missing(missing_ && next_due() != never);
    }

private:
    static constexpr Nanoseconds patience = std::chrono::microseconds(200);

    [[nodiscard]] TimePoint retires_at() const noexcept {
        return last_use_ == at_once ? at_once : later(last_use_, idle_timeout_);
    }

    void set_missing(bool missing) noexcept {
        missing_ = missing;
        fallback_due_.store(missing ? next_due() : never, std::memory_order_relaxed);
    }

    [[gnu::cold, gnu::noinline]] void drop_housekeeping() noexcept {
        alarms_.set(join_, never);
        alarms_.set(bias_, never);
    }

    [[gnu::cold, gnu::noinline]] void find_watcher() noexcept {
        if (host_.has_ended() || (!has_reserve_ && threads_.leave_start_to_starter())) {
            return;
        }
        has_watcher_ = true;
        const bool starts = !has_reserve_;
        const std::exception_ptr error =
            starts ? attempt([this] { threads_.start(Thread::Role::timer); }) : nullptr;
        if (starts && !error) {
            return set_missing(false);
        }
        // A thread may also have gone into reserve during the start.
        if (std::exchange(has_reserve_, false)) {
            reserve_.unpark(mutex_);
            return set_missing(false);
        }
        has_watcher_ = false;
        drop_housekeeping();
        set_missing(next_due() != never);
        if (missing_) {
            host_.on_timer_missing(error);
        }
    }

    [[gnu::cold, gnu::noinline]] void fire_first(Firing& firing) noexcept {
        Alarm& alarm = *alarms_.first();
        alarms_.set(alarm, never);
        if (&alarm == &bias_) {
            before_blocking(firing);
            const Unlocked unlocked(mutex_);
            BiasSwitch::enable();
        } else if (&alarm != &join_) {
            host_.on_alarm(alarm, firing);
        } else if (!std::exchange(joining_, true)) {
            before_blocking(firing);
            threads_.join_exited();
            joining_ = false;
        }
    }

    /// Returns whether the thread has been made the watcher.
    [[nodiscard]] bool wait_in_reserve() noexcept {
        if (std::exchange(has_reserve_, true)) {
            return false;
        }
        const TimePoint since = now();
        while (!reserve_.was_unparked()) {
            const TimePoint deadline = std::min(later(since, idle_timeout_), retires_at());
            if (host_.has_ended() || threads_.dismissed() || has_passed(deadline)) {
                has_reserve_ = false;
                return false;
            }
            reserve_.park(mutex_, deadline);
        }
        return true;
    }

    Host& host_;
    ThreadRegistry& threads_;
    ParkingMutex& mutex_;
    const Nanoseconds& idle_timeout_;
    AlarmHeap alarms_;
    Alarm join_{Alarm::Kind::join};
    Alarm bias_{Alarm::Kind::bias};
    Parker watcher_;
    Parker reserve_;
    bool has_watcher_ = false; ///< A thread watches the alarms, or is on its way to.
    bool has_reserve_ = false; ///< Another sleeps on `reserve_`.
    bool missing_ = false;
    bool joining_ = false;
    std::size_t others_firing_ =
        0; ///< Timer threads that have left the watcher's role, and still answer alarms.
    TimePoint step_in_at_ = at_once;
    TimePoint last_use_ = at_once;
    sync::Atomic<TimePoint> fallback_due_{
        never}; ///< Waiters read it under their own mutex, which `on_timer_missing` takes.
};

} // namespace queuemgr::detail
