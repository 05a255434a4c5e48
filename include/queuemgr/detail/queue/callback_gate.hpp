#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/pool/failure_log.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <exception>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// Lets a detaching queue promise that no callback runs once it has returned.
class CallbackGate {
public:
    explicit CallbackGate(Engine& engine) noexcept : engine_(engine) {}

    /// Runs `callback` unless the gate is closed, and reports what it throws. Returns whether it ran to its
    /// end.
    template <class Callback>
    [[gnu::noinline]] bool run(const char* what, Callback callback) noexcept {
        // Counting before looking pairs with `close`, which closes before it looks: one sees the other.
        running_.fetch_add(1);
        bool succeeded = false;
        if (!closed_.load()) {
            const ThreadContext in_callback = engine_.visit(ThreadContext::Purpose::callback);
            succeeded = engine_.reporter().guard(what, callback);
        }
        running_.fetch_sub(1);
        if (closed_.load()) [[unlikely]] {
            engine_.notify_all();
        }
        return succeeded;
    }

    /// Gives a failure that has no way back to `on_error` if that is set and succeeds, and else to `log`.
    template <class Failure>
    void report(Failure& failure, const UniqueFunction<void(Failure&)>& on_error, FailureLog& log,
                const std::string& stage = {}) noexcept {
        // A cancellation was asked for, so it is no failure.
        std::exception_ptr error = failure.outcome() == Outcome::cancelled ? nullptr : failure.error();
        const bool handled = on_error && run("OnError failed", [&] { on_error(failure); });
        if (!handled && error) {
            log.add(std::move(error), stage);
        }
    }

    /// Waits for running callbacks, except those that are themselves in this call.
    void close() noexcept {
        const std::size_t own = engine_.visits_for(ThreadContext::Purpose::callback);
        closed_.store(true);
        running_.fetch_sub(own);
        engine_.notify_all();
        engine_.block(engine_.waiters, never, [this] { return running_.load() == 0; });
        running_.fetch_add(own);
    }

private:
    Engine& engine_;
    sync::Atomic<std::size_t> running_{0};
    sync::Atomic<bool> closed_{false};
};

} // namespace queuemgr::detail
