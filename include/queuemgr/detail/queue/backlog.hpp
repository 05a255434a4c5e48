#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/hand_backs.hpp>
#include <queuemgr/detail/queue/inbox.hpp>
#include <queuemgr/detail/queue/selection.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// The waiting entries as a whole, whether they are in the store, are delayed or have come during a scan. It
/// runs none of the user's callbacks: an entry that it cannot keep goes to the `HandBacks`.
template <class Setup>
class Backlog {
public:
    using Entry = typename Setup::Entry;

    Backlog(Engine& engine, Inbox<Setup>& inbox, HandBacks<Entry>& hand_backs) noexcept
        : engine_(engine), inbox_(inbox), hand_backs_(hand_backs) {}

    /// Lets an entry with terms wait, from `due` on. Returns how many entries went into the store. Needs the
    /// inbox's lock. If it throws, `entry` is untouched.
    [[nodiscard]] std::size_t place(Entry& entry, TimePoint due) {
        if (inbox_.scanning()) [[unlikely]] {
            inbox_.arrivals().emplace_back(std::move(entry), due);
            return 0;
        }
        return place_now(entry, due);
    }

    /// Under `drop_oldest`, after `pushed` entries have gone into the store: the one that must go, if any.
    /// Needs the inbox's lock.
    [[nodiscard]] std::optional<Entry> evict(std::size_t pushed) noexcept {
        if (!inbox_.scanning()) {
            return evict_now(pushed);
        }
        // The oldest are the scanner's, and go after the scan. Once a full queue's worth has come, so would
        // all of them.
        auto& arrivals = inbox_.arrivals();
        if (evictions_owed_ < inbox_.admission().limits().capacity || arrivals.front().entry.terms.exempt()) {
            ++evictions_owed_;
            return std::nullopt;
        }
        std::optional<Entry> oldest = std::move(arrivals.front().entry);
        arrivals.pop_front();
        return oldest;
    }

    /// Moves the delayed entries that are due into the store.
    void release_delayed(TimePoint time) noexcept {
        for (bool more = true; more;) {
            std::size_t moved = 0;
            inbox_.lock_for_store();
            for (std::size_t count = 0; count < most_under_one_lock && inbox_.delays().next_due() <= time;
                 ++count) {
                Entry entry = inbox_.delays().pop();
                moved += place_or_fail(entry, at_once);
            }
            more = inbox_.delays().next_due() <= time;
            inbox_.unlock_and_announce(moved);
            if (moved > 0) {
                engine_.notify(engine_.waiters); // A waiting worker may need one of them.
            }
        }
    }

    /// In a drain: the delayed entries that are not yet due are dropped, but not those that wait for another
    /// attempt.
    void drop_delayed() noexcept {
        const TimePoint time = now();
        inbox_.lock_for_store();
        inbox_.delays().bring_forward(
            time, [](Entry& entry) { return !is_retried(entry) && (entry.drop(), true); });
        inbox_.unlock();
        release_delayed(time);
    }

    /// Runs `visit` with the store and the delays to itself. Call it unlocked.
    void scan(bool may_unlock, FunctionRef<void()> visit) {
        const std::lock_guard one_scan(inbox_.scan_mutex());
        inbox_.lock();
        if (!may_unlock || inbox_.waiting() <= sync::longest_locked_scan) {
            const AtExit unlock([this] { inbox_.unlock_and_announce(0); });
            const std::lock_guard no_takers(inbox_.store());
            visit();
            return;
        }
        {
            const std::lock_guard no_takers(inbox_.store());
            inbox_.set_scanning(true);
        }
        inbox_.unlock_and_announce(0);
        const AtExit at_end([this] { end_scan(); });
        visit();
    }

    /// For use in a `scan`. See `extract_matching`.
    [[nodiscard]] std::vector<Entry> extract(FunctionRef<bool(Entry&)> matches,
                                             FunctionRef<void(std::size_t)> prepare) {
        const std::size_t size = inbox_.store().size() + inbox_.delays().size();
        std::vector<Entry> entries;
        inbox_.store().open_up([&](ExtractIf<Entry> from_store) {
            const auto from_both = [&](Take<Entry> take) {
                from_store(take);
                inbox_.delays().extract_if(take);
            };
            entries = extract_matching<Entry>(size, from_both, matches, prepare);
        });
        return entries;
    }

    /// Needs the inbox's lock.
    void sweep_by(TimePoint time) noexcept {
        sweep_due_ = std::min(sweep_due_, time);
        inbox_.remind_at(next_sweep());
    }

    /// If it returns true, the caller sweeps, and then calls `swept`.
    [[nodiscard]] bool take_due_sweep(TimePoint time) noexcept {
        const std::lock_guard guard(inbox_);
        const bool any = inbox_.waiting() > 0;
        const bool due = any && next_sweep() <= time && hand_backs_.size() == 0;
        if (due || !any) {
            sweep_due_ = never;
        }
        return due;
    }

    /// A sweep visits every entry, so sweeps are spaced to take a small share of the time, however many
    /// expire.
    void swept(TimePoint next_deadline, Nanoseconds work) noexcept {
        constexpr int rest_per_work = 8;
        const std::lock_guard guard(inbox_);
        sweep_due_ = std::min(sweep_due_, next_deadline);
        rest_until_ = now() + std::max<Nanoseconds>(std::chrono::microseconds(100), rest_per_work * work);
    }

    /// Needs the inbox's lock.
    [[nodiscard]] TimePoint next_sweep() const noexcept { return std::max(sweep_due_, rest_until_); }

private:
    static constexpr std::size_t most_under_one_lock = 256;

    [[nodiscard]] static bool is_retried([[maybe_unused]] const Entry& entry) noexcept {
        if constexpr (Setup::retries) {
            return static_cast<bool>(entry.body.observer_stamps.last_error);
        } else {
            return false;
        }
    }

    [[nodiscard]] std::size_t place_now(Entry& entry, TimePoint due) {
        if (entry.terms) {
            sweep_by(entry.terms.stop_requested() ? at_once : entry.terms.deadline());
        }
        if (due != at_once && (inbox_.phase() < Phase::draining || is_retried(entry))) {
            inbox_.delays().push(std::move(entry), due);
            inbox_.remind_at(due);
            return 0;
        }
        if (due != at_once) {
            entry.drop();
        }
        inbox_.store().push(std::move(entry));
        return 1;
    }

    /// For an entry whose sender has gone.
    [[nodiscard]] std::size_t place_or_fail(Entry& entry, TimePoint due) noexcept {
        std::size_t pushed = 0;
        if (const std::exception_ptr error = attempt([&] { pushed = place_now(entry, due); })) {
            hand_back_later(std::move(entry), Outcome::failed, error);
        }
        return pushed;
    }

    /// Needs the inbox's lock.
    void hand_back_later(Entry&& entry, Outcome outcome, const std::exception_ptr& error) noexcept {
        hand_backs_.add(std::move(entry), outcome, error);
        inbox_.remind_at(at_once);
    }

    [[nodiscard]] std::optional<Entry> evict_now(std::size_t pushed) noexcept {
        const std::lock_guard no_takers(inbox_.store());
        if (inbox_.waiting() <= inbox_.admission().limits().capacity) {
            return std::nullopt;
        }
        // Unless all others are delayed, the new item is not the one to go.
        auto& delays = inbox_.delays();
        const bool from_store =
            inbox_.store().size() > pushed || delays.size() == 0 || delays.front().terms.exempt();
        return from_store ? inbox_.store().evict() : std::optional(delays.pop());
    }

    /// Moves the arrivals in. Each hold of the lock moves more of them than have come since the last, so it
    /// ends.
    [[gnu::noinline]] void end_scan() noexcept {
        auto& arrivals = inbox_.arrivals();
        inbox_.lock();
        inbox_.end_unlocked_scan();
        for (std::size_t left = arrivals.size(); left > 0 || evictions_owed_ > 0;) {
            for (std::size_t count =
                     most_under_one_lock + (3 * (arrivals.size() - std::min(left, arrivals.size())));
                 count > 0; --count) {
                if (!arrivals.empty()) {
                    static_cast<void>(place_or_fail(arrivals.front().entry, arrivals.front().due));
                    arrivals.pop_front();
                } else if (evictions_owed_ > 0) {
                    --evictions_owed_;
                    if (std::optional<Entry> oldest = evict_now(0)) {
                        hand_back_later(std::move(*oldest), Outcome::dropped, nullptr);
                    }
                }
            }
            left = arrivals.size();
            if (left > 0 || evictions_owed_ > 0) {
                inbox_.unlock();
                relax_for(std::chrono::microseconds(1));
                inbox_.lock();
            }
        }
        {
            const std::lock_guard no_takers(inbox_.store());
            inbox_.set_scanning(false);
        }
        inbox_.unlock_and_announce(0);
        engine_.wake();
        engine_.notify_all();
    }

    Engine& engine_;
    Inbox<Setup>& inbox_;
    HandBacks<Entry>& hand_backs_;

    // Under the inbox's lock.
    TimePoint sweep_due_ = never; ///< No waiting entry goes stale before this.
    TimePoint rest_until_ = at_once;
    std::size_t evictions_owed_ = 0; ///< For the sends that found the queue full during a scan.
};

} // namespace queuemgr::detail
