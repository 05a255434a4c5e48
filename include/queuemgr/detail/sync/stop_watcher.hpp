#pragma once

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

/// What an item holds of its stop token. A queue that is never given one needs no more than this.
struct StopWatch {
    /// Destroy it unlocked: that may wait for `StopWatcher::on_stop`.
    struct Release {
        void operator()(StopWatch* watch) const noexcept { watch->release(*watch); }
    };
    using Reference = std::unique_ptr<StopWatch, Release>;

    std::stop_token token;
    void (*release)(StopWatch&) noexcept;
};

/// Tells a queue when stop is requested on the token of one of its items. Items that are sent with one token,
/// one after another, share a watch, since a stop callback costs ten times as much as a send.
///
/// Adding or removing a callback takes a lock in the token, which libstdc++ waits for by yielding. A
/// real-time sender would never let a worker release that. So the next sender removes the watches that have
/// ended, and never while another of this queue's threads is at it. Nor does a fork come in between.
class StopWatcher {
    struct Watch;

public:
    /// Call it unlocked, since it may call `on_stop`.
    [[nodiscard]] StopWatch::Reference watch(const std::stop_token& token);

    /// Call it unlocked.
    void remove_ended() noexcept;

protected:
    /// Once `abandoned` is set, as in the child of a fork, `on_stop` is not called.
    explicit StopWatcher(const Flag& abandoned) : abandoned_(abandoned) {}
    ~StopWatcher() { remove_ended(); }

private:
    virtual void on_stop() noexcept = 0;
    static void drop_reference(StopWatch& base) noexcept;

    const Flag& abandoned_;
    ForkSafeLock registering_;

    SpinLock lock_;           ///< Guards the rest.
    Watch* latest_ = nullptr; ///< It may have lost its last reference, but is not yet among those ended.
    Watch* ended_ = nullptr;
    std::size_t ended_count_ = 0;
};

struct StopWatcher::Watch : StopWatch {
    struct OnStop {
        Watch* watch;

        void operator()() const noexcept {
            if (watch->watcher.abandoned_.get()) {
                return;
            }
            const SpinGuard guard(watch->calling);
            if (watch->references.load(std::memory_order_relaxed) != 0) {
                watch->watcher.on_stop();
            }
        }
    };

    Watch(StopWatcher& owner, const std::stop_token& watched) noexcept
        : StopWatch{watched, drop_reference}, watcher(owner), callback(watched, OnStop{this}) {}

    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    ~Watch() = default;

    [[nodiscard]] bool try_add_reference() noexcept {
        std::size_t seen = references.load(std::memory_order_relaxed);
        while (seen != 0 && !references.compare_exchange_weak(seen, seen + 1, std::memory_order_relaxed)) {
        }
        return seen != 0;
    }

    StopWatcher& watcher;
    sync::Atomic<std::size_t> references{1};
    SpinLock calling;
    Watch* next_ended = nullptr;
    sync::StopCallback<OnStop> callback;
};

inline StopWatch::Reference StopWatcher::watch(const std::stop_token& token) {
    if (const SpinGuard guard(lock_);
        latest_ != nullptr && latest_->token == token && latest_->try_add_reference()) {
        return StopWatch::Reference(latest_);
    }
    remove_ended();
    Watch* made = nullptr;
    {
        const std::lock_guard registering(registering_);
        made = new Watch(*this, token);
    }
    const SpinGuard guard(lock_);
    latest_ = made;
    return StopWatch::Reference(made);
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

inline void StopWatcher::drop_reference(StopWatch& base) noexcept {
    auto* const watch = static_cast<Watch*>(&base);
    constexpr std::size_t most_ended = 256;
    if (watch->references.fetch_sub(1, std::memory_order_acq_rel) > 1) {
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
