#pragma once

#include <queuemgr/detail/function.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/inbox.hpp>
#include <queuemgr/detail/queue/ledger.hpp>
#include <queuemgr/detail/queue/outlet.hpp>
#include <queuemgr/detail/queue/selection.hpp>
#include <queuemgr/detail/stop_watcher.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Why an entry must not be processed, if there is a reason. `time` is called only if there is a deadline.
template <class Time>
[[nodiscard]] std::optional<Outcome> reason_to_refuse(const Terms& terms, Time time) noexcept {
    if (terms.stop_requested()) {
        return Outcome::cancelled;
    }
    if (terms.dropped()) {
        return Outcome::dropped;
    }
    return terms.deadline() != never && terms.deadline() <= time() ? std::optional(Outcome::expired)
                                                                   : std::nullopt;
}

/// Whatever happens to a waiting item other than being taken: it comes due, expires or is cancelled.
template <class Setup>
class Sweeper final : public StopWatcher {
public:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;

    Sweeper(Engine& engine, Inbox<Setup>& inbox, Ledger& ledger, Outlet<Setup>& outlet) noexcept
        : engine_(engine), inbox_(inbox), ledger_(ledger), outlet_(outlet) {}

    /// Lets an entry with terms wait, from `due` on. Returns how many entries went into the store. Needs the
    /// inbox's lock. If it throws, `entry` is untouched.
    [[nodiscard]] std::size_t place(Entry& entry, TimePoint due) {
        if (entry.terms) {
            sweep_by(entry.terms.stop_requested() ? at_once : entry.terms.deadline());
        }
        if (due != at_once && inbox_.phase() < Phase::draining) {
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

    void on_timer() noexcept {
        const TimePoint time = now();
        release_delayed(time);
        std::vector<Entry> stale;
        inbox_.lock();
        inbox_.advance(time);
        if (inbox_.waiting() == 0) {
            sweep_due_ = never;
        } else if (std::max(sweep_due_, rest_until_) <= time) {
            stale = sweep(time);
        }
        inbox_.remind_at(std::min(inbox_.delays().next_due(), std::max(sweep_due_, rest_until_)));
        inbox_.unlock_and_announce(0);
        for (Entry& entry : stale) {
            const Outcome outcome = *reason_to_refuse(entry.terms, [time] { return time; });
            hand_back(std::move(entry), outcome, nullptr);
        }
    }

    /// Moves the delayed entries that are due into the store; in a drain the others too, marked as dropped.
    void release_delayed(TimePoint time) noexcept {
        constexpr std::size_t most_under_one_lock = 256;
        for (bool more = true; more;) {
            std::optional<Entry> entry;
            std::exception_ptr error;
            std::size_t moved = 0;
            inbox_.lock();
            const TimePoint horizon = inbox_.phase() < Phase::draining ? time : never;
            const auto has_next = [&] {
                return inbox_.delays().size() > 0 && inbox_.delays().next_due() <= horizon;
            };
            while (!error && moved < most_under_one_lock && has_next()) {
                const TimePoint due = inbox_.delays().next_due();
                entry.emplace(inbox_.delays().pop());
                error = attempt([&] { moved += place(*entry, due <= time ? at_once : due); });
            }
            more = has_next();
            inbox_.unlock_and_announce(moved);
            if (entry && error) {
                hand_back(std::move(*entry), Outcome::failed, std::move(error));
            }
        }
    }

    /// Removes the waiting entries that match, and returns their items. If it throws, it has changed nothing.
    /// `meanwhile` runs under the same locks.
    [[nodiscard]] std::vector<Item> cancel_if(FunctionRef<bool(Entry&)> matches,
                                              FunctionRef<void()> meanwhile) {
        std::vector<Item> items;
        std::vector<Entry> entries;
        {
            inbox_.lock();
            const AtExit unlock([this] { inbox_.unlock_and_announce(0); });
            const std::lock_guard no_takers(inbox_.store());
            entries = extract(matches, [&](std::size_t count) { items.reserve(count); });
            meanwhile();
        }
        for (Entry& entry : entries) {
            if (std::exception_ptr error = attempt([&] { items.push_back(std::move(entry.item())); })) {
                hand_back(std::move(entry), Outcome::failed, std::move(error));
            } else {
                finish(std::move(entry), [this](Entry& last) { outlet_.withdraw(last); });
            }
        }
        engine_.nudge_all();
        return items;
    }

    /// Settles an entry that no worker has taken. Call it unlocked.
    void hand_back(Entry&& entry, Outcome outcome, std::exception_ptr error) noexcept {
        finish(std::move(entry),
               [&](Entry& last) { outlet_.hand_back(last, outcome, std::move(error), no_worker); });
    }

private:
    void on_stop() noexcept override {
        inbox_.lock();
        sweep_by(at_once);
        inbox_.unlock_and_announce(0);
    }

    template <class Settle>
    void finish(Entry&& entry, Settle settle) noexcept {
        {
            const Visit inside = engine_.visit(Visit::Purpose::work);
            Entry last = std::move(entry);
            settle(last);
            inbox_.release(last.stamp());
        }
        ledger_.count_finished(1);
        engine_.nudge(engine_.senders);
        engine_.nudge(engine_.receivers);
        engine_.nudge(engine_.waiters);
    }

    void sweep_by(TimePoint time) noexcept {
        sweep_due_ = std::min(sweep_due_, time);
        inbox_.remind_at(std::max(sweep_due_, rest_until_));
    }

    /// Needs the inbox's lock and the store's.
    [[nodiscard]] std::vector<Entry> extract(FunctionRef<bool(Entry&)> matches,
                                             FunctionRef<void(std::size_t)> prepare) {
        const std::size_t size = inbox_.waiting();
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

    /// A sweep visits every entry, so sweeps are spaced to take a small share of the time, however many
    /// expire.
    [[nodiscard]] std::vector<Entry> sweep(TimePoint time) noexcept {
        constexpr int rest_per_work = 8;
        std::vector<Entry> stale;
        TimePoint next_deadline = never;
        const auto is_stale = [&](Entry& entry) {
            if (!entry.terms) {
                return false;
            }
            const bool refused = reason_to_refuse(entry.terms, [time] { return time; }).has_value();
            next_deadline = std::min(next_deadline, refused ? never : entry.terms.deadline());
            return refused;
        };
        const std::lock_guard no_takers(inbox_.store());
        const TimePoint start = now();
        engine_.reporter().guard("no memory to expire items", [&] {
            stale = extract(is_stale, [](std::size_t /*count*/) {});
            sweep_due_ = next_deadline;
        });
        const TimePoint end = now();
        rest_until_ =
            end + std::max<Nanoseconds>(std::chrono::microseconds(100), rest_per_work * (end - start));
        return stale;
    }

    Engine& engine_;
    Inbox<Setup>& inbox_;
    Ledger& ledger_;
    Outlet<Setup>& outlet_;
    // Under the inbox's lock.
    TimePoint sweep_due_ = never; ///< No waiting entry goes stale before this.
    TimePoint rest_until_ = at_once;
};

} // namespace queuemgr::detail
