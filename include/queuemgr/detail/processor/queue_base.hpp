#pragma once

#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/processor/callback_gate.hpp>
#include <queuemgr/detail/scheduler/shutdown.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <utility>

namespace queuemgr::detail {

/// The part of a `QueueState` that does not depend on its types: counting items, and waiting for them.
///
/// No shared atomic is on an item's usual path: senders count under the channel's lock, and each worker in
/// its own slot.
class QueueBase : public OwnedSource {
public:
    /// While it lives, a batch need not be full or old to be taken.
    class Flushing {
    public:
        explicit Flushing(ChannelBase* channel) noexcept : channel_(channel) { count(1); }
        Flushing(const Flushing&) = delete;
        Flushing& operator=(const Flushing&) = delete;
        ~Flushing() { count(-1); }

    private:
        void count(int change) noexcept { channel_ != nullptr ? channel_->count_flushers(change) : void(); }

        ChannelBase* channel_;
    };

    [[gnu::cold, gnu::noinline]] ~QueueBase() override { failures_.report_uncollected(reporter()); }

    // These take no lock.

    [[nodiscard]] std::uint64_t accepted_items() const noexcept {
        return channel_base_.accepted() + total(&WorkerSlot::sent);
    }
    [[nodiscard]] std::uint64_t finished_items() const noexcept {
        return finished_elsewhere_.load() + total(&WorkerSlot::finished);
    }

    /// Both sums only grow, and an item is accepted before the item that sent it finishes. So with those
    /// finished read first, there was a moment in between with no more than this many to do.
    [[nodiscard, gnu::noinline]] std::uint64_t unfinished_items() const noexcept {
        const std::uint64_t before = finished_items();
        return accepted_items() - before;
    }

    [[nodiscard]] bool finished() noexcept final { return unfinished_items() == 0; }
    [[nodiscard]] bool is_open() const noexcept { return channel_base_.phase() == Phase::open; }
    [[nodiscard]] bool cancelled() const noexcept { return channel_base_.cancelled(); }
    [[nodiscard]] Overflow overflow() const noexcept { return channel_base_.overflow(); }
    [[nodiscard]] const std::stop_source& stop_source() const noexcept { return stop_; }

    /// Whether a broken container has kept items for good.
    [[nodiscard]] bool has_lost_items() const noexcept { return has_lost_items_.load(); }

    /// The items that could be taken, whether or not a worker may take them now. It is a guess.
    [[nodiscard]] virtual std::size_t backlog_guess() noexcept = 0;

    // For its owner.

    [[gnu::noinline]] bool wait_until_finished(TimePoint deadline) {
        refuse_inside("wait");
        const auto flush = flushing();
        scheduler().before_wait(*this, deadline);
        const bool in_time = wait_until(deadline, [this] { return finished(); });
        reporter().flush();
        if (in_time) {
            failures_.rethrow_if_any();
        }
        return in_time;
    }

    void resize(const Limits& changes) {
        static_cast<void>(
            QueueLimits().with(changes.capacity, changes.max_outstanding)); // Throws before any change.
        call_unseen([&] { scheduler().resize(*this, changes); });
        channel_base_.resize(changes);
    }

    /// The most items that wait or run, or `QueueLimits::unlimited`.
    [[nodiscard]] std::size_t most_items() noexcept {
        const std::size_t capacity = channel_base_.limits().capacity;
        return std::max(capacity, capacity + max_threads());
    }

    [[nodiscard]] std::size_t over_capacity() noexcept {
        const std::size_t items = channel_base_.size();
        return items - std::min(items, channel_base_.limits().capacity);
    }
    [[nodiscard]] bool has_room() noexcept { return channel_base_.has_room(); }
    // See `ChannelBase`.
    [[nodiscard]] bool has_room_for_one() noexcept { return channel_base_.has_room_for_one(); }
    [[nodiscard]] bool has_room_in_step() noexcept { return channel_base_.has_room_in_step(); }

    void set_paused(bool paused) noexcept { channel_base_.set_paused(paused); }
    void close() noexcept { channel_base_.enter(Phase::closed); }

    /// On a stage: its workers hand back the waiting items, and any that come later, as `cancelled`.
    void cancel_waiting() noexcept { channel_base_.cancel(); }

    void request_stop() noexcept {
        stop_.request_stop();
        notify_all(); // A worker may be waiting out a pause.
    }

    /// All but `ready`.
    [[nodiscard]] Stats stats() noexcept {
        const auto count = [this](Outcome outcome) {
            return outcomes_[static_cast<std::size_t>(outcome)].load();
        };
        Stats figures = scheduler().stats(*this);
        figures.failed = count(Outcome::failed);
        figures.expired = count(Outcome::expired);
        figures.cancelled = count(Outcome::cancelled);
        figures.dropped = count(Outcome::dropped);
        figures.pending = channel_base_.size();
        return figures;
    }

    [[nodiscard]] Flushing flushing(bool wanted = true) noexcept {
        return Flushing(wanted ? &channel_base_ : nullptr);
    }
    /// The same without a guard.
    void count_flushers(int change) noexcept { channel_base_.count_flushers(change); }
    /// The items that wait now need not wait for more to make a batch.
    void flush_once() noexcept { channel_base_.flush_once(); }

    // For the `Output`.

    /// For any outcome but `done`, which workers count themselves.
    void count(Outcome outcome, std::uint64_t items = 1) noexcept {
        outcomes_[static_cast<std::size_t>(outcome)].fetch_add(items);
    }
    [[nodiscard]] FirstFailure& failures() noexcept { return failures_; }
    [[nodiscard]] CallbackGate& gate() noexcept { return gate_; }

protected:
    /// `channel` is not used until it has been made.
    [[gnu::cold, gnu::noinline]] QueueBase(Placement&& placement, ChannelBase& channel)
        : OwnedSource(std::move(placement)), channel_base_(channel), gate_(*this) {}

    /// For an item that a thread without a slot has finished.
    [[gnu::noinline]] void count_finished_elsewhere(FunctionRef<void()> then) noexcept {
        finished_elsewhere_.fetch_add(1);
        then();
        notify(senders);
        notify(receivers);
        notify(others);
        if (detached()) [[unlikely]] {
            scheduler().after_finishing_elsewhere(*this);
        }
    }

    /// For items that a broken container keeps. It may be called under the channel's lock.
    [[gnu::cold, gnu::noinline]] void count_lost(std::size_t items,
                                                 const std::exception_ptr& error) noexcept {
        failures_.keep_or_report(error, reporter(), under_lock("an item failed"));
        count(Outcome::failed, items);
        has_lost_items_.store(true);
        finished_elsewhere_.fetch_add(items);
    }

    /// Waits until `try_pop` has got a result, or until none can come: the queue has finished its work, and
    /// is closed or `until_idle` is set.
    [[gnu::noinline]] void wait_for_result(TimePoint deadline, bool until_idle, FunctionRef<bool()> try_pop,
                                           FunctionRef<std::size_t(bool exact)> results) {
        if (deadline == at_once) {
            return scheduler().retry_starts();
        }
        refuse_inside("receive");
        const auto flush = flushing(until_idle);
        const auto ended = [&] { return (until_idle || !is_open()) && finished(); };
        // An item finishes after its result is in, so the end is checked first.
        const auto got_one_or_ended = [&] {
            const bool end = results(false) == 0 && ended();
            return try_pop() || end;
        };
        wait(
            receivers, deadline, got_one_or_ended, [&] { return ended() ? 1 : results(false); },
            [&] { return results(true) > 0 || ended(); });
    }

    void on_owner_gone() noexcept override {
        failures_.report_uncollected(reporter());
    } // A future may keep the queue for much longer.

private:
    WakeThreshold& threshold() noexcept final { return channel_base_.threshold(); }
    void force_slow_sends() noexcept final { channel_base_.revoke_credits(); }
    void stop_accepting() noexcept final { channel_base_.enter(Phase::stopped); }
    void on_detach() noexcept final { gate_.close(); }

    alignas(cache_line) ChannelBase& channel_base_;
    std::stop_source stop_;
    alignas(cache_line) CallbackGate gate_;
    FirstFailure failures_;
    sync::Atomic<bool> has_lost_items_{false};
    sync::Atomic<std::uint64_t> finished_elsewhere_{0};
    std::array<sync::Atomic<std::uint64_t>, static_cast<std::size_t>(Outcome::dropped) + 1> outcomes_{};
};

} // namespace queuemgr::detail
