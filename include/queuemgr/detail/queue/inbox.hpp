#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/function.hpp>
#include <queuemgr/detail/pool/bell.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/admission.hpp>
#include <queuemgr/detail/queue/delays.hpp>
#include <queuemgr/detail/queue/gathering.hpp>
#include <queuemgr/detail/queue/store.hpp>
#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/sync/turn_lock.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A queue only moves forward through these.
enum class Phase : std::uint8_t {
    open,
    closed,   ///< Only the queue's own workers and callbacks may send.
    draining, ///< Nor can it be paused, and delays are not waited for.
    stopped,  ///< Nobody may send, and nothing waits.
};

/// The waiting items, with the lock that senders take, and the bell.
///
/// Whoever changes anything ends with `unlock_and_announce`, which wakes the pool and sets the timer if the
/// change calls for it.
template <class Setup>
class Inbox {
public:
    using Entry = typename Setup::Entry;
    using Stamp = typename Setup::Stamp;
    using Entries = Store<Setup>;

    Inbox(Setup& setup, Engine& engine, const QueueLimits& limits)
        : engine_(engine),
          bounded_(limits.bounded()),
          admission_(limits),
          gathering_(gathering_for(setup)),
          store_(setup.container, engine.reporter()) {}

    // These take no lock.

    [[nodiscard]] Phase phase() const noexcept { return static_cast<Phase>(phase_.get()); }

    [[nodiscard]] std::size_t pending_guess() noexcept {
        if constexpr (Entries::concurrent) {
            return looks_paused_.get() ? 0 : store_.container().size();
        } else {
            return static_cast<std::size_t>(ready_.get());
        }
    }

    [[nodiscard]] Taker taker(const Worker& worker) const noexcept { return {worker.index, paused_}; }

    /// Items accepted through the lock, counted before any worker can see them.
    [[nodiscard]] Counter& accepted() noexcept { return accepted_; }

    void lock() noexcept { lock_.lock(); }
    void lock_in_turns() noexcept { lock_.lock_in_turns(); }
    void unlock() noexcept { lock_.unlock(); }

    // These need the lock.

    [[nodiscard]] Bell& bell() noexcept { return bell_; }
    [[nodiscard]] Admission& admission() noexcept { return admission_; }
    [[nodiscard]] Entries& store() noexcept { return store_; }
    [[nodiscard]] Delays<Entry>& delays() noexcept { return delays_; }
    [[nodiscard]] bool paused() const noexcept { return paused_; }
    /// Whether a worker's sends need no decision. A lane's lock will do for this one.
    [[nodiscard]] bool lanes_open() const noexcept { return !bounded_ && phase() != Phase::stopped; }
    [[nodiscard]] std::size_t waiting() noexcept { return store_.size() + delays_.size(); }

    /// What workers could take now: items, or batches.
    [[nodiscard]] std::size_t pending() noexcept {
        if constexpr (Entries::concurrent) {
            return paused_ ? 0 : store_.ready();
        } else {
            return static_cast<std::size_t>(ready_.get());
        }
    }

    /// Also needs `store().lock()`.
    void set_paused(bool paused) noexcept {
        paused_ = paused && phase() < Phase::draining;
        looks_paused_.set(paused_);
    }

    /// Also needs `store().lock()`.
    void set_limits(const QueueLimits& limits) noexcept {
        admission_.set_limits(limits);
        bounded_ = limits.bounded();
    }

    /// Also needs `store().lock()`.
    void enter(Phase next) noexcept {
        if (phase() == Phase::open) {
            gathering_.count_flushers(1);
        }
        phase_.set(static_cast<std::uint64_t>(std::max(phase(), next)));
        admission_.revoke_passes();
        set_paused(paused_);
    }

    /// Asks for a call of `on_timer` by `time`.
    void remind_at(TimePoint time) noexcept {
        if (time < timer_due_) {
            timer_due_ = time;
            must_set_timer_ = true;
        }
    }

    /// For `on_timer`: moves the clock on, and forgets all reminders.
    void advance(TimePoint time) noexcept {
        gathering_.advance(time);
        timer_due_ = never;
    }

    /// `pushed` entries have gone into the store since `lock`.
    void unlock_and_announce(std::size_t pushed) noexcept {
        if constexpr (!Entries::concurrent) {
            const auto before = static_cast<std::size_t>(ready_.get());
            const std::size_t after = recount();
            pushed = after - std::min(before, after);
        }
        const bool rang = bell_.armed() && !paused_ && bell_.rings_for(pushed); // `resume` wakes the pool.
        if (rang || must_set_timer_) [[unlikely]] {
            unlock_and_tell_engine(rang);
        } else {
            unlock();
        }
    }

    // These take the lock.

    /// Makes a change that takers must see, and has the pool and all blocked callers look at it.
    template <class Change>
    void change(Change apply) noexcept {
        lock();
        {
            const std::lock_guard no_takers(store_);
            apply();
        }
        unlock_and_announce(0);
        engine_.wake();
        engine_.nudge_all();
    }

    /// An entry for `worker`, if one is ready. `held` is the stamp of the worker's last entry: releasing that
    /// in the same step means that the next item of its key wakes nobody else.
    [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<Entry>
    take(const Worker& worker, [[maybe_unused]] std::optional<Stamp>& held) noexcept {
        if constexpr (Entries::concurrent) {
            return store_.container().try_pop(taker(worker));
        } else {
            lock_in_turns();
            if constexpr (Entries::tracks_running) {
                if (held) {
                    store_.finished(*std::exchange(held, std::nullopt));
                }
            }
            std::optional<Entry> entry = !paused_ && store_.ready() > 0 ? store_.pop() : std::nullopt;
            unlock_and_announce(0);
            return entry;
        }
    }

    /// Fills `entries` if a batch is ready.
    void take_batch(std::vector<Entry>& entries) noexcept {
        lock_in_turns();
        std::size_t most = pending() > 0 ? std::min(gathering_.max_size(), store_.ready()) : 0;
        if (!engine_.reporter().guard("no memory for a batch", [&] { entries.reserve(most); })) {
            most = entries.capacity();
        }
        while (entries.size() < most && store_.ready() > 0) {
            std::optional<Entry> entry = store_.pop();
            if (!entry) {
                break;
            }
            entries.push_back(std::move(*entry));
        }
        TurnLock::credit(entries.size());
        unlock_and_announce(0);
    }

    /// Tells the container that an entry, if it was ever popped, is finished.
    void release([[maybe_unused]] const Stamp& stamp) noexcept {
        if constexpr (Entries::tracks_running) {
            lock();
            store_.finished(stamp);
            unlock_and_announce(0);
        }
    }

    /// While the returned guard lives, and if `wanted`, a batch need not be full or old to be taken.
    [[nodiscard]] auto flushing(bool wanted = true) noexcept {
        count_flushers(wanted ? 1 : 0);
        return AtExit([this, wanted] { count_flushers(wanted ? -1 : 0); });
    }

private:
    using Batches = std::conditional_t<Setup::batched, Gathering, NoGathering>;

    [[nodiscard]] static Batches gathering_for([[maybe_unused]] const Setup& setup) {
        if constexpr (Setup::batched) {
            return Gathering(setup.exec.batch_limits());
        } else {
            return {};
        }
    }

    void count_flushers(int change) noexcept {
        if (Setup::batched && change != 0) {
            lock();
            gathering_.count_flushers(change);
            unlock_and_announce(0);
        }
    }

    std::size_t recount() noexcept {
        const std::size_t units = gathering_.batches_in(store_.ready());
        remind_at(gathering_.next_due());
        ready_.set(paused_ ? 0 : units);
        return paused_ ? 0 : units;
    }

    [[gnu::noinline]] void unlock_and_tell_engine(bool rang) noexcept {
        // Once the lock is free, the item may run, and destroy the queue.
        const std::shared_ptr<void> alive = engine_.pin();
        const TimePoint due = std::exchange(must_set_timer_, false) ? timer_due_ : never;
        unlock();
        if (rang) {
            engine_.wake();
        }
        if (due != never) {
            engine_.call_source_by(due);
        }
    }

    // Seldom written, under the lock and `store_.lock()`.
    Engine& engine_;
    Counter phase_;
    bool bounded_;
    bool paused_ = false;
    Flag looks_paused_;

    // The senders' cache line. All of it is written under the lock.
    alignas(cache_line) TurnLock lock_;
    bool must_set_timer_ = false;
    Bell bell_;
    Counter accepted_;
    Admission admission_;
    Counter ready_;               ///< `pending()`, unless the container synchronises itself.
    TimePoint timer_due_ = never; ///< The engine calls `on_timer` by this time.
    [[no_unique_address]] Batches gathering_;
    Delays<Entry> delays_;
    Entries store_;
};

} // namespace queuemgr::detail
