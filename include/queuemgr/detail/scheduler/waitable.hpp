#pragma once

#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/sync/wait_queue.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/errors.hpp>

#include <algorithm>
#include <cstddef>
#include <stdexcept>

namespace queuemgr::detail {

/// Keeps the time while no thread can be had for the timer. Blocked callers do that for it.
struct TimerFallback {
    /// When to call `fire_alarms_inline`; `never` while there is a timer. Takes no lock.
    [[nodiscard]] virtual TimePoint fallback_due() const noexcept = 0;
    virtual void fire_alarms_inline(bool may_call_back) noexcept = 0;
    /// Tries again to start the threads that failed to start, if there are any.
    virtual void retry_starts() noexcept = 0;

protected:
    ~TimerFallback() = default;
};

/// What callers wait on: a queue, a pool or a pipeline. It has their wait queues, and knows which threads
/// must not wait.
///
/// Call it with no lock held, except where noted. Conditions run under its mutex, which comes after the
/// scheduler's lock and before any other.
class Waitable {
public:
    Waitable(Reporter& reporter, TimerFallback* fallback) noexcept
        : reporter_(reporter), fallback_(fallback) {}
    Waitable(const Waitable&) = delete;
    Waitable& operator=(const Waitable&) = delete;

    [[nodiscard]] Reporter& reporter() const noexcept { return reporter_; }

    /// Repeats `attempt` until it succeeds or the deadline passes, and in between sleeps until `ready`.
    /// `poll` is a guess at `ready` that is cheap to spin on.
    [[gnu::noinline]] bool wait(WaitQueue& queue, TimePoint deadline, FunctionRef<bool()> attempt,
                                FunctionRef<std::size_t()> poll, FunctionRef<bool()> ready) noexcept {
        if (fallback_ != nullptr) {
            fallback_->retry_starts();
        }
        bool has_handoff = false;
        bool succeeded = attempt();
        for (; !succeeded && !has_passed(deadline); succeeded = attempt()) {
            // Spinning with the hand-off would keep the other waiters asleep.
            if (!has_handoff && queue.spinner.try_enter()) {
                const bool found = queue.spinner.poll(poll);
                queue.spinner.leave();
                succeeded = found && attempt();
                if (succeeded) {
                    break;
                }
            }
            has_handoff = sleep(queue, deadline, ready, has_handoff);
        }
        if (has_handoff) {
            pass_handoff(queue);
        }
        return succeeded;
    }

    /// Waits among the `others`. Returns whether `condition` came true by the deadline.
    template <class Condition>
    bool wait_until(TimePoint deadline, const Condition& condition) noexcept {
        return wait(others, deadline, condition, condition, condition);
    }

    /// One sleep among the `others`, with no spinning. Returns whether `ready` has ended it.
    bool sleep_until(TimePoint deadline, FunctionRef<bool()> ready) noexcept {
        return sleep(others, deadline, ready, false) && (pass_handoff(others), true);
    }

    /// Runs `body`, and meanwhile calls `notice`, locked, whenever one of the `others` would test its
    /// condition.
    void watch(FunctionRef<void()> notice, FunctionRef<void()> body) {
        const auto never_ready = [&] { return notice(), false; };
        const FunctionRef<bool()> ready = never_ready;
        WaitQueue::Node& node = lock_and_add(others, ready, false);
        mutex_.unlock();
        const AtExit leave([&] {
            const Locked locked(mutex_);
            others.remove(node);
            others.recycle(node);
        });
        body();
    }

    /// Call it after a change that a caller in `queue` may be waiting for. See `WaitQueue`.
    [[gnu::always_inline]] void notify(WaitQueue& queue) noexcept {
        if (queue.has_waiters()) [[unlikely]] {
            wake_next(queue);
        }
    }

    /// Has all three queues test their conditions. The change needs no particular memory order.
    [[gnu::noinline]] void notify_all() noexcept {
        const Locked locked(mutex_);
        senders.wake_next();
        receivers.wake_next();
        others.wake_next();
    }

    /// `fallback_due` has changed. It may be called under the scheduler's lock.
    [[gnu::cold, gnu::noinline]] void interrupt_waiters() noexcept {
        const Locked locked(mutex_);
        senders.interrupt_all();
        receivers.interrupt_all();
        others.interrupt_all();
        others.wake_next();
    }

    // The rest takes no lock.

    /// Marks the thread as being inside this queue.
    [[nodiscard]] ThreadContext
    enter(ThreadContext::Purpose purpose = ThreadContext::Purpose::work) const noexcept {
        return {contexts_, this, own_slot(), purpose};
    }
    [[nodiscard]] ThreadContext enter_as_worker(WorkerSlot& slot) const noexcept {
        return {contexts_, this, &slot, ThreadContext::Purpose::work};
    }
    /// The thread leaves the queue of `context` for this one.
    void enter_as_worker(ThreadContext& context, WorkerSlot& slot) const noexcept {
        context.move_to(this, slot);
    }

    [[nodiscard, gnu::noinline]] bool inside() const noexcept {
        return ThreadContext::find(contexts_, this) != nullptr;
    }
    [[nodiscard]] std::size_t times_inside(ThreadContext::Purpose purpose) const noexcept {
        return ThreadContext::count(contexts_, this, purpose);
    }

    /// The calling thread's slot, or null.
    [[nodiscard]] WorkerSlot* own_slot() const noexcept {
        const ThreadContext* const found = ThreadContext::find(contexts_, this);
        return found != nullptr ? found->slot() : nullptr;
    }

    void refuse_inside(const char* call) const {
        if (inside()) {
            refuse_deadlock(call);
        }
    }

    /// Whether this is the parent's, seen from the child of a fork.
    [[nodiscard]] bool abandoned() const noexcept { return abandoned_.get(); }
    [[nodiscard]] const Flag& abandoned_flag() const noexcept { return abandoned_; }
    void set_abandoned() noexcept { abandoned_.set(true); }

    /// For what keeps to the queue that it was made with.
    void refuse_after_fork(const char* what) const {
        if (abandoned()) [[unlikely]] {
            raise(std::logic_error(message_of({"this ", what, " was made before a fork; make a new one"})));
        }
    }

protected:
    ~Waitable() = default;

private:
    [[noreturn, gnu::cold, gnu::noinline]] static void refuse_deadlock(const char* call) {
        raise(Deadlock(call));
    }

    [[nodiscard, gnu::noinline]] WaitQueue::Node&
    lock_and_add(WaitQueue& queue, const FunctionRef<bool()>& ready, bool had_handoff) noexcept {
        WaitQueue::Node* node = nullptr;
        reporter_.retry_forever("no memory to wait with", [&] {
            mutex_.lock();
            const AtExit unless_made([&] { node == nullptr ? mutex_.unlock() : void(); });
            node = &queue.new_node();
        });
        node->ready = &ready;
        queue.add(*node, had_handoff);
        return *node;
    }

    /// Returns whether the caller was woken, and so has the hand-off.
    [[nodiscard, gnu::noinline]] bool sleep(WaitQueue& queue, TimePoint deadline, FunctionRef<bool()> ready,
                                            bool had_handoff) noexcept {
        const BlockingScope blocking;
        WaitQueue::Node& node = lock_and_add(queue, ready, had_handoff);
        bool woken = true;
        while (woken && !node.parker.was_unparked()) {
            const TimePoint fallback_due = fallback_ != nullptr ? fallback_->fallback_due() : never;
            if (has_passed(fallback_due)) {
                // A caller may hold locks that a callback needs, unless it waits for the items' outcomes
                // anyway.
                const Unlocked unlocked(mutex_);
                fallback_->fire_alarms_inline(&queue != &senders && !inside());
                reporter_.flush();
            } else if (has_passed(deadline)) {
                queue.remove(node);
                woken = false;
            } else {
                node.parker.park(mutex_, std::min(deadline, fallback_due));
            }
        }
        queue.recycle(node);
        mutex_.unlock();
        return woken;
    }

    [[gnu::noinline]] void pass_handoff(WaitQueue& queue) noexcept {
        const Locked locked(mutex_);
        queue.pass_handoff();
    }

    [[gnu::noinline]] void wake_next(WaitQueue& queue) noexcept {
        if (!abandoned()) {
            const Locked locked(mutex_);
            queue.wake_next();
        }
    }

    Reporter& reporter_;
    TimerFallback* fallback_;
    ThreadContext::Storage contexts_ = &sync::per_thread<ThreadContext*>;
    Flag abandoned_;
    alignas(cache_line) ParkingMutex mutex_;

public:
    WaitQueue senders{mutex_};   ///< Callers that wait for room to send.
    WaitQueue receivers{mutex_}; ///< Callers that wait for a result.
    WaitQueue others{mutex_};    ///< Callers that wait for anything else.
};

} // namespace queuemgr::detail
