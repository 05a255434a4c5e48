#pragma once

#include <queuemgr/detail/channel/reorder_buffer.hpp>
#include <queuemgr/detail/pipeline/flusher.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stage_item.hpp>
#include <queuemgr/stats.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// One stage of a pipeline that yields `Out`, whatever its item, function and policies.
template <class Out>
class AnyStage : public Flusher::Stage, public std::enable_shared_from_this<AnyStage<Out>> {
public:
    using Result = typename Sink<Out>::Result;

    using Buffer = typename Sink<Out>::Buffer;

    AnyStage(std::shared_ptr<Sink<Out>> sink, std::size_t index, QueueBase& queue) noexcept
        : sink_(std::move(sink)), index_(index), queue_(queue) {}
    AnyStage(const AnyStage&) = delete;
    AnyStage& operator=(const AnyStage&) = delete;
    ~AnyStage() override = default;

    [[nodiscard]] Sink<Out>& sink() const noexcept { return *sink_; }
    [[nodiscard]] std::size_t index() const noexcept { return index_; }
    [[nodiscard]] QueueBase& queue() const noexcept { return queue_; }
    [[nodiscard]] bool empty() const noexcept final { return queue_.finished(); }
    void flush_once() noexcept final { queue_.flush_once(); }

    /// Null for the last stage.
    [[nodiscard]] virtual AnyStage* next() const noexcept = 0;
    /// Call it before waiting for room. See `LowWatermark`.
    virtual void wait_for_low_watermark() noexcept = 0;
    /// Destroys the waiting items that have a reservation in `window`.
    virtual void cancel(const Buffer& window) = 0;
    /// Refuses all sends, requests stop, and has the sink keep the waiting items.
    virtual void stop() = 0;

    [[nodiscard]] virtual Stats stats() noexcept = 0;

private:
    std::shared_ptr<Sink<Out>> sink_;
    std::size_t index_;
    QueueBase& queue_;
};

/// The reservation that goes with an item into a stage. If there is a `window`, the reservation is appended
/// to that as the item is accepted, so reservations and items are in the same order.
template <class Result>
struct Ticket {
    typename ReorderBuffer<Result, true>::Reservation* reservation = nullptr;
    ReorderBuffer<Result, true>* window = nullptr;
};

/// Boxes an item of the stage whose queue that is, which is null if it was consumed.
template <class T>
[[nodiscard]] StageItem box_item(T* item, std::size_t index, const QueueBase& queue) noexcept {
    std::unique_ptr<StageBoxOf<T>> box;
    queue.reporter().retry_forever("no memory to hand an item back", [&] {
        box = std::make_unique<StageBoxOf<T>>();
        box->stage = queue.reporter().name();
    });
    box->index = index;
    box->has_item = item != nullptr && queue.reporter().guard("an item could not be moved back",
                                                              [&] { box->item.emplace(std::move(*item)); });
    return StageItem(std::move(box));
}

/// A stage that takes `T`s.
template <class T, class Out>
class StageInput : public AnyStage<Out> {
public:
    using Result = typename Sink<Out>::Result;
    using Reservation = typename Sink<Out>::Reservation;
    using AnyStage<Out>::AnyStage;

    /// A queue's send.
    [[nodiscard]] virtual SendStatus offer(T& item, const SendOptions* options, TimePoint deadline,
                                           Ticket<Result>& ticket) = 0;

    /// Empty stages with the same settings, from this one on, for the child of a fork. It takes no lock.
    [[nodiscard]] virtual std::shared_ptr<StageInput> renewed(const std::shared_ptr<Sink<Out>>& sink) = 0;

    /// Takes an item from the stage before, whose queue is `from`. If it cannot, the item is handed back.
    void forward(T& item, Reservation* reservation, const SendOptions* options,
                 const QueueBase& from) noexcept {
        Ticket<Result> ticket{reservation};
        SendStatus status = SendStatus::closed;
        std::exception_ptr error = attempt([&] {
            status = offer(item, options, at_once, ticket);
            if (status != SendStatus::accepted) [[unlikely]] {
                status = offer_again(item, options, ticket, from.own_slot() != nullptr);
            }
        });
        if (status != SendStatus::accepted) [[unlikely]] {
            hand_back(item, reservation, std::move(error));
        }
    }

private:
    /// Only a worker waits for room. Other threads pass items on when they fill a gap in an ordered stage,
    /// and must not block: a timer, or a caller of `try_send`.
    [[nodiscard, gnu::noinline]] SendStatus offer_again(T& item, const SendOptions* options,
                                                        Ticket<Result>& ticket, bool may_wait) {
        if (may_wait) {
            this->wait_for_low_watermark();
            if (offer(item, options, never, ticket) == SendStatus::accepted) {
                return SendStatus::accepted;
            }
        }
        // A closed queue still takes sends from inside. Those that have a deadline respect its capacity.
        const ThreadContext inside = this->queue().enter();
        constexpr std::chrono::milliseconds patience(100);
        // A stage without threads is drained by the caller of `shutdown`, who may be waiting for us.
        while (may_wait && !this->queue().scheduler().short_of_threads()) {
            const SendStatus status = offer(item, options, deadline_in(patience), ticket);
            if (status != SendStatus::full) {
                return status;
            }
        }
        return offer(item, options, never, ticket);
    }

    [[gnu::noinline]] void hand_back(T& item, Reservation* reservation, std::exception_ptr error) noexcept {
        StageItem boxed = box_item(std::addressof(item), this->index(), this->queue());
        if (error) {
            this->sink().fail(reservation,
                              Result(Outcome::failed, Held<StageItem>(std::move(boxed)), std::move(error)),
                              this->index() - 1);
        } else {
            this->sink().strand(reservation, std::move(boxed));
        }
    }
};

/// After a stage that returns nothing.
template <class Out>
class StageInput<void, Out> : public AnyStage<Out> {};

} // namespace queuemgr::detail
