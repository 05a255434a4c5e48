#pragma once

// How a worker waits for another item of its own pool without holding a place that this item may need.
//
// While it stands aside it is not counted, so the pool may replace it. When its wait is over it goes on at
// once, since its replacement may be blocked on a lock that it holds. That makes a surplus, which retires
// between items. A pool of one worker promises more, that no two items ever run at once, and so replaces
// nobody.
//
// Replacements are limited. Beyond the limit, or when no thread can be had, waiting items may have nobody to
// take them. And a replacement may block on the waiter. So each waiter looks for the items that it needs now
// and then.

#include <queuemgr/detail/pool/blocking.hpp>
#include <queuemgr/detail/pool/engine_class.hpp>

#include <algorithm>
#include <cstddef>

namespace queuemgr::detail {

inline bool Engine::may_replace(const Worker& worker) const noexcept {
    constexpr std::size_t least_limit = 16;
    const std::size_t max = governor_.limits().max;
    return max > 1 && aside_.uncounted < std::max(least_limit, max) && roster_.has_thread(worker);
}

/// Whether all workers have been busy for a long time without finishing an item, as if blocked on one that
/// waits.
inline bool Engine::stalled() noexcept {
    constexpr std::chrono::milliseconds long_time(500);
    const std::uint64_t progress = roster_.total(&Worker::finished) + threads_started_.load();
    if (std::exchange(aside_.progress, progress) != progress || parked_count_ > 0) {
        aside_.progress_seen = now();
    }
    return has_passed(aside_.progress_seen + long_time);
}

/// Whether a worker other than `except` is free, or will be after its item. One whose item has timed out in a
/// wait is likely to wait again.
inline bool Engine::has_free_worker(const Worker* except) noexcept {
    return roster_.any_seat([except](const Worker& seat) {
        return &seat != except && seat.occupied && !seat.stands_aside &&
               seat.timed_out.get() != seat.finished.get() + 1;
    }) && !stalled();
}

inline bool Engine::can_do_without(const Worker& worker) noexcept {
    const MutexLock lock(mutex_);
    const std::size_t staying = governor_.active() - (may_replace(worker) ? 1 : 0);
    return has_free_worker(&worker) || (staying < governor_.limits().max && !short_of_threads_.get());
}

inline bool Engine::short_of_replacements() noexcept {
    const MutexLock lock(mutex_);
    return !has_free_worker(nullptr) && (!governor_.below_max() || short_of_threads_.get());
}

inline void Engine::stand_aside(Worker& worker, TimePoint deadline, FunctionRef<bool()> ready,
                                FunctionRef<bool()> look, Nanoseconds longest_sleep) noexcept {
    MutexLock lock(mutex_);
    worker.stands_aside = true;
    const bool replaced = may_replace(worker);
    if (replaced) {
        ++aside_.uncounted;
        governor_.undo_start();
        dispatch(lock);
    }
    lock.unlock();
    for (Nanoseconds nap = longest_sleep / 64;
         !sleep_until(std::min(deadline, now() + nap), ready) && !has_passed(deadline) && !look();) {
        nap = std::min(2 * nap, longest_sleep);
    }
    lock.lock();
    if (replaced) {
        --aside_.uncounted;
        governor_.count_start();
        after_headcount_change();
    }
    worker.stands_aside = false;
}

/// One sleep among the `waiters`, with no polling. Returns whether `ready` has ended it.
inline bool Engine::sleep_until(TimePoint deadline, FunctionRef<bool()> ready) noexcept {
    return sleep_in(waiters, deadline, ready, false) && (pass_baton(waiters), true);
}

} // namespace queuemgr::detail
