#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/pool/failure_log.hpp>
#include <queuemgr/detail/queue/callback_gate.hpp>
#include <queuemgr/detail/queue/last_error.hpp>
#include <queuemgr/detail/queue/ledger.hpp>
#include <queuemgr/detail/queue/observers.hpp>
#include <queuemgr/detail/queue/place.hpp>
#include <queuemgr/detail/queue/results.hpp>
#include <queuemgr/detail/queue/sequencer.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// Every outcome leaves here: to a `map`, an observer, the receivers, `OnError` or the failure log. Call it
/// with no lock held. Nothing here fails, since an item that has got this far has no other way back.
template <class Setup>
class Outlet {
public:
    using Entry = typename Setup::Entry;
    using Result = typename Setup::Result;
    using Value = typename Setup::Value;

    Outlet(Setup& setup, Engine& engine, Ledger& ledger)
        : setup_(setup),
          engine_(engine),
          ledger_(ledger),
          failures_(engine.reporter()),
          gate_(engine),
          sequencer_(engine),
          results_(engine) {}

    [[gnu::flatten]] void succeed(Entry& entry, Held<Value>&& value, Worker& worker) noexcept {
        worker.done.add();
        tell_settled(entry, Outcome::done, worker.index);
        if constexpr (!Setup::one_way) {
            route(entry, Result(std::move(value)));
        }
    }

    void hand_back(Entry& entry, Outcome outcome, std::exception_ptr error, std::size_t worker,
                   bool has_item = true) noexcept {
        if constexpr (Setup::retries) {
            if (const std::exception_ptr last = std::exchange(entry.body.observer_stamps.last_error, nullptr);
                last && !error) {
                error = outcome == Outcome::failed ? last : ended_after(last, outcome);
            }
        }
        ledger_.count(outcome);
        tell_settled(entry, outcome, worker);
        route(entry, Result(outcome, std::move(entry.body.item), std::move(error), has_item));
    }

    /// For an item that its canceller keeps, and which so has no result.
    void withdraw(Entry& entry) noexcept {
        if constexpr (Setup::retries) {
            if (const std::exception_ptr& last = entry.body.observer_stamps.last_error) {
                engine_.reporter().report("an item was taken back after a failed attempt", last);
            }
        }
        ledger_.count(Outcome::cancelled);
        tell_settled(entry, Outcome::cancelled, no_worker);
        setup_.observers.tell(engine_.reporter(), entry.body.observer_stamps, hook::Withdrawn{});
        if constexpr (!Setup::one_way) {
            route_with_terms(entry, std::nullopt);
        }
    }

    /// For items that a broken container keeps. Unlike the rest, it may be called under the inbox's lock.
    void write_off(std::size_t items, const std::exception_ptr& error) noexcept {
        if (items > 0) {
            failures_.add(error);
            ledger_.count(Outcome::failed, items);
            bypassed_.fetch_add(items);
            written_off_.store(true);
            ledger_.count_finished(items);
        }
    }

    [[nodiscard]] bool has_written_off() const noexcept { return written_off_.load(); }

    void tell_ran_dry() noexcept { setup_.observers.tell(engine_.reporter(), hook::RanDry{}); }

    /// The items that no longer count against `max_outstanding`.
    [[nodiscard]] std::uint64_t released() const noexcept {
        if constexpr (Setup::two_way) {
            return results_.departed() + bypassed_.load();
        } else {
            return ledger_.finished();
        }
    }

    [[nodiscard]] auto& results() noexcept { return results_; }
    [[nodiscard]] auto& sequencer() noexcept { return sequencer_; }
    [[nodiscard]] FailureLog& failures() noexcept { return failures_; }
    [[nodiscard]] CallbackGate& gate() noexcept { return gate_; }

private:
    using Stamps = typename Setup::ObserverStamps;

    /// A result that waits for its turn, with what `deliver` is to be told.
    struct Stamped {
        Result result;
        [[no_unique_address]] Stamps stamps;
    };

    void tell_settled(Entry& entry, Outcome outcome, std::size_t worker) noexcept {
        setup_.observers.tell(engine_.reporter(), entry.body.observer_stamps, hook::Settled{outcome, worker});
    }

    void route(Entry& entry, Result&& result) noexcept {
        if constexpr (!Setup::one_way) {
            if (entry.terms) [[unlikely]] {
                route_with_terms(entry, std::move(result));
                return;
            }
        }
        emit(result, entry.body.observer_stamps);
    }

    [[gnu::noinline]] void route_with_terms(Entry& entry, std::optional<Result> result) noexcept {
        auto* const place = static_cast<Place<Result>*>(entry.terms.place());
        if (place != nullptr || !result) {
            bypassed_.fetch_add(1);
            engine_.notify(engine_.senders);
        }
        if (place != nullptr) {
            place->result = std::move(result);
            place->filled.store(true);
            engine_.notify(engine_.waiters);
        } else if (entry.terms.sequence() != 0) {
            std::optional<Stamped> stamped;
            if (result) {
                stamped = Stamped{std::move(*result), std::move(entry.body.observer_stamps)};
            }
            sequencer_.put(entry.terms.sequence(), std::move(stamped),
                           [this](Stamped& next) { emit(next.result, next.stamps); });
        } else if (result) {
            emit(*result, entry.body.observer_stamps);
        }
    }

    /// An Exec policy may have its own way back for a failure, such as the item's future.
    [[nodiscard]] bool reclaimed([[maybe_unused]] Result& failure) noexcept {
        if constexpr (requires { setup_.exec.reclaim(failure); }) {
            return setup_.exec.reclaim(failure);
        } else {
            return false;
        }
    }

    void emit(Result& result, [[maybe_unused]] Stamps& stamps) noexcept {
        if constexpr (Setup::one_way) {
            if (!reclaimed(result)) {
                gate_.report(result, setup_.on_error, failures_);
            }
        } else {
            if constexpr (Setup::delivers) {
                setup_.observers.tell(engine_.reporter(), stamps, hook::Deliver<Result>{result});
            } else {
                results_.push(std::move(result));
            }
            if (setup_.on_ready) [[unlikely]] {
                gate_.run("on_ready failed", [this] { setup_.on_ready(); });
            }
        }
    }

    Setup& setup_;
    Engine& engine_;
    Ledger& ledger_;
    FailureLog failures_;
    alignas(cache_line) CallbackGate gate_;
    sync::Atomic<std::uint64_t> bypassed_{0}; ///< Items that have ended without passing through `results_`.
    sync::Atomic<bool> written_off_{false};
    Sequencer<Stamped> sequencer_;
    std::conditional_t<Setup::two_way, Results<Result>, NoResults> results_;
};

} // namespace queuemgr::detail
