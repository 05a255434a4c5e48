#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/context.hpp>
#include <queuemgr/detail/channel/channel.hpp>
#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/channel/sender_line.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/output.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A send that adds nothing to its item's stamps.
struct NoMark {
    template <class Stamps>
    void operator()(Stamps& /*stamps*/) const noexcept {}
};

/// A channel of items, an output, and between them a processor: the source that a `QueueMgr`, a stage or an
/// executor is. Its owner and its scheduler share it, which is what makes detaching safe.
template <class Traits>
class QueueState final : public QueueBase, EntryDownstream<typename Traits::Entry> {
public:
    using Entry = typename Traits::Entry;
    using Item = typename Traits::Item;
    using Result = typename Traits::Result;
    using Stamps = typename Traits::Stamps;
    using Channel = typename Traits::Channel;
    using Setup = QueueSetup<Traits>;

    [[gnu::cold, gnu::noinline]] QueueState(Placement&& placement, const QueueLimits& limits)
        : QueueBase(std::move(placement), channel_),
          setup_(static_cast<Setup&>(*source_setup())),
          ordered_(setup_.ordered),
          send_target_{this, setup_.send_from_context},
          channel_(*this, *this, setup_, limits, setup_.container),
          output_(*this, setup_) {
        if constexpr (Traits::may_have_places) {
            if (source_setup()->shared && overflow() != Overflow::run_in_caller) {
                places_.emplace(
                    *this, [this] { return setup_.processor->new_place(*this); }, [this] { tell_ran_dry(); });
            }
        }
    }
    [[gnu::cold, gnu::noinline]] ~QueueState() override = default;

    [[nodiscard]] Setup& setup() const noexcept { return setup_; }
    [[nodiscard]] Channel& channel() noexcept { return channel_; }
    [[nodiscard]] Output<Traits>& output() noexcept { return output_; }
    /// Null unless its items run in places.
    [[nodiscard]] Places* places() noexcept {
        if constexpr (Traits::may_have_places) {
            return places_ ? &*places_ : nullptr;
        } else {
            return nullptr;
        }
    }

    [[nodiscard]] std::size_t backlog_guess() noexcept override { return channel_.pending_guess(); }

    /// Whether workers are to take no items, for lack of room for their results.
    [[nodiscard]] bool stalled() const noexcept {
        return output_.throttled() || (Traits::is_stage && held_back());
    }

    [[nodiscard]] Context<Item> context_for(QueueSlot& slot,
                                            const std::stop_token* item_stop) const noexcept {
        return {send_target_, slot,          slot.index,
                slot.notes,   stop_source(), Traits::is_stage ? item_stop : nullptr};
    }

    // Sending. For a layer that sends data along with the item, `mark(stamps)` runs locked, as the item is
    // accepted.

    /// `sender` is the caller's slot, or null.
    template <class Mark = NoMark>
    [[nodiscard, gnu::always_inline]] SendStatus send_as(WorkerSlot* sender, Item& item, TimePoint deadline,
                                                         const Mark& mark = {}) {
        if (!Traits::weighs && !ordered_ && channel_.try_send(sender, item, deadline, [&](Entry& entry) {
                prepare(entry, mark);
            })) [[likely]] {
            return SendStatus::accepted;
        }
        return send_slow(item, deadline, mark);
    }

    [[nodiscard, gnu::flatten]] SendStatus send(Item& item, TimePoint deadline) {
        return send_as(Channel::has_lanes ? own_slot() : nullptr, item, deadline);
    }

    [[nodiscard, gnu::noinline]] SendStatus send(Item& item, TimePoint deadline, const SendOptions& options,
                                                 FunctionRef<void(Stamps&)> mark = NoMark()) {
        SendRequest request = channel_.request_for(options, deadline);
        return send(item, request, mark);
    }

    /// For an item that carries on work which was accepted earlier. See `ItemOptions::exempt`.
    [[nodiscard]] SendStatus send_exempt(Item& item, const std::same_as<SendOptions> auto&... options) {
        SendRequest request{never};
        ((request = channel_.request_for(options, never)), ...);
        request.options.make_exempt();
        return send(item, request, NoMark());
    }

    /// Gets the worker in `from` a place here, if one is free and can be used now. If also nothing waits and
    /// `may_bypass`, the item goes straight there, and this returns true. Else it is still to be sent, and
    /// the worker will take the oldest.
    template <class Mark>
    [[nodiscard, gnu::always_inline]] bool try_carry(Place& from, Item& item, bool may_bypass,
                                                     const Mark& mark) {
        if (!channel_.allows_bypass() || stalled() || !places_ ||
            !(places_->try_claim_again(from) || places_->try_claim_for(from)) || !may_bypass) [[unlikely]] {
            return false;
        }
        auto& place = static_cast<PlaceFor<Entry>&>(*from.carries_to);
        if (ordered_) [[unlikely]] {
            return bypass_in_order(item, place, mark);
        }
        return channel_.try_bypass(item, place.entry, place,
                                   Traits::Observers::hears_accept || mark.needs_lock(),
                                   [&](Entry& entry) { prepare(entry, mark); });
    }

    /// Whether a stage has nothing to do for an item but run it, and give its value to the link.
    [[nodiscard]] bool passes_straight_on() const noexcept {
        return plain_output_ && channel_.allows_bypass() && !channel_.cancelled();
    }

    /// Sends up to `count` items under one lock, as far as that needs no decision. `next()` gives each
    /// without blocking or throwing.
    template <class Next>
    [[nodiscard]] std::size_t try_send_many(std::size_t count, Next next) {
        return Traits::weighs || ordered_
                   ? 0
                   : channel_.try_send_many(count, next, [this](Entry& entry) { prepare(entry, NoMark()); });
    }

    /// See `SendTarget`.
    [[nodiscard, gnu::flatten]] static SendStatus send_from_context(void* queue, WorkerSlot& sender,
                                                                    Item& item, TimePoint deadline,
                                                                    const SendOptions* options) {
        QueueState& self = *static_cast<QueueState*>(queue);
        return options == nullptr ? self.send_as(&sender, item, deadline)
                                  : self.send(item, deadline, *options);
    }

    /// Waits for a result until the deadline, or until none can come.
    void receive(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        if (!output_.results().try_pop(result)) {
            receive_slow(result, deadline, until_idle);
        }
    }

    [[nodiscard]] Stats stats() noexcept {
        Stats figures = QueueBase::stats();
        figures.ready = output_.results().size();
        return figures;
    }

    /// Removes the waiting entries that match, and returns their items. If it throws, it has changed nothing.
    [[nodiscard]] std::vector<Item> cancel_if(FunctionRef<bool(Entry&)> matches) {
        return withdraw(matches, false);
    }

    /// Refuses all sends, requests stop, and returns the waiting items.
    [[nodiscard]] std::vector<Item> stop() {
        std::vector<Item> waiting = withdraw([](Entry& /*entry*/) { return true; }, true);
        request_stop();
        return waiting;
    }

    /// `before_joining` is given the items that were waiting.
    [[nodiscard]] std::vector<Item> shutdown(Shutdown mode,
                                             FunctionRef<void(std::vector<Item>&)> before_joining) {
        if (mode != Shutdown::detach) {
            refuse_inside("shutdown");
        }
        const std::shared_ptr<void> alive = pin(); // A stop callback or an item may destroy the owner.
        std::vector<Item> waiting = mode == Shutdown::drain ? std::vector<Item>() : stop();
        before_joining(waiting);
        end(mode);
        return waiting;
    }

    /// An empty queue with the same settings, for the child of a fork. It takes no lock.
    [[nodiscard, gnu::cold, gnu::noinline]] std::shared_ptr<QueueState> renewed() {
        std::shared_ptr<QueueState> queue = make(scheduler().renewed(*this), channel_.last_limits());
        if (!is_open()) {
            queue->close();
        }
        return queue;
    }

    [[nodiscard, gnu::cold, gnu::noinline]] static std::shared_ptr<QueueState>
    make(Placement&& placement, const QueueLimits& limits) {
        return std::make_shared<QueueState>(std::move(placement), limits);
    }

    void tell_ran_dry() noexcept { setup_.observers.tell(reporter(), hook::RanDry{}); }

    // For a `Mapping`.

    using MapBuffer = typename Output<Traits>::MapBuffer;

    [[nodiscard]] std::size_t usual_map_window() noexcept {
        constexpr std::size_t least = 256;
        constexpr std::size_t most_threads = 4096;
        return std::min(std::max(least, 2 * std::min(max_threads(), most_threads)),
                        channel_.limits().max_outstanding);
    }

    [[nodiscard]] SendStatus send_to(MapBuffer& buffer, Item& item) {
        auto& reservation = buffer.reserve();
        SendRequest request{never};
        request.options.reserve(&reservation, true);
        SendStatus status = SendStatus::closed;
        const AtExit unless_accepted(
            [&] { static_cast<void>(status != SendStatus::accepted && reservation.fill()); });
        return status = send(item, request, NoMark());
    }

    void cancel(const MapBuffer& buffer) {
        static_cast<void>(cancel_if([&buffer](Entry& entry) {
            return entry.options().mapped() &&
                   static_cast<typename MapBuffer::Reservation*>(entry.options().reservation())->buffer ==
                       &buffer;
        }));
    }

    /// Returns false if what is missing has been lost.
    [[nodiscard]] bool wait_for_map(FunctionRef<bool()> progress) noexcept {
        const auto flush = flushing();
        wait_until(never, [&] { return progress() || (has_lost_items() && finished()); });
        return progress();
    }

private:
    template <class Mark>
    [[gnu::always_inline]] void prepare(Entry& entry, const Mark& mark) {
        mark(EntryAccess::stamps(entry));
        setup_.observers.tell(reporter(), EntryAccess::stamps(entry), hook::Accepted{});
    }

    [[nodiscard, gnu::noinline]] SendStatus send_slow(Item& item, TimePoint deadline,
                                                      FunctionRef<void(Stamps&)> mark) {
        if constexpr (!Traits::one_way && !Traits::weighs) {
            if (ordered_ && in_order(mark, [&](const auto& prepare) {
                    return channel_.try_send(nullptr, item, deadline, prepare);
                })) {
                return SendStatus::accepted;
            }
        }
        SendRequest request{deadline};
        return send(item, request, mark);
    }

    [[nodiscard]] SendStatus send(Item& item, SendRequest& request, FunctionRef<void(Stamps&)> mark) {
        const auto send = [&](const auto& prepare) { return channel_.send(item, request, prepare); };
        if constexpr (Traits::weighs) {
            std::size_t& weight = request.sender.weight;
            setup_.observers.each(hook::Weigh<Item>{item, weight});
            weight = std::min(weight, setup_.max_weight); // So that a heavier one fits into an empty queue.
            bool counted = false;
            const AtExit unless_accepted([&] { counted ? output_.remove_weight(weight) : void(); });
            const SendStatus status = in_order(
                [&](Stamps& stamps) {
                    mark(stamps);
                    output_.add_weight(stamps.weight = weight);
                    counted = true;
                },
                send);
            counted = false;
            return status;
        } else {
            return in_order(mark, send);
        }
    }

    template <class Mark>
    [[nodiscard, gnu::noinline]] bool bypass_in_order(Item& item, PlaceFor<Entry>& place, Mark mark) {
        return in_order(mark, [&](const auto& prepare) {
            return channel_.try_bypass(item, place.entry, place, true, prepare);
        });
    }

    /// Calls `send(prepare)`, where `prepare` also gives the entry its place if the queue is ordered.
    template <class Send>
    [[nodiscard]] auto in_order(FunctionRef<void(Stamps&)> mark, Send send) {
        void* unused = nullptr;
        const AtExit unless_accepted([&] {
            if constexpr (!Traits::one_way) {
                unused != nullptr ? output_.put_in_order(unused, nullptr, nullptr) : void();
            }
        });
        const auto status = send([&](Entry& entry) {
            if constexpr (!Traits::one_way) {
                if (ordered_ && !entry.options().mapped()) {
                    unused = output_.reserve();
                    entry.options().reserve(unused, false);
                }
            }
            prepare(entry, mark);
        });
        unused = nullptr;
        return status;
    }

    [[gnu::noinline]] void receive_slow(std::optional<Result>& result, TimePoint deadline, bool until_idle) {
        auto& results = output_.results();
        wait_for_result(
            deadline, until_idle, [&] { return results.try_pop(result); },
            [&](bool exact) { return exact ? results.size() : results.size_guess(); });
    }

    [[nodiscard]] std::vector<Item> withdraw(FunctionRef<bool(Entry&)> matches, bool stop) {
        std::vector<Item> items;
        for (Entry& entry :
             channel_.extract(matches, [&](std::size_t count) { items.reserve(count); }, stop)) {
            if (std::exception_ptr error = attempt([&] { items.push_back(std::move(entry.item())); })) {
                hand_back(std::move(entry), Outcome::failed, std::move(error));
            } else {
                finish_elsewhere(std::move(entry), ThreadContext::Purpose::work,
                                 [this](Entry& last) { output_.withdraw(last); });
            }
        }
        notify_all();
        scheduler().after_finishing_elsewhere(*this);
        return items;
    }

    template <class Settle>
    void finish_elsewhere(Entry&& entry, ThreadContext::Purpose purpose, Settle settle) noexcept {
        {
            const ThreadContext inside = enter(purpose);
            Entry last = std::move(entry);
            settle(last);
            channel_.release(last.stamp());
        }
        count_finished_elsewhere([this] { tell_ran_dry(); });
    }

    void tell(hook::Trim why) noexcept {
        setup_.observers.tell(reporter(), why);
        setup_.processor->trim(why);
    }

    // For the channel.

    std::size_t outstanding_places(const QueueLimits& limits, [[maybe_unused]] const SenderLine& line,
                                   [[maybe_unused]] const SenderLine::Sender* sender) noexcept override {
        std::size_t places = places_under(limits.max_outstanding, [this] {
            const std::uint64_t released = output_.released();
            return static_cast<std::size_t>(accepted_items() - released);
        });
        if constexpr (Traits::weighs) {
            // Senders go strictly in turn, or light items would keep a heavy one out for ever. Items that are
            // lost never give their weight back.
            const SenderLine::Sender* const first = line.front() != nullptr ? line.front() : sender;
            const std::size_t wanted = first != nullptr ? first->weight : 1;
            if (output_.weight() > setup_.max_weight - wanted && !has_lost_items()) {
                return 0;
            }
            places = first == sender ? places : std::min(places, line.ahead_of(sender));
        }
        if (!Traits::delivers || !ordered_ || limits.capacity == QueueLimits::unlimited) {
            return places;
        }
        // Nothing else would bound the results that wait for their turn.
        return std::min(places, places_under(std::max(limits.capacity, limits.capacity + max_threads()),
                                             [this] { return output_.held(); }));
    }

    void synchronise_with_receivers() noexcept override { output_.results().synchronise_with_receivers(); }

    void hand_back(Entry&& entry, Outcome outcome, std::exception_ptr error) noexcept override {
        finish_elsewhere(std::move(entry),
                         outcome == Outcome::dropped ? ThreadContext::Purpose::drop
                                                     : ThreadContext::Purpose::work,
                         [&](Entry& last) { output_.hand_back(last, outcome, std::move(error), no_worker); });
    }

    [[gnu::cold, gnu::noinline]] void
    run_in_caller(FunctionRef<void(std::optional<Entry>&)> accept) override {
        scheduler().work_as_guest(*this, [&](WorkerSlot& slot) {
            std::optional<Entry> entry;
            accept(entry);
            entry ? setup_.processor->serve(*this, static_cast<QueueSlot&>(slot), &entry) : void();
        });
    }

    void write_off(std::size_t items, const std::exception_ptr& error) noexcept override {
        if (items > 0) {
            output_.count_bypassed(items);
            count_lost(items, error);
        }
    }

    // For the scheduler.

    void serve(WorkerSlot& slot) noexcept override {
        if (Places* const own = places()) {
            return own->serve(slot);
        }
        setup_.processor->serve(*this, static_cast<QueueSlot&>(slot), nullptr);
    }
    std::unique_ptr<WorkerSlot> new_slot() override { return setup_.processor->new_slot(); }
    void lock() noexcept override { channel_.lock(); }
    void unlock() noexcept override { channel_.unlock(); }
    std::size_t pending() noexcept override {
        const std::size_t items = stalled() ? 0 : channel_.pending();
        return places() != nullptr ? places()->startable(items) : items;
    }

    std::size_t pending_guess() noexcept override {
        const std::size_t items = stalled() ? 0 : channel_.pending_guess();
        return places() != nullptr ? places()->startable_guess(items) : items;
    }

    /// After an item, a worker may still hold its key, be at work on one that has gone back for a retry, or
    /// carry its result on.
    bool has_lone_item() noexcept override {
        return !Channel::tracks_running && !Traits::retries && places() == nullptr && unfinished_items() <= 1;
    }

    void on_timer(FunctionRef<bool()> may_call_back) noexcept override {
        channel_.on_timer(may_call_back);
        tell_ran_dry();
    }

    Nanoseconds tick_period() noexcept override {
        Nanoseconds period{};
        setup_.observers.tell(reporter(), hook::Period{period});
        return period;
    }

    void on_tick() noexcept override {
        if constexpr (Traits::Observers::ticks) {
            const Stats figures = stats();
            setup_.observers.tell(reporter(), hook::Tick{figures});
        }
    }

    [[gnu::cold, gnu::noinline]] void trim() noexcept override {
        channel_.trim();
        output_.results().shrink_to_fit();
        tell(hook::Trim{});
    }

    void begin_draining() noexcept override { channel_.begin_draining(); }

    void on_owner_gone() noexcept override {
        tell(hook::Trim{.for_good = true});
        QueueBase::on_owner_gone();
    }

    Setup& setup_;
    bool ordered_;
    bool plain_output_ = !ordered_ && !setup_.on_ready;
    SendTarget<Item> send_target_;
    Channel channel_;
    Output<Traits> output_;
    [[no_unique_address]] std::conditional_t<Traits::may_have_places, std::optional<Places>, NoStamp> places_;
};

} // namespace queuemgr::detail
