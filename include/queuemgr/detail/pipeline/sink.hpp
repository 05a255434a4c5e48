#pragma once

#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/detail/pipeline/flusher.hpp>
#include <queuemgr/detail/pipeline/ordered_results.hpp>
#include <queuemgr/detail/pipeline/window.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/pool/failure_log.hpp>
#include <queuemgr/detail/queue/callback_gate.hpp>
#include <queuemgr/detail/queue/results.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stage.hpp>
#include <queuemgr/stage_item.hpp>
#include <queuemgr/thread/jthreads.hpp>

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
    std::string name;
    bool ordered;
    std::size_t window;
    std::size_t max_ready; ///< 0 is unlimited.
    std::function<void()> on_ready;
    UniqueFunction<void(Failure<StageItem>&)> on_error;
};

/// A source with no items, for an engine that only lets callers block.
class NoItems : public Source {
    void serve(Worker& /*worker*/, FunctionRef<bool()> /*rest*/) noexcept override {}
    void lock() noexcept override {}
    void unlock() noexcept override {}
    std::size_t pending() noexcept override { return 0; }
    Bell& bell() noexcept override { return bell_; }
    std::size_t pending_guess() noexcept override { return 0; }
    bool finished() noexcept override { return true; }

    Bell bell_;
};

/// Where every item leaves a pipeline, and where its callers block. The facade and each stage share it. Call
/// it with no lock held, except where noted.
template <class Out>
class Sink final : NoItems {
public:
    using Result = queuemgr::Result<StageItem, Out>;
    using Slot = detail::Slot<Result>;

    static constexpr bool two_way = !std::is_void_v<Out>;

    explicit Sink(std::shared_ptr<PipelineSetup> setup)
        : setup_(std::move(setup)),
          engine_(*this,
                  std::make_shared<PoolPolicies<JThreads, OnDemand>>(setup_->name, JThreads(), OnDemand()),
                  {}),
          failures_(engine_.reporter()),
          gate_(engine_),
          results_(engine_) {
        if (setup_->ordered) {
            ordered_ = std::make_unique<OrderedResults<Result>>(engine_.reporter(),
                                                                setup_->on_ready || setup_->max_ready != 0);
        }
    }

    [[nodiscard]] const std::shared_ptr<PipelineSetup>& setup() const noexcept { return setup_; }
    [[nodiscard]] Engine& engine() noexcept { return engine_; }
    [[nodiscard]] FailureLog& failures() noexcept { return failures_; }
    [[nodiscard]] CallbackGate& gate() noexcept { return gate_; }
    [[nodiscard]] Flusher& flusher() noexcept { return flusher_; }
    /// Where sends get their slots; null unless the pipeline is ordered.
    [[nodiscard]] Window<Result>* window() noexcept { return ordered_ ? &ordered_->window() : nullptr; }

    // For the stages. `slot` is null if the item has no place in any order.

    void put(Slot* slot, Result&& result) noexcept {
        if constexpr (!two_way) {
            std::string stage; // The handler may move from `result`, and then throw.
            static_cast<void>(attempt([&] { stage = result.item().stage(); }));
            gate_.report(result, setup_->on_error, failures_, stage);
            give_up(slot);
        } else if (slot != nullptr) {
            slot->result.emplace(std::move(result));
            fill(*slot);
        } else {
            results_.push(std::move(result));
            announce(1);
        }
    }

    /// For an item that ends with no result.
    void give_up(Slot* slot) noexcept {
        if (slot != nullptr) {
            fill(*slot);
        }
    }

    /// Returns the first of `count` consecutive slots that take the place of `slot`.
    [[nodiscard]] Slot* split(Slot* slot, std::size_t count) noexcept {
        if (slot == nullptr || count == 1) {
            return slot;
        }
        Slot* first = nullptr;
        if (count > 0) {
            engine_.reporter().retry_forever("no memory to keep results in order", [&] {
                slot->parts = std::make_unique<typename Slot::Parts>(count);
            });
            for (Slot& part : slot->parts->slots) {
                part.window = slot->window;
            }
            first = slot->parts->slots.data();
        }
        fill(*slot);
        return first;
    }

    /// For an item whose next stage has been stopped. A detaching `shutdown` is not there to return it.
    void strand(Slot* slot, StageItem item) noexcept {
        if (two_way && detached()) {
            put(slot, Result(Outcome::cancelled, Held<StageItem>(std::move(item)), nullptr));
        } else {
            keep(std::move(item));
            give_up(slot);
        }
    }

    /// Keeps an item for `shutdown` to return.
    void keep(StageItem item) noexcept {
        engine_.reporter().retry_forever("no memory to hand an item back", [&] {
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

    void set_detached() noexcept { detached_.store(true); }
    [[nodiscard]] bool detached() const noexcept { return detached_.load(); }

    [[nodiscard]] bool try_pop(std::optional<Result>& result) noexcept {
        if (ordered_ && ordered_->try_pop(result)) {
            engine_.notify(engine_.senders);
            return true;
        }
        return results_.try_pop(result);
    }

    // Conditions to block on, which may be called under the pool's lock.

    /// A guess at `ready` that is cheaper to poll.
    [[nodiscard]] std::size_t ready_guess() noexcept {
        return results_.size_guess() + (ordered_ && ordered_->has_result() ? 1 : 0);
    }

    [[nodiscard]] bool has_result() noexcept { return results_.size() > 0 || ready_guess() > 0; }

    [[nodiscard]] std::size_t ready() noexcept { return results_.size() + (ordered_ ? ordered_->size() : 0); }

    /// The results that wait behind an unfinished item.
    [[nodiscard]] std::size_t early() noexcept { return two_way && ordered_ ? ordered_->early() : 0; }

    /// Whether a send is within `window` and `max_ready`, if `others` go first.
    [[nodiscard]] bool has_room(std::size_t others) noexcept {
        if (setup_->max_ready != 0) [[unlikely]] {
            results_.meet_receivers();
            if (ready() + others >= setup_->max_ready) {
                return false;
            }
        }
        return !ordered_ || ordered_->has_room(setup_->window, others);
    }

private:
    void fill(Slot& slot) noexcept {
        const bool ours = slot.window == window(); // Else it is a map's.
        if (slot.fill()) [[unlikely]] {
            tell_readers(ours);
        }
    }

    [[gnu::noinline]] void tell_readers(bool ours) noexcept {
        const std::size_t count = ours && ordered_->counted() ? ordered_->set_aside() : 0;
        engine_.notify(engine_.receivers);
        engine_.notify(engine_.senders);
        announce(count);
    }

    void announce(std::size_t count) noexcept {
        for (; count > 0 && setup_->on_ready; --count) {
            gate_.run("on_ready failed", [this] { setup_->on_ready(); });
        }
    }

    std::shared_ptr<PipelineSetup> setup_;
    Engine engine_;
    std::unique_ptr<OrderedResults<Result>> ordered_;
    FailureLog failures_;
    Flusher flusher_;
    sync::Atomic<bool> detached_{false};
    SpinLock kept_lock_;
    std::vector<StageItem> kept_; ///< Under `kept_lock_`.
    alignas(cache_line) CallbackGate gate_;
    Results<Result> results_; ///< Those without a slot.
};

} // namespace queuemgr::detail
