#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/channel/delays.hpp>
#include <queuemgr/detail/channel/hand_backs.hpp>
#include <queuemgr/detail/channel/selection.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/outcome.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <list>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Whether entries of this type may come back for another attempt.
template <class Entry>
inline constexpr bool is_retried = requires(Entry& entry) { EntryAccess::stamps(entry).last_error; };

/// A channel's waiting entries as a whole, whether they are in the store, are delayed or have come during a
/// scan. It runs none of the user's callbacks: an entry that it cannot keep goes to the `HandBacks`.
///
/// A long scan runs without the channel's lock, so that it holds up no sender. Meanwhile the store and the
/// delays are the scanner's alone: workers find the channel paused, new entries go to `arrivals_`, and others
/// wait for the scan.
template <class Channel>
class Backlog {
public:
    using Entry = typename Channel::Entry;

    Backlog(Channel& channel, HandBacks<Entry>& hand_backs) noexcept
        : channel_(channel), hand_backs_(hand_backs) {}

    // These need the channel's lock.

    [[nodiscard]] std::size_t size() noexcept {
        return (scanned_ ? *scanned_ : channel_.store_.size() + delays_.size()) + arrivals_.size();
    }
    [[nodiscard]] TimePoint next_delay() const noexcept { return delays_.next_due(); }
    [[nodiscard]] TimePoint next_sweep() const noexcept { return std::max(sweep_due_, rest_until_); }

    /// Lets an entry wait, from `due` on. Returns how many entries went into the store. If it throws, `entry`
    /// is untouched.
    [[nodiscard]] std::size_t place(Entry& entry, TimePoint due) {
        if (channel_.scanning_) [[unlikely]] {
            arrivals_.emplace_back(std::move(entry), due);
            return 0;
        }
        return place_now(entry, due);
    }

    /// Under `drop_oldest`, after `pushed` entries have gone into the store: the one that must go, if any.
    [[nodiscard]] std::optional<Entry> evict(std::size_t pushed) noexcept {
        if (!channel_.scanning_) {
            return evict_now(pushed);
        }
        // The oldest are the scanner's, and go after the scan. Once a full queue's worth has come, so would
        // all of them.
        if (evictions_owed_ < channel_.limits_.capacity || arrivals_.front().entry.options().exempt()) {
            ++evictions_owed_;
            return std::nullopt;
        }
        std::optional<Entry> oldest = std::move(arrivals_.front().entry);
        arrivals_.pop_front();
        return oldest;
    }

    void sweep_by(TimePoint time) noexcept {
        sweep_due_ = std::min(sweep_due_, time);
        channel_.request_timer(next_sweep());
    }

    // The rest is called unlocked.

    /// Moves the delayed entries that are due into the store.
    void release_delayed(TimePoint time) noexcept {
        for (bool more = true; more;) {
            std::size_t moved = 0;
            channel_.lock_between_scans();
            for (std::size_t count = 0; count < most_under_one_lock && delays_.next_due() <= time; ++count) {
                Entry entry = delays_.pop();
                moved += place_or_fail(entry, at_once);
            }
            more = delays_.next_due() <= time;
            channel_.unlock_and_notify(moved);
            if (moved > 0) {
                channel_.source_.notify(channel_.source_.others); // A waiting worker may need one of them.
            }
        }
    }

    /// In a drain: the delayed entries that are not yet due are dropped, but not those that wait for another
    /// attempt.
    void drop_delayed() noexcept {
        const TimePoint time = now();
        channel_.without_senders([&] {
            delays_.bring_forward(time,
                                  [](Entry& entry) { return !has_failed(entry) && (entry.drop(), true); });
        });
        release_delayed(time);
    }

    /// Runs `visit` with the store and the delays to itself.
    void scan(bool may_unlock, FunctionRef<void()> visit) {
        const ThreadContext inside = channel_.source_.enter(); // So that no report is delivered meanwhile.
        const std::lock_guard one_scan(scan_mutex_);
        channel_.lock_.lock();
        if (!may_unlock || size() <= sync::longest_locked_scan) {
            const AtExit unlock([this] { channel_.unlock_and_notify(0); });
            const std::lock_guard no_takers(channel_.store_);
            visit();
            return;
        }
        scanned_ = size();
        set_scanning(true);
        const AtExit at_end([this] { end_scan(); });
        visit();
    }

    void wait_for_scan() noexcept {
        const Safepoint safepoint;
        const std::lock_guard wait(scan_mutex_);
    }

    /// For use in a `scan`. See `extract_matching`.
    [[nodiscard]] std::vector<Entry> extract(FunctionRef<bool(Entry&)> matches,
                                             FunctionRef<void(std::size_t)> prepare) {
        const std::size_t most = channel_.store_.size() + delays_.size();
        std::vector<Entry> entries;
        channel_.store_.open_up([&](ExtractIf<Entry> from_store) {
            const auto from_both = [&](Take<Entry> take) {
                from_store(take);
                delays_.extract_if(take);
            };
            entries = extract_matching<Entry>(most, from_both, matches, prepare);
        });
        return entries;
    }

    /// If it returns true, the caller sweeps, and then calls `swept`.
    [[nodiscard]] bool take_due_sweep(TimePoint time) noexcept {
        const std::lock_guard guard(channel_.lock_);
        const bool any = size() > 0;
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
        const std::lock_guard guard(channel_.lock_);
        sweep_due_ = std::min(sweep_due_, next_deadline);
        rest_until_ = now() + std::max<Nanoseconds>(std::chrono::microseconds(100), rest_per_work * work);
    }

private:
    static constexpr std::size_t most_under_one_lock = 256;

    struct Arrival {
        Arrival(Entry&& arrived, TimePoint time) noexcept : entry(std::move(arrived)), due(time) {}

        Entry entry;
        TimePoint due;
    };

    [[nodiscard]] static bool has_failed([[maybe_unused]] const Entry& entry) noexcept {
        if constexpr (is_retried<Entry>) {
            return static_cast<bool>(EntryAccess::stamps(entry).last_error);
        } else {
            return false;
        }
    }

    /// Needs the channel's lock, and releases it.
    void set_scanning(bool scanning) noexcept {
        {
            const std::lock_guard no_takers(channel_.store_);
            channel_.scanning_ = scanning;
            channel_.update_flags();
        }
        channel_.unlock_and_notify(0);
    }

    [[nodiscard]] std::size_t place_now(Entry& entry, TimePoint due) {
        if (entry.options()) {
            sweep_by(entry.options().stop_requested() ? at_once : entry.options().deadline());
        }
        due = channel_.cancelled() ? at_once : due;
        if (due != at_once && (channel_.phase() < Phase::draining || has_failed(entry))) {
            delays_.push(std::move(entry), due);
            channel_.request_timer(due);
            return 0;
        }
        if (due != at_once) {
            entry.drop();
        }
        channel_.store_.push(std::move(entry));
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

    void hand_back_later(Entry&& entry, Outcome outcome, const std::exception_ptr& error) noexcept {
        hand_backs_.add(std::move(entry), outcome, error);
        channel_.request_timer(at_once);
    }

    [[nodiscard]] std::optional<Entry> evict_now(std::size_t pushed) noexcept {
        // Unless all others are delayed, the new item is not the one to go.
        const std::lock_guard no_takers(channel_.store_);
        if (size() <= channel_.limits_.capacity) {
            return std::nullopt;
        }
        const bool from_store =
            channel_.store_.size() > pushed || delays_.size() == 0 || delays_.front().options().exempt();
        return from_store ? channel_.store_.evict() : std::optional(delays_.pop());
    }

    /// Moves the arrivals in. Each hold of the lock moves more of them than have come since the last, so it
    /// ends.
    [[gnu::noinline]] void end_scan() noexcept {
        channel_.lock_.lock();
        scanned_.reset();
        for (std::size_t left = arrivals_.size(); left > 0 || evictions_owed_ > 0;) {
            for (std::size_t count =
                     most_under_one_lock + (3 * (arrivals_.size() - std::min(left, arrivals_.size())));
                 count > 0; --count) {
                if (!arrivals_.empty()) {
                    static_cast<void>(place_or_fail(arrivals_.front().entry, arrivals_.front().due));
                    arrivals_.pop_front();
                } else if (evictions_owed_ > 0) {
                    --evictions_owed_;
                    if (std::optional<Entry> oldest = evict_now(0)) {
                        hand_back_later(std::move(*oldest), Outcome::dropped, nullptr);
                    }
                }
            }
            left = arrivals_.size();
            if (left > 0 || evictions_owed_ > 0) {
                channel_.lock_.unlock();
                relax_for(std::chrono::microseconds(1));
                channel_.lock_.lock();
            }
        }
        set_scanning(false);
        channel_.source_.scheduler().wake(channel_.source_);
        channel_.source_.notify_all();
    }

    Channel& channel_;
    HandBacks<Entry>& hand_backs_;
    sync::Mutex scan_mutex_; ///< Held throughout a scan, and taken before the channel's lock.

    // Under the channel's lock.
    Delays<Entry> delays_;
    std::list<Arrival> arrivals_;
    std::optional<std::size_t> scanned_; ///< The entries that an unlocked scan began with.
    TimePoint sweep_due_ = never;        ///< No waiting entry goes stale before this.
    TimePoint rest_until_ = at_once;
    std::size_t evictions_owed_ = 0; ///< For the sends that found the channel full during a scan.
};

} // namespace queuemgr::detail
