#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/fork_safe_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

namespace queuemgr::detail {

/// Tells a queue when stop is requested on the token of one of its items. Items that are sent with one token,
/// one after another, share a watch, since a stop callback costs ten times as much as a send.
///
/// Adding or removing a callback takes a lock in the token, which libstdc++ waits for by yielding. A
/// real-time sender would never let a worker release that. So the next sender removes the watches that have
/// ended, and never while another of this queue's threads is at it. Nor does a fork come in between.
class StopWatcher {
    struct Watch;

    struct Release {
        void operator()(Watch* watch) const noexcept;
    };

public:
    /// An item's share of a watch, with its `token`. Destroy it unlocked: that may wait for `on_stop`.
    using Hold = std::unique_ptr<Watch, Release>;

    /// Call it unlocked, since it may call `on_stop`.
    [[nodiscard]] Hold watch(const std::stop_token& token);

    /// Call it unlocked.
    void remove_ended() noexcept;

protected:
    /// Once `abandoned` is set, as in the child of a fork, `on_stop` is not called.
    explicit StopWatcher(const Flag& abandoned) : abandoned_(abandoned) {}
    ~StopWatcher() { remove_ended(); }

private:
    virtual void on_stop() noexcept = 0;

    const Flag& abandoned_;
    ForkSafeLock registering_;

    SpinLock lock_;           ///< Guards the rest.
    Watch* latest_ = nullptr; ///< It may have lost its last hold, but is not yet among those ended.
    Watch* ended_ = nullptr;
    std::size_t ended_count_ = 0;
};

struct StopWatcher::Watch {
    struct OnStop {
        Watch* watch;

        void operator()() const noexcept {
            if (watch->watcher.abandoned_.get()) {
                return;
            }
            const SpinGuard guard(watch->calling);
            if (watch->holds.load(std::memory_order_relaxed) != 0) {
                watch->watcher.on_stop();
            }
        }
    };

    Watch(StopWatcher& owner, const std::stop_token& watched) noexcept
        : token(watched), watcher(owner), callback(watched, OnStop{this}) {}

    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    ~Watch() = default;

    [[nodiscard]] bool try_hold() noexcept {
        std::size_t seen = holds.load(std::memory_order_relaxed);
        while (seen != 0 && !holds.compare_exchange_weak(seen, seen + 1, std::memory_order_relaxed)) {
        }
        return seen != 0;
    }

    std::stop_token token;
    StopWatcher& watcher;
    sync::Atomic<std::size_t> holds{1};
    SpinLock calling;
    Watch* next_ended = nullptr;
    sync::StopCallback<OnStop> callback;
};

inline StopWatcher::Hold StopWatcher::watch(const std::stop_token& token) {
    if (const SpinGuard guard(lock_); latest_ != nullptr && latest_->token == token && latest_->try_hold()) {
        return Hold(latest_);
    }
    remove_ended();
    Hold hold;
    {
        const std::lock_guard registering(registering_);
        hold.reset(new Watch(*this, token));
    }
    const SpinGuard guard(lock_);
    latest_ = hold.get();
    return hold;
}

inline void StopWatcher::remove_ended() noexcept {
    Watch* ended = nullptr;
    {
        const SpinGuard guard(lock_);
        ended = std::exchange(ended_, nullptr);
        ended_count_ = 0;
    }
    while (ended != nullptr) {
        const std::lock_guard registering(registering_);
        const std::unique_ptr<Watch> owned(std::exchange(ended, ended->next_ended));
    }
}

[[gnu::noinline]] inline void StopWatcher::Release::operator()(Watch* watch) const noexcept {
    constexpr std::size_t most_ended = 256;
    if (watch->holds.fetch_sub(1, std::memory_order_acq_rel) > 1) {
        return;
    }
    StopWatcher& watcher = watch->watcher;
    {
        // The queue may end with this item, so a call of `on_stop` must end first. That also spares
        // `~stop_callback` its wait on a semaphore, which in libstdc++ 12.2 loses wake-ups where there is no
        // futex.
        const SpinGuard wait_for_call(watch->calling);
    }
    {
        const SpinGuard guard(watcher.lock_);
        if (watcher.latest_ == watch) {
            watcher.latest_ = nullptr;
        }
        watch->next_ended = std::exchange(watcher.ended_, watch);
        if (++watcher.ended_count_ < most_ended) {
            return;
        }
    }
    watcher.remove_ended();
}

} // namespace queuemgr::detail
