#pragma once

#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/queue/acceptance.hpp>
#include <queuemgr/detail/queue/crew.hpp>
#include <queuemgr/detail/queue/sweeper.hpp>
#include <queuemgr/detail/util/function.hpp>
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
    using Base::use_pass;
    using Base::wrap;

    /// `terms` are those that the library adds.
    [[nodiscard, gnu::noinline]] SendStatus send_with_care(Item& item, const SendOptions* options,
                                                           TimePoint deadline, ItemOptions terms,
                                                           FunctionRef<void(Stamps&)> mark) {
        engine_.before_send();
        Parcel parcel = parcel_for(options, std::move(terms), mark);
        const SendStatus status = try_once(item, parcel, deadline);
        if (status != SendStatus::full) [[likely]] {
            return status;
        }
        if (deadline == at_once) {
            engine_.retry_starts();
            return status;
        }
        return await_room(item, parcel, deadline);
    }

private:
    /// What a send adds to its item.
    struct Parcel {
        FunctionRef<void(Stamps&)> mark;
        ItemOptions terms{};
        TimePoint due = at_once;
        bool may_evict = false;
        SenderLine::Sender sender{}; ///< It joins the line when it is refused, unless it will not wait.
    };

    [[nodiscard, gnu::noinline]] SendStatus await_room(Item& item, Parcel& parcel, TimePoint deadline) {
        const std::shared_ptr<void> alive = engine_.pin();
        // The place that was kept for this sender may now be another's.
        const AtExit pass_on([&] {
            if (parcel.sender.waits) {
                const std::lock_guard guard(inbox_);
                inbox_.admission().line().leave(parcel.sender);
            }
            engine_.notify(engine_.senders);
        });
        // Other threads test these conditions too, so what depends on this one is settled here.
        const Phase refusing = engine_.inside() ? Phase::stopped : Phase::closed;
        const bool could_run = can_run_here(parcel, deadline);
        const auto promising = [&] {
            const std::lock_guard guard(inbox_);
            const Verdict verdict = judge(&parcel.sender);
            return inbox_.phase() >= refusing || verdict == Verdict::room ||
                   may_overflow(verdict, parcel, could_run);
        };
        const auto ready = [&] {
            // Those who make room look at `listening` after they have held one of these locks.
            {
                const std::lock_guard no_takers(inbox_.store());
            }
            outlet_.results().meet_receivers();
            return promising();
        };
        SendStatus status = SendStatus::full;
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

    [[nodiscard]] Parcel parcel_for(const SendOptions* options, ItemOptions terms,
                                    FunctionRef<void(Stamps&)> mark) {
        Parcel parcel{mark, std::move(terms)};
        // A send from the handler of a drop must cause no other, or the two would recurse.
        parcel.may_evict =
            setup_.overflow == Overflow::drop_oldest && engine_.visits_for(ThreadContext::Purpose::drop) == 0;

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
    [[nodiscard]] bool may_overflow(Verdict verdict, const Parcel& parcel, bool could_run) const noexcept {
        // An item that fails in its caller joins the queue for its retry, so there has to be an end to that.
        const auto retries_fit = [this] {
            return !Setup::retries || inbox_.waiting() <= inbox_.admission().limits().capacity;
        };
        return verdict == Verdict::at_capacity &&
               (parcel.may_evict || (could_run && !inbox_.paused() && retries_fit()));
    }

    [[nodiscard, gnu::noinline, gnu::flatten]] SendStatus try_once(Item& item, Parcel& parcel,
                                                                   TimePoint deadline) {
        inbox_.lock_with_backoff();
        const Phase phase = inbox_.phase();
        if (phase != Phase::open && (phase == Phase::stopped || !engine_.inside())) {
            inbox_.unlock();
            return SendStatus::closed;
        }
        const Verdict verdict = parcel.terms.exempt() ? Verdict::room : judge(&parcel.sender);
        const bool overflows = may_overflow(verdict, parcel, can_run_here(parcel, deadline));
        // A worker that waited for room might be the one that has to make it.
        if (verdict != Verdict::room && !overflows && !(deadline == never && engine_.inside())) {
            if (deadline != at_once && !parcel.sender.waits) {
                inbox_.admission().line().join(parcel.sender);
            }
            Setup::batched ? inbox_.unlock_and_announce(0) : inbox_.unlock();
            return SendStatus::full;
        }
        const bool waited = parcel.sender.waits;
        if (waited) [[unlikely]] {
            inbox_.admission().line().leave(parcel.sender);
        }
        if (overflows && setup_.overflow == Overflow::run_in_caller) {
            inbox_.unlock();
            if (waited) {
                engine_.notify(engine_.senders);
            }
            return run_here(item, parcel);
        }

        std::size_t pushed = 0;
        if (const std::exception_ptr error = attempt([&] {
                accept_parcel(item, parcel,
                              [&](Entry& entry) { pushed = sweeper_.backlog().place(entry, parcel.due); });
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
        use_pass(inbox_);
        last_sequence_ += in_order ? 1 : 0;
    }

    [[gnu::noinline]] void unlock_and_drop_one(std::size_t pushed) noexcept {
        const std::shared_ptr<void> alive = engine_.pin();
        std::optional<Entry> oldest = sweeper_.backlog().evict(pushed);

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
