#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/policy/send_calls.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/consumption.hpp>
#include <queuemgr/options.hpp>

#include <cstddef>
#include <stop_token>

namespace queuemgr {

namespace detail {

struct WorkerSlot;
struct ContextAccess;

/// The way into a queue, for a context, which cannot know the queue's whole type.
template <class T>
struct SendTarget {
    /// Moves from `item` only if it is accepted. `options` may be null.
    using Send = SendStatus (*)(void* queue, WorkerSlot& sender, T& item, TimePoint deadline,
                                const SendOptions* options);

    void* queue;
    Send send; ///< Null if the queue's function takes no context.
};

} // namespace detail

/// What `process` may take, by reference, after its item. Its `send` and `try_send` reach the item's own
/// queue, also while that drains. It is valid only during the call, and on its thread.
template <class T>
class Context : public detail::SendCalls<Context<T>, T> {
public:
    /// Made by the queue.
    Context(const detail::SendTarget<T>& queue, detail::WorkerSlot& worker, std::size_t index,
            detail::CallNotes& notes, const std::stop_source& stop) noexcept
        : queue_(&queue), worker_(&worker), index_(index), notes_(&notes), stop_(&stop) {}

    /// Stop is requested by `Shutdown::discard` and `Shutdown::detach`.
    [[nodiscard]] std::stop_token stop_token() const noexcept { return stop_->get_token(); }

    /// Short for `stop_token().stop_requested()`, and cheaper.
    [[nodiscard]] bool stop_requested() const noexcept { return stop_->stop_requested(); }

    /// Unique among live workers, and the lowest that was free when this one started.
    [[nodiscard]] std::size_t worker_index() const noexcept { return index_; }

    /// Has this worker's `PerWorker` state destroyed after this item, and made afresh for the next.
    void renew_state() const noexcept { notes_->renew_state = true; }

private:
    friend detail::SendCalls<Context, T>;
    friend detail::ContextAccess;

    [[nodiscard]] SendStatus offer_item(T& item, detail::TimePoint deadline) const {
        return queue_->send(queue_->queue, *worker_, item, deadline, nullptr);
    }
    [[nodiscard]] SendStatus offer_item(T& item, detail::TimePoint deadline,
                                        const SendOptions& options) const {
        return queue_->send(queue_->queue, *worker_, item, deadline, &options);
    }

    const detail::SendTarget<T>* queue_;
    detail::WorkerSlot* worker_;
    std::size_t index_;
    detail::CallNotes* notes_;
    const std::stop_source* stop_;
};

namespace detail {

struct ContextAccess {
    template <class T>
    [[nodiscard]] static CallNotes& notes(const Context<T>& context) noexcept {
        return *context.notes_;
    }
};

} // namespace detail

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
