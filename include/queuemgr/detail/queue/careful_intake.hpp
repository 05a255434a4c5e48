#pragma once

#include <queuemgr/detail/function.hpp>
#include <queuemgr/detail/queue/acceptance.hpp>
#include <queuemgr/detail/queue/crew.hpp>
#include <queuemgr/detail/queue/sweeper.hpp>
#include <queuemgr/detail/terms.hpp>
#include <queuemgr/options.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// The sends that need a decision: the queue is full or closed, or the item has terms.
template <class Setup>
class CarefulIntake : public Acceptance<Setup> {
    using Base = Acceptance<Setup>;

public:
    CarefulIntake(Setup& setup, Engine& engine, Inbox<Setup>& inbox, Ledger& ledger, Outlet<Setup>& outlet,
                  Sweeper<Setup>& sweeper, Crew<Setup>& crew) noexcept
        : Base(setup, engine, inbox, ledger, outlet), sweeper_(sweeper), crew_(crew) {}

protected:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;
    using Stamps = typename Setup::ObserverStamps;
    using Verdict = Admission::Verdict;
    using Base::accept;
    using Base::engine_;
    using Base::inbox_;
    using Base::judge;
    using Base::ordered_;
    using Base::outlet_;
    using Base::setup_;
    using Base::unlock_after;
    using Base::wrap;

    [[nodiscard, gnu::noinline]] SendStatus send_with_care(Item& item, const SendOptions* options,
                                                           TimePoint deadline, void* place,
                                                           FunctionRef<void(Stamps&)> mark) {
        Parcel parcel = parcel_for(options, place, mark);
        SendStatus status = try_once(item, parcel, deadline);
        if (status != SendStatus::full || deadline == at_once) {
            if (status == SendStatus::full) {
                engine_.retry_starts();
            }
            return status;
        }
        // A batch that waits for more items would wait for this sender.
        const std::shared_ptr<void> alive = engine_.pin();
        const auto flushing = inbox_.flushing();
        // Other threads test these conditions too, so what depends on this one is settled here.
        const Phase refusing = engine_.inside() ? Phase::stopped : Phase::closed;
        const bool could_run = can_run_here(parcel, deadline);
        const auto promising = [&] {
            const std::lock_guard guard(inbox_);
            const Verdict verdict = judge();
            return inbox_.phase() >= refusing || verdict == Verdict::room || may_overflow(verdict, could_run);
        };
        const auto ready = [&] {
            // Those who make room look at `listening` after they have held one of these locks.
            {
                const std::lock_guard no_takers(inbox_.store());
            }
            outlet_.results().meet_receivers();
            return promising();
        };
        const auto settled = [&] { return (status = try_once(item, parcel, deadline)) != SendStatus::full; };
        if (setup_.overflow == Overflow::block) {
            engine_.block(engine_.senders, deadline, settled, promising, ready);
        } else {
            // Overflow runs the user's code, and a caller that did so with the baton would keep the rest
            // asleep.
            while (engine_.block(engine_.senders, deadline, promising, promising, ready) && !settled()) {
            }
        }
        return status;
    }

private:
    /// What a send adds to its item.
    struct Parcel {
        FunctionRef<void(Stamps&)> mark;
        Terms terms{};
        TimePoint due = at_once;
    };

    [[nodiscard]] Parcel parcel_for(const SendOptions* options, void* place,
                                    FunctionRef<void(Stamps&)> mark) {
        Parcel parcel{mark};
        if (place != nullptr) {
            parcel.terms.set_place(place);
        }
        if (options == nullptr) {
            return parcel;
        }

        parcel.due = deadline_in(options->delay.get());
        if (options->start_within != Duration::forever()) {
            parcel.terms.set_deadline(
                later(parcel.due == at_once ? now() : parcel.due, options->start_within.get()));
        }
        if (options->stop_token.stop_possible()) {
            parcel.terms.watch(sweeper_.watch(options->stop_token));
        }
        return parcel;
    }

    /// Whether this send, on this thread, may end with its item run in the caller.
    [[nodiscard]] bool can_run_here(const Parcel& parcel, TimePoint deadline) const noexcept {
        return setup_.overflow == Overflow::run_in_caller && deadline != at_once && parcel.due == at_once &&
               !engine_.inside();
    }

    /// Needs the inbox's lock.
    [[nodiscard]] bool may_overflow(Verdict verdict, bool could_run) const noexcept {
        return verdict == Verdict::at_capacity &&
               (setup_.overflow == Overflow::drop_oldest || (could_run && !inbox_.paused()));
    }

    [[nodiscard, gnu::noinline, gnu::flatten]] SendStatus try_once(Item& item, Parcel& parcel,
                                                                   TimePoint deadline) {
        inbox_.lock_in_turns();
        const Phase phase = inbox_.phase();
        if (phase != Phase::open && (phase == Phase::stopped || !engine_.inside())) {
            inbox_.unlock();
            return SendStatus::closed;
        }
        const Verdict verdict = judge();
        const bool overflows = may_overflow(verdict, can_run_here(parcel, deadline));
        // A worker that waited for room might be the one that has to make it.
        if (verdict != Verdict::room && !overflows && !(deadline == never && engine_.inside())) {
            inbox_.unlock();
            return SendStatus::full;
        }
        if (overflows && setup_.overflow == Overflow::run_in_caller) {
            inbox_.unlock();
            return run_here(item, parcel);
        }

        std::size_t pushed = 0;
        if (const std::exception_ptr error = attempt([&] {
                accept_parcel(item, parcel,
                              [&](Entry& entry) { pushed = sweeper_.place(entry, parcel.due); });
            })) {
            unlock_after(error);
        }
        if (overflows) {
            unlock_and_drop_one(pushed);
        } else {
            inbox_.unlock_and_announce(pushed);
        }
        return SendStatus::accepted;
    }

    /// Needs the inbox's lock.
    template <class Put>
    [[gnu::always_inline]] void accept_parcel(Item& item, Parcel& parcel, Put put) {
        Entry entry = wrap(item, parcel.mark);
        const bool in_order = ordered_ && parcel.terms.place() == nullptr;
        if (in_order) {
            parcel.terms.set_sequence(last_sequence_ + 1);
        }
        // If `put` fails, the terms must outlive the lock.
        std::swap(entry.terms, parcel.terms);
        const AtExit keep_terms([&] { std::swap(entry.terms, parcel.terms); });
        accept(inbox_.accepted(), item, entry, [&] { put(entry); });
        inbox_.admission().use_pass();
        last_sequence_ += in_order ? 1 : 0;
    }

    [[gnu::noinline]] void unlock_and_drop_one(std::size_t pushed) noexcept {
        const std::shared_ptr<void> alive = engine_.pin();
        std::optional<Entry> oldest;
        {
            const std::lock_guard no_takers(inbox_.store());
            if (inbox_.waiting() > inbox_.admission().limits().capacity) {
                // Unless all others are delayed, the new item is not the one to go.
                const bool from_store = inbox_.store().size() > pushed || inbox_.delays().size() == 0;
                oldest = from_store ? inbox_.store().evict() : std::optional(inbox_.delays().pop());
            }
        }
        inbox_.unlock_and_announce(pushed);
        if (oldest) {
            sweeper_.hand_back(std::move(*oldest), Outcome::dropped, nullptr);
        }
    }

    [[nodiscard, gnu::noinline]] SendStatus run_here(Item& item, Parcel& parcel) {
        const std::shared_ptr<void> alive = engine_.pin();
        SendStatus status = SendStatus::closed;
        engine_.work_as_guest([&](Worker& seat) {
            std::optional<Entry> taken;
            {
                const std::lock_guard guard(inbox_);
                if (inbox_.phase() != Phase::open) {
                    return;
                }
                accept_parcel(item, parcel, [&](Entry& entry) { taken.emplace(std::move(entry)); });
            }
            status = SendStatus::accepted;
            crew_.serve_one(seat, taken);
        });
        return status;
    }

    Sweeper<Setup>& sweeper_;
    Crew<Setup>& crew_;
    alignas(cache_line) std::uint64_t last_sequence_ = 0; ///< Under the inbox's lock.
};

} // namespace queuemgr::detail
