#pragma once

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/exec/concept.hpp>

#include <exception>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// A worker's `WorkerState`. If making it throws, the next item fails with that error, and the one after
/// tries again.
template <class Exec>
class WorkerStateSlot {
public:
    [[nodiscard]] auto& get() noexcept { return none_; }

private:
    typename WorkerStateOf<Exec>::Type none_;
};

template <HasWorkerState Exec>
class WorkerStateSlot<Exec> {
public:
    WorkerStateSlot() noexcept { renew(); }

    [[nodiscard]] typename Exec::WorkerState& get() {
        if (!state_) [[unlikely]] {
            if (error_) {
                std::rethrow_exception(std::exchange(error_, nullptr));
            }
            state_.emplace();
        }
        return *state_;
    }

    void renew() noexcept {
        error_ = attempt([this] { state_.emplace(); });
    }

private:
    std::optional<typename Exec::WorkerState> state_;
    std::exception_ptr error_;
};

} // namespace queuemgr::detail
