#pragma once

#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/detail/platform/module_reference.hpp>
#include <queuemgr/detail/platform/process_exit.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <atomic>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// A public class's reference to its shared state, which also carries it across `fork`.
///
/// In the child the old state has lost its threads, may be locked or half changed, and holds the parent's
/// items. It is therefore never touched or destroyed there, and the first call makes an empty one with the
/// same settings. The fork handler itself only stores, as it must when the child is about to `exec`.
///
/// `State` has `start()`, `finish()`, `abandon()` and `renewed()`.
template <class State>
class Owner {
public:
    [[gnu::noinline]] explicit Owner(std::shared_ptr<State> state)
        : owned_(std::move(state)), live_(owned_.get()) {
        bool started = false;
        const AtExit unless_started([&] { started ? void() : owned_->finish(); });
        call_unseen([this] { owned_->start(); });
        started = true;
    }
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;

    [[gnu::noinline]] ~Owner() {
        if (live_.load(std::memory_order_acquire) != nullptr && !platform::other_threads_were_killed()) {
            [[maybe_unused]] const platform::UnloadGuard unloading{};
            call_unseen([this] { owned_->finish(); });
        } else {
            std::construct_at(&owned_); // Leaks it.
        }
    }

    [[nodiscard]] State& operator*() const {
        State* const state = live_.load(std::memory_order_acquire);
        if (state == nullptr) [[unlikely]] {
            return renew();
        }
        return *state;
    }

    State* operator->() const { return &**this; }

private:
    [[gnu::cold, gnu::noinline]] State& renew() const {
        const SpinGuard guard(renewing_);
        if (live_.load(std::memory_order_acquire) == nullptr) {
            std::construct_at(&owned_, owned_->renewed());
            live_.store(owned_.get(), std::memory_order_release);
        }
        return *owned_;
    }

    static void in_child(void* argument) noexcept {
        Owner& owner = *static_cast<Owner*>(argument);
        if (State* const state = owner.live_.exchange(nullptr)) {
            state->abandon();
        }
        owner.renewing_.unlock();
    }

    mutable std::shared_ptr<State> owned_; ///< Replaced under `renewing_`.
    mutable std::atomic<State*> live_;     ///< Null from a fork until the child's first call.
    mutable SpinLock renewing_;
    platform::ForkWatch watch_{in_child, this};
};

} // namespace queuemgr::detail
