#pragma once

#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spinner.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <cstddef>
#include <memory>

namespace queuemgr::detail {

/// Threads that sleep until a condition of their own holds, oldest first. All but `has_waiters` and `spinner`
/// is under its mutex.
///
/// `wake_next` wakes only the oldest waiter whose condition holds. That one has the hand-off: once it has
/// acted, it wakes the next. So one free place wakes one sender, not all of them.
///
/// Whoever makes a condition true checks `has_waiters` afterwards. No wake-up is lost, because that is set
/// before conditions are tested: either the test takes the lock under which the change was made, or both
/// sides use sequentially consistent atomics.
class WaitQueue {
public:
    struct Node {
        const FunctionRef<bool()>* ready = nullptr; ///< Called by any thread, under the mutex.
        Parker parker;
        Links<Node> links;
    };

    explicit WaitQueue(ParkingMutex& mutex) noexcept : mutex_(mutex) {}
    WaitQueue(const WaitQueue&) = delete;
    WaitQueue& operator=(const WaitQueue&) = delete;
    [[gnu::noinline]] ~WaitQueue() {
        while (const std::unique_ptr<Node> node{spare_.pop_front()}) {
        }
    }

    /// Nodes are recycled, since a parker must outlive its notification.
    [[nodiscard]] Node& new_node() {
        return spare_.empty() ? *std::make_unique<Node>().release() : *spare_.pop_front();
    }
    void recycle(Node& node) noexcept { spare_.push_front(node); }

    /// Whether a thread sleeps, and nobody has the hand-off.
    [[nodiscard, gnu::always_inline]] bool has_waiters() const noexcept { return has_waiters_.load(); }

    /// A waiter that was woken in vain keeps its place at the front.
    void add(Node& node, bool had_handoff) noexcept {
        handoffs_ -= had_handoff ? 1 : 0;
        had_handoff ? nodes_.push_front(node) : nodes_.push_back(node);
        wake_next();
    }

    /// For a waiter that was not woken.
    [[gnu::noinline]] void remove(Node& node) noexcept {
        nodes_.remove(node);
        publish();
    }

    void pass_handoff() noexcept {
        --handoffs_;
        wake_next();
    }

    [[gnu::noinline]] void wake_next() noexcept {
        publish();
        for (Node& node : nodes_) {
            if ((*node.ready)()) {
                ++handoffs_;
                remove(node);
                node.parker.unpark(mutex_);
                return;
            }
        }
    }

    void interrupt_all() noexcept {
        for (Node& node : nodes_) {
            node.parker.interrupt();
        }
    }

    alignas(cache_line) Spinner spinner;

private:
    void publish() noexcept {
        const bool wanted = !nodes_.empty() && handoffs_ == 0;
        if (has_waiters() != wanted) {
            has_waiters_.store(wanted);
        }
    }

    alignas(cache_line) sync::Atomic<bool> has_waiters_{false};
    ParkingMutex& mutex_;
    IntrusiveList<Node> nodes_;
    IntrusiveList<Node> spare_;
    std::size_t handoffs_ = 0;
};

} // namespace queuemgr::detail
