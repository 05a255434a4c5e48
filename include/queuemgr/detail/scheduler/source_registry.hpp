#pragma once

#include <queuemgr/detail/scheduler/alarm_heap.hpp>
#include <queuemgr/detail/scheduler/run_queue.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/scheduler/timer.hpp>
#include <queuemgr/detail/scheduler/worker_pool.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// The sources that a scheduler may yet have to call, which it keeps alive, with their slots and alarms.
/// Under the scheduler's lock, which those functions that say so release for a while.
///
/// A source joins when it first needs the scheduler. It leaves when its owner closes it; or, if it is
/// detached, whenever it has finished and has no user.
class SourceRegistry {
public:
    /// `changed` is interrupted when a source that is ending has no user left.
    SourceRegistry(ParkingMutex& mutex, Parker& changed, Timer& timer, RunQueue& run_queue,
                   const Nanoseconds& idle_timeout) noexcept
        : mutex_(mutex),
          changed_(changed),
          timer_(timer),
          run_queue_(run_queue),
          idle_timeout_(idle_timeout) {}

    using List = IntrusiveList<Source, &Source::registry_links>;

    [[nodiscard]] const List& all() const noexcept { return sources_; }

    [[nodiscard, gnu::cold, gnu::noinline]] bool all_finished() const noexcept {
        for (Source& source : sources_) {
            if (!source.finished()) {
                return false;
            }
        }
        return true;
    }

    /// The attempts at items of all sources, past and present.
    [[nodiscard]] std::uint64_t attempts() const noexcept {
        std::uint64_t sum = attempts_of_removed_;
        for (const Source& source : sources_) {
            sum += attempts_of(source);
        }
        return sum;
    }

    /// Returns false if the source is closed; or is detached and has finished, since nobody would remove it
    /// again.
    [[nodiscard]] bool add(Source& source) noexcept { return source.scheduling.self || insert(source); }

    /// The free slot with the lowest index. `vacate` gives it back.
    [[nodiscard, gnu::noinline]] static WorkerSlot& claim_slot(Source& source, Worker* worker) {
        sync::Atomic<WorkerSlot*>* link = &source.scheduling.first_slot;
        for (std::size_t index = 0;; ++index) {
            WorkerSlot* slot = link->load(std::memory_order_relaxed);
            if (slot == nullptr) {
                slot = source.new_slot().release();
                slot->index = index;
                link->store(slot, std::memory_order_release);
            }
            if (!slot->occupied.get()) {
                slot->occupied.set(true);
                slot->worker = worker;
                slot->has_token = false;
                ++source.scheduling.users;
                return *slot;
            }
            link = &slot->next;
        }
    }

    /// It is for ever `occupied`, so that no worker is given it as its slot.
    static void add_place(Source& source, std::unique_ptr<WorkerSlot> place) noexcept {
        place->is_place = true;
        place->occupied.set(true);
        place->next.store(source.scheduling.first_slot.load(std::memory_order_relaxed),
                          std::memory_order_relaxed);
        source.scheduling.first_slot.store(place.release(), std::memory_order_release);
    }

    /// It may release the lock, and then the source may be gone.
    void vacate(Source& source, WorkerSlot& slot) noexcept {
        slot.occupied.set(false);
        --source.scheduling.users;
        settle(source);
    }

    /// Call it when a source may have finished, or lost its last user. It may release the lock, and then the
    /// source may be gone.
    [[gnu::noinline]] void settle(Source& source) noexcept {
        Source::Scheduling& state = source.scheduling;
        if (state.alarm.due != never && source.finished()) {
            // An alarm for an item that is gone must not keep a timer thread alive.
            timer_.set(state.alarm, later(now(), idle_timeout_));
        }
        if (state.ending.load() && state.users == 0) [[unlikely]] {
            changed_.interrupt();
            if (source.detached() && source.finished()) {
                remove(source);
            }
        }
    }

    /// Waits until the source, which has finished for good, has no user, and removes it. It releases the
    /// lock.
    [[gnu::cold, gnu::noinline]] void close(Source& source) noexcept {
        source.scheduling.closed = true;
        timer_.cancel(source.scheduling.alarm);
        timer_.cancel(source.scheduling.tick);
        run_queue_.update(source, false);
        while (source.scheduling.users > 0) {
            changed_.park(mutex_, never);
        }
        remove(source);
    }

    /// Ticks run while the source has a worker that is not parked.
    void schedule_tick(Source& source) noexcept {
        Source::Scheduling& state = source.scheduling;
        if (state.tick.due == never && !state.ticking && !state.closed && source.running() > 0) {
            timer_.repeat(state.tick, source.tick_period());
        }
    }

    /// It releases the lock. If the timer is `shared`, it is left to another thread first, since even the
    /// source's lock may be held by slow code of the user's.
    [[gnu::cold, gnu::noinline]] void on_alarm(Alarm& alarm, Timer::Firing& firing, bool shared) noexcept {
        Source& source = *alarm.source;
        const bool is_tick = alarm.kind == Alarm::Kind::tick;
        if (!source.finished()) {
            timer_.keep_thread();
        }
        const auto may_call_back = [&] {
            if (firing.may_call_back) {
                const Locked locked(mutex_);
                timer_.before_blocking(firing);
            }
            return firing.may_call_back;
        };
        source.scheduling.ticking = source.scheduling.ticking || is_tick;
        use(source, [&] {
            if (!is_tick) {
                static_cast<void>(shared && may_call_back());
                source.on_timer(may_call_back);
            } else if (may_call_back()) {
                source.on_tick();
            }
            if (source.reporter().has_deferred() && may_call_back()) {
                source.reporter().flush();
            }
        });
        if (is_tick) {
            source.scheduling.ticking = false;
            schedule_tick(source);
        }
        if (source.detached()) { // Then `settle` may destroy it, and the user's policies with it.
            ++source.scheduling.users;
            timer_.before_blocking(firing);
            --source.scheduling.users;
        }
        settle(source);
    }

    /// For a detached source that has finished, but may get more items from an earlier stage: it must not
    /// count on an alarm that it has asked for. Call it unlocked.
    [[gnu::cold, gnu::noinline]] static void withdraw_alarm(Source& source) noexcept {
        const ThreadContext inside = source.enter();
        source.on_timer([] { return false; });
    }

    /// Has the sources without a worker free their spare memory. It releases the lock.
    [[gnu::cold, gnu::noinline]] void trim_idle() noexcept {
        // The list may change meanwhile, so it is rotated.
        for (std::size_t left = size_; left > 0 && !sources_.empty(); --left) {
            Source& source = *sources_.pop_front();
            sources_.push_back(source);
            if (source.running() == 0 && source.scheduling.replaced == 0 &&
                !source.scheduling.ending.load()) {
                use(source, [&] { source.trim(); });
                settle(source);
            }
        }
    }

private:
    [[nodiscard]] static std::uint64_t attempts_of(const Source& source) noexcept {
        return source.total(&WorkerSlot::done) + source.total(&WorkerSlot::threw);
    }

    [[gnu::cold, gnu::noinline]] void use(Source& source, FunctionRef<void()> action) noexcept {
        ++source.scheduling.users;
        {
            const Unlocked unlocked(mutex_);
            const ThreadContext inside = source.enter();
            action();
        }
        --source.scheduling.users;
    }

    [[nodiscard, gnu::cold, gnu::noinline]] bool insert(Source& source) noexcept {
        if (source.scheduling.closed || (source.detached() && source.finished())) {
            return false;
        }
        source.scheduling.self = source.weak_from_this().lock();
        if (!source.scheduling.self) {
            return false;
        }
        sources_.push_back(source);
        ++size_;
        attempts_of_removed_ -= attempts_of(source);
        return true;
    }

    [[gnu::cold, gnu::noinline]] void remove(Source& source) noexcept {
        Source::Scheduling& state = source.scheduling;
        if (!state.self) {
            return;
        }
        const bool had_alarm = state.alarm.due != never;
        timer_.cancel(state.alarm);
        timer_.cancel(state.tick);
        timer_.interrupt(); // This may have been the last that it waited for.
        run_queue_.update(source, false);
        sources_.remove(source);
        --size_;
        attempts_of_removed_ += attempts_of(source);
        std::shared_ptr<Source> last = std::move(state.self);
        const Unlocked unlocked(mutex_);
        if (had_alarm) {
            withdraw_alarm(source);
        }
        const BlockingScope blocking; // It destroys the user's policies.
        last.reset();
    }

    ParkingMutex& mutex_;
    Parker& changed_;
    Timer& timer_;
    RunQueue& run_queue_;
    const Nanoseconds& idle_timeout_;
    List sources_;
    std::size_t size_ = 0;
    std::uint64_t attempts_of_removed_ = 0;
};

} // namespace queuemgr::detail
