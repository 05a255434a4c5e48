#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/backlog.hpp>
#include <queuemgr/detail/queue/hand_backs.hpp>
#include <queuemgr/detail/queue/inbox.hpp>
#include <queuemgr/detail/queue/ledger.hpp>
#include <queuemgr/detail/queue/outlet.hpp>
#include <queuemgr/detail/queue/selection.hpp>
#include <queuemgr/detail/sync/stop_watcher.hpp>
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

/// Whatever happens to a waiting item other than being taken: it comes due, expires or is cancelled.
template <class Setup>
class Sweeper final : public StopWatcher {
public:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;

    Sweeper(Engine& engine, Inbox<Setup>& inbox, Ledger& ledger, Outlet<Setup>& outlet)
        : StopWatcher(engine.abandoned_flag()),
          engine_(engine),
          inbox_(inbox),
          ledger_(ledger),
          outlet_(outlet),
          hand_backs_(engine.reporter()),
          backlog_(engine, inbox, hand_backs_) {}

    [[nodiscard]] Backlog<Setup>& backlog() noexcept { return backlog_; }

    /// See `Source::on_timer`.
    [[nodiscard]] bool on_timer(bool may_call_back) noexcept {
        constexpr std::chrono::milliseconds patience(1);
        const TimePoint time = now();
        backlog_.release_delayed(time);
        if (backlog_.take_due_sweep(time)) {
            sweep(time);
        }
        inbox_.lock_for_store();
        inbox_.advance(time);
        const std::size_t lost = salvage();
        const bool enlisted = may_call_back && hand_backs_.enlist();
        const std::size_t left = hand_backs_.size();
        // While callbacks are behind, stale entries stay in the queue, and so count against its capacity.
        inbox_.remind_at(std::max(backlog_.next_sweep(), left > 0 ? time + patience : at_once));
        inbox_.remind_at(left > (enlisted ? 1U : 0U) ? now() + patience : never);
        inbox_.remind_at(inbox_.delays().next_due());
        inbox_.unlock_and_announce(0);
        if (lost > 0) {
            engine_.notify_all();
        }
        outlet_.tell_ran_dry();
        return enlisted;
    }

    /// Call it if `on_timer` has returned true.
    void run_callbacks() noexcept {
        while (auto next = hand_backs_.take()) {
            hand_back(std::move(next->entry), next->outcome, std::move(next->error));
        }
    }

    /// Removes the waiting entries that match, and returns their items. If it throws, it has changed nothing.
    [[nodiscard]] std::vector<Item> cancel_if(FunctionRef<bool(Entry&)> matches) {
        std::vector<Item> items;
        std::vector<Entry> entries;
        backlog_.scan(true, [&] {
            entries = backlog_.extract(matches, [&](std::size_t count) { items.reserve(count); });
        });
        return withdraw(entries, std::move(items));
    }

    /// The same for all entries, in one step with entering `Phase::stopped`.
    [[nodiscard]] std::vector<Item> stop() {
        std::vector<Item> items;
        std::vector<Entry> entries;
        backlog_.scan(false, [&] {
            entries = backlog_.extract([](Entry& /*entry*/) { return true; },
                                       [&](std::size_t count) { items.reserve(count); });
            inbox_.enter(Phase::stopped);
        });
        return withdraw(entries, std::move(items));
    }

    /// Settles an entry that no worker has taken. Call it unlocked.
    void hand_back(Entry&& entry, Outcome outcome, std::exception_ptr error) noexcept {
        finish(std::move(entry),
               outcome == Outcome::dropped ? ThreadContext::Purpose::drop : ThreadContext::Purpose::work,
               [&](Entry& last) { outlet_.hand_back(last, outcome, std::move(error), no_worker); });
    }

private:
    void on_stop() noexcept override {
        inbox_.lock();
        backlog_.sweep_by(at_once);
        inbox_.unlock_and_announce(0);
        if constexpr (Setup::retries) {
            engine_.notify_all(); // A worker may be sitting out the item's pause.
        }
    }

    template <class Settle>
    void finish(Entry&& entry, ThreadContext::Purpose purpose, Settle settle) noexcept {
        {
            const ThreadContext inside = engine_.visit(purpose);
            Entry last = std::move(entry);
            settle(last);
            inbox_.release(last.stamp());
        }
        ledger_.count_finished(1);
        outlet_.tell_ran_dry();
        engine_.notify(engine_.senders);
        engine_.notify(engine_.receivers);
        engine_.notify(engine_.waiters);
    }

    /// `items` has room for those of `entries`.
    [[nodiscard]] std::vector<Item> withdraw(std::vector<Entry>& entries, std::vector<Item> items) noexcept {
        for (Entry& entry : entries) {
            if (std::exception_ptr error = attempt([&] { items.push_back(std::move(entry.item())); })) {
                hand_back(std::move(entry), Outcome::failed, std::move(error));
            } else {
                finish(std::move(entry), ThreadContext::Purpose::work,
                       [this](Entry& last) { outlet_.withdraw(last); });
            }
        }
        engine_.notify_all();
        return items;
    }

    void sweep(TimePoint time) noexcept {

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
        Nanoseconds work{};
        const bool swept = engine_.reporter().guard("no memory to expire items", [&] {
            backlog_.scan(true, [&] {
                const TimePoint start = now();
                stale = backlog_.extract(is_stale, [](std::size_t /*count*/) {});
                work = now() - start;
            });
        });
        hand_backs_.add_stale(std::move(stale));

        backlog_.swept(swept ? next_deadline : time, work);
    }

    /// Fails the entries of a container that keeps throwing. Returns how many it would not even give up.
    /// Needs the inbox's lock.
    [[nodiscard]] std::size_t salvage() noexcept {
        auto& store = inbox_.store();
        if (!Store<Setup>::may_fail || !store.failure()) {
            return 0;
        }
        const std::exception_ptr error = store.failure();
        const std::lock_guard no_takers(store);
        const auto fail = [&](Entry& entry) noexcept {
            return hand_backs_.add(std::move(entry), Outcome::failed, error), true;
        };
        if (!engine_.reporter().guard("no memory to hand an item back", [&] {
                store.open_up([&](ExtractIf<Entry> extract_if) { extract_if(fail); });
            })) {
            return 0;
        }
        const std::size_t lost = store.recover();
        outlet_.write_off(lost, error);
        return lost;
    }

    Engine& engine_;
    Inbox<Setup>& inbox_;
    Ledger& ledger_;
    Outlet<Setup>& outlet_;
    HandBacks<Entry> hand_backs_;
    Backlog<Setup> backlog_;
};

} // namespace queuemgr::detail
