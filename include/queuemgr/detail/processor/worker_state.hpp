#pragma once

#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/exec/concept.hpp>

#include <exception>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// A worker's `WorkerState`. If making it throws, the next item fails with that error, and the one after
/// tries again.
template <class Exec>
class OwnedWorkerState {
public:
    [[nodiscard]] auto& get() noexcept { return none_; }
    static void renew_if_asked(QueueSlot& /*slot*/) noexcept {}

private:
    typename WorkerStateOf<Exec>::Type none_;
};

template <HasWorkerState Exec>
class OwnedWorkerState<Exec> {
public:
    OwnedWorkerState() noexcept { renew(); }

    [[nodiscard]] typename Exec::WorkerState& get() {
        if (!state_) [[unlikely]] {
            if (error_) {
                std::rethrow_exception(std::exchange(error_, nullptr));
            }
            state_.emplace();
        }
        return *state_;
    }

    void renew_if_asked(QueueSlot& slot) noexcept {
        // An item further up this thread's stack may still be using the state.
        if (slot.running.get() == 1 && std::exchange(slot.notes.renew_state, false)) {
            renew();
        }
    }

private:
    void renew() noexcept {
        error_ = attempt([this] { state_.emplace(); });
    }

    std::optional<typename Exec::WorkerState> state_;
    std::exception_ptr error_;
};

} // namespace queuemgr::detail
