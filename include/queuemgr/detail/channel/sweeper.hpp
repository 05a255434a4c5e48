#pragma once

#include <queuemgr/detail/channel/backlog.hpp>
#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/channel/hand_backs.hpp>
#include <queuemgr/detail/channel/selection.hpp>
#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/sync/stop_watcher.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/outcome.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A `Sweeper`, as far as the code of every channel has to know it. See `Backlog`.
template <class Entry>
struct AnySweeper {
    virtual ~AnySweeper() = default;

    // These need the channel's lock.
    [[nodiscard]] virtual std::size_t waiting() noexcept = 0;
    [[nodiscard]] virtual std::size_t place(Entry& entry, TimePoint due) = 0;
    [[nodiscard]] virtual std::optional<Entry> evict(std::size_t pushed) noexcept = 0;

    virtual void wait_for_scan() noexcept = 0;
    virtual void drop_delayed() noexcept = 0;
    virtual void on_timer(FunctionRef<bool()> may_call_back) noexcept = 0;
    virtual void trim() noexcept = 0;
};

/// Whatever happens to a waiting item other than being taken: it comes due, expires or is cancelled.
template <class Channel>
class Sweeper final : public AnySweeper<typename Channel::Entry>, StopWatcher {
public:
    using Entry = typename Channel::Entry;

    explicit Sweeper(Channel& channel)
        : StopWatcher(channel.source_.abandoned_flag()),
          channel_(channel),
          hand_backs_(channel.source_.reporter()),
          backlog_(channel, hand_backs_) {}

    /// Call it unlocked.
    void watch(const std::stop_token& token, ItemOptions& options) {
        if (token.stop_possible()) {
            options.watch(StopWatcher::watch(token));
        }
    }

    /// See `Channel::extract`.
    [[nodiscard]] std::vector<Entry> extract(FunctionRef<bool(Entry&)> matches,
                                             FunctionRef<void(std::size_t)> prepare, bool stop) {
        std::vector<Entry> entries;
        backlog_.scan(!stop, [&] {
            entries = backlog_.extract(matches, prepare);
            if (stop) {
                channel_.advance_phase(Phase::stopped);
                channel_.update_flags();
            }
        });
        return entries;
    }

private:
    std::size_t waiting() noexcept override { return backlog_.size(); }
    std::size_t place(Entry& entry, TimePoint due) override { return backlog_.place(entry, due); }
    std::optional<Entry> evict(std::size_t pushed) noexcept override { return backlog_.evict(pushed); }
    void wait_for_scan() noexcept override { backlog_.wait_for_scan(); }
    void drop_delayed() noexcept override { backlog_.drop_delayed(); }
    void trim() noexcept override { remove_ended(); }

    void on_timer(FunctionRef<bool()> may_call_back) noexcept override {
        constexpr std::chrono::milliseconds patience(1);
        const TimePoint time = now();
        backlog_.release_delayed(channel_.cancelled() ? never - Nanoseconds(1) : time);
        if (backlog_.take_due_sweep(time)) {
            sweep(time);
        }
        channel_.lock_between_scans();
        if constexpr (Channel::batched) {
            channel_.store_.batcher().advance(time);
        }
        channel_.timer_due_ = never;
        const std::size_t lost = salvage();
        const bool hands_back = hand_backs_.add_thread_if_needed();
        const std::size_t left = hand_backs_.size();
        // While callbacks are behind, stale entries stay in the queue, and so count against its capacity.
        channel_.request_timer(std::max(backlog_.next_sweep(), left > 0 ? time + patience : at_once));
        channel_.request_timer(left > (hands_back ? 1U : 0U) ? now() + patience : never);
        channel_.request_timer(backlog_.next_delay());
        channel_.unlock_and_notify(0);
        if (lost > 0) {
            channel_.source_.notify_all();
        }
        if (hands_back && may_call_back()) {
            while (auto next = hand_backs_.take()) {
                channel_.downstream().hand_back(std::move(next->entry), next->outcome,
                                                std::move(next->error));
            }
        } else if (hands_back) {
            hand_backs_.remove_thread();
            channel_.lock_.lock();
            channel_.request_timer(now() + patience);
            channel_.unlock_and_notify(0);
        }
    }

    void on_stop() noexcept override {
        channel_.lock_.lock();
        backlog_.sweep_by(at_once);
        channel_.unlock_and_notify(0);
        if constexpr (is_retried<Entry>) {
            channel_.source_.notify_all(); // A worker may be waiting out the item's pause.
        }
    }

    void sweep(TimePoint time) noexcept {
        std::vector<Entry> stale;
        TimePoint next_deadline = never;
        const auto is_stale = [&](Entry& entry) {
            if (!entry.options()) {
                return false;
            }
            const bool refused = entry.options().reason_to_refuse([time] { return time; }).has_value();
            next_deadline = std::min(next_deadline, refused ? never : entry.options().deadline());
            return refused;
        };
        Nanoseconds work{};
        const bool swept = channel_.source_.reporter().guard(under_lock("no memory to expire items"), [&] {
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
    /// Needs the channel's lock.
    [[nodiscard]] std::size_t salvage() noexcept {
        auto& store = channel_.store_;
        if (!store.may_fail || !store.failure()) {
            return 0;
        }
        const std::exception_ptr error = store.failure();
        const std::lock_guard no_takers(store);
        const auto fail = [&](Entry& entry) noexcept {
            return hand_backs_.add(std::move(entry), Outcome::failed, error), true;
        };
        if (!channel_.source_.reporter().guard(under_lock("no memory to hand an item back"), [&] {
                store.open_up([&](ExtractIf<Entry> extract_if) { extract_if(fail); });
            })) {
            return 0;
        }
        const std::size_t lost = store.recover();
        channel_.downstream().write_off(lost, error);
        return lost;
    }

    Channel& channel_;
    HandBacks<Entry> hand_backs_;
    Backlog<Channel> backlog_;
};

} // namespace queuemgr::detail
