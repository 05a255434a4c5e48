#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/channel/sender_line.hpp>
#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// A channel only moves forward through these.
enum class Phase : std::uint8_t {
    open,
    closed,   ///< Only the queue's own workers and callbacks may send.
    draining, ///< Nor can it be paused, and delays are not waited for.
    stopped,  ///< Nobody may send, and nothing waits.
};

/// A queue's bounds, checked.
struct QueueLimits {
    static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

    std::size_t capacity = unlimited;
    std::size_t max_outstanding = unlimited;
    bool weighs = false; ///< There is a limit on weight too.

    [[nodiscard]] QueueLimits with(Count new_capacity, Count new_max_outstanding) const {
        const auto or_unlimited = [](std::size_t limit) { return limit == 0 ? unlimited : limit; };
        return {or_unlimited(new_capacity.checked("capacity", capacity)),
                or_unlimited(new_max_outstanding.checked("max_outstanding", max_outstanding)), weighs};
    }

    [[nodiscard]] bool bounded() const noexcept {
        return capacity != unlimited || max_outstanding != unlimited || weighs;
    }
};

/// The free places under `limit`. `used` is called only if there is a limit.
template <class Used>
[[nodiscard]] std::size_t places_under(std::size_t limit, Used used) noexcept {
    return limit == QueueLimits::unlimited ? limit : limit - std::min<std::size_t>(limit, used());
}

/// What a channel is made with, beside its container.
struct ChannelSettings {
    Overflow overflow = Overflow::block;
    bool retries = false;            ///< Items may come back for another attempt.
    bool flushes_when_closed = true; ///< Not so a later stage of a pipeline, which still gets items then.
    BatchLimits batch_limits{};
};

/// A send that needs a decision: the channel is full or closed, or the item has options.
struct SendRequest {
    TimePoint deadline;      ///< Of the wait for room.
    TimePoint due = at_once; ///< No worker takes the item before this.
    ItemOptions options{};

    // For the channel.
    SenderLine::Sender sender{};
    std::shared_ptr<void> alive{}; ///< Set once it has waited: its item may run, and destroy the queue,
                                   ///< before it has told the next sender.
    bool may_overflow = false;
};

/// The part of a `Channel` that does not depend on the item: who may send, and when.
///
/// Counting the waiting items reads the workers' cache lines. Since workers only make room, one count issues
/// a credit for each free place, and a send that has a credit checks nothing else.
class ChannelBase {
public:
    /// What a channel needs to know of the items that have left it.
    struct Downstream {
        /// How many more items may be accepted, for all but the waiting ones' sake, as `sender` sees it. That
        /// may be null. Called locked.
        [[nodiscard]] virtual std::size_t outstanding_places(const QueueLimits& limits,
                                                             const SenderLine& line,
                                                             const SenderLine::Sender* sender) noexcept = 0;
        /// Takes and releases the lock under which receivers make such places.
        virtual void synchronise_with_receivers() noexcept = 0;

    protected:
        ~Downstream() = default;
    };

    ChannelBase(const ChannelBase&) = delete;
    ChannelBase& operator=(const ChannelBase&) = delete;

    // These take no lock.

    [[nodiscard]] Phase phase() const noexcept { return static_cast<Phase>(phase_.get()); }
    [[nodiscard]] Overflow overflow() const noexcept { return settings_.overflow; }
    [[nodiscard]] Taker taker(const WorkerSlot& slot) const noexcept { return {slot.index, paused_}; }
    [[nodiscard]] bool cancelled() const noexcept { return cancelled_.get(); }

    /// Whether an item could start now, and needs no more room than `capacity` gives.
    [[nodiscard]] bool allows_bypass() const noexcept { return allows_bypass_.get(); }

    /// Items accepted through the lock, counted before any worker can see them.
    [[nodiscard]] std::uint64_t accepted() const noexcept { return accepted_.get(); }
    /// For the child of a fork.
    [[nodiscard]] const QueueLimits& last_limits() const noexcept { return limits_; }

    // These take the lock.

    [[nodiscard]] QueueLimits limits() noexcept {
        const std::lock_guard guard(lock_);
        return limits_;
    }

    /// The waiting items, ready or not.
    [[nodiscard]] std::size_t size() noexcept {
        const std::lock_guard guard(lock_);
        return waiting();
    }

    /// Whether the sender that has waited longest has room; or if none waits, any.
    [[nodiscard]] bool has_room_for_one() noexcept {
        const std::lock_guard guard(lock_);
        return check_room(line_.front()) == Room::available;
    }

    /// The same. If not, whoever makes room next will see what the caller has stored before.
    [[nodiscard]] bool has_room_in_step() noexcept {
        exclude_takers(true);
        exclude_takers(false);
        return has_room_for_one();
    }

    [[nodiscard]] bool has_room() noexcept {
        const std::lock_guard guard(lock_);
        return check_room(nullptr) == Room::available;
    }

    void set_paused(bool paused) noexcept {
        change([&] { paused_by_user_ = paused; });
    }

    /// Call `QueueLimits::with` first, to check them.
    void resize(const Limits& changes) noexcept {
        change([&] { limits_ = limits_.with(changes.capacity, changes.max_outstanding); });
    }

    [[gnu::noinline]] void enter(Phase next) noexcept {
        change([&] { advance_phase(next); });
    }

    /// From now on no entry waits for a delay, a batch or `resume`, since its worker is only to hand it back.
    void cancel() noexcept {
        change([&] {
            flushers_ += cancelled() ? 0 : 1;
            cancelled_.set(true);
            request_timer(timer_due_ != never ? at_once : never);
        });
    }

    /// While this count is above zero, a batch need not be full or old to be taken.
    virtual void count_flushers(int change) noexcept = 0;
    /// The items that wait now need not wait for more to make a batch.
    virtual void flush_once() noexcept = 0;

    // For the source, which holds the lock.

    [[nodiscard]] WakeThreshold& threshold() noexcept { return threshold_; }
    void revoke_credits() noexcept { credits_ = 0; }

protected:
    /// After the first two, the caller holds the lock.
    enum class Decision : std::uint8_t { accept, accept_and_evict, run_in_caller, full, closed };
    enum class Room : std::uint8_t { available, at_capacity, at_max_outstanding };

    /// See `Scheduler::before_send`.
    static constexpr std::size_t sends_between_checks = 4096;

    ChannelBase(Source& source, Downstream& downstream, const ChannelSettings& settings,
                const QueueLimits& limits) noexcept
        : source_(source),
          downstream_(downstream),
          settings_(settings),
          lanes_open_(!limits.bounded()),
          allows_bypass_(limits.max_outstanding == QueueLimits::unlimited),
          limits_(limits) {}
    ~ChannelBase() = default;

    // These need the lock.

    [[nodiscard]] virtual std::size_t waiting() noexcept = 0;
    /// Keeps out the workers that do not take the channel's lock, or lets them in again.
    virtual void exclude_takers(bool exclude) noexcept = 0;
    /// Whoever has changed anything ends with this, which wakes a worker and sets the timer if the change
    /// calls for it. `pushed` entries have gone into the store.
    virtual void unlock_and_notify(std::size_t pushed) noexcept = 0;

    /// `sender` may be null.
    [[nodiscard]] Room check_room(const SenderLine::Sender* sender) noexcept {
        return credits_ > 0 ? Room::available : recount(sender);
    }

    [[nodiscard, gnu::noinline]] Room recount(const SenderLine::Sender* sender) noexcept {
        const std::size_t for_outstanding = limits_.bounded()
                                                ? downstream_.outstanding_places(limits_, line_, sender)
                                                : QueueLimits::unlimited;
        const std::size_t places =
            std::min(for_outstanding, places_under(limits_.capacity, [this] { return waiting(); }));
        const std::size_t ahead = line_.ahead_of(sender);
        const bool each_send_decides = phase() != Phase::open || scanning_ || limits_.weighs ||
                                       source_.scheduler().checks_sender_priority();
        credits_ = each_send_decides ? 0 : places - std::min(places, line_.size());
        credits_ = BiasSwitch::undecided() ? std::min(credits_, sends_between_checks) : credits_;
        at_max_outstanding_ = for_outstanding == 0;
        if (places > ahead) {
            return Room::available;
        }
        return for_outstanding <= ahead ? Room::at_max_outstanding : Room::at_capacity;
    }

    /// Asks for a call of `on_timer` by `time`.
    void request_timer(TimePoint time) noexcept {
        if (time < timer_due_) {
            timer_due_ = time;
            must_set_timer_ = true;
        }
    }

    /// The end of `unlock_and_notify`.
    [[gnu::always_inline]] void unlock_with_ready(std::size_t items) noexcept {
        // `resume` wakes the workers of a paused channel.
        const bool reached = threshold_.armed() && !paused_ && threshold_.reached_by(items);
        if (reached || must_set_timer_) [[unlikely]] {
            unlock_and_call_scheduler(reached);
        } else {
            lock_.unlock();
        }
    }

    /// Also needs the takers excluded, and `update_flags` must follow.
    void advance_phase(Phase next) noexcept {
        flushers_ += phase() == Phase::open && settings_.flushes_when_closed ? 1 : 0;
        phase_.set(static_cast<std::uint64_t>(std::max(phase(), next)));
    }

    void update_flags() noexcept {
        revoke_credits();
        paused_by_user_ = paused_by_user_ && phase() < Phase::draining && !cancelled();
        paused_ = paused_by_user_ || scanning_;
        looks_paused_.set(paused_);
        allows_bypass_.set(!paused_ && phase() != Phase::stopped &&
                           limits_.max_outstanding == QueueLimits::unlimited);
        lanes_open_ = !limits_.bounded() && phase() != Phase::stopped && !scanning_;
    }

    // These are called unlocked.

    /// Makes a change that takers must see, and has the workers and all blocked callers look at it.
    [[gnu::noinline]] void change(FunctionRef<void()> apply) noexcept {
        lock_.lock();
        exclude_takers(true);
        apply();
        update_flags();
        exclude_takers(false);
        unlock_and_notify(0);
        source_.scheduler().wake(source_);
        source_.notify_all();
    }

    /// Waits for room if need be. `end_send` must follow, once the lock is free.
    [[nodiscard, gnu::noinline]] Decision admit(SendRequest& request) noexcept {
        source_.scheduler().before_send();
        const Decision decision = decide(request);
        if (decision != Decision::full) [[likely]] {
            return decision;
        }
        if (request.deadline == at_once) {
            source_.scheduler().retry_starts();
            return decision;
        }
        return wait_for_room(request);
    }

    /// The place that was kept for this sender may now be another's.
    void end_send(const SendRequest& request) noexcept {
        if (request.alive) [[unlikely]] {
            source_.notify(source_.senders);
        }
    }

    /// For a send that has failed under the lock. A waiter may have seen its item counted in.
    [[noreturn, gnu::cold, gnu::noinline]] void unlock_and_rethrow(const std::exception_ptr& error,
                                                                   std::size_t pushed = 0) {
        const std::shared_ptr<void> alive = source_.pin();
        unlock_and_notify(pushed);
        source_.notify_all();
        source_.scheduler().after_finishing_elsewhere(source_);
        source_.reporter().flush();
        std::rethrow_exception(error);
    }

    // Seldom written, under the lock and with the takers excluded.
    Source& source_;
    Downstream& downstream_;
    const ChannelSettings& settings_;
    Counter phase_;
    bool lanes_open_; ///< A worker's sends need no decision. A lane's lock will do for reading it.
    bool paused_by_user_ = false;
    bool scanning_ = false; ///< See `Backlog`.
    bool paused_ = false;   ///< For either reason.
    Flag looks_paused_;
    Flag cancelled_;
    Flag allows_bypass_;

    // The senders' cache line. All of it is written under the lock.
    alignas(cache_line) BackoffLock lock_;
    bool must_set_timer_ = false;
    bool at_max_outstanding_ = false; ///< As of the last count.
    WakeThreshold threshold_;
    Counter accepted_;
    std::size_t credits_ = 0;
    QueueLimits limits_;
    SenderLine line_;
    TimePoint timer_due_ = never; ///< The scheduler calls `on_timer` by this time.
    int flushers_ = 0;

private:
    /// An item that fails in its caller joins the queue for its retry, so there has to be an end to that.
    /// Needs the lock.
    [[nodiscard]] bool overflows(Room room, const SendRequest& request) noexcept {
        return room == Room::at_capacity && request.may_overflow &&
               (overflow() == Overflow::drop_oldest ||
                (!paused_by_user_ && (!settings_.retries || waiting() <= limits_.capacity)));
    }

    /// A send from the handler of a drop must cause no other, or the two would recurse.
    [[nodiscard]] bool thread_may_overflow(const SendRequest& request) const noexcept {
        return overflow() == Overflow::drop_oldest
                   ? source_.times_inside(ThreadContext::Purpose::drop) == 0
                   : overflow() == Overflow::run_in_caller && request.deadline != at_once &&
                         request.due == at_once && !source_.inside();
    }

    [[nodiscard, gnu::noinline]] Decision decide(SendRequest& request) noexcept {
        lock_.lock_with_backoff();
        Decision decision = Decision::accept;
        if (phase() != Phase::open && (phase() == Phase::stopped || !source_.inside())) {
            decision = Decision::closed;
        } else if (const Room room = request.options.exempt() ? Room::available : check_room(&request.sender);
                   room != Room::available) {
            request.may_overflow = thread_may_overflow(request);
            if (overflows(room, request)) {
                decision = overflow() == Overflow::drop_oldest ? Decision::accept_and_evict
                                                               : Decision::run_in_caller;
            } else if (request.deadline != never ||
                       !source_.inside()) { // A worker might be the one that has to make the room.
                if (request.deadline != at_once && !request.sender.waits) {
                    line_.join(request.sender);
                }
                unlock_and_notify(0); // A full channel flushes its batch.
                return Decision::full;
            }
        }
        if (request.sender.waits) [[unlikely]] {
            line_.leave(request.sender);
        }
        if (decision > Decision::accept_and_evict) {
            lock_.unlock();
        }
        return decision;
    }

    [[nodiscard, gnu::noinline]] Decision wait_for_room(SendRequest& request) noexcept {
        request.alive = source_.pin();
        // Other threads test these conditions too, so what depends on this one is settled here.
        const Phase refusing = source_.inside() ? Phase::stopped : Phase::closed;
        const auto may_proceed = [&] {
            const std::lock_guard guard(lock_);
            const Room room = check_room(&request.sender);
            return phase() >= refusing || room == Room::available || overflows(room, request);
        };
        const auto ready = [&] {
            // Those who make room look for waiters after they have held one of these locks.
            exclude_takers(true);
            exclude_takers(false);
            downstream_.synchronise_with_receivers();
            return may_proceed();
        };
        // Its place in the line keeps a free place for it, so it can pass the hand-off on before it takes
        // that.
        while (source_.wait(source_.senders, request.deadline, may_proceed, may_proceed, ready)) {
            if (const Decision decision = decide(request); decision != Decision::full) {
                return decision;
            }
        }
        const std::lock_guard guard(lock_);
        line_.leave(request.sender);
        return Decision::full;
    }

    [[gnu::noinline]] void unlock_and_call_scheduler(bool reached) noexcept {
        const bool has_token = reached && source_.take_token();
        const TimePoint due = std::exchange(must_set_timer_, false) ? timer_due_ : never;
        // Once the lock is free, the item may run, and destroy the queue.
        const std::shared_ptr<void> alive = has_token || due != never ? source_.pin() : nullptr;
        lock_.unlock();
        if (has_token) {
            source_.scheduler().notify(source_);
        }
        if (due != never) {
            source_.scheduler().set_timer(source_, due);
        }
    }
};

} // namespace queuemgr::detail
