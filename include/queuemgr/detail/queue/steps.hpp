#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/inbox.hpp>
#include <queuemgr/detail/queue/observers.hpp>
#include <queuemgr/detail/queue/outlet.hpp>
#include <queuemgr/detail/queue/sweeper.hpp>
#include <queuemgr/detail/queue/worker_state.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/concept.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

namespace queuemgr::detail {

/// The steps that an entry goes through on a worker, whether alone or in a batch.
template <class Setup>
class Steps {
public:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;
    using Value = typename Setup::Value;
    using ExecState = WorkerStateSlot<typename Setup::Exec>;

    Steps(Setup& setup, Engine& engine, Inbox<Setup>& inbox, Outlet<Setup>& outlet, Sweeper<Setup>& sweeper,
          SendTarget<Item>& send_target)
        : setup_(setup),
          engine_(engine),
          inbox_(inbox),
          outlet_(outlet),
          sweeper_(sweeper),
          send_target_(send_target) {}

    [[nodiscard]] std::stop_source& stop_source() noexcept { return stop_; }

protected:
    /// Returns false if it has handed the entry back instead.
    [[nodiscard, gnu::always_inline]] bool start(Entry& entry, Worker& worker) noexcept {
        if (entry.terms && !meets_terms(entry, worker)) [[unlikely]] {
            return false;
        }
        setup_.observers.tell(engine_.reporter(), entry.body.observer_stamps, hook::Started{worker.index});
        return true;
    }

    [[gnu::always_inline]] void succeed(Entry& entry, Held<Value>&& value, Worker& worker) noexcept {
        tell_finished(entry, worker);
        outlet_.succeed(entry, std::move(value), worker);
    }

    /// What has become of an entry after an attempt.
    enum class Fate : std::uint8_t {
        settled,
        requeued, ///< It has gone back to wait for another attempt.
        kept,     ///< The worker is to `sit_out` the pause, and `restart` it.
    };

    /// If the entry is `kept`, `pause` is raised to its own.
    [[nodiscard, gnu::noinline]] Fate fail(Entry& entry, std::exception_ptr error, Worker& worker,
                                           [[maybe_unused]] Nanoseconds& pause,
                                           bool has_item = true) noexcept {
        tell_finished(entry, worker);
        worker.threw.add();
        if constexpr (Setup::retries) {
            std::optional<Duration> asked;
            setup_.observers.tell(engine_.reporter(), entry.body.observer_stamps,
                                  hook::RetryAfter{error, asked});
            entry.body.observer_stamps.last_error = error;
            if (asked && setup_.retries_in_order && engine_.max_threads() == 1) {
                pause = std::max(pause, asked->get());
                return Fate::kept;
            }
            if (asked && requeue(entry, asked->get())) {
                return Fate::requeued;
            }
        }
        outlet_.hand_back(entry, Outcome::failed, std::move(error), worker.index, has_item);
        return Fate::settled;
    }

    /// Waits for the length of `pause`, which it resets, or until the queue is stopped or the entries are
    /// `cancelled`.
    void sit_out(Nanoseconds& pause, FunctionRef<bool()> cancelled) noexcept {
        engine_.block(engine_.waiters, deadline_in(std::exchange(pause, {})),
                      [&] { return stop_.stop_requested() || cancelled(); });
    }

    /// As `start`, for an entry that was `kept`.
    [[nodiscard]] bool restart(Entry& entry, Worker& worker) noexcept {
        if (stop_.stop_requested()) {
            outlet_.hand_back(entry, Outcome::failed, nullptr, worker.index);
            return false;
        }
        return start(entry, worker);
    }

    /// After a worker's entries, if any had terms.
    void leave_order([[maybe_unused]] Worker& worker) noexcept {
        if constexpr (!Setup::one_way) {
            if (worker.sequence.get() != 0) {
                outlet_.sequencer().leave(worker);
            }
        }
    }

    [[nodiscard]] Context<Item> context_for(Worker& worker) noexcept {
        return {send_target_, worker, worker.index, worker.notes, stop_};
    }

    static void renew_if_asked([[maybe_unused]] ExecState& state, [[maybe_unused]] Worker& worker) noexcept {
        if constexpr (HasWorkerState<typename Setup::Exec>) {
            // An item further up this thread's stack may still be using the state.
            if (worker.running.get() == 1 && std::exchange(worker.notes.renew_state, false)) {
                state.renew();
            }
        }
    }

    Setup& setup_;
    Engine& engine_;
    Inbox<Setup>& inbox_;
    Outlet<Setup>& outlet_;

private:
    [[nodiscard, gnu::noinline]] bool meets_terms(Entry& entry, Worker& worker) noexcept {
        if (worker.sequence.get() == 0) {
            worker.sequence.set(entry.terms.sequence());
        }
        if (const std::optional<Outcome> outcome = reason_to_refuse(entry.terms, now)) {
            outlet_.hand_back(entry, *outcome, nullptr, worker.index);
            return false;
        }
        entry.terms.set_deadline(never); // It has started in time, so a retry cannot expire.
        return true;
    }

    void tell_finished(Entry& entry, Worker& worker) noexcept {
        setup_.observers.tell(engine_.reporter(), entry.body.observer_stamps, hook::Finished{worker.index});
    }

    [[nodiscard]] bool requeue(Entry& entry, Nanoseconds pause) noexcept {
        const TimePoint due = deadline_in(pause);
        std::size_t pushed = 0;
        inbox_.lock();
        inbox_.admission().revoke_passes();
        const bool placed =
            inbox_.phase() < Phase::stopped &&
            engine_.reporter().guard(
                "an item could not be retried", [&] { pushed = sweeper_.backlog().place(entry, due); });
        inbox_.unlock_and_announce(pushed);
        return placed;
    }

    Sweeper<Setup>& sweeper_;
    SendTarget<Item>& send_target_;
    std::stop_source stop_;
};

} // namespace queuemgr::detail
