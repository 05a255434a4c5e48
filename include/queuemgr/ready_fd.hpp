#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/platform/event.hpp>
#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/units.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <stdexcept>
#include <utility>

namespace queuemgr {

/// Brings the results of one queue or pipeline into an event loop. Give `notifier()` to the queue as
/// `on_ready`, watch `fd()` for reading, and call `drain` when it is readable. A burst of results costs one
/// write.
///
/// The queue may outlive it. In the child of a `fork`, the same number names a descriptor of the child's own.
class ReadyFd {
public:
    /// An `int`, or on Windows an event's `HANDLE`.
    using Handle = detail::platform::Event::Handle;

    /// Throws `std::system_error` if the system has no descriptor to give.
    ReadyFd() : state_(std::make_shared<State>()) {}
    ReadyFd(const ReadyFd&) = delete;
    ReadyFd& operator=(const ReadyFd&) = delete;
    ~ReadyFd() = default;

    /// What to watch, by level or by edge. Do not read or close it.
    [[nodiscard]] Handle fd() const noexcept { return state_->event.handle(); }

    /// The function for `on_ready`. Throws `std::logic_error` while an earlier one still exists, since
    /// draining one queue would clear the wake-up of another.
    [[nodiscard]] std::function<void()> notifier() {
        if (state_.use_count() > 1) {
            detail::raise(std::logic_error("queuemgr: a ReadyFd serves one queue at a time"));
        }
        return [state = state_] {
            if (!state->announced.exchange(true)) {
                state->event.set();
            }
        };
    }

    /// Calls `handle(Result&&)`, or `handle(Result&)`, for the results that `queue` has now, and returns how
    /// many. It never blocks. If `handle` throws, or after `most` results (default: 1024), the descriptor is
    /// readable again, so the loop serves others and then comes back. `handle` may call the queue, but must
    /// destroy neither it nor this object.
    template <class Queue, class Handler>
        requires std::invocable<Handler&, typename Queue::Result&&> ||
                 std::invocable<Handler&, typename Queue::Result&>
    std::size_t drain(Queue& queue, Handler handle, Count most = {}) {
        const std::size_t limit = most.checked("most", 1024);
        if (limit == 0) {
            detail::raise(std::invalid_argument("queuemgr: most is 0, but must be at least 1"));
        }
        std::size_t count = 0;
        const auto runs_dry = [&] {
            for (; count < limit; ++count) {
                auto result = queue.try_receive();
                if (!result) {
                    return true;
                }
                if constexpr (std::invocable<Handler&, typename Queue::Result&&>) {
                    std::invoke(handle, std::move(*result));
                } else {
                    std::invoke(handle, *result);
                }
            }
            return false;
        };

        bool dry = false;
        const detail::AtExit come_back([&] { dry ? void() : state_->event.set(); });
        state_->event.clear();
        // Workers write nothing until `announced` is cleared. The second round takes what they left unsaid.
        if (runs_dry()) {
            state_->announced.exchange(false);
            dry = runs_dry();
        }
        return count;
    }

private:
    /// Shared with the notifier, so the descriptor stays open for as long as a worker may write to it.
    struct State {
        static void in_child(void* argument) noexcept {
            State& state = *static_cast<State*>(argument);
            state.event.renew_in_child();
            state.announced.store(false);
        }

        detail::platform::Event event;
        /// The event is set, or is about to be, or `drain` is running. Both sides exchange it: a worker that
        /// finds it set has thereby published its result to the `drain` that clears it.
        detail::sync::Atomic<bool> announced{false};
        detail::platform::ForkWatch watch{in_child, this};
    };

    std::shared_ptr<State> state_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
