#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/channel/reorder_buffer.hpp>
#include <queuemgr/detail/channel/result_channel.hpp>
#include <queuemgr/detail/processor/last_error.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// Every outcome leaves a queue here: to a `map`, an observer, the receivers, `OnError` or `wait`. Call it
/// with no lock held. Nothing here fails, since an item that has got this far has no other way back.
template <class Traits>
class Output {
public:
    using Entry = typename Traits::Entry;
    using Result = typename Traits::Result;
    using Value = typename Traits::Value;
    using MapBuffer = ReorderBuffer<Result>;

    [[gnu::cold, gnu::noinline]] Output(QueueBase& queue, QueueSetup<Traits>& setup)
        : queue_(queue), setup_(setup), results_(queue) {
        if constexpr (!Traits::one_way) {
            if (setup.ordered) {
                order_ = std::make_unique<Order>();
            }
        }
    }

    [[gnu::flatten]] void succeed(Entry& entry, Held<Value>&& value, WorkerSlot& slot) noexcept {
        slot.done.add();
        tell_settled(entry, Outcome::done, slot.index);
        if constexpr (!Traits::one_way) {
            route(entry, Result(std::move(value)));
        }
    }

    [[gnu::noinline]] void hand_back(Entry& entry, Outcome outcome, std::exception_ptr error,
                                     std::size_t worker, bool has_item = true) noexcept {
        if constexpr (Traits::retries) {
            if (const std::exception_ptr last = std::exchange(EntryAccess::stamps(entry).last_error, nullptr);
                last && !error) {
                error = outcome == Outcome::failed ? last : ended_after(last, outcome);
            }
        }
        queue_.count(outcome);
        tell_settled(entry, outcome, worker);
        Result result(outcome, std::move(EntryAccess::held(entry)), std::move(error), has_item);
        route_any(entry, &result);
    }

    /// For an item that its canceller keeps, and which so has no result.
    void withdraw(Entry& entry) noexcept {
        if constexpr (Traits::retries) {
            if (const std::exception_ptr& last = EntryAccess::stamps(entry).last_error) {
                queue_.reporter().report("an item was taken back after a failed attempt", last);
            }
        }
        queue_.count(Outcome::cancelled);
        tell_settled(entry, Outcome::cancelled, no_worker, false);
        setup_.observers.tell(queue_.reporter(), EntryAccess::stamps(entry), hook::Withdrawn{});
        route_any(entry, nullptr);
    }

    /// For items that end without passing through the results.
    void count_bypassed(std::uint64_t items) noexcept { bypassed_.fetch_add(items); }

    /// The items that no longer count against `max_outstanding`.
    [[nodiscard]] std::uint64_t released() const noexcept {
        if constexpr (Traits::two_way) {
            return results_.departed() + bypassed_.load();
        } else {
            return queue_.finished_items();
        }
    }

    /// Of the items that have been accepted and not settled.
    [[nodiscard]] std::uint64_t weight() const noexcept { return weight_.load(); }
    void add_weight(std::size_t weight) noexcept { weight_.fetch_add(weight); }

    void remove_weight(std::size_t weight) noexcept {
        weight_.fetch_sub(weight);
        queue_.notify(queue_.senders);
    }

    [[nodiscard]] auto& results() noexcept { return results_; }

    // On an ordered queue.

    /// Needs the channel's lock. If the item is not accepted after all, `put_in_order` must fill it with
    /// nothing.
    [[nodiscard]] void* reserve() { return &order_->reserve(); }

    /// Whoever brings the next result emits it and all that follow it. So one thread emits at a time. `entry`
    /// is null if `result` is.
    [[gnu::noinline]] void put_in_order(void* place, Result* result, Entry* entry) noexcept {
        auto& reservation = *static_cast<typename Order::Reservation*>(place);
        if (reservation.fill_if_awaited()) {
            result != nullptr ? emit(*result, EntryAccess::stamps(*entry)) : void();
        } else {
            if (result != nullptr) {
                reservation.value.emplace(
                    Stamped{std::move(*result), std::move(EntryAccess::stamps(*entry))});
                held_.fetch_add(1);
            }
            if (!reservation.fill()) {
                return;
            }
        }
        while (std::optional<Stamped>* const next = order_->front()) {
            held_.fetch_sub(1);
            emit((*next)->result, (*next)->stamps);
            next->reset();
            queue_.notify(queue_.senders);
        }
    }

    /// The results that wait for their turn.
    [[nodiscard]] std::size_t held() const noexcept { return Traits::one_way ? 0 : held_.load(); }

    /// While it is set, workers take no items.
    [[nodiscard]] bool throttled() const noexcept { return !Traits::one_way && throttled_.load(); }

    // While too many results are held, the queue is throttled; but only while the item that holds them up
    // runs. If that is delayed, or behind others, it needs a worker. So each worker shows in its slot which
    // item it has, and after a change looks at the throttle.

    /// Called by a worker before an item with options. `place` is its reservation, or null if that is not
    /// this queue's.
    void before_item(QueueSlot& slot, const void* place) noexcept {
        if (!Traits::one_way && order_) {
            // If that is the item which would hold the others up, a throttle is right, and need not be seen.
            place == order_->oldest_address() ? slot.reservation.store(place, std::memory_order_release)
                                              : show(slot, place);
        }
    }

    /// Called after such an item. Returns whether the worker may take another.
    [[nodiscard]] bool after_item(QueueSlot& slot) noexcept {
        if (!Traits::one_way && order_ && (throttled() || held() >= most_held)) [[unlikely]] {
            show(slot, nullptr);
        }
        return !throttled();
    }

    /// Called by a worker that will not take again at once.
    void after_run(QueueSlot& slot) noexcept {
        if (!Traits::one_way && slot.reservation.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
            show(slot, nullptr);
        }
    }

private:
    using Stamps = typename Traits::Stamps;

    /// A result that waits for its turn, with what `deliver` is to be told.
    struct Stamped {
        Result result;
        [[no_unique_address]] Stamps stamps;
    };
    using Order = ReorderBuffer<Stamped>;

    static constexpr std::size_t most_held = 1024;

    [[gnu::noinline]] void show(QueueSlot& slot, const void* place) noexcept {
        slot.reservation.store(place);
        if (throttled() || must_throttle()) [[unlikely]] {
            update_throttle();
        }
    }

    [[nodiscard]] bool must_throttle() const noexcept {
        return held() >= most_held &&
               queue_.any_slot([oldest = order_->oldest_address()](const WorkerSlot& slot) {
                   return static_cast<const QueueSlot&>(slot).reservation.load() == oldest;
               });
    }

    [[gnu::cold, gnu::noinline]] void update_throttle() noexcept {
        {
            // It is set before the look, so the worker that is seen to hold the others up will see it.
            const SpinGuard guard(throttle_lock_);
            throttled_.store(true);
            if (must_throttle()) {
                return;
            }
            throttled_.store(false);
        }
        queue_.scheduler().wake(queue_);
    }

    void tell_settled(Entry& entry, Outcome outcome, std::size_t worker,
                      [[maybe_unused]] bool has_result = true) noexcept {
        setup_.observers.tell(queue_.reporter(), EntryAccess::stamps(entry), hook::Settled{outcome, worker});
        if constexpr (Traits::weighs) {
            // A stage's result keeps its item's weight until it has been passed on.
            if (!Traits::is_stage || !has_result) {
                remove_weight(EntryAccess::stamps(entry).weight);
            }
        }
    }

    void route(Entry& entry, Result&& result) noexcept {
        if (entry.options()) [[unlikely]] {
            Result moved = std::move(result); // Or the usual path would have to keep `result` in memory.
            route_any(entry, &moved);
        } else {
            emit_inline(result, EntryAccess::stamps(entry));
        }
    }

    /// `result` is null if there is none.
    [[gnu::noinline]] void route_any(Entry& entry, Result* result) noexcept {
        if constexpr (!Traits::one_way) {
            void* const place = entry.options().reservation();
            if (entry.options().mapped() || result == nullptr) {
                count_bypassed(1);
                queue_.notify(queue_.senders);
            }
            if (entry.options().mapped()) {
                auto& reservation = *static_cast<typename MapBuffer::Reservation*>(place);
                if (result != nullptr) {
                    reservation.value.emplace(std::move(*result));
                }
                return reservation.fill() ? queue_.notify(queue_.others) : void();
            }
            if (place != nullptr) {
                return put_in_order(place, result, &entry);
            }
        }
        result != nullptr ? emit(*result, EntryAccess::stamps(entry)) : void();
    }

    [[gnu::noinline, gnu::flatten]] void emit(Result& result, Stamps& stamps) noexcept {
        emit_inline(result, stamps);
    }

    void emit_inline(Result& result, [[maybe_unused]] Stamps& stamps) noexcept {
        if constexpr (Traits::one_way) {
            if (!setup_.processor->reclaim(result)) {
                queue_.gate().report(result, setup_.on_error, queue_.failures());
            }
        } else {
            if constexpr (Traits::delivers) {
                setup_.observers.tell(queue_.reporter(), stamps, hook::Deliver<Result>{result});
                if constexpr (Traits::weighs && Traits::is_stage) {
                    remove_weight(stamps.weight);
                }
            } else {
                results_.push(std::move(result));
            }
            if (setup_.on_ready) [[unlikely]] {
                queue_.gate().run("on_ready failed", setup_.on_ready);
            }
        }
    }

    QueueBase& queue_;
    QueueSetup<Traits>& setup_;
    std::unique_ptr<Order> order_;        ///< Null unless the queue is ordered.
    sync::Atomic<bool> throttled_{false}; ///< Written under `throttle_lock_`.
    SpinLock throttle_lock_;
    alignas(cache_line) sync::Atomic<std::uint64_t> bypassed_{0};
    sync::Atomic<std::size_t> held_{0};
    sync::Atomic<std::uint64_t> weight_{
        0}; ///< Sequentially consistent, to pair with `WaitQueue::has_waiters`.
    std::conditional_t<Traits::two_way, ResultChannel<Result>, NoResults> results_;
};

} // namespace queuemgr::detail
