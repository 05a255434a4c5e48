#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/pool/source.hpp>
#include <queuemgr/detail/queue/crew.hpp>
#include <queuemgr/detail/queue/inbox.hpp>
#include <queuemgr/detail/queue/intake.hpp>
#include <queuemgr/detail/queue/ledger.hpp>
#include <queuemgr/detail/queue/outlet.hpp>
#include <queuemgr/detail/queue/sweeper.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A queue's parts, wired together as a source for the engine. The facade and each thread share it, which is
/// what makes detaching safe.
template <class Setup>
class QueueState final : public Source {
public:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;
    using Result = typename Setup::Result;

    QueueState(std::shared_ptr<Setup> setup, std::shared_ptr<PoolSetup> pool, const ThreadLimits& threads,
               const QueueLimits& limits)
        : setup_(std::move(setup)),
          engine_(*this, std::move(pool), threads),
          inbox_(*setup_, engine_, limits),
          ledger_(engine_.roster(), inbox_.accepted()),
          outlet_(*setup_, engine_, ledger_),
          sweeper_(engine_, inbox_, ledger_, outlet_),
          crew_(*setup_, engine_, inbox_, outlet_, sweeper_, intake_),
          intake_(*setup_, engine_, inbox_, ledger_, outlet_, sweeper_, crew_) {}

    [[nodiscard]] Setup& setup() noexcept { return *setup_; }
    [[nodiscard]] Engine& engine() noexcept { return engine_; }
    [[nodiscard]] Inbox<Setup>& inbox() noexcept { return inbox_; }
    [[nodiscard]] Intake<Setup>& intake() noexcept { return intake_; }
    [[nodiscard]] Outlet<Setup>& outlet() noexcept { return outlet_; }
    [[nodiscard]] Sweeper<Setup>& sweeper() noexcept { return sweeper_; }
    [[nodiscard]] const Ledger& ledger() const noexcept { return ledger_; }
    [[nodiscard]] Crew<Setup>& crew() noexcept { return crew_; }

    /// Waits for a result until the deadline, or until none can come: the queue has finished its work, and is
    /// closed or `until_idle` is set.
    void receive(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        if (!outlet_.results().try_pop(result)) {
            await_result(result, deadline, until_idle);
        }
    }

    bool wait(TimePoint deadline) {
        engine_.refuse_inside("wait");
        const auto flushing = inbox_.flushing();
        const auto done = [this] { return ledger_.all_finished(); };
        if (!engine_.block(engine_.waiters, deadline, done)) {
            return false;
        }
        outlet_.failures().rethrow_first();
        return true;
    }

    void resize(const Limits& changes) {
        static_cast<void>(
            QueueLimits().with(changes.capacity, changes.max_outstanding)); // Throws before any change.
        engine_.resize(changes);
        inbox_.change([&] {
            inbox_.set_limits(inbox_.admission().limits().with(changes.capacity, changes.max_outstanding));
        });
    }

    void set_paused(bool paused) noexcept {
        inbox_.change([&] { inbox_.set_paused(paused); });
    }

    void enter(Phase phase) noexcept {
        inbox_.change([&] { inbox_.enter(phase); });
    }

    [[nodiscard]] Stats stats() noexcept {
        engine_.retry_starts();
        Stats figures = engine_.stats();
        ledger_.add_to(figures);
        figures.ready = outlet_.results().size();
        const std::lock_guard guard(inbox_);
        figures.pending = inbox_.waiting();
        return figures;
    }

    [[nodiscard]] std::vector<Item> shutdown(Shutdown mode) {
        return shutdown(mode, [](std::vector<Item>& /*waiting*/) {});
    }

    /// `before_joining` is given the items that were waiting.
    [[nodiscard]] std::vector<Item> shutdown(Shutdown mode,
                                             FunctionRef<void(std::vector<Item>&)> before_joining) {
        if (mode != Shutdown::detach) {
            engine_.refuse_inside("shutdown");
        }
        const std::shared_ptr<void> alive =
            engine_.pin(); // A stop callback or an item may destroy the facade.
        std::vector<Item> waiting = mode == Shutdown::drain ? std::vector<Item>() : stop();
        before_joining(waiting);
        mode == Shutdown::detach ? detach() : drain();
        return waiting;
    }

    /// The facade's destructor.
    void finish() noexcept {
        if (engine_.inside()) {
            begin_draining();
            detach();
        } else {
            drain();
        }
        tell(hook::Trim{.for_good = true});
        outlet_.failures().report_uncollected(); // A future may keep this state for much longer.
    }

    /// An empty queue with the same settings, for the child of a fork. It takes no lock.
    [[nodiscard]] std::shared_ptr<QueueState> renewed() {
        auto state = std::make_shared<QueueState>(setup_, engine_.setup(), engine_.last_limits(),
                                                  inbox_.admission().limits());
        if (inbox_.phase() != Phase::open) {
            state->enter(Phase::closed);
        }
        return state;
    }

    // The steps of a shutdown, which a pipeline takes across all of its queues.

    /// Refuses all sends, requests stop, and returns the waiting items.
    [[nodiscard]] std::vector<Item> stop() {
        std::vector<Item> waiting = sweeper_.stop();
        crew_.stop_source().request_stop();
        engine_.notify_all(); // A worker may be sitting out a pause.
        return waiting;
    }

    void begin_draining() noexcept {
        enter(Phase::draining);
        sweeper_.backlog().drop_delayed();
    }

    void drain() noexcept {
        if (detached_.load()) {
            return;
        }
        // 1. Refuse outside sends, and let the workers finish, with what they send meanwhile.
        begin_draining();
        engine_.finish_work();
        // 2. Refuse all sends. One may have come from a thread with no item, such as a retiring worker.
        enter(Phase::stopped);
        engine_.finish_work();
        // 3. End the threads.
        engine_.wind_down();
        engine_.join();
    }

    void detach() noexcept {
        detached_.store(true);
        engine_.wind_down();
        engine_.detach();
        outlet_.gate().close();
    }

private:
    void serve(Worker& worker, FunctionRef<bool()> rest) noexcept override { crew_.serve(worker, rest); }

    void lock() noexcept override {
        inbox_.lock();
        if constexpr (Store<Setup>::has_lanes) {
            inbox_.store().lock();
        }
    }

    void unlock() noexcept override {
        if constexpr (Store<Setup>::has_lanes) {
            inbox_.store().unlock();
        }
        inbox_.unlock();
    }

    std::size_t pending() noexcept override { return inbox_.pending(); }
    Bell& bell() noexcept override { return inbox_.bell(); }
    std::size_t pending_guess() noexcept override { return inbox_.pending_guess(); }
    /// After an item, a worker may still hold its key, or be at work on one that has gone back for a retry.
    bool has_lone_item() noexcept override {
        return !Store<Setup>::tracks_running && !Setup::retries && ledger_.unfinished() <= 1;
    }

    bool finished() noexcept override { return ledger_.all_finished(); }
    bool on_timer(bool may_call_back) noexcept override { return sweeper_.on_timer(may_call_back); }
    void run_callbacks() noexcept override { sweeper_.run_callbacks(); }
    void screen_senders() noexcept override { inbox_.admission().revoke_passes(); }

    void trim() noexcept override {
        inbox_.lock_for_store();
        {
            const std::lock_guard no_takers(inbox_.store());
            inbox_.store().shrink_to_fit();
        }
        inbox_.unlock();
        outlet_.results().shrink_to_fit();
        outlet_.sequencer().shrink_to_fit();
        sweeper_.remove_ended();
        tell(hook::Trim{});
    }

    void tell(hook::Trim trim) noexcept {
        setup_->observers.tell(engine_.reporter(), trim);
        if constexpr (requires { trim(setup_->exec); }) {
            trim(setup_->exec);
        }
    }

    Nanoseconds tick_period() noexcept override {
        Nanoseconds period{};
        setup_->observers.tell(engine_.reporter(), hook::Period{period});
        return period;
    }

    void on_tick() noexcept override {
        if constexpr (Setup::ticks) {
            const Stats figures = stats();
            setup_->observers.tell(engine_.reporter(), hook::Tick{figures});
        }
    }

    [[gnu::noinline]] void await_result(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        auto& results = outlet_.results();
        const auto ended = [&] {
            return (until_idle || inbox_.phase() != Phase::open) && ledger_.all_finished();
        };
        if (deadline == at_once) {
            engine_.retry_starts();
            return;
        }
        engine_.refuse_inside("receive");
        const auto flushing = inbox_.flushing(until_idle);
        // An item finishes after its result is in, so the end is checked first.
        const auto got_one_or_ended = [&] {
            const bool end = results.size_guess() == 0 && ended();
            return results.try_pop(result) || end;
        };
        engine_.block(
            engine_.receivers, deadline, got_one_or_ended, [&] { return ended() ? 1 : results.size_guess(); },
            [&] { return results.size() > 0 || ended(); });
    }

    std::shared_ptr<Setup> setup_;
    sync::Atomic<bool> detached_{false};
    Engine engine_;
    Inbox<Setup> inbox_;
    Ledger ledger_;
    Outlet<Setup> outlet_;
    Sweeper<Setup> sweeper_;
    Crew<Setup> crew_;
    Intake<Setup> intake_;
};

} // namespace queuemgr::detail
