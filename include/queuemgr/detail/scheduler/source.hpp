#pragma once

#include <queuemgr/detail/scheduler/alarm_heap.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/waitable.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>
#include <queuemgr/detail/util/reporter.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

class Scheduler;
struct Worker;

/// One worker's place in a source. Slots outlive the workers that use them, so anyone may read their counters
/// unlocked. A source may derive its own kind.
struct alignas(cache_line) WorkerSlot {
    virtual ~WorkerSlot() = default;

    // Written by its worker alone.
    Counter done;           ///< Items processed without error; counted before their result is seen.
    Counter threw;          ///< Attempts at an item that failed.
    Counter finished;       ///< Items of any outcome that are wholly dealt with, and destroyed.
    Counter sent;           ///< Items accepted straight into this worker's lane.
    Counter running;        ///< Items in hand: more than one while it helps.
    bool has_token = false; ///< See `WakeThreshold`. It must pass the token on before it runs an item.

    Flag in_places; ///< It runs items, in places of this source or of later ones.
    std::uint64_t items_in_places =
        0; ///< Those that it has taken here, but run in a place, and counted there.

    // Written under the scheduler's lock.
    Flag interrupted; ///< The worker must go back to the scheduler after its item.
    Flag occupied;
    Worker* worker = nullptr; ///< Null for a guest: a caller that works here for a while.

    // Set once.
    std::size_t index = 0;
    bool is_place = false;                   ///< The source lends it out itself. See `Scheduler::add_place`.
    sync::Atomic<WorkerSlot*> next{nullptr}; ///< Publishes the slot that it points to.
};

/// Tells a sender whether it must notify the scheduler. It is reached once, and then stays disarmed, so a
/// stream of items costs no wake-up per item. Under the source's lock.
///
/// Whoever disarms it gets the wake token: the obligation to arm it again, or to notify the scheduler.
class WakeThreshold {
public:
    /// May also be read under a lock that the source's lock includes, such as a worker's lane.
    [[nodiscard]] bool armed() const noexcept { return items_left() != 0; }

    /// Whether it is armed because nothing needs a worker. The scheduler reads it under its own lock.
    [[nodiscard]] bool idle() const noexcept { return items_left() == one_while_idle; }

    void arm_idle() noexcept { set(one_while_idle); }

    /// For a backlog that the scheduler knows of, and has not found a worker for.
    void arm_after(std::size_t items) noexcept {
        if (!idle()) {
            set(static_cast<std::int16_t>(std::min<std::size_t>(items, INT16_MAX)));
        }
    }

    void disarm() noexcept { set(0); }

    /// Counts items that have become ready, if it is armed. If that returns true, `Source::take_token` must
    /// follow.
    [[nodiscard]] bool reached_by(std::size_t items) noexcept {
        const auto left = static_cast<std::size_t>(idle() ? 1 : items_left());
        if (left > items && items > 0) {
            set(static_cast<std::int16_t>(left - items));
        }
        return left != 0 && left <= items;
    }

    bool worker_is_awake = false; ///< A worker has taken an item, and none has run dry since.

private:
    static constexpr std::int16_t one_while_idle = -1;

    [[nodiscard]] std::int16_t items_left() const noexcept {
        return items_left_.load(std::memory_order_relaxed);
    }
    void set(std::int16_t items) noexcept { items_left_.store(items, std::memory_order_relaxed); }

    /// It is short so as to fit in the cache line of the source's lock.
    sync::Atomic<std::int16_t> items_left_{one_while_idle};
};

/// A shared scheduler, kept from ending.
struct SchedulerHandle {
    virtual ~SchedulerHandle() = default;
    /// In the child of a fork, that is a new one.
    [[nodiscard]] virtual std::shared_ptr<Scheduler> scheduler() = 0;
};

/// What a source is made with, and shares with the one that replaces it in the child of a fork.
struct SourceSetup {
    Reporter reporter;
    std::shared_ptr<SchedulerHandle>
        shared{}; ///< Null if it has a scheduler of its own, and once its owner has gone.
};

/// Where a source is to run.
struct Placement {
    std::shared_ptr<SourceSetup> setup;
    std::shared_ptr<Scheduler> scheduler;
    TimerFallback* fallback; ///< The scheduler again.
    ThreadLimits limits;
};

/// What a scheduler runs: a backlog of items, under a lock of its own.
class Source : public Waitable, public std::enable_shared_from_this<Source> {
public:
    /// What the scheduler keeps about a source, under its own lock. It is for detail/scheduler/ alone.
    struct Scheduling {
        ThreadLimits limits;
        Counter max_threads;
        Counter running; ///< Its workers that are neither parked nor replaced.
        Flag notified;   ///< The scheduler has its wake token.
        Flag queued;
        bool exempt = false;     ///< From the budget of threads, as it was when it was queued.
        bool has_places = false; ///< Set before it is first used.
        bool blocks = false;     ///< It has places, and the monitor last saw a worker of it blocked.
        bool ticking = false;
        bool closed = false;
        sync::Atomic<bool> ending{false};
        sync::Atomic<bool> detached{false};
        sync::Atomic<std::int64_t> holds{0}; ///< It needs no lock.
        std::size_t replaced =
            0; ///< Its workers that wait for one of its items, and have left their place to another.
        std::size_t users = 0;        ///< Occupied slots, and threads in `on_timer`, `on_tick` or `trim`.
        std::shared_ptr<Source> self; ///< Set while it is in the registry.
        Alarm alarm{Alarm::Kind::source};
        Alarm tick{Alarm::Kind::tick};
        sync::Atomic<WorkerSlot*> first_slot{nullptr};
    };

    [[gnu::cold, gnu::noinline]] explicit Source(Placement&& placement) noexcept
        : Waitable(placement.setup->reporter, placement.fallback),
          setup_(std::move(placement.setup)),
          scheduler_(std::move(placement.scheduler)) {
        scheduling.limits = placement.limits;
        scheduling.max_threads.set(placement.limits.max);
        scheduling.alarm.source = scheduling.tick.source = this;
    }

    [[gnu::cold, gnu::noinline]] virtual ~Source() {
        for (WorkerSlot* slot = scheduling.first_slot.load(); slot != nullptr;) {
            const std::unique_ptr<WorkerSlot> owned(std::exchange(slot, slot->next.load()));
        }
    }

    // These take no lock.

    [[nodiscard]] Scheduler& scheduler() const noexcept { return *scheduler_; }
    [[nodiscard]] const std::shared_ptr<SourceSetup>& source_setup() const noexcept { return setup_; }
    [[nodiscard]] std::size_t max_threads() const noexcept {
        return static_cast<std::size_t>(scheduling.max_threads.get());
    }
    /// The most workers that the scheduler gives it. One that has places keeps to `max_threads` by itself.
    [[nodiscard]] std::size_t worker_limit() const noexcept {
        return scheduling.has_places ? SIZE_MAX : max_threads();
    }

    [[nodiscard]] std::size_t running() const noexcept {
        return static_cast<std::size_t>(scheduling.running.get());
    }
    [[nodiscard]] bool detached() const noexcept { return scheduling.detached.load(); }

    /// Whether it is to start no item, since what comes after it is full. See `Scheduler::hold_back`.
    [[nodiscard]] bool held_back() const noexcept {
        return scheduling.holds.load(std::memory_order_relaxed) > 0;
    }

    /// Keeps it alive.
    [[nodiscard, gnu::noinline]] std::shared_ptr<void> pin() noexcept { return weak_from_this().lock(); }

    template <class Test>
    [[nodiscard]] bool any_slot(Test test) const noexcept {
        for (WorkerSlot* slot = scheduling.first_slot.load(std::memory_order_acquire); slot != nullptr;
             slot = slot->next.load(std::memory_order_acquire)) {
            if (test(*slot)) {
                return true;
            }
        }
        return false;
    }

    /// One counter summed over all slots.
    [[nodiscard, gnu::noinline]] std::uint64_t total(Counter WorkerSlot::* counter) const noexcept {
        std::uint64_t sum = 0;
        static_cast<void>(
            any_slot([&](const WorkerSlot& slot) { return sum += (slot.*counter).get(), false; }));
        return sum;
    }

    // The source's side of the wake protocol. See docs/engine.md.

    /// For a sender that has reached the threshold, and still holds the lock. Returns whether it must notify
    /// the scheduler.
    [[nodiscard, gnu::noinline]] bool take_token() noexcept {
        // A worker that is awake and has no item will look before it parks, far sooner than another could
        // wake.
        const std::size_t backlog = pending();
        WakeThreshold& own = threshold();
        const bool needs_worker = backlog > 1 || (backlog == 1 && !(own.worker_is_awake && has_lone_item()));
        needs_worker ? own.disarm() : own.arm_idle();
        return needs_worker;
    }

    /// Arms the threshold if nothing waits, and else gives the caller the token. `took_item` says that it is
    /// a worker with an item in hand.
    [[nodiscard, gnu::noinline]] bool arm_if_empty(bool took_item = false) noexcept {
        const std::lock_guard guard(*this);
        WakeThreshold& own = threshold();
        own.worker_is_awake = took_item;
        const bool empty = pending() == 0;
        empty ? own.arm_idle() : own.disarm();
        return empty;
    }

    /// The scheduler has failed to find a worker, and is to hear of the next item all the same.
    [[gnu::cold, gnu::noinline]] void arm_for_next_item() noexcept {
        const std::lock_guard guard(*this);
        threshold().arm_after(1);
    }

    // What a source provides.

    /// A worker's time in `slot`: it takes and processes items, for as long as `Scheduler::next_run` lets it.
    virtual void serve(WorkerSlot& slot) noexcept = 0;
    [[nodiscard]] virtual std::unique_ptr<WorkerSlot> new_slot() = 0;

    /// The lock may be taken under the scheduler's, but not the other way round.
    virtual void lock() noexcept = 0;
    virtual void unlock() noexcept = 0;
    [[nodiscard]] virtual WakeThreshold& threshold() noexcept = 0;
    /// Items that a worker could take now. Needs the lock.
    [[nodiscard]] virtual std::size_t pending() noexcept = 0;
    /// Whether it is certain that one item at most waits or runs. Needs the lock.
    [[nodiscard]] virtual bool has_lone_item() noexcept { return false; }
    /// A guess at `pending()` that takes no lock.
    [[nodiscard]] virtual std::size_t pending_guess() noexcept = 0;
    /// Whether nothing waits or runs. If so, all that items did is visible to the caller.
    [[nodiscard]] virtual bool finished() noexcept = 0;
    /// From now on each send must call `Scheduler::before_send`, while it `checks_sender_priority`. Needs the
    /// lock.
    virtual void force_slow_sends() noexcept {}

    /// Called unlocked, at the time given to `Scheduler::set_timer`. Before it runs a user's callback it
    /// calls `may_call_back`, and does not if that returns false.
    virtual void on_timer(FunctionRef<bool()> /*may_call_back*/) noexcept {}
    /// How often to call `on_tick` while it has a worker, or zero. Called under the scheduler's lock.
    [[nodiscard]] virtual Nanoseconds tick_period() noexcept { return {}; }
    /// Called unlocked. It may block.
    virtual void on_tick() noexcept {}
    /// It has no worker, so memory that is kept for speed should go. Called unlocked.
    virtual void trim() noexcept {}

    // The steps of shutdown.hpp, which are called unlocked.
    virtual void begin_draining() noexcept {}
    virtual void stop_accepting() noexcept = 0;
    virtual void on_detach() noexcept = 0;
    /// Its owner has gone.
    virtual void on_owner_gone() noexcept {}

private:
    std::shared_ptr<SourceSetup> setup_;
    std::shared_ptr<Scheduler> scheduler_;

public:
    alignas(cache_line) Scheduling scheduling;
    Links<Source> run_links;      ///< For `RunQueue`.
    Links<Source> registry_links; ///< For `SourceRegistry`.
};

} // namespace queuemgr::detail
