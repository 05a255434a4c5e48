#pragma once

#include <queuemgr/detail/scheduler/thread_context.hpp>
#include <queuemgr/detail/scheduler/waitable.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <exception>

namespace queuemgr::detail {

/// Lets a detaching queue promise that no callback runs once it has returned.
class CallbackGate {
public:
    explicit CallbackGate(Waitable& queue) noexcept : queue_(queue) {}

    /// Runs `callback` unless the gate is closed, and reports what it throws. Returns whether it ran to its
    /// end.
    [[gnu::noinline]] bool run(const char* what, FunctionRef<void()> callback) noexcept {
        // Counting before looking pairs with `close`, which closes before it looks: one sees the other.
        running_.fetch_add(1);
        bool succeeded = false;
        if (!closed_.load()) {
            const ThreadContext in_callback = queue_.enter(ThreadContext::Purpose::callback);
            succeeded = queue_.reporter().guard(what, callback);
        }
        running_.fetch_sub(1);
        if (closed_.load()) [[unlikely]] {
            queue_.notify_all();
        }
        return succeeded;
    }

    /// Gives a failure that has no way back to `on_error` if that is set and succeeds, and else to `kept`.
    template <class Failure>
    void report(Failure& failure, const UniqueFunction<void(Failure&)>& on_error, FirstFailure& kept,
                const char* stage = "") noexcept {
        // A cancellation was asked for, so it is no failure.
        const std::exception_ptr error = failure.outcome() == Outcome::cancelled ? nullptr : failure.error();
        const bool handled = on_error && run("OnError failed", [&] { on_error(failure); });
        if (!handled && error) {
            kept.keep_or_report(error, queue_.reporter(), "an item failed", stage);
        }
    }

    /// Waits for running callbacks, except those that are themselves in this call.
    [[gnu::cold, gnu::noinline]] void close() noexcept {
        const std::size_t own = queue_.times_inside(ThreadContext::Purpose::callback);
        closed_.store(true);
        running_.fetch_sub(own);
        queue_.notify_all();
        queue_.wait_until(never, [this] { return running_.load() == 0; });
        running_.fetch_add(own);
    }

private:
    Waitable& queue_;
    sync::Atomic<std::size_t> running_{0};
    sync::Atomic<bool> closed_{false};
};

} // namespace queuemgr::detail
