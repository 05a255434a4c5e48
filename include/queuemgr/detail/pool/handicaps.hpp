#pragma once

// A thread that a sender of low priority starts may not be allowed to rise to the pool's. It has a
// priority_deficit, and serves only until a sender comes whose threads would have less of one.
//
// Meanwhile each send is screened before its item is accepted. A better sender dismisses the threads, which
// end after their present item. Whatever they started would inherit their priority_deficit, so that sender
// also launches a starter, which starts threads in their stead until they are gone.

#include <queuemgr/detail/pool/blocking.hpp>
#include <queuemgr/detail/pool/engine_class.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// The calling thread, if it is one of this pool's.
inline const Engine::OwnThread* Engine::own_thread() const noexcept {
    const OwnThread* const thread = sync::per_thread<const OwnThread*>();
    return thread != nullptr && thread->engine == this ? thread : nullptr;
}

inline bool Engine::dismissed() const noexcept {
    const OwnThread* const thread = handicaps_.starters > 0 ? own_thread() : nullptr;
    return thread != nullptr && thread->priority_deficit > handicaps_.tolerated;
}

/// Returns whether the calling thread must not start one itself.
inline bool Engine::leave_start_to_starter() noexcept {
    if (handicaps_.starters == 0 ||
        (own_thread() != nullptr ? own_thread()->priority_deficit : setup_->origin.priority_deficit()) <=
            handicaps_.tolerated) {
        return false;
    }
    handicaps_.start_wanted = true;
    waiters.wake_next();
    return true;
}

/// Called unlocked, before `thread` starts.
inline void Engine::note_handicap(Thread& thread, int priority_deficit) noexcept {
    if (priority_deficit == 0) {
        return;
    }
    const MutexLock lock(mutex_);
    // A priority that the thread policy gave the starter is no priority_deficit.
    thread.priority_deficit = own_thread() != nullptr
                                  ? std::min(priority_deficit, own_thread()->priority_deficit)
                                  : priority_deficit;
    if (thread.priority_deficit > 0) {
        screening_since_.set(static_cast<std::uint64_t>(now().time_since_epoch().count()));
        const std::lock_guard source_lock(source_);
        source_.screen_senders();
    }
}

[[gnu::noinline]] inline void Engine::screen_sender() noexcept {
    struct LastScreened {
        std::uint64_t since = 0;
    };
    const std::uint64_t since = screening_since_.get();
    if (std::exchange(sync::per_thread<LastScreened>().since, since) == since || inside()) {
        return;
    }
    const int priority_deficit = setup_->origin.priority_deficit();
    MutexLock lock(mutex_);
    if (priority_deficit >= std::min(roster_.worst_handicap(), handicaps_.tolerated) || winding_down_.get()) {
        return;
    }
    const int earlier = std::exchange(handicaps_.tolerated, priority_deficit);
    ++handicaps_.starters;
    after_headcount_change();
    stir_idle_threads();
    if (launch(lock, Thread::Role::starter)) {
        // A slow worker is better than none.
        handicaps_.tolerated = --handicaps_.starters > 0 ? earlier : std::numeric_limits<int>::max();
        restart(lock);
    }
}

inline void Engine::run_starter(MutexLock& lock) noexcept {
    const auto over = [this] { return roster_.worst_handicap() <= handicaps_.tolerated; };
    const int own = own_thread()->priority_deficit;
    const auto superseded = [&] { return own > handicaps_.tolerated; };
    while (!over() && !superseded()) {
        if (std::exchange(handicaps_.start_wanted, false)) {
            restart(lock);
        } else {
            lock.unlock();
            sleep_until(never, [&] { return handicaps_.start_wanted || over() || superseded(); });
            lock.lock();
        }
    }
    if (--handicaps_.starters == 0) {
        handicaps_.tolerated = std::numeric_limits<int>::max();
    }
    restart(lock);
}

} // namespace queuemgr::detail
