#pragma once

#include <queuemgr/detail/pool/pool_setup.hpp>
#include <queuemgr/detail/pool/worker.hpp>

#include <cstddef>
#include <cstdint>

namespace queuemgr::detail {

/// Marks the thread as being inside a pool: working for it, or running one of its callbacks. Such a thread
/// must not wait for that pool. Visits nest, since a worker of one queue may run an item of another.
class ThreadContext {
public:
    enum class Purpose : std::uint8_t { work, callback, drop };

    ThreadContext(const PoolSetup& setup, const void* pool, Worker* worker,
                  Purpose purpose = Purpose::work) noexcept
        : slot_(setup.thread_slot()), outer_(slot_), pool_(pool), worker_(worker), purpose_(purpose) {
        slot_ = this;
    }
    ThreadContext(const ThreadContext&) = delete;
    ThreadContext& operator=(const ThreadContext&) = delete;
    ~ThreadContext() { slot_ = outer_; }

    /// This thread's innermost visit to `pool`, or null.
    [[nodiscard, gnu::always_inline]] static const ThreadContext* find(const PoolSetup& setup,
                                                                       const void* pool) noexcept {
        // Usually this is the pool's own slot, and then a worker finds itself without a call.
        if (const ThreadContext* const last = sync::per_thread<ThreadContext*>();
            last != nullptr && last->pool_ == pool) [[likely]] {
            return last;
        }
        return find_from(setup.thread_slot(), pool);
    }

    /// How many of this thread's visits to `pool` have that purpose.
    [[nodiscard]] static std::size_t count(const PoolSetup& setup, const void* pool,
                                           Purpose purpose) noexcept {
        std::size_t found = 0;
        for (const ThreadContext* visit = find(setup, pool); visit != nullptr;
             visit = find_from(visit->outer_, pool)) {
            found += visit->purpose_ == purpose ? 1 : 0;
        }
        return found;
    }

    /// Null unless the thread is there as a worker.
    [[nodiscard]] Worker* worker() const noexcept { return worker_; }

private:
    [[nodiscard]] static const ThreadContext* find_from(const ThreadContext* visit,
                                                        const void* pool) noexcept {
        while (visit != nullptr && visit->pool_ != pool) {
            visit = visit->outer_;
        }
        return visit;
    }

    ThreadContext*& slot_;
    ThreadContext* outer_;
    const void* pool_;
    Worker* worker_;
    Purpose purpose_;
};

} // namespace queuemgr::detail
