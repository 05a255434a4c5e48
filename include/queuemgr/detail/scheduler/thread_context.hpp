#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <cstddef>
#include <cstdint>

namespace queuemgr::detail {

struct WorkerSlot;

/// Marks the thread as being inside a queue: working for it, or running one of its callbacks. Such a thread
/// must not wait for that queue. Contexts nest, since a worker of one queue may run an item of another.
class ThreadContext {
public:
    enum class Purpose : std::uint8_t { work, callback, drop };

    /// Finds the calling thread's innermost context. Under hidden visibility each shared library has its own,
    /// so a queue keeps to its maker's.
    using Storage = ThreadContext*& (*)() noexcept;

    ThreadContext(Storage storage, const void* queue, WorkerSlot* slot, Purpose purpose) noexcept
        : innermost_(storage()), outer_(innermost_), queue_(queue), slot_(slot), purpose_(purpose) {
        innermost_ = this;
    }
    ThreadContext(const ThreadContext&) = delete;
    ThreadContext& operator=(const ThreadContext&) = delete;
    ~ThreadContext() { innermost_ = outer_; }

    /// This thread's innermost context of `queue`, or null.
    [[nodiscard, gnu::always_inline]] static const ThreadContext* find(Storage storage,
                                                                       const void* queue) noexcept {
        // Usually this is the queue's own storage, and then a worker finds itself without a call.
        if (const ThreadContext* const last = sync::per_thread<ThreadContext*>();
            last != nullptr && last->queue_ == queue) [[likely]] {
            return last;
        }
        return find_from(storage(), queue);
    }

    /// How many of this thread's contexts of `queue` have that purpose.
    [[nodiscard]] static std::size_t count(Storage storage, const void* queue, Purpose purpose) noexcept {
        std::size_t found = 0;
        for (const ThreadContext* context = storage(); context != nullptr; context = context->outer_) {
            found += context->queue_ == queue && context->purpose_ == purpose ? 1 : 0;
        }
        return found;
    }

    /// Whether the thread's innermost context is a worker's.
    [[nodiscard]] static bool is_worker() noexcept {
        const ThreadContext* const last = sync::per_thread<ThreadContext*>();
        return last != nullptr && last->slot_ != nullptr;
    }

    /// For a worker that goes from one queue to the next.
    void move_to(const void* queue, WorkerSlot& slot) noexcept {
        queue_ = queue;
        slot_ = &slot;
    }

    /// Null unless the thread is there as a worker.
    [[nodiscard]] WorkerSlot* slot() const noexcept { return slot_; }

private:
    [[nodiscard]] static const ThreadContext* find_from(const ThreadContext* context,
                                                        const void* queue) noexcept {
        while (context != nullptr && context->queue_ != queue) {
            context = context->outer_;
        }
        return context;
    }

    ThreadContext*& innermost_;
    ThreadContext* outer_;
    const void* queue_;
    WorkerSlot* slot_;
    Purpose purpose_;
};

/// Marks a wait inside the library. A shared worker does not count against its scheduler's threads meanwhile.
class BlockingScope {
public:
    struct Listener {
        void (*on_change)(Listener&, int waits) noexcept;
    };

    BlockingScope() noexcept { tell(1); }
    BlockingScope(const BlockingScope&) = delete;
    BlockingScope& operator=(const BlockingScope&) = delete;
    ~BlockingScope() { tell(-1); }

    /// The calling thread's, if it is a shared worker.
    [[nodiscard]] static Listener*& listener() noexcept { return sync::per_thread<Listener*>(); }

private:
    static void tell(int change) noexcept {
        if (Listener* const own = listener()) {
            own->on_change(*own, change);
        }
    }
};

} // namespace queuemgr::detail
