#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/policy/send_calls.hpp>
#include <queuemgr/detail/sync/merged_stop.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/consumption.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/options.hpp>

#include <cstddef>
#include <memory>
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
            detail::CallNotes& notes, const std::stop_source& stop, const std::stop_token* item_stop) noexcept
        : queue_(&queue),
          worker_(&worker),
          index_(index),
          notes_(&notes),
          stop_(&stop),
          item_stop_(item_stop) {}

    /// Stop is requested by `Shutdown::discard` and `Shutdown::detach`. In a pipeline, also when the item is
    /// cancelled: by its send's token, `cancel` or `stop_on_failure`.
    [[nodiscard]] std::stop_token stop_token() const noexcept {
        if (item_stop_ == nullptr) {
            return stop_->get_token();
        }
        std::shared_ptr<const std::stop_source>& merged = notes_->merged_stop;
        // Without the memory to follow both, it follows the item's own.
        const bool has_merged = merged || !detail::attempt([&] {
                                    merged = detail::MergedStop::of(stop_->get_token(), *item_stop_);
                                });
        return has_merged ? merged->get_token() : *item_stop_;
    }

    /// Short for `stop_token().stop_requested()`, and cheaper.
    [[nodiscard]] bool stop_requested() const noexcept {
        return stop_->stop_requested() || (item_stop_ != nullptr && item_stop_->stop_requested());
    }

    /// Unique among live workers, and the lowest that was free when this one started.
    [[nodiscard]] std::size_t worker_index() const noexcept { return index_; }

    /// Has this worker's `PerWorker` state destroyed after this item, and made afresh for the next.
    void renew_state() const noexcept { notes_->renew_state = true; }

private:
    friend detail::SendCalls<Context, T>;
    friend detail::ContextAccess;

    [[nodiscard]] SendStatus offer_item(T& item, detail::TimePoint deadline) const {
        return item_stop_ != nullptr ? offer_item(item, deadline, {})
                                     : queue_->send(queue_->queue, *worker_, item, deadline, nullptr);
    }
    [[nodiscard]] SendStatus offer_item(T& item, detail::TimePoint deadline,
                                        const SendOptions& options) const {
        if (item_stop_ != nullptr &&
            !options.stop_token.stop_possible()) { // What an item sends is cancelled with it.
            SendOptions inheriting = options;
            inheriting.stop_token = *item_stop_;
            return queue_->send(queue_->queue, *worker_, item, deadline, &inheriting);
        }
        return queue_->send(queue_->queue, *worker_, item, deadline, &options);
    }

    const detail::SendTarget<T>* queue_;
    detail::WorkerSlot* worker_;
    std::size_t index_;
    detail::CallNotes* notes_;
    const std::stop_source* stop_;
    const std::stop_token* item_stop_; ///< Null if only the queue can stop the item.
};

namespace detail {

struct ContextAccess {
    template <class T>
    [[nodiscard]] static CallNotes& notes(const Context<T>& context) noexcept {
        return *context.notes_;
    }

    template <class T>
    [[nodiscard]] static bool has_item_stop(const Context<T>& context) noexcept {
        return context.item_stop_ != nullptr;
    }
};

} // namespace detail

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
