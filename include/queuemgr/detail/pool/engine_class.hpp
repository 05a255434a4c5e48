#pragma once

#include <queuemgr/detail/pool/alarms.hpp>
#include <queuemgr/detail/pool/governor.hpp>
#include <queuemgr/detail/pool/pool_setup.hpp>
#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/detail/pool/roster.hpp>
#include <queuemgr/detail/pool/source.hpp>
#include <queuemgr/detail/pool/thread_context.hpp>
#include <queuemgr/detail/pool/worker.hpp>
#include <queuemgr/detail/sync/bias_switch.hpp>
#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/spinner.hpp>
#include <queuemgr/detail/sync/wait_queue.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// The one engine under every queue and pool: it starts, parks, wakes and retires the workers of a source.
/// docs/engine.md explains the protocol. Its functions are defined by topic, in the headers that
/// `engine.hpp` lists.
///
/// Public functions are called with no lock held, and by a thread that keeps the source alive.
class Engine {
public:
    Engine(Source& source, std::shared_ptr<PoolSetup> setup, const ThreadLimits& limits)
        : source_(source),
          setup_(std::move(setup)),
          reporter_(setup_->name),
          roster_(reporter_),

          governor_(*setup_, reporter_, limits),
          senders(mutex_),
          receivers(mutex_),
          waiters(mutex_) {}

    // waking.hpp

    /// Answers the bell: sees to it that a worker comes for the waiting items.
    void wake() noexcept;
    /// Called by a worker that has taken an item, before it runs it.
    [[gnu::always_inline]] void begin_item(Worker& worker) noexcept {
        if (worker.has_duty) [[unlikely]] {
            pass_duty(worker);
        }
        notify(senders);
    }
    /// Called by a worker before each item. If it returns false, the worker must call `rest` instead.
    [[nodiscard, gnu::always_inline]] bool carry_on(Worker& worker) noexcept {
        return !interrupted_.get() || attend_to_interruption(worker);
    }

    /// Waits for items. Returns false if the worker is to retire instead.
    [[nodiscard]] bool rest(Worker& worker) noexcept;

    // staffing.hpp

    /// Starts the minimum of workers. If one fails, it joins the others and throws.
    void start();
    void resize(const Limits& changes);
    /// From now on a worker that runs dry retires.
    void wind_down() noexcept;
    /// After `wind_down`: waits until every thread has ended.
    void join() noexcept;
    /// In place of `join`: detaches each thread as it ends, since a stuck item may keep the state for ever.
    void detach() noexcept;
    /// Makes the calling thread a worker, outside the limits, for the length of `work`.
    void work_as_guest(FunctionRef<void(Worker&)> work);
    /// Has a new thread take over `worker`'s seat for the length of `work`, and waits for it. Returns false
    /// if no
    /// thread can be had.
    [[nodiscard]] bool work_on_new_stack(Worker& worker, FunctionRef<void()> work) noexcept;

    /// In the child of a fork. If the thread that forked is a worker, it retires after its item.
    void abandon() noexcept {
        abandoned_.set(true);
        interrupted_.set(true);
    }

    // timekeeping.hpp

    void call_source_by(TimePoint time) noexcept;
    /// Whether a start has failed, and has not been retried. Takes no lock.
    [[nodiscard]] bool short_of_threads() const noexcept { return short_of_threads_.get(); }
    /// Tries again to start a thread that failed to start, if there is one, and does what a missing timer
    /// would.
    void retry_starts() noexcept {
        if (short_of_threads_.get()) [[unlikely]] {
            MutexLock lock(mutex_);
            restart(lock);
            stand_in_for_timer(lock, Callbacks::forbidden);
        }
    }

    /// Has the timer act on a hot lock's request for biasing. Call it now and then.
    void look_for_bias_request() noexcept {
        if (BiasSwitch::requested() && !bias_alarm_set_.get() && !abandoned()) [[unlikely]] {
            set_bias_alarm();
        }
    }

    // handicaps.hpp

    /// Whether a thread of the pool runs below the priority that it should have. Takes no lock.
    [[nodiscard]] bool screens_senders() const noexcept { return screening_since_.get() != 0; }

    /// Called before a send that is off the quickest path.
    void before_send() noexcept {
        look_for_bias_request();
        if (screens_senders()) [[unlikely]] {
            screen_sender();
        }
    }

    // blocking.hpp

    /// Repeats `attempt` until it succeeds or the deadline passes, and in between waits until `ready`.
    /// `promising` is a guess at `ready` that is cheap to poll.
    template <class Attempt, class Promising>
    bool block(WaitQueue& room, TimePoint deadline, Attempt attempt, Promising promising,
               FunctionRef<bool()> ready);
    /// Returns whether `condition` came true by the deadline.
    template <class Condition>
    bool block(WaitQueue& room, TimePoint deadline, Condition condition) {
        return block(room, deadline, condition, condition, condition);
    }
    /// Runs `body`, and meanwhile calls `notice`, under the pool's lock, whenever a waiter would test its
    /// condition.
    void watch(FunctionRef<void()> notice, FunctionRef<void()> body);
    /// Waits until the source has finished. If no thread can be had, the caller does the work.
    void finish_work() noexcept;
    /// Call it after a change that a caller in `room` may be waiting for.
    [[gnu::always_inline]] void notify(WaitQueue& room) noexcept {
        if (room.listening()) [[unlikely]] {
            wake_next_in(room);
        }
    }
    /// Call it after items have been finished outside a worker, or the source's state has changed.
    void notify_all() noexcept;

    // standing_aside.hpp

    /// Has `worker` sleep among the `waiters`, with its place free for another, until `ready` or the
    /// deadline. It also ends if
    /// `look` returns true, which is called unlocked at intervals that grow to `longest_sleep`.
    void stand_aside(Worker& worker, TimePoint deadline, FunctionRef<bool()> ready, FunctionRef<bool()> look,
                     Nanoseconds longest_sleep) noexcept;

    /// Whether waiting items may have nobody to take them, since the workers that are counted stand aside or
    /// are stuck.
    [[nodiscard]] bool short_of_replacements() noexcept;

    /// Whether another worker is there to take waiting items, or could be started, if `worker` stood aside.
    [[nodiscard]] bool can_do_without(const Worker& worker) noexcept;

    /// Whether this is the parent's pool, seen from the child of a fork.
    [[nodiscard]] bool abandoned() const noexcept { return abandoned_.get(); }
    [[nodiscard]] const Flag& abandoned_flag() const noexcept { return abandoned_; }
    /// Marks the thread as being inside this pool.
    [[nodiscard]] ThreadContext visit(ThreadContext::Purpose purpose) const noexcept {
        return {*setup_, this, own_worker(), purpose};
    }
    [[nodiscard]] bool inside() const noexcept { return ThreadContext::find(*setup_, this) != nullptr; }
    [[nodiscard]] std::size_t visits_for(ThreadContext::Purpose purpose) const noexcept {
        return ThreadContext::count(*setup_, this, purpose);
    }

    /// The calling thread's seat, or null.
    [[nodiscard]] Worker* own_worker() const noexcept {
        const ThreadContext* const found = ThreadContext::find(*setup_, this);
        return found != nullptr ? found->worker() : nullptr;
    }
    void refuse_inside(const char* call) const {
        if (inside()) {
            raise(Deadlock(call));
        }
    }

    /// For what keeps to the pool that it was made with.
    void refuse_after_fork(const char* what) const {
        if (abandoned()) [[unlikely]] {
            raise(std::logic_error(std::string("queuemgr: this ") + what +
                                   " was made before a fork; make a new one"));
        }
    }

    /// Keeps the source, and so this engine, alive.
    [[nodiscard]] std::shared_ptr<void> pin() const noexcept { return source_.weak_from_this().lock(); }
    [[nodiscard]] const std::shared_ptr<PoolSetup>& setup() const noexcept { return setup_; }
    [[nodiscard]] Reporter& reporter() noexcept { return reporter_; }
    [[nodiscard]] const Roster& roster() const noexcept { return roster_; }
    /// Takes no lock, for the child of a fork.
    [[nodiscard]] const ThreadLimits& last_limits() const noexcept { return governor_.limits(); }
    [[nodiscard]] std::size_t max_threads() const noexcept {
        return static_cast<std::size_t>(max_threads_.get());
    }
    /// The fields about threads, and `done`.
    [[nodiscard]] Stats stats() noexcept;

private:
    /// What a thread of a pool knows of itself. Unlike its `Thread`, this lasts until it returns.
    struct OwnThread {
        const Engine* engine;
        int priority_deficit;
    };

    enum class Callbacks : bool { forbidden, allowed };

    /// Workers often retire together, and then join each other.
    static constexpr Nanoseconds join_delay = std::chrono::milliseconds(1);

    // A function that takes the lock as an argument may release it for a while.

    // waking.hpp
    void pass_duty(Worker& worker) noexcept;
    void dispatch(MutexLock& lock, const std::optional<Sample>& sample = std::nullopt) noexcept;
    [[nodiscard]] bool attend_to_interruption(Worker& worker) noexcept;
    [[nodiscard]] bool called_away() const noexcept { return interrupted_.get() || winding_down_.get(); }
    [[nodiscard]] bool spin(Worker& worker) noexcept;
    [[nodiscard]] bool stand_by(Worker& worker) noexcept;
    void tell_callers_early() noexcept;
    [[nodiscard]] bool park(Worker& worker) noexcept;
    void unpark(Worker& worker) noexcept;
    void trim_if_idle() noexcept;
    void after_headcount_change() noexcept;

    // staffing.hpp
    static void thread_main(void* argument) noexcept;
    void end_thread(Thread& thread, MutexLock& lock) noexcept;
    void count_started(Thread& thread) noexcept;
    void stir_idle_threads() noexcept;
    [[nodiscard]] std::exception_ptr launch(MutexLock& lock, Thread::Role role) noexcept;
    [[nodiscard]] std::exception_ptr start_worker(MutexLock& lock) noexcept;
    void start_workers(MutexLock& lock, std::size_t count) noexcept;
    void note_failed_start(const std::exception_ptr& error) noexcept;
    void restart(MutexLock& lock) noexcept;

    // timekeeping.hpp
    void ensure_timekeeper(MutexLock& lock) noexcept;
    void schedule_ticks() noexcept;
    void set_bias_alarm() noexcept;
    [[nodiscard]] bool timer_has_ended() noexcept;
    [[nodiscard]] TimePoint timer_retires_at() const noexcept;
    void run_timer(MutexLock& lock) noexcept;
    [[nodiscard]] bool keep_time(MutexLock& lock) noexcept;
    [[nodiscard]] bool wait_in_reserve() noexcept;
    [[nodiscard]] bool answer_promptly(Alarm alarm, MutexLock& lock, Callbacks callbacks) noexcept;
    void answer_at_length(Alarm alarm, MutexLock& lock) noexcept;
    void stand_in_for_timer(MutexLock& lock, Callbacks callbacks) noexcept;
    void set_timer_missing(bool missing) noexcept;

    // handicaps.hpp
    [[nodiscard]] const OwnThread* own_thread() const noexcept;
    [[nodiscard]] bool dismissed() const noexcept;
    [[nodiscard]] bool leave_start_to_starter() noexcept;
    void note_handicap(Thread& thread, int priority_deficit) noexcept;
    void screen_sender() noexcept;
    void run_starter(MutexLock& lock) noexcept;

    // blocking.hpp
    void wake_next_in(WaitQueue& room) noexcept;
    [[nodiscard]] bool sleep_in(WaitQueue& room, TimePoint deadline, FunctionRef<bool()> ready,
                                bool had_baton) noexcept;
    [[nodiscard]] WaitQueue::Caller& lock_and_borrow(WaitQueue& room, MutexLock& lock) noexcept;
    void pass_baton(WaitQueue& room) noexcept;
    void tell_callers() noexcept;

    // standing_aside.hpp
    [[nodiscard]] bool may_replace(const Worker& worker) const noexcept;
    [[nodiscard]] bool stalled() noexcept;
    [[nodiscard]] bool has_free_worker(const Worker* except) noexcept;
    bool sleep_until(TimePoint deadline, FunctionRef<bool()> ready) noexcept;

    // Read for each item, and seldom written; the flags are written under `mutex_`.
    Source& source_;
    std::shared_ptr<PoolSetup> setup_;
    Flag interrupted_;      ///< Workers have something else to look at between two items.
    Flag short_of_threads_; ///< A start has failed, and has not been retried.
    Flag abandoned_;
    Flag winding_down_;
    Flag bias_alarm_set_;
    Counter screening_since_; ///< When a thread with a priority_deficit last started, as a number; 0 if none
                              ///< is left.
    Counter max_threads_;
    Reporter reporter_;
    Roster roster_;

    alignas(cache_line) Spinner spinner_;
    Flag spinner_has_duty_; ///< Set under the source's lock, and cleared before the spinner next takes that.

    sync::Atomic<bool> standing_by_{false}; ///< Likewise cleared before its worker next takes that lock.
    /// A worker has taken an item, and none has gone to `park` since. Under the source's lock.
    bool taker_is_awake_ = false;

    sync::Atomic<bool> backlog_seen_{false}; ///< A hint that standing by may save a wake-up.

    // The pool's lock, and what it guards.
    alignas(cache_line) WakingMutex mutex_;
    Governor governor_;
    IntrusiveList<Worker> parked_; ///< Newest last.
    std::size_t parked_count_ = 0;
    /// Workers in `stand_aside`.
    struct {
        std::size_t uncounted = 0;  ///< The governor may replace them.
        std::uint64_t progress = 0; ///< For `stalled`.
        TimePoint progress_seen = at_once;

    } aside_;
    Alarms alarms_;
    struct {
        bool has_keeper = false;  ///< A timer thread watches the alarms, or is on its way to.
        bool has_reserve = false; ///< Another sleeps on `reserve`.
        bool missing = false;     ///< Alarms are set, and no thread could be had for them.
        bool ticking = false;     ///< `Source::on_tick` is running.
        bool joining = false;
        TimePoint last_use = at_once;
        Parker reserve;
    } timer_;
    struct {
        int tolerated =
            std::numeric_limits<int>::max(); ///< A thread with a higher priority_deficit is dismissed.
        std::size_t starters = 0;
        bool start_wanted = false;
    } handicaps_;
    bool detached_ = false;
    std::uint64_t threads_retired_ = 0;
    std::atomic<std::uint64_t> threads_started_{0}; ///< Needs no lock.
    std::uint64_t failed_starts_ = 0;

public:
    WaitQueue senders;   ///< Callers that wait for room to send.
    WaitQueue receivers; ///< Callers that wait for a result.
    WaitQueue waiters;   ///< Callers that wait for anything else.
};

} // namespace queuemgr::detail
