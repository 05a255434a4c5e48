#pragma once

#include <queuemgr/detail/pipeline/flusher.hpp>
#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/throttle.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <memory>
#include <utility>

namespace queuemgr::detail {

/// One stage of a pipeline that yields `Out`, whatever its item, function and policies.
template <class Out>
class AnyStage : public Flusher::Stage, public std::enable_shared_from_this<AnyStage<Out>> {
public:
    explicit AnyStage(QueueBase& queue) noexcept : queue_(queue) {}

    [[nodiscard]] QueueBase& queue() const noexcept { return queue_; }
    [[nodiscard]] bool empty() const noexcept final { return queue_.finished(); }
    void flush_once() noexcept final { queue_.flush_once(); }

    /// It is engaged while the stage is full.
    [[nodiscard]] virtual Throttle& throttle() noexcept = 0;
    /// Call it before waiting for room. See `LowWatermark`.
    virtual void wait_for_low_watermark() noexcept = 0;
    /// Destroys the waiting items that have a reservation in `window`.
    virtual void cancel(const typename Sink<Out>::Buffer& window) = 0;
    /// Refuses all sends, requests stop, and has the sink keep the waiting items.
    virtual void stop() = 0;
    [[nodiscard]] virtual Stats stats() noexcept = 0;

    /// Holds back its feeders, if it is full. Returns whether it was.
    bool throttle_if_full() noexcept {
        return !queue_.has_room() &&
               (throttle().engage_unless([this] { return queue_.has_room_in_step(); }), true);
    }

private:
    QueueBase& queue_;
};

/// Where a new item gets its place in the order. That happens as the first stage accepts it, so places and
/// items are in the same order.
template <class Out>
struct Entrance {
    typename Sink<Out>::Buffer* window = nullptr; ///< Null if its result has no order.
    Sequencer* sequencer = nullptr;
};

/// A stage that takes `T`s.
template <class T, class Out>
class StageInput : public Input<T, Out>, public AnyStage<Out> {
public:
    StageInput(std::shared_ptr<Sink<Out>> sink, QueueBase& queue) noexcept
        : Input<T, Out>(std::move(sink)), AnyStage<Out>(queue) {}

    using AnyStage<Out>::cancel;

    /// A queue's send. It fills in the `ticket`'s places.
    [[nodiscard]] virtual SendStatus offer(T& item, const SendOptions* options, TimePoint deadline,
                                           Ticket<Out>& ticket, const Entrance<Out>& entrance) = 0;

    /// `pass` for an item that a worker has read. Returns whether it has gone straight to a place.
    virtual bool admit(T& item, const SendOptions* options, const Entrance<Out>& entrance,
                       Place* from) noexcept = 0;
};

} // namespace queuemgr::detail
