#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/inbox.hpp>
#include <queuemgr/detail/queue/ledger.hpp>
#include <queuemgr/detail/queue/outlet.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/held.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// A send that adds nothing to its item's stamps.
struct NoMark {
    template <class Stamps>
    void operator()(Stamps& /*stamps*/) const noexcept {}
};

/// The steps that every kind of send shares. An item is moved from only once it is accepted.
template <class Setup>
class Acceptance {
protected:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;
    using Stamps = typename Setup::ObserverStamps;
    using Verdict = Admission::Verdict;

    /// See `Engine::look_for_bias_request`.
    static constexpr std::size_t sends_between_looks = 4096;

    Acceptance(Setup& setup, Engine& engine, Inbox<Setup>& inbox, Ledger& ledger,
               Outlet<Setup>& outlet) noexcept
        : setup_(setup),
          engine_(engine),
          inbox_(inbox),
          outlet_(outlet),
          ordered_(setup.ordered),
          ledger_(ledger) {}

    /// Needs the inbox's lock.
    [[nodiscard]] Verdict judge(const SenderLine::Sender* sender = nullptr) noexcept {
        return inbox_.admission().passes() > 0 ? Verdict::room : recount(sender);
    }

    /// Call it once an item is accepted. Needs the inbox's lock.
    [[gnu::always_inline]] void use_pass(Inbox<Setup>& inbox) noexcept {
        inbox.admission().use_pass();
        if constexpr (Setup::batched) {
            // A batch must not wait for items that cannot come.
            if (inbox.admission().passes() == 0 && inbox.admission().limits().bounded()) [[unlikely]] {
                static_cast<void>(recount(nullptr));
            }
        }
    }

    template <class Mark = NoMark>
    [[nodiscard]] Entry wrap(Item& item, const Mark& mark = {}) {
        Stamps stamps{};
        mark(stamps);
        Entry entry{{Held<Item>(std::move(item)), {}, std::move(stamps)}, {}};
        setup_.observers.tell(engine_.reporter(), entry.body.observer_stamps, hook::Accepted{});
        return entry;
    }

    /// Counts an entry in, and has `put` store it. If that throws, the item goes back to its sender.
    template <class Put>
    [[gnu::always_inline]] void accept(Counter& accepted, Item& item, Entry& entry, Put put) {
        accepted.add();
        if (const std::exception_ptr error = attempt(Inlined{put})) [[unlikely]] {
            accepted.set(accepted.get() - 1);
            give_back(item, entry);
            std::rethrow_exception(error);
        }
    }

    /// A waiter may have seen the item counted in.
    [[noreturn, gnu::noinline]] void unlock_after(const std::exception_ptr& error, std::size_t pushed = 0) {
        const std::shared_ptr<void> alive = engine_.pin();
        inbox_.unlock_and_announce(pushed);
        engine_.notify_all();
        std::rethrow_exception(error);
    }

    Setup& setup_;
    Engine& engine_;
    Inbox<Setup>& inbox_;
    Outlet<Setup>& outlet_;
    bool ordered_;

private:
    [[nodiscard, gnu::noinline]] Verdict recount(const SenderLine::Sender* sender) noexcept {
        Admission& admission = inbox_.admission();
        const QueueLimits& limits = admission.limits();
        std::size_t for_outstanding = Admission::room(limits.max_outstanding, [this] {
            const std::uint64_t released = outlet_.released();
            return static_cast<std::size_t>(ledger_.accepted() - released);
        });
        if (Setup::delivers && ordered_ && limits.capacity != QueueLimits::unlimited) {
            // Nothing else would bound the results that wait for their turn.
            const std::size_t most = std::max(limits.capacity, limits.capacity + engine_.max_threads());
            for_outstanding = std::min(for_outstanding,
                                       Admission::room(most, [this] { return outlet_.sequencer().held(); }));
        }
        const Verdict verdict = admission.recount(
            for_outstanding, Admission::room(limits.capacity, [this] { return inbox_.waiting(); }), sender);
        if (inbox_.phase() != Phase::open || inbox_.scanning() || engine_.screens_senders()) {
            admission.revoke_passes();
        } else if (BiasSwitch::undecided()) {
            admission.limit_passes(sends_between_looks);
        }
        return verdict;
    }

    /// This move may throw as well, but the item has no other way back.
    void give_back(Item& item, Entry& entry) noexcept {
        constexpr const char* failed = "an item could not go back to its sender";
        if constexpr (std::is_move_assignable_v<Item>) {
            static_cast<void>(
                engine_.reporter().retry_a_few_times(failed, [&] { item = std::move(entry.item()); }));
        } else {
            // The sender will destroy its object, so there has to be one.
            std::destroy_at(std::addressof(item));
            engine_.reporter().retry_forever(
                failed, [&] { std::construct_at(std::addressof(item), std::move(entry.item())); });
        }
    }

    Ledger& ledger_;
};

} // namespace queuemgr::detail
