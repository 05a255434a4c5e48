#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/pool/bell.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/admission.hpp>
#include <queuemgr/detail/queue/delays.hpp>
#include <queuemgr/detail/queue/store.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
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
///
/// A long scan of the entries runs without the lock, so that it holds up no sender. Meanwhile the store and
/// the delays are the scanner's alone: workers find the queue paused, new entries go to `arrivals`, and
/// others use `lock_for_store`.
template <class Setup>
class Inbox {
public:
    using Entry = typename Setup::Entry;
    using Stamp = typename Setup::Stamp;
    using Entries = Store<Setup>;

    /// An entry that has come during a scan.
    struct Arrival {
        Entry entry;
        TimePoint due;

        Arrival(Entry&& arrived, TimePoint time) noexcept : entry(std::move(arrived)), due(time) {}
    };

    Inbox(Setup& setup, Engine& engine, const QueueLimits& limits)
        : engine_(engine),
          setup_(setup),
          lanes_open_(!limits.bounded()),
          admission_(limits),
          store_(setup, engine.reporter()) {}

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
    void lock_with_backoff() noexcept { lock_.lock_with_backoff(); }
    void unlock() noexcept { lock_.unlock(); }

    /// Takes the lock once no scan is under way.
    void lock_for_store() noexcept {
        for (lock(); scanning_; lock()) {
            unlock();
            const Safepoint safepoint;
            const std::lock_guard wait(scan_mutex_);
        }
    }

    /// Held throughout a scan, and taken before the lock.
    [[nodiscard]] sync::Mutex& scan_mutex() noexcept { return scan_mutex_; }

    // These need the lock.

    [[nodiscard]] Bell& bell() noexcept { return bell_; }
    [[nodiscard]] Admission& admission() noexcept { return admission_; }
    [[nodiscard]] Entries& store() noexcept { return store_; }
    [[nodiscard]] Delays<Entry>& delays() noexcept { return delays_; }
    [[nodiscard]] std::list<Arrival>& arrivals() noexcept { return arrivals_; }
    [[nodiscard]] bool paused() const noexcept { return paused_by_user_; }
    [[nodiscard]] bool scanning() const noexcept { return scanning_; }
    /// Whether a worker's sends need no decision. A lane's lock will do for this one.
    [[nodiscard]] bool lanes_open() const noexcept { return lanes_open_; }
    [[nodiscard]] std::size_t waiting() noexcept {
        return (scanned_ ? *scanned_ : store_.size() + delays_.size()) + arrivals_.size();
    }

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
        paused_by_user_ = paused;
        update_flags();
    }

    /// Also needs `store().lock()`.
    void set_limits(const QueueLimits& limits) noexcept {
        admission_.set_limits(limits);
        update_flags();
    }

    /// Also needs `store().lock()`.
    void enter(Phase next) noexcept {
        flushers_ += phase() == Phase::open && setup_.flushes_when_closed ? 1 : 0;
        phase_.set(static_cast<std::uint64_t>(std::max(phase(), next)));
        admission_.revoke_passes();
        update_flags();
    }

    /// Also needs `store().lock()`, and the `scan_mutex`.
    void set_scanning(bool scanning) noexcept {
        scanning_ = scanning;
        scanned_ = scanning ? std::optional(waiting()) : std::nullopt;
        admission_.revoke_passes();
        update_flags();
    }

    /// The scanner is back under the lock, with the arrivals still to be moved.
    void end_unlocked_scan() noexcept { scanned_.reset(); }

    /// Asks for a call of `on_timer` by `time`.
    void remind_at(TimePoint time) noexcept {
        if (time < timer_due_) {
            timer_due_ = time;
            must_set_timer_ = true;
        }
    }

    /// For `on_timer`: moves the clock on, and forgets all reminders.
    void advance([[maybe_unused]] TimePoint time) noexcept {
        if constexpr (Setup::batched) {
            store_.batcher().advance(time);
        }
        timer_due_ = never;
    }

    /// `pushed` entries have gone into the store since `lock`.
    void unlock_and_announce(std::size_t pushed) noexcept {
        if constexpr (!Entries::concurrent) {
            const auto before = static_cast<std::size_t>(ready_.get());
            const std::size_t after = recount();
            pushed = after - std::min(before, after);
        }
        if constexpr (Entries::may_fail) {
            if (!scanning_ && store_.failure() && store_.size() > 0) [[unlikely]] {
                remind_at(at_once);
            }
        }
        const bool rang = bell_.armed() && !paused_ && bell_.rings_for(pushed); // `resume` wakes the pool.
        if (rang || must_set_timer_) [[unlikely]] {
            unlock_and_tell_engine(rang);
        } else {
            unlock();
        }
    }

    /// The same after one send that had a pass, and nothing else.
    [[gnu::always_inline]] void unlock_after_send() noexcept {
        if (Setup::batched && quiet_sends_ > 0 && admission_.passes() > 0) {
            --quiet_sends_;
            unlock();
        } else {
            unlock_and_announce(1);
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
        engine_.notify_all();
    }

    /// An entry for `worker`, if one is ready. `held` is the stamp of the worker's last entry: releasing that
    /// in the same step means that the next item of its key wakes nobody else.
    [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<Entry>
    take(const Worker& worker, [[maybe_unused]] std::optional<Stamp>& held) noexcept {
        if constexpr (Entries::concurrent) {
            return store_.container().try_pop(taker(worker));
        } else {
            lock_with_backoff();
            if constexpr (Entries::tracks_running) {
                if (held && !scanning_) {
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
        lock_with_backoff();
        std::size_t most = pending() > 0 ? std::min(store_.batcher().max_size(), store_.ready()) : 0;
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
        BackoffLock::count_uses(entries.size());
        unlock_and_announce(0);
    }

    /// Tells the container that an entry, if it was ever popped, is finished.
    void release([[maybe_unused]] const Stamp& stamp) noexcept {
        if constexpr (Entries::tracks_running) {
            lock_for_store();
            store_.finished(stamp);
            unlock_and_announce(0);
        }
    }

    /// While the returned guard lives, and if `wanted`, a batch need not be full or old to be taken.
    [[nodiscard]] auto flushing(bool wanted = true) noexcept {
        count_flushers(wanted ? 1 : 0);
        return AtExit([this, wanted] { count_flushers(wanted ? -1 : 0); });
    }

    void flush_for_good() noexcept { count_flushers(1); }

    /// The items that wait now need not wait for more to make a batch.
    void flush_once() noexcept {
        if constexpr (Setup::batched) {
            lock();
            store_.batcher().flush_once();
            unlock_and_announce(0);
        }
    }

private:
    void update_flags() noexcept {
        paused_by_user_ = paused_by_user_ && phase() < Phase::draining;
        paused_ = paused_by_user_ || scanning_;
        looks_paused_.set(paused_);
        lanes_open_ = !admission_.limits().bounded() && phase() != Phase::stopped && !scanning_;
    }

    void count_flushers(int change) noexcept {
        if (Setup::batched && change != 0) {
            lock();
            flushers_ += change;
            unlock_and_announce(0);
        }
    }

    std::size_t recount() noexcept {
        std::size_t units = paused_ ? 0 : store_.ready();
        if constexpr (Setup::batched) {
            quiet_sends_ = 0;
            if (units > 0) {
                const bool full =
                    waiting() >= admission_.limits().capacity || admission_.at_max_outstanding();
                const Batcher& batcher = store_.batcher();
                quiet_sends_ = full ? 0 : batcher.room_in_last(units);
                units = batcher.batches_in(units, full || flushers_ > 0);
                remind_at(batcher.next_due() == at_once ? never : batcher.next_due());
            }
        }
        ready_.set(units);
        return units;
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
    const Setup& setup_;
    Counter phase_;
    bool lanes_open_;
    bool paused_by_user_ = false;
    bool scanning_ = false;
    bool paused_ = false; ///< For either reason.
    Flag looks_paused_;

    // The senders' cache line. All of it is written under the lock.
    alignas(cache_line) BackoffLock lock_;
    bool must_set_timer_ = false;
    Bell bell_;
    Counter accepted_;
    Admission admission_;
    Counter ready_;               ///< `pending()`, unless the container synchronises itself.
    TimePoint timer_due_ = never; ///< The engine calls `on_timer` by this time.
    int flushers_ = 0;
    std::size_t quiet_sends_ = 0;        ///< So many more only add to a batch that is begun and not yet full.
    std::optional<std::size_t> scanned_; ///< The entries that an unlocked scan began with.
    std::list<Arrival> arrivals_;
    sync::Mutex scan_mutex_;
    Delays<Entry> delays_;
    Entries store_;
};

} // namespace queuemgr::detail
