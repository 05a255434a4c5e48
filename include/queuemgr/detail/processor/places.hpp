#pragma once

#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/shared_scheduler.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/crowding.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

class Places;

/// One of a source's `max_threads` permits to run an item, with the index and the counters that go with that.
/// Its holder alone uses the fields, except where noted.
struct Place : QueueSlot {
    enum class Use : std::uint8_t {
        free,
        held,
        wanted, ///< It is held, and items wait for it. So its holder must wake the source.
    };

    Place(Places& owner, Source& its_source) noexcept : places(owner), source(its_source) {}

    [[nodiscard]] bool is(Use how) const noexcept { return use.load(std::memory_order_relaxed) == how; }
    void set(Use how) noexcept { use.store(how, std::memory_order_relaxed); }

    /// Runs the item that was carried here, or else one that waits. `own_slot` is the worker's, if that is in
    /// this source. Returns whether it is worth calling again.
    [[nodiscard]] virtual bool run(WorkerSlot* own_slot) noexcept = 0;

    Places& places;
    Source& source;
    Place* carries_to = nullptr;      ///< The place that the worker has claimed in a later stage.
    Place* last_carried_to = nullptr; ///< Keeping to it keeps each worker on its own cache lines.

    alignas(cache_line) BackoffLock lock;
    sync::Atomic<Use> use{Use::free}; ///< Written under `lock`.

    sync::Atomic<Place*> next_place{nullptr}; ///< Publishes the place that it points to.
};

template <class Entry>
struct PlaceFor : Place {
    using Place::Place;
    std::optional<Entry> entry; ///< Accepted, and about to run.
};

/// Lets a worker carry its item from one stage of a pipeline to the next, with no visit to the scheduler.
///
/// For the scheduler the worker stays in the source where it took the item. So that cannot keep a stage to
/// its `max_threads`. Instead each item runs in a place, which is held for just that long, and a stage with
/// no free place has nothing `pending`.
class Places {
public:
    using Make = std::function<std::unique_ptr<WorkerSlot>()>;

    /// `make` gives a `Place`. `ran_dry` is called when the source may have finished its items.
    Places(Source& source, Make make, std::function<void()> ran_dry) noexcept
        : source_(source),
          usual_limit_(static_cast<SharedScheduler&>(source.scheduler()).usual_limit()),
          make_(std::move(make)),
          ran_dry_(std::move(ran_dry)) {
        Scheduler::use_places(source);
    }

    /// All those that its workers may carry an item to, which outlive it. Set before any item is sent.
    std::vector<Places*> later;

    /// Sets `from.carries_to`, if a place is free. A stage that has asked for more threads than there are
    /// CPUs means to block, and gets workers of its own.
    [[nodiscard, gnu::noinline]] bool try_claim_for(Place& from) noexcept {
        if (&source_.scheduler() != &from.source.scheduler() || source_.max_threads() > usual_limit_) {
            return false;
        }
        Place* const place = try_claim(from.last_carried_to);
        return place != nullptr && (from.last_carried_to = place, carry(from, *place), true);
    }

    /// The same, but only for the place that it had last time.
    [[nodiscard, gnu::always_inline]] bool try_claim_again(Place& from) noexcept {
        Place* const place = from.last_carried_to;
        const std::size_t limit = source_.max_threads();
        return place != nullptr && &place->places == this && place->index < limit && limit <= usual_limit_ &&
               try_hold(*place) && (carry(from, *place), true);
    }

    /// How many of `items` have a free place. Takes no lock.
    [[nodiscard]] std::size_t startable_guess(std::size_t items) const noexcept {
        std::size_t free = source_.max_threads();
        if (items > 0) {
            for_each([&](const Place& place) { free -= !place.is(Use::free) && free > 0 ? 1U : 0U; });
        }
        return std::min(items, free);
    }

    /// The same under the source's lock. If there is none, the next to be released wakes the source.
    [[nodiscard, gnu::noinline]] std::size_t startable(std::size_t items) noexcept {
        std::size_t free = startable_guess(items);
        if (items > 0 && free == 0) {
            // If one is seen to be wanted, its holder has yet to take the source's lock.
            for_each([&](Place& place) {
                if (!place.is(Use::wanted)) {
                    const std::lock_guard guard(place.lock);
                    place.is(Use::free) ? static_cast<void>(++free) : place.set(Use::wanted);
                }
            });
        }
        return std::min(items, free);
    }

    /// `Source::serve`.
    void serve(WorkerSlot& slot) noexcept {
        Visit visit{slot};
        for (bool stays = true; stays;) {
            is_crowded(visit) ? back_off(visit) : void();
            slot.in_places.set(true);
            const bool dry = run_items(visit);
            slot.in_places.set(false);
            if (source_.abandoned()) [[unlikely]] {
                return;
            }
            if (std::exchange(visit.has_carried, false)) {
                std::ranges::for_each(later, &Places::after_carrying);
            }
            ran_dry_();
            stays = source_.scheduler().next_run(source_, slot, dry);
        }
    }

private:
    using Use = Place::Use;

    /// A worker's time in the source.
    struct Visit {
        WorkerSlot& slot;
        Place* last_place = nullptr;
        Places* backlog = nullptr; ///< A later stage where it has left items waiting.
        Crowding crowding{};
        bool has_carried = false;
    };

    static void carry(Place& from, Place& to) noexcept {
        from.carries_to = &to;
        from.passes_on = false;
    }

    /// Those within `max_threads`.
    template <class Action>
    void for_each(Action action) const noexcept {
        for (Place* place = first_.load(std::memory_order_acquire);
             place != nullptr && place->index < source_.max_threads();
             place = place->next_place.load(std::memory_order_acquire)) {
            action(*place);
        }
    }

    [[nodiscard, gnu::always_inline]] static bool try_hold(Place& place) noexcept {
        if (!place.is(Use::free)) [[unlikely]] {
            return false;
        }
        const auto guard = lock_guard_with_backoff(place.lock);
        return place.is(Use::free) && (place.set(Use::held), true);
    }

    [[gnu::always_inline]] static void release(Place& place) noexcept {
        place.lock.lock_with_backoff();
        const bool wanted = place.is(Use::wanted);
        place.set(Use::free);
        place.lock.unlock();
        if (wanted) [[unlikely]] {
            place.source.scheduler().wake(place.source);
        }
    }

    /// `preferred` may be null, or another source's.
    [[nodiscard, gnu::always_inline]] Place* try_claim(Place* preferred) noexcept {
        if (preferred != nullptr && &preferred->places == this && preferred->index < source_.max_threads() &&
            try_hold(*preferred)) [[likely]] {
            return preferred;
        }
        return try_claim_any();
    }

    [[nodiscard, gnu::noinline]] Place* try_claim_any() noexcept {
        sync::Atomic<Place*>* link = &first_;
        for (std::size_t index = 0; index < source_.max_threads(); ++index) {
            Place* place = link->load(std::memory_order_acquire);
            place = place != nullptr ? place : add(*link, index);
            if (place == nullptr || try_hold(*place)) {
                return place;
            }
            link = &place->next_place;
        }
        return nullptr;
    }

    /// Returns null if there is no memory.
    [[nodiscard, gnu::cold, gnu::noinline]] Place* add(sync::Atomic<Place*>& link,
                                                       std::size_t index) noexcept {
        std::unique_ptr<WorkerSlot> made;
        if (!source_.reporter().guard("no memory for a worker", [&] { made = make_(); })) {
            sync::sleep_for(recovery_pause);
            return nullptr;
        }
        const SpinGuard guard(growth_lock_);
        if (link.load() == nullptr) {
            auto* const place = static_cast<Place*>(made.get());
            place->index = index;
            source_.scheduler().add_place(source_, std::move(made));
            link.store(place);
        }
        return link.load();
    }

    /// Stays away for as long as the others are as quick without this worker. It holds no place meanwhile.
    void back_off(Visit& visit) noexcept {
        visit.crowding.back_off(
            looking_, [this] { return items(); },
            [&] { return source_.scheduler().may_stand_by(source_, visit.slot); });
    }

    [[nodiscard]] bool is_crowded(Visit& visit) const noexcept {
        return visit.crowding.should_look(items(), visit.slot.items_in_places);
    }

    [[nodiscard]] std::uint64_t items() const noexcept { return source_.total(&WorkerSlot::finished); }

    /// For a worker that has found all places held.
    [[nodiscard, gnu::noinline]] Place* wait_for_place(Visit& visit) noexcept {
        is_crowded(visit) ? back_off(visit) : void();
        Place* place = nullptr;
        static_cast<void>(retry_briefly([&] { return (place = try_claim_any()) != nullptr; }));
        return place;
    }

    /// Later stages go first: where the worker has met a backlog, it works that off before it takes another
    /// item here.
    [[nodiscard, gnu::always_inline]] Place* claim_next(Visit& visit) noexcept {
        if (visit.backlog != nullptr) [[unlikely]] {
            if (Place* const place = std::exchange(visit.backlog, nullptr)->try_claim_any()) {
                return place;
            }
        }
        Place* const place = try_claim(visit.last_place);
        return visit.last_place = place != nullptr ? place : wait_for_place(visit);
    }

    /// Runs an item in `place`, and carries it as far as it can. `place` is then the last one, which is still
    /// held. Returns whether that may have more to run.
    [[nodiscard, gnu::always_inline]] bool run_item(Place*& place, Visit& visit,
                                                    ThreadContext& inside) noexcept {
        for (WorkerSlot* own_slot = &place->places == this ? &visit.slot : nullptr;; own_slot = nullptr) {
            place->source.enter_as_worker(inside, *place);
            const bool has_more = place->run(own_slot);
            if (has_more && own_slot != nullptr) {
                ++own_slot->items_in_places;
            }
            Place* const next = place->carries_to;
            if (next == nullptr || source_.abandoned()) {
                return has_more;
            }
            if (has_more && own_slot == nullptr) {
                visit.backlog = &place->places;
            }
            place->carries_to = nullptr;
            visit.has_carried = true;
            release(*std::exchange(place, next));
        }
    }

    /// Releases `place`, which may be null, unless the worker simply goes on. Returns false if it must go
    /// back to the scheduler.
    [[nodiscard]] bool check_in(Place*& place, Visit& visit) noexcept {
        const bool stays = source_.scheduler().may_continue(source_, visit.slot);
        if (stays && !is_crowded(visit)) {
            return true;
        }
        if (place != nullptr) {
            release(*std::exchange(place, nullptr));
        }
        visit.backlog = nullptr; // It may be given this source's token, and must pass that on first.
        stays ? back_off(visit) : void();
        return stays;
    }

    /// Returns whether this source is dry.
    [[nodiscard]] bool run_items(Visit& visit) noexcept {
        ThreadContext inside = source_.enter_as_worker(visit.slot);
        visit.backlog = nullptr;
        Place* place = nullptr;
        for (unsigned left = Scheduler::run_length;;) {
            place = place != nullptr ? place : claim_next(visit);
            if (place == nullptr) {
                return true;
            }
            const bool has_more = run_item(place, visit, inside);
            if (source_.abandoned()) [[unlikely]] {
                return true;
            }
            if (!has_more) {
                const bool is_own = &place->places == this;
                release(*std::exchange(place, nullptr));
                if (is_own) {
                    return true;
                }
            }
            if (--left == 0 || visit.slot.interrupted.get()) [[unlikely]] {
                left = Scheduler::run_length;
                if (!check_in(place, visit)) {
                    return false;
                }
            }
        }
    }

    /// Does for the source what the scheduler does when a worker of its own runs dry.
    void after_carrying() noexcept {
        ran_dry_();
        source_.notify_all();
        if (source_.detached()) [[unlikely]] {
            source_.scheduler().after_finishing_elsewhere(source_);
        }
    }

    Source& source_;
    std::size_t usual_limit_;
    sync::Atomic<Place*> first_{nullptr}; ///< In the order of their indexes. The source owns them.
    Make make_;
    std::function<void()> ran_dry_;
    std::atomic<bool> looking_{false}; ///< For `Crowding`.
    SpinLock growth_lock_;             ///< It comes before the scheduler's.
};

} // namespace queuemgr::detail
