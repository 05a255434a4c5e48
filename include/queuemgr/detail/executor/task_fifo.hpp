#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/executor/task_index.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// An executor's tasks that are in no worker's lane: a `Fifo`, and beside it an index, both under the
/// `Fifo`'s head lock. Tasks of priority 0 keep one order across the two. While the index is empty, it costs
/// a worker one read of a line that nobody writes.
template <class E>
class TaskFifo {
public:
    using Index = TaskIndex<E>;
    using Place = typename Index::Place;

    [[gnu::always_inline]] void push(E&& entry) {
        if (entry.item().priority() == 0 && !entry.item().indexed() && !entry.options().exempt()) [[likely]] {
            fifo_.push(std::move(entry));
        } else {
            push_to_index(std::move(entry));
        }
    }

    /// The next task of priority 0.
    [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<E> try_pop(const Taker& taker) noexcept {
        const auto guard = lock_guard_with_backoff(fifo_);
        if (indexed() > 0 && !taker.paused) [[unlikely]] {
            return pop_either();
        }
        if (taker.paused || !fifo_.can_pop()) [[unlikely]] {
            return std::nullopt;
        }
        return fifo_.pop();
    }

    /// The most urgent task of the index, if its priority is above 0, or else if `any`.
    [[nodiscard, gnu::noinline]] std::optional<E> try_pop_urgent(const Taker& taker, bool any) noexcept {
        const auto guard = lock_guard_with_backoff(fifo_);
        const std::optional<Place> first = taker.paused ? std::nullopt : index_.first(Index::first_rank);
        return first && (any || first->rank < 0) ? remove(first) : std::nullopt;
    }

    [[nodiscard]] std::size_t indexed() const noexcept { return static_cast<std::size_t>(indexed_.get()); }
    [[nodiscard]] std::size_t unindexed() const noexcept { return fifo_.size(); }
    [[nodiscard]] std::size_t size() const noexcept { return unindexed() + indexed(); }
    [[nodiscard]] bool empty() const noexcept { return size() == 0; }

    void lock() noexcept { fifo_.lock(); }
    void unlock() noexcept { fifo_.unlock(); }

    // The rest needs the lock.

    [[nodiscard]] Index& index() noexcept { return index_; }

    [[nodiscard]] std::optional<E> remove(const std::optional<Place>& place) noexcept {
        if (!place) {
            return std::nullopt;
        }
        indexed_.set(index_.size() - 1);
        return index_.remove(*place);
    }

    /// `place` if that has priority 0 and is the older, or else the `Fifo`'s next task, if any.
    [[nodiscard]] std::optional<E> remove_older(const std::optional<Place>& place) noexcept {
        if (place && place->rank == 0 && (place->turn <= fifo_.departed() || !fifo_.can_pop())) {
            return remove(place);
        }
        return fifo_.can_pop() ? std::optional(fifo_.pop()) : std::nullopt;
    }

    [[nodiscard]] E pop() noexcept {
        const std::optional<Place> first = index_.first(Index::first_rank);
        return *(first && (first->rank < 0 || fifo_.empty()) ? remove(first) : remove_older(first));
    }

    /// Adds `take()`, which is called only once nothing can fail, ahead of the `Fifo`'s tasks.
    template <class Take>
    void add_to_index(Take take) {
        index_.reserve();
        const std::uint64_t turn = fifo_.departed();
        index_.add(take(), turn);
        indexed_.set(index_.size());
    }

    /// Moves the oldest task of the `Fifo` to the index. Returns false if there is none.
    [[nodiscard]] bool index_oldest() {
        return fifo_.can_pop() && (add_to_index([this] { return fifo_.pop(); }), true);
    }

    template <class Take>
    void extract_if(Take take) noexcept {
        index_.extract_if(take);
        indexed_.set(index_.size());
        fifo_.extract_if(take);
    }

    void shrink_to_fit() noexcept { fifo_.shrink_to_fit(); }

private:
    [[gnu::noinline]] void push_to_index(E&& entry) {
        const auto guard = lock_guard_with_backoff(fifo_);
        index_.reserve();
        index_.add(std::move(entry), fifo_.arrived());
        indexed_.set(index_.size());
    }

    [[nodiscard, gnu::noinline]] std::optional<E> pop_either() noexcept {
        return remove_older(index_.first(0));
    }

    alignas(cache_line) Counter indexed_; ///< The size of `index_`, for those without the lock.
    Fifo::Container<E> fifo_;
    Index index_;
};

} // namespace queuemgr::detail
