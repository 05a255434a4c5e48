#pragma once

#include <queuemgr/detail/sync/seam.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <stop_token>

namespace queuemgr::detail {

/// Tells a queue when stop is requested on the token of one of its items. Items that are sent with one token,
/// one after another, share a watch, since a stop callback costs ten times as much as a send.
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

protected:
    StopWatcher() = default;
    ~StopWatcher() = default;

private:
    virtual void on_stop() noexcept = 0;

    SpinLock lock_;
    Watch* latest_ = nullptr; ///< Under `lock_`. It may have lost its last hold, but is not yet destroyed.
};

struct StopWatcher::Watch {
    struct OnStop {
        Watch* watch;

        void operator()() const noexcept {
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

    /// `on_stop` often leads here before it has returned. `~stop_callback` would wait for it on a semaphore,
    /// and that of libstdc++ 12.2 loses wake-ups where there is no futex.
    ~Watch() { const SpinGuard wait_for_call(calling); }

    [[nodiscard]] bool try_hold() noexcept {
        std::size_t seen = holds.load(std::memory_order_relaxed);
        while (seen != 0 && !holds.compare_exchange_weak(seen, seen + 1, std::memory_order_relaxed)) {
        }
        return seen != 0;
    }

    std::stop_token token;
    StopWatcher& watcher;
    seam::Atomic<std::size_t> holds{1};
    SpinLock calling;
    seam::StopCallback<OnStop> callback;
};

inline StopWatcher::Hold StopWatcher::watch(const std::stop_token& token) {
    if (const SpinGuard guard(lock_); latest_ != nullptr && latest_->token == token && latest_->try_hold()) {
        return Hold(latest_);
    }
    Hold hold(new Watch(*this, token));
    const SpinGuard guard(lock_);
    latest_ = hold.get();
    return hold;
}

[[gnu::noinline]] inline void StopWatcher::Release::operator()(Watch* watch) const noexcept {
    if (watch->holds.fetch_sub(1, std::memory_order_acq_rel) == 1) {
        const std::unique_ptr<Watch> owned(watch);
        const SpinGuard guard(watch->watcher.lock_);
        if (watch->watcher.latest_ == watch) {
            watch->watcher.latest_ = nullptr;
        }
    }
}

} // namespace queuemgr::detail
