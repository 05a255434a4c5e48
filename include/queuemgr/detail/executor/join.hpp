#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <atomic>

namespace queuemgr::detail {

class FutureCore;

inline constexpr const char* later_failure = "a task failed after another of its group or loop had";

/// Something that tasks complete and that can be waited for: a future, a group or a loop.
class Join {
public:
    /// `origin` is the join whose task makes this one and waits for it, or null.
    explicit Join(const void* origin = nullptr) noexcept : shortcut_(origin) {}
    Join(const Join&) = delete;
    Join& operator=(const Join&) = delete;

    // Call these two only while a task of this join waits in the queue, which keeps the whole chain alive.

    /// Whether `awaited` cannot end before this does. A future has one follower at most, so only the last of
    /// a chain can be awaited.
    [[nodiscard]] bool holds_up(const Join& awaited) const noexcept {
        return this == &awaited || shortcut_.load(std::memory_order_relaxed) == &awaited ||
               &last() == &awaited;
    }

    /// The end of its chain of futures. Each join on the way learns to skip the next, so a long chain is soon
    /// short.
    [[nodiscard]] const Join& last() const noexcept {
        const Join* here = this;
        while (const Join* const next = here->later()) {
            if (const Join* const beyond = next->later()) {
                here->shortcut_.store(beyond, std::memory_order_release);
            }
            here = next;
        }
        return *here;
    }

    /// Called when a future that this follows is ready. Returns a future that has become ready in turn, if
    /// any: the caller publishes that, so that a long chain needs no recursion.
    [[nodiscard]] virtual FutureCore* proceed() noexcept { return nullptr; }

protected:
    ~Join() = default;

    [[nodiscard]] Join* successor() const noexcept { return successor_.load(std::memory_order_acquire); }
    void set_successor(Join& next) noexcept { successor_.store(&next, std::memory_order_release); }

private:
    [[nodiscard]] const Join* later() const noexcept {
        const Join* const next = successor();
        const void* const further = next != nullptr ? shortcut_.load(std::memory_order_acquire) : nullptr;
        return further != nullptr ? static_cast<const Join*>(further) : next;
    }

    /// A join that this one holds up, or null. Without a successor it is the origin, which may dangle and is
    /// only compared.
    mutable sync::Atomic<const void*> shortcut_;

    sync::Atomic<Join*> successor_{nullptr};
};

} // namespace queuemgr::detail
