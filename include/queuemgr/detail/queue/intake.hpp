#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/detail/queue/careful_intake.hpp>
#include <queuemgr/options.hpp>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// The way from a sender into the inbox. The usual send is a pass and a push; the rest take care.
template <class Setup>
class Intake final : public SendTarget<typename Setup::Item>, public CarefulIntake<Setup> {
    using Base = CarefulIntake<Setup>;

public:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;

    using Base::Base;

    [[nodiscard, gnu::flatten]] SendStatus send(Item& item, const SendOptions* options, TimePoint deadline) {
        Worker* sender = nullptr;
        if constexpr (Store<Setup>::has_lanes) {
            sender = engine_.own_worker();
        }
        return send_from(sender, item, options, deadline);
    }

    [[nodiscard, gnu::flatten]] SendStatus enter(Item& item, const SendOptions* options, TimePoint deadline,
                                                 Worker& sender) override {
        return send_from(&sender, item, options, deadline);
    }

    /// `sender` is the caller's seat, or null. For a layer that sends data along with the item,
    /// `mark(stamps)` runs locked, as the item is accepted.
    template <class Mark = NoMark>
    [[nodiscard, gnu::always_inline]] SendStatus send_from([[maybe_unused]] Worker* sender, Item& item,
                                                           const SendOptions* options, TimePoint deadline,
                                                           const Mark& mark = {}) {
        if (options == nullptr && !ordered_) [[likely]] {
            if constexpr (Store<Setup>::has_lanes) {
                if (sender != nullptr &&
                    (push_to_lane(*sender, item) || admit_to_lane(*sender, item, deadline))) {
                    return SendStatus::accepted;
                }
            }
            Inbox<Setup>& inbox = inbox_; // Or each atomic step would have it loaded again.
            inbox.lock_with_backoff();
            if (inbox.admission().passes() > 0) [[likely]] {
                if (std::exception_ptr error = attempt(Inlined{[&] { push(inbox, item, mark); }}))
                    [[unlikely]] {
                    unlock_after(error);
                }
                inbox.unlock_after_send();
                return SendStatus::accepted;
            }
            inbox.unlock();
        }
        return send_with_care(item, options, deadline, {}, mark);
    }

    /// For an item that is not worth another's place: it neither waits for room nor overflows.
    [[nodiscard]] SendStatus send_if_room(Worker* sender, Item& item) {
        if (setup_.overflow == Overflow::drop_oldest) {
            if (const std::lock_guard guard(inbox_); judge() != Verdict::room) {
                return SendStatus::full;
            }
        }
        return send_from(sender, item, nullptr, at_once);
    }

    /// For `map`: the result goes to `place`.
    [[nodiscard]] SendStatus send_to(void* place, Item& item) {
        ItemOptions terms;
        terms.set_place(place);
        return send_with_care(item, nullptr, never, std::move(terms), NoMark());
    }

    /// For an item that carries on work which was accepted earlier. See `ItemOptions::exempt`.
    [[nodiscard]] SendStatus send_exempt(Item& item, const SendOptions* options) {
        ItemOptions terms;
        terms.make_exempt();
        return send_with_care(item, options, never, std::move(terms), NoMark());
    }

    /// Accepts up to `count` items under one lock, as far as that needs no decision. `next()` gives each
    /// without blocking or throwing.
    template <class Next>
    [[nodiscard, gnu::flatten]] std::size_t send_run(std::size_t count, Next next) {
        constexpr std::size_t most_under_one_lock = 256;
        std::size_t sent = 0;
        inbox_.lock();
        count = ordered_ ? 0 : std::min({count, inbox_.admission().passes(), most_under_one_lock});
        const std::exception_ptr error = attempt([&] {
            for (; sent < count; ++sent) {
                auto&& item = next();
                push(inbox_, item);
            }
        });
        if (error) [[unlikely]] {
            unlock_after(error, sent);
        }
        inbox_.unlock_and_announce(sent);
        return sent;
    }

private:
    using Verdict = Admission::Verdict;
    using Base::accept;
    using Base::engine_;
    using Base::inbox_;
    using Base::judge;
    using Base::ordered_;
    using Base::send_with_care;
    using Base::sends_between_looks;
    using Base::setup_;
    using Base::unlock_after;
    using Base::use_pass;
    using Base::wrap;

    /// Needs the inbox's lock, and a pass.
    template <class Mark = NoMark>
    [[gnu::always_inline]] void push(Inbox<Setup>& inbox, Item& item, const Mark& mark = {}) {
        Entry entry = wrap(item, mark);
        accept(inbox.accepted(), item, entry, [&] { inbox.store().push(std::move(entry)); });
        use_pass(inbox);
    }

    /// The pool takes every lane's lock before it arms the bell, so it sees this item or we see it armed.
    [[nodiscard]] bool push_to_lane(Worker& sender, Item& item) {
        auto& lane = inbox_.store().container().lane(sender.index);
        std::unique_lock lane_lock(lane);
        if (!inbox_.lanes_open()) {
            return false;
        }
        Entry entry = wrap(item);
        accept(sender.sent, item, entry, [&] { lane.push(std::move(entry)); });
        const bool armed = inbox_.bell().armed();
        lane_lock.unlock();
        if (armed) [[unlikely]] {
            inbox_.lock();
            inbox_.unlock_and_announce(1);
        }
        if (sender.sent.get() % sends_between_looks == 0) [[unlikely]] {
            engine_.look_for_bias_request();
        }
        return true;
    }

    /// On a bounded queue a worker's item is counted under the inbox's lock, but still stays with its worker.
    [[nodiscard, gnu::noinline]] bool admit_to_lane(Worker& sender, Item& item, TimePoint deadline) {
        auto& lane = inbox_.store().container().lane(sender.index);
        const bool may_exceed = deadline == never && setup_.overflow != Overflow::drop_oldest;
        inbox_.lock();
        if (inbox_.phase() == Phase::stopped || inbox_.scanning() ||
            (judge() != Verdict::room && !may_exceed)) {
            inbox_.unlock();
            return false;
        }
        if (const std::exception_ptr error = attempt([&] {
                Entry entry = wrap(item);
                const std::lock_guard lane_lock(lane);
                accept(inbox_.accepted(), item, entry, [&] { lane.push(std::move(entry)); });
            })) {
            unlock_after(error);
        }
        use_pass(inbox_);
        inbox_.unlock_and_announce(1);
        return true;
    }
};

} // namespace queuemgr::detail
