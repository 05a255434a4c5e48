#pragma once

#include <queuemgr/detail/channel/reorder_buffer.hpp>
#include <queuemgr/detail/channel/result_channel.hpp>
#include <queuemgr/detail/pipeline/flusher.hpp>
#include <queuemgr/detail/pipeline/ordered_results.hpp>
#include <queuemgr/detail/pipeline/stopper.hpp>
#include <queuemgr/detail/processor/callback_gate.hpp>
#include <queuemgr/detail/scheduler/waitable.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stage_item.hpp>

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// What a pipeline is made with and never changes.
struct PipelineSetup {
    Reporter reporter;
    bool ordered;
    bool stop_on_failure;
    std::size_t window;
    std::size_t max_ready; ///< 0 is unlimited.
    std::function<void()> on_ready;
    UniqueFunction<void(Failure<StageItem>&)> on_error;
    std::vector<std::string> stage_names;
    bool owns_workers; ///< Its scheduler is not the user's.
};

/// A base class, so that the setup outlives the others.
struct PipelineSetupOwner {
    std::shared_ptr<PipelineSetup> setup_;
};

/// Where every item leaves a pipeline, and where its callers block. The facade and each stage share it. Call
/// it with no lock held, except where noted.
template <class Out>
class Sink final : PipelineSetupOwner, public Waitable {
public:
    using Result = queuemgr::Result<StageItem, Out>;
    using Buffer = ReorderBuffer<Result, true>;
    using Reservation = typename Buffer::Reservation;
    static constexpr bool two_way = !std::is_void_v<Out>;

    explicit Sink(std::shared_ptr<PipelineSetup> setup)
        : PipelineSetupOwner{std::move(setup)},
          Waitable(setup_->reporter, nullptr),
          gate_(*this),
          results_(*this) {
        if (setup_->ordered) {
            ordered_ = std::make_unique<OrderedResults<Result>>(reporter(),
                                                                setup_->on_ready || setup_->max_ready != 0);
        }
    }
    ~Sink() {
        stopper_.report_uncollected(reporter());
        failures_.report_uncollected(reporter());
    }

    [[nodiscard]] const std::shared_ptr<PipelineSetup>& setup() const noexcept { return setup_; }
    [[nodiscard]] FirstFailure& failures() noexcept { return failures_; }
    [[nodiscard]] CallbackGate& gate() noexcept { return gate_; }
    [[nodiscard]] Stopper& stopper() noexcept { return stopper_; }
    [[nodiscard]] Flusher& flusher() noexcept { return flusher_; }
    /// Where sends get their reservations; null unless the pipeline is ordered.
    [[nodiscard]] Buffer* window() noexcept { return ordered_ ? &ordered_->window() : nullptr; }

    // For the stages. `reservation` is null if the item has no place in any order.

    /// Whether all that this stage passes on from now is to be cancelled.
    [[nodiscard]] bool cuts_off(std::size_t stage) const noexcept {
        return ordered_ && stopper_.is_past_failure(stage);
    }

    /// An item has failed, and may have to wait for its turn. The first `count` stages hold only later items.
    [[gnu::noinline]] void expect_failure(std::size_t count) noexcept {
        if (setup_->stop_on_failure && ordered_ && stopper_.expect_failure()) {
            stopper_.cancel(count);
            close();
        }
    }

    /// The same, if nothing that those stages pass on can come before the failure either.
    void cut_off(std::size_t count) noexcept {
        stopper_.cut_off(count);
        stopper_.cancel(count);
        close();
    }

    /// For a failure that comes after the one that has stopped the pipeline. One after another, its item
    /// would never have run.
    void cancel(Reservation* reservation, Result&& failure) noexcept {
        std::exception_ptr error = failure.error();
        put(reservation,
            Result(Outcome::cancelled, Held<StageItem>(std::move(failure).item()), std::move(error)));
    }

    /// Makes `item`, which is null if it was consumed, an item of that stage.
    template <class T>
    [[nodiscard]] StageItem box(T* item, std::size_t stage) noexcept {
        std::unique_ptr<StageBoxOf<T>> box;
        reporter().retry_forever("no memory to hand an item back", [&] {
            box = std::make_unique<StageBoxOf<T>>();
            box->stage = setup_->stage_names[stage];
        });
        box->index = stage;
        box->has_item = item != nullptr && reporter().guard("an item could not be moved back",
                                                            [&] { box->item.emplace(std::move(*item)); });
        return StageItem(std::move(box));
    }

    /// For an item that is not `ok()`, which the stage `from` passes on.
    [[gnu::noinline]] void fail(Reservation* reservation, Result&& result, std::size_t from) noexcept {
        if (!setup_->stop_on_failure || result.outcome() == Outcome::cancelled) {
            return put(reservation, std::move(result));
        }
        if (cuts_off(from)) {
            return cancel(reservation, std::move(result));
        }
        std::exception_ptr error = result.error();
        const bool has_reader = two_way || setup_->on_error;
        const std::size_t count = ordered_ ? from + 1 : Stopper::all_stages;
        if (stopper_.record(std::exchange(error, nullptr), count, has_reader ? nullptr : stage_of(result))) {
            stopper_.cancel(count);
            close();
            if (!has_reader) {
                return give_up(reservation);
            }
        }
        put(reservation, std::move(result));
    }

    void put(Reservation* reservation, Result&& result) noexcept {
        if constexpr (!two_way) {
            gate_.report(result, setup_->on_error, failures_, stage_of(result));
            give_up(reservation);
        } else if (reservation != nullptr) {
            reservation->value.emplace(std::move(result));
            fill(*reservation);
        } else {
            results_.push(std::move(result));
            announce(1);
        }
    }

    /// For an item that ends with no result.
    void give_up(Reservation* reservation) noexcept {
        if (reservation != nullptr) {
            fill(*reservation);
        }
    }

    /// Returns the first of `count` consecutive reservations that take the place of `reservation`.
    [[nodiscard]] Reservation* split(Reservation* reservation, std::size_t count) noexcept {
        Reservation* first = nullptr;
        if (reservation != nullptr) {
            reporter().retry_forever("no memory to keep results in order",
                                     [&] { first = reservation->split(count); });
            fill(*reservation);
        }
        return first;
    }

    /// Adds `change` to the reasons why senders must wait. See `Throttle`.
    void hold_back_senders(int change) noexcept {
        holds_.fetch_add(change);
        notify(senders);
    }

    /// For an item whose next stage has been stopped. A detaching `shutdown` is not there to return it.
    void strand(Reservation* reservation, StageItem item) noexcept {
        if (two_way && detached()) {
            put(reservation, Result(Outcome::cancelled, Held<StageItem>(std::move(item)), nullptr));
        } else {
            keep(std::move(item));
            give_up(reservation);
        }
    }

    /// Keeps an item for `shutdown` to return.
    void keep(StageItem item) noexcept {
        reporter().retry_forever("no memory to hand an item back", [&] {
            const SpinGuard guard(kept_lock_);
            kept_.push_back(std::move(item));
        });
    }

    void shrink_to_fit() noexcept {
        results_.shrink_to_fit();
        if (ordered_) {
            ordered_->shrink_to_fit();
        }
    }

    // For the facade.

    [[nodiscard]] std::vector<StageItem> take_kept() noexcept {
        const SpinGuard guard(kept_lock_);
        return std::exchange(kept_, {});
    }

    /// A later stage that is closed still takes the items of the one before.
    void close() noexcept {
        stopper_.close();
        if (!closed_.exchange(true)) {
            flusher_.count_waiters(1);
            stopper_.wake_reader();
        }
        notify_all();
    }
    [[nodiscard]] bool closed() const noexcept { return closed_.load(); }

    void set_detached() noexcept { detached_.store(true); }
    [[nodiscard]] bool detached() const noexcept { return detached_.load(); }

    [[nodiscard]] bool try_pop(std::optional<Result>& result) noexcept {
        if (ordered_ && ordered_->try_pop(result)) {
            notify(senders);
            return true;
        }
        return results_.try_pop(result);
    }

    // Conditions to wait for, which any waiter may test.

    /// A guess at `ready` that is cheaper to poll.
    [[nodiscard]] std::size_t ready_guess() noexcept {
        return results_.size_guess() + (ordered_ && ordered_->has_result() ? 1 : 0);
    }

    [[nodiscard]] bool has_result() noexcept { return results_.size() > 0 || ready_guess() > 0; }

    [[nodiscard]] std::size_t ready() noexcept { return results_.size() + (ordered_ ? ordered_->size() : 0); }

    /// The results that wait behind an unfinished item.
    [[nodiscard]] std::size_t early() noexcept { return two_way && ordered_ ? ordered_->early() : 0; }

    /// Whether a send is within the limits, and is not held back.
    [[nodiscard]] bool has_room(std::size_t ahead) noexcept {
        return holds_.load() <= 0 && within_limits(ahead);
    }

    /// Whether a send is within `window` and `max_ready`, if `ahead` go first.
    [[nodiscard]] bool within_limits(std::size_t ahead) noexcept {
        if (setup_->max_ready != 0) [[unlikely]] {
            results_.synchronise_with_receivers();
            if (ready() + ahead >= setup_->max_ready) {
                return false;
            }
        }
        return !ordered_ || ordered_->has_room(setup_->window, ahead);
    }

private:
    [[nodiscard]] const char* stage_of(const Result& failure) const noexcept {
        return setup_->stage_names[failure.item().stage_index()].c_str();
    }

    void fill(Reservation& reservation) noexcept {
        const bool ours = reservation.buffer == window(); // Else it is a map's.
        if (reservation.fill()) [[unlikely]] {
            tell_readers(ours);
        }
    }

    [[gnu::noinline]] void tell_readers(bool ours) noexcept {
        const std::size_t count = ours && ordered_->counted() ? ordered_->set_aside() : 0;
        notify(receivers);
        notify(senders);
        announce(count);
    }

    void announce(std::size_t count) noexcept {
        for (; count > 0 && setup_->on_ready; --count) {
            gate_.run("on_ready failed", [this] { setup_->on_ready(); });
        }
    }

    std::unique_ptr<OrderedResults<Result>> ordered_;
    FirstFailure failures_;
    Flusher flusher_;
    Stopper stopper_;
    sync::Atomic<bool> closed_{false};
    sync::Atomic<bool> detached_{false};
    sync::Atomic<int> holds_{0}; ///< Sequentially consistent, to pair with `WaitQueue::has_waiters`.
    SpinLock kept_lock_;
    std::vector<StageItem> kept_; ///< Under `kept_lock_`.
    alignas(cache_line) CallbackGate gate_;
    ResultChannel<Result> results_; ///< Those without a reservation.
};

} // namespace queuemgr::detail
