#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/channel/backlog.hpp>
#include <queuemgr/detail/channel/batcher.hpp>
#include <queuemgr/detail/channel/channel_base.hpp>
#include <queuemgr/detail/channel/store.hpp>
#include <queuemgr/detail/channel/sweeper.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/exec/concept.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Where a channel's entries go, other than to a worker that takes them. Its functions are called unlocked,
/// except where noted.
template <class Entry>
struct EntryDownstream : ChannelBase::Downstream {
    /// Settles an entry that no worker has taken.
    virtual void hand_back(Entry&& entry, Outcome outcome, std::exception_ptr error) noexcept = 0;
    /// Runs the entry that `accept` makes, if it makes one, on the calling thread.
    virtual void run_in_caller(FunctionRef<void(std::optional<Entry>&)> accept) = 0;
    /// For items that a broken container keeps. Called locked.
    virtual void write_off(std::size_t items, const std::exception_ptr& error) noexcept = 0;

protected:
    ~EntryDownstream() = default;
};

/// The items that wait in a queue: their storage, capacity and closing. The usual send takes the lock, uses a
/// credit, pushes, and looks at the wake threshold. An item is moved from only once it is accepted.
///
/// All that has to do with time or with scanning the entries is in a `Sweeper`, which is made, and compiled,
/// when it is first needed.
template <class E, class Policy, bool Batched>
class Channel final : public ChannelBase {
    using Entries = Store<E, Policy, Batched>;

public:
    using Entry = E;
    using Item = typename Entry::Item;
    using Stamp = StampOf<Policy>;
    using Container = typename Entries::Container;

    static constexpr bool has_lanes = Entries::has_lanes;
    static constexpr bool tracks_running = Entries::tracks_running;

    Channel(Source& source, EntryDownstream<Entry>& downstream, const ChannelSettings& settings,
            const QueueLimits& limits, const Policy& policy)
        : ChannelBase(source, downstream, settings, limits),
          store_(policy, source.reporter(), settings.batch_limits) {
        if constexpr (Entries::may_fail || is_retried<Entry>) {
            static_cast<void>(sweeper());
        }
    }
    ~Channel() { const std::unique_ptr<AnySweeper<Entry>> owned(any_sweeper()); }

    // Sending. `prepare(entry)` runs locked, as the item is accepted. If that or the container throws, the
    // item goes back to its sender.

    /// Accepts the item if that needs no decision. `sender` is the caller's slot, or null.
    template <class Prepare>
    [[nodiscard, gnu::always_inline]] bool try_send([[maybe_unused]] WorkerSlot* sender, Item& item,
                                                    [[maybe_unused]] TimePoint deadline,
                                                    const Prepare& prepare) {
        if constexpr (has_lanes) {
            if (sender != nullptr &&
                (push_to_lane(*sender, item, prepare) || admit_to_lane(*sender, item, deadline, prepare))) {
                return true;
            }
        }
        lock_.lock_with_backoff();
        if (credits_ == 0) [[unlikely]] {
            lock_.unlock();
            return false;
        }
        if (const std::exception_ptr error = push(item, prepare)) [[unlikely]] {
            unlock_and_rethrow(error);
        }
        if (Batched && quiet_sends_ > 0 && credits_ > 0) {
            --quiet_sends_;
            lock_.unlock();
        } else {
            unlock_after(1);
        }
        return true;
    }

    /// Accepts up to `count` items under one lock, as far as that needs no decision. `next()` gives each
    /// without blocking or throwing.
    template <class Next, class Prepare>
    [[nodiscard, gnu::flatten]] std::size_t try_send_many(std::size_t count, Next next,
                                                          const Prepare& prepare) {
        constexpr std::size_t most_under_one_lock = 256;
        lock_.lock();
        count = std::min({count, credits_, most_under_one_lock});
        for (std::size_t sent = 0; sent < count; ++sent) {
            auto&& item = next();
            if (const std::exception_ptr error = push(item, prepare)) [[unlikely]] {
                unlock_and_rethrow(error, sent);
            }
        }
        unlock_after(count);
        return count;
    }

    [[nodiscard]] SendRequest request_for(const SendOptions& options, TimePoint deadline) {
        SendRequest request{.deadline = deadline, .due = deadline_in(options.delay.get())};
        if (options.start_within != Duration::forever()) {
            request.options.set_deadline(
                later(request.due == at_once ? now() : request.due, options.start_within.get()));
        }
        if (request.options || request.due != at_once || options.stop_token.stop_possible()) {
            sweeper().watch(options.stop_token, request.options);
        }
        return request;
    }

    /// Any send.
    [[nodiscard, gnu::noinline]] SendStatus send(Item& item, SendRequest& request,
                                                 FunctionRef<void(Entry&)> prepare) {
        const Decision decision = admit(request);
        const AtExit at_end([&] { end_send(request); });
        if (decision >= Decision::run_in_caller) [[unlikely]] {
            return decision == Decision::run_in_caller
                       ? run_in_caller(item, request, prepare)
                       : (decision == Decision::full ? SendStatus::full : SendStatus::closed);
        }
        std::size_t pushed = 1;
        if (const std::exception_ptr error = accept(item, request, prepare, [&](Entry& entry) {
                AnySweeper<Entry>* const sweeper = any_sweeper();
                sweeper != nullptr ? static_cast<void>(pushed = sweeper->place(entry, request.due))
                                   : store_.push(std::move(entry));
            })) [[unlikely]] {
            unlock_and_rethrow(error);
        }
        decision == Decision::accept ? unlock_and_notify(pushed) : unlock_and_drop_one(pushed);
        return SendStatus::accepted;
    }

    /// If nothing waits, accepts the item into `taken`, as if the worker in `taker` had taken it at once.
    /// Only if `locked` does it take the lock and count the room, and only then may `prepare` throw.
    template <class Prepare>
    [[nodiscard, gnu::always_inline]] bool try_bypass(Item& item, std::optional<Entry>& taken,
                                                      WorkerSlot& taker, bool locked,
                                                      const Prepare& prepare) {
        if (!store_.container().empty()) {
            return false;
        }
        const auto put = [&](Entry& entry) {
            prepare(entry);
            taken.emplace(std::move(entry));
        };
        if (locked) {
            lock_.lock_with_backoff();
            if (check_room(nullptr) != Room::available) {
                lock_.unlock();
                return false;
            }
            if (const std::exception_ptr error = accept(item, put)) [[unlikely]] {
                unlock_and_rethrow(error);
            }
            lock_.unlock();
        } else {
            prepare(taken.emplace(std::in_place, std::move(item)));
            taker.sent.add();
        }
        return true;
    }

    /// Takes an entry back for another attempt. Returns false if it cannot.
    [[nodiscard]] bool requeue(Entry& entry, TimePoint due) noexcept {
        std::size_t pushed = 0;
        lock_.lock();
        revoke_credits();
        const bool placed =
            phase() < Phase::stopped && source_.reporter().guard(
                                            under_lock("an item could not be retried"),
                                            [&] { pushed = any_sweeper()->place(entry, due); });
        unlock_and_notify(pushed);
        return placed;
    }

    // Taking.

    /// An entry, if one is ready. `last` is the stamp of the worker's last entry: releasing that in the same
    /// step means that the next item of its key wakes nobody else.
    [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<Entry>
    take(const WorkerSlot& slot, [[maybe_unused]] std::optional<Stamp>& last) noexcept {
        if constexpr (Entries::concurrent) {
            return store_.container().try_pop(taker(slot));
        } else {
            lock_.lock_with_backoff();
            if constexpr (tracks_running) {
                if (last && !scanning_) {
                    store_.finished(*std::exchange(last, std::nullopt));
                }
            }
            std::optional<Entry> entry = !paused_ && store_.ready() > 0 ? store_.pop() : std::nullopt;
            unlock_after(0);
            return entry;
        }
    }

    /// Fills `entries` if a batch is ready.
    void take_batch(std::vector<Entry>& entries) noexcept
        requires Batched
    {
        lock_.lock_with_backoff();
        std::size_t most = pending() > 0 ? std::min(store_.batcher().max_size(), store_.ready()) : 0;
        if (!source_.reporter().guard(under_lock("no memory for a batch"), [&] { entries.reserve(most); })) {
            most = entries.capacity();
        }
        while (entries.size() < most && store_.ready() > 0) {
            std::optional<Entry> entry = store_.pop();
            if (!entry) {
                break;
            }
            entries.push_back(std::move(*entry));
        }
        BackoffLock::count_uses(entries.size());
        unlock_and_notify(0);
    }

    /// Tells the container that an entry, if it was ever popped, is finished.
    void release([[maybe_unused]] const Stamp& stamp) noexcept {
        if constexpr (tracks_running) {
            lock_between_scans();
            store_.finished(stamp);
            unlock_and_notify(0);
        }
    }

    /// Removes the waiting entries that match. `prepare` is told their number first. If it throws, nothing
    /// has changed. With `stop`, it enters `Phase::stopped` in the same step.
    [[nodiscard]] std::vector<Entry> extract(FunctionRef<bool(Entry&)> matches,
                                             FunctionRef<void(std::size_t)> prepare, bool stop) {
        return sweeper().extract(matches, prepare, stop);
    }

    /// For the layer whose container it is: see `SelfSynchronising`.
    [[nodiscard]] Container& container() noexcept
        requires Entries::concurrent
    {
        return store_.container();
    }

    /// Runs `use`, while no send and no scan is under way.
    void without_senders(FunctionRef<void()> use) {
        lock_between_scans();
        const std::lock_guard guard(lock_, std::adopt_lock);
        use();
    }

    void count_flushers([[maybe_unused]] int change) noexcept override {
        if constexpr (Batched) {
            lock_.lock();
            flushers_ += change;
            unlock_and_notify(0);
        }
    }

    void flush_once() noexcept override {
        if constexpr (Batched) {
            lock_.lock();
            store_.batcher().flush_once();
            unlock_and_notify(0);
        }
    }

    /// From now on delays are not waited for, but for those before another attempt.
    void begin_draining() noexcept {
        enter(Phase::draining);
        if (AnySweeper<Entry>* const sweeper = any_sweeper()) {
            sweeper->drop_delayed();
        }
    }

    // For the source. See `Source`.

    /// A worker pushes to its lane and then looks at the threshold, so arming that takes the lanes' locks
    /// too.
    void lock() noexcept {
        lock_.lock();
        has_lanes ? store_.lock() : void();
    }
    void unlock() noexcept {
        has_lanes ? store_.unlock() : void();
        lock_.unlock();
    }

    /// Items, or batches.
    [[nodiscard]] std::size_t pending() noexcept {
        if constexpr (Entries::concurrent) {
            return paused_ ? 0 : store_.ready();
        } else {
            return static_cast<std::size_t>(ready_.get());
        }
    }

    [[nodiscard]] std::size_t pending_guess() noexcept {
        if constexpr (Entries::concurrent) {
            return looks_paused_.get() ? 0 : store_.container().size();
        } else {
            return pending();
        }
    }

    void on_timer(FunctionRef<bool()> may_call_back) noexcept { any_sweeper()->on_timer(may_call_back); }

    [[gnu::cold]] void trim() noexcept {
        without_senders([this] {
            const std::lock_guard no_takers(store_);
            store_.shrink_to_fit();
        });
        if (AnySweeper<Entry>* const sweeper = any_sweeper()) {
            sweeper->trim();
        }
    }

private:
    friend Backlog<Channel>;
    friend Sweeper<Channel>;

    static constexpr bool batched = Batched;

    [[nodiscard]] EntryDownstream<Entry>& downstream() const noexcept {
        return static_cast<EntryDownstream<Entry>&>(downstream_);
    }
    [[nodiscard]] AnySweeper<Entry>* any_sweeper() const noexcept {
        return sweeper_.load(std::memory_order_acquire);
    }

    /// Call it unlocked.
    [[nodiscard]] Sweeper<Channel>& sweeper() {
        AnySweeper<Entry>* found = any_sweeper();
        if (found == nullptr) [[unlikely]] {
            auto made = std::make_unique<Sweeper<Channel>>(*this);
            found = sweeper_.compare_exchange_strong(found, made.get()) ? made.release() : found;
        }
        return static_cast<Sweeper<Channel>&>(*found);
    }

    [[gnu::noinline]] void lock_between_scans() noexcept {
        for (lock_.lock(); scanning_; lock_.lock()) {
            lock_.unlock();
            any_sweeper()->wait_for_scan();
        }
    }

    [[nodiscard]] std::size_t waiting() noexcept override {
        AnySweeper<Entry>* const sweeper = any_sweeper();
        return sweeper != nullptr ? sweeper->waiting() : store_.size();
    }

    void exclude_takers(bool exclude) noexcept override { exclude ? store_.lock() : store_.unlock(); }

    [[gnu::noinline]] void unlock_and_notify(std::size_t pushed) noexcept override { unlock_after(pushed); }

    [[gnu::always_inline]] void unlock_after(std::size_t pushed) noexcept {
        if constexpr (!Entries::concurrent) {
            const std::size_t before = pending();
            const std::size_t after = count_ready();
            ready_.set(after);
            pushed = after - std::min(before, after);
        }
        if constexpr (Entries::may_fail) {
            if (!scanning_ && store_.failure() && store_.size() > 0) [[unlikely]] {
                request_timer(at_once);
            }
        }
        unlock_with_ready(pushed);
    }

    [[nodiscard]] std::size_t count_ready() noexcept {
        const std::size_t items = paused_ ? 0 : store_.ready();
        if constexpr (Batched) {
            quiet_sends_ = 0;
            if (items > 0) {
                const bool full = at_max_outstanding_ || (limits_.bounded() && waiting() >= limits_.capacity);
                const Batcher& batcher = store_.batcher();
                quiet_sends_ = full ? 0 : batcher.room_in_last(items);
                request_timer(batcher.next_due() == at_once ? never : batcher.next_due());
                return batcher.batches_in(items, full || flushers_ > 0);
            }
        }
        return items;
    }

    /// Counts the item in, and has `put(entry)` store it. Returns what went wrong, if anything.
    template <class Put>
    [[nodiscard, gnu::always_inline]] std::exception_ptr accept(Counter& accepted, Item& item,
                                                                Put put) noexcept {
        return attempt(Inlined{[&] {
            Entry entry(std::in_place, std::move(item));
            accepted.add();
            if (const std::exception_ptr error = attempt(Inlined{[&] { put(entry); }})) [[unlikely]] {
                accepted.set(accepted.get() - 1);
                give_back(item, entry);
                std::rethrow_exception(error);
            }
        }});
    }

    /// The same under the lock, for a credit if there is one.
    template <class Put>
    [[nodiscard, gnu::always_inline]] std::exception_ptr accept(Item& item, Put put) noexcept {
        std::exception_ptr error = accept(accepted_, item, put);
        credits_ -= !error && credits_ > 0 ? 1U : 0U;
        if (Batched && credits_ == 0 && limits_.bounded()) [[unlikely]] {
            static_cast<void>(recount(nullptr)); // A batch must not wait for items that cannot come.
        }
        return error;
    }

    template <class Put>
    [[nodiscard]] std::exception_ptr accept(Item& item, SendRequest& request,
                                            FunctionRef<void(Entry&)> prepare, Put put) noexcept {
        return accept(item, [&](Entry& entry) {
            // If `put` fails, the options must outlive the lock.
            entry.options() = std::move(request.options);
            const AtExit keep_options([&] { request.options = std::move(entry.options()); });
            prepare(entry);
            put(entry);
        });
    }

    template <class Prepare>
    [[nodiscard, gnu::always_inline]] std::exception_ptr push(Item& item, const Prepare& prepare) noexcept {
        return accept(item, [&](Entry& entry) {
            prepare(entry);
            store_.push(std::move(entry));
        });
    }

    /// This move may throw as well, but the item has no other way back.
    void give_back(Item& item, Entry& entry) noexcept {
        constexpr Topic failed = under_lock("an item could not go back to its sender");
        if constexpr (std::is_move_assignable_v<Item>) {
            static_cast<void>(
                source_.reporter().retry_a_few_times(failed, [&] { item = std::move(entry.item()); }));
        } else {
            // The sender will destroy its object, so there has to be one.
            std::destroy_at(std::addressof(item));
            source_.reporter().retry_forever(
                failed, [&] { std::construct_at(std::addressof(item), std::move(entry.item())); });
        }
    }

    template <class Prepare>
    [[nodiscard]] bool push_to_lane(WorkerSlot& sender, Item& item, const Prepare& prepare) {
        auto& lane = store_.container().lane(sender.index);
        lane.lock();
        if (!lanes_open_) {
            lane.unlock();
            return false;
        }
        const std::exception_ptr error = accept(sender.sent, item, [&](Entry& entry) {
            prepare(entry);
            lane.push(std::move(entry));
        });
        const bool armed = threshold_.armed();
        lane.unlock();
        if (error) [[unlikely]] {
            std::rethrow_exception(error);
        }
        if (armed) [[unlikely]] {
            lock_.lock();
            unlock_and_notify(1);
        }
        if (sender.sent.get() % sends_between_checks == 0) [[unlikely]] {
            source_.scheduler().before_send();
        }
        return true;
    }

    /// On a bounded queue a worker's item is counted under the lock, but still stays with its worker.
    template <class Prepare>
    [[nodiscard, gnu::noinline]] bool admit_to_lane(WorkerSlot& sender, Item& item, TimePoint deadline,
                                                    const Prepare& prepare) {
        auto& lane = store_.container().lane(sender.index);
        const bool may_exceed = deadline == never && overflow() != Overflow::drop_oldest;
        lock_.lock();
        if (phase() == Phase::stopped || scanning_ ||
            (check_room(nullptr) != Room::available && !may_exceed)) {
            lock_.unlock();
            return false;
        }
        if (const std::exception_ptr error = accept(item, [&](Entry& entry) {
                prepare(entry);
                const std::lock_guard lane_lock(lane);
                lane.push(std::move(entry));
            })) {
            unlock_and_rethrow(error);
        }
        unlock_and_notify(1);
        return true;
    }

    [[gnu::noinline]] void unlock_and_drop_one(std::size_t pushed) noexcept {
        const std::shared_ptr<void> alive = source_.pin();
        AnySweeper<Entry>* const sweeper = any_sweeper();
        std::optional<Entry> oldest = sweeper != nullptr ? sweeper->evict(pushed) : evict();
        unlock_and_notify(pushed);
        if (oldest) {
            downstream().hand_back(std::move(*oldest), Outcome::dropped, nullptr);
        }
    }

    /// The store's oldest entry, unless workers have made room meanwhile.
    [[nodiscard]] std::optional<Entry> evict() noexcept {
        const std::lock_guard no_takers(store_);
        return waiting() > limits_.capacity ? store_.evict() : std::nullopt;
    }

    [[nodiscard, gnu::cold, gnu::noinline]] SendStatus run_in_caller(Item& item, SendRequest& request,
                                                                     FunctionRef<void(Entry&)> prepare) {
        end_send(request);
        request.alive = source_.pin();
        SendStatus status = SendStatus::closed;
        downstream().run_in_caller([&](std::optional<Entry>& taken) {
            const std::lock_guard guard(lock_);
            if (phase() == Phase::open) {
                if (const std::exception_ptr error = accept(
                        item, request, prepare, [&](Entry& entry) { taken.emplace(std::move(entry)); })) {
                    std::rethrow_exception(error);
                }
                status = SendStatus::accepted;
            }
        });
        return status;
    }

    // Under the lock.
    Counter ready_;               ///< `pending()`, unless the container synchronises itself.
    std::size_t quiet_sends_ = 0; ///< So many more only add to a batch that is begun and not yet full.
    sync::Atomic<AnySweeper<Entry>*> sweeper_{nullptr}; ///< Set once, without the lock.
    Entries store_;
};

} // namespace queuemgr::detail
