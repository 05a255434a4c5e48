#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spinner.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <atomic>
#include <cstddef>
#include <memory>

namespace queuemgr::detail {

/// Where callers sleep until a condition of their own holds: room to send, a result, no more work.
///
/// `wake_next` wakes only the oldest caller whose condition holds. That caller has the baton: once it has
/// tried its luck it calls `wake_next` in turn. So one free slot wakes one sender, not all of them.
///
/// Whoever makes a condition true checks `listening` afterwards, and no wake-up is lost because `listening`
/// is set before conditions are tested: either the test takes the lock under which the change was made, or
/// both sides use sequentially consistent atomics. All but `listening` and `spinner` is under the pool's
/// lock.
class WaitQueue {
public:
    struct Caller {
        const FunctionRef<bool()>* ready = nullptr; ///< Called by any thread, under the pool's lock.
        Parker waiter;
        Links<Caller> links;
    };

    explicit WaitQueue(WakingMutex& mutex) noexcept : mutex_(mutex) {}
    WaitQueue(const WaitQueue&) = delete;
    WaitQueue& operator=(const WaitQueue&) = delete;

    ~WaitQueue() {
        while (const std::unique_ptr<Caller> caller{spare_.pop_front()}) {
        }
    }

    /// Callers are recycled, since a waiter must outlive its notification.
    [[nodiscard]] Caller& borrow() {
        return spare_.empty() ? *std::make_unique<Caller>().release() : *spare_.pop_front();
    }

    void give_back(Caller& caller) noexcept { spare_.push_front(caller); }

    /// Whether a caller sleeps, and nobody has the baton.
    [[nodiscard, gnu::always_inline]] bool listening() const noexcept { return listening_.load(); }

    /// A caller that was woken in vain keeps its place at the front.
    void enter(Caller& caller, bool had_baton) noexcept {
        if (had_baton) {
            --batons_;
            callers_.push_front(caller);
        } else {
            callers_.push_back(caller);
        }
        wake_next();
    }

    /// For a caller that was not woken.
    void leave(Caller& caller) noexcept {
        callers_.remove(caller);
        update_listening();
    }

    void pass_baton() noexcept {
        --batons_;
        wake_next();
    }

    void wake_next() noexcept {
        update_listening();
        for (Caller* caller = callers_.front(); caller != nullptr; caller = Callers::next(*caller)) {
            if ((*caller->ready)()) {
                ++batons_;
                leave(*caller);
                caller->waiter.wake(mutex_);
                return;
            }
        }
    }

    void stir_all() noexcept {
        for (Caller* caller = callers_.front(); caller != nullptr; caller = Callers::next(*caller)) {
            caller->waiter.stir();
        }
    }

    alignas(cache_line) Spinner spinner;

private:
    using Callers = IntrusiveList<Caller>;

    void update_listening() noexcept {
        const bool wanted = !callers_.empty() && batons_ == 0;
        if (listening() != wanted) {
            listening_.store(wanted);
        }
    }

    alignas(cache_line) sync::Atomic<bool> listening_{false};
    WakingMutex& mutex_;
    Callers callers_;
    Callers spare_;
    std::size_t batons_ = 0;
};

} // namespace queuemgr::detail
