#pragma once

#include <queuemgr/detail/pipeline/flusher.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/ledger.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>
#include <queuemgr/stage_item.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// One stage of a pipeline that yields `Out`, whatever its item, function and policies.
template <class Out>
class AnyStage : public Flusher::Stage, public std::enable_shared_from_this<AnyStage<Out>> {
public:
    using Result = typename Sink<Out>::Result;

    AnyStage(std::shared_ptr<Sink<Out>> sink, std::size_t index, Engine& engine,
             const Ledger& ledger) noexcept
        : sink_(std::move(sink)), index_(index), engine_(engine), ledger_(ledger) {}
    AnyStage(const AnyStage&) = delete;
    AnyStage& operator=(const AnyStage&) = delete;
    ~AnyStage() override = default;

    [[nodiscard]] Sink<Out>& sink() const noexcept { return *sink_; }
    [[nodiscard]] std::size_t index() const noexcept { return index_; }
    [[nodiscard]] Engine& engine() const noexcept { return engine_; }
    [[nodiscard]] const Ledger& ledger() const noexcept { return ledger_; }
    [[nodiscard]] bool empty() const noexcept final { return ledger_.all_finished(); }
    [[nodiscard]] const std::string& name() const noexcept { return engine_.setup()->name; }

    /// Null for the last stage.
    [[nodiscard]] virtual AnyStage* next() const noexcept = 0;
    /// Runs `body`, and meanwhile lets a batch be taken before it is full or old.
    virtual void while_flushing(FunctionRef<void()> body) = 0;
    /// Call it before waiting for room. See `LowWatermark`.
    virtual void wait_for_low_watermark() noexcept = 0;
    /// Destroys the waiting items that have a slot in `window`.
    virtual void cancel(const Window<Result>& window) = 0;
    /// Refuses all sends, requests stop, and has the sink keep the waiting items.
    virtual void stop() = 0;

    // These are the queue's own.
    [[nodiscard]] virtual bool wait(TimePoint deadline) = 0;
    [[nodiscard]] virtual Stats stats() noexcept = 0;
    virtual void resize(const Limits& limits) = 0;
    virtual void close() noexcept = 0;
    virtual void begin_draining() noexcept = 0;
    virtual void drain() noexcept = 0;
    virtual void detach() noexcept = 0;

private:
    std::shared_ptr<Sink<Out>> sink_;
    std::size_t index_;
    Engine& engine_;
    const Ledger& ledger_;
};

/// The slot that goes with an item into a stage. If there is a `window`, the slot is appended to that as the
/// item is accepted, so slots and items are in the same order.
template <class Result>
struct Ticket {
    Slot<Result>* slot = nullptr;
    Window<Result>* window = nullptr;
};

/// Boxes an item of the stage that `engine` serves, which is null if it was consumed.
template <class T>
[[nodiscard]] StageItem box_item(T* item, std::size_t index, Engine& engine) noexcept {
    std::unique_ptr<StageBoxOf<T>> box;
    engine.reporter().retry_forever("no memory to hand an item back", [&] {
        box = std::make_unique<StageBoxOf<T>>();
        box->stage = engine.setup()->name;
    });
    box->index = index;
    box->has_item = item != nullptr && engine.reporter().guard("an item could not be moved back",
                                                               [&] { box->item.emplace(std::move(*item)); });
    return StageItem(std::move(box));
}

/// A stage that takes `T`s.
template <class T, class Out>
class StageInput : public AnyStage<Out> {
public:
    using Result = typename Sink<Out>::Result;
    using AnyStage<Out>::AnyStage;

    /// A queue's send.
    [[nodiscard]] virtual SendStatus offer(T& item, const SendOptions* options, TimePoint deadline,
                                           Ticket<Result>& ticket) = 0;

    /// Empty stages with the same settings, from this one on, for the child of a fork. It takes no lock.
    [[nodiscard]] virtual std::shared_ptr<StageInput> renewed(const std::shared_ptr<Sink<Out>>& sink) = 0;

    /// Takes an item from the stage before, which `from` serves. If it cannot, the item is handed back.
    void forward(T& item, Slot<Result>* slot, const Engine& from) noexcept {
        Ticket<Result> ticket{slot};
        SendStatus status = SendStatus::closed;
        std::exception_ptr error = attempt([&] {
            status = offer(item, nullptr, at_once, ticket);
            if (status != SendStatus::accepted) [[unlikely]] {
                status = insist_on(item, ticket, from.own_worker() != nullptr);
            }
        });
        if (status != SendStatus::accepted) [[unlikely]] {
            hand_back(item, slot, std::move(error));
        }
    }

private:
    /// Only a worker waits for room. Other threads pass items on when they fill a gap in an ordered stage,
    /// and must not block: a timekeeper, or a caller of `try_send`.
    [[nodiscard, gnu::noinline]] SendStatus insist_on(T& item, Ticket<Result>& ticket, bool may_wait) {
        if (may_wait) {
            this->wait_for_low_watermark();
            if (offer(item, nullptr, never, ticket) == SendStatus::accepted) {
                return SendStatus::accepted;
            }
        }
        // A closed queue still takes sends from inside. Those that have a deadline respect its capacity.
        const ThreadContext inside = this->engine().visit(ThreadContext::Purpose::work);
        constexpr std::chrono::milliseconds patience(100);
        // A stage without threads is drained by the caller of `shutdown`, who may be waiting for us.
        while (may_wait && !this->engine().short_of_threads()) {
            const SendStatus status = offer(item, nullptr, deadline_in(patience), ticket);
            if (status != SendStatus::full) {
                return status;
            }
        }
        return offer(item, nullptr, never, ticket);
    }

    [[gnu::noinline]] void hand_back(T& item, Slot<Result>* slot, std::exception_ptr error) noexcept {
        StageItem boxed = box_item(std::addressof(item), this->index(), this->engine());
        if (error) {
            this->sink().put(slot,
                             Result(Outcome::failed, Held<StageItem>(std::move(boxed)), std::move(error)));
        } else {
            this->sink().strand(slot, std::move(boxed));
        }
    }
};

/// After a stage that returns nothing.
template <class Out>
class StageInput<void, Out> : public AnyStage<Out> {};

} // namespace queuemgr::detail
