#pragma once

#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// One worker's deque: a ring under a lock of its own. All but `size` and `next_turn` need that lock.
///
/// A lock-free deque would be no quicker for its owner, towards whom the lock is biased, and could neither
/// hold values of any type nor give up one from the middle.
template <class Value>
class alignas(cache_line) Lane {
public:
    Lane() = default;
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;

    ~Lane() {
        extract_if([](Value& /*value*/) { return true; });
        free_ring();
    }

    /// For the owner, once per item.
    void lock() noexcept { lock_.lock_with_backoff(); }
    /// For anyone else, who should not wait for a turn.
    void lock_as_visitor() noexcept { lock_.lock(); }
    void unlock() noexcept { lock_.unlock(); }

    /// Without the lock it is a guess; for the owner, never too low.
    [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(size_.get()); }

    /// Counts the owner's takes. Only the owner calls it.
    [[nodiscard]] std::size_t next_turn() noexcept { return ++turn_; }

    /// If it throws, `value` is untouched.
    void push(Value&& value) {
        const std::size_t count = size();
        if (count == capacity_) [[unlikely]] {
            grow();
        }
        std::construct_at(&at(count), std::move(value));
        size_.set(count + 1);
    }

    /// Position 0 is the oldest.
    [[nodiscard]] Value& at(std::size_t position) noexcept {
        return ring_[(first_ + position) & (capacity_ - 1)];
    }

    /// Each pop makes an `Out` from the value in place, which saves a move.
    template <class Out = Value>
    [[nodiscard, gnu::always_inline]] std::optional<Out> pop_newest() noexcept {
        const std::size_t left = size() - 1;
        Value& newest = at(left);
        std::optional<Out> value(std::in_place, std::move(newest));
        std::destroy_at(&newest); // NOLINT(bugprone-use-after-move)
        shrink_to(left);
        return value;
    }

    /// Takes time in proportion to the distance from the nearer end.
    template <class Out = Value>
    [[nodiscard]] std::optional<Out> pop_at(std::size_t position) noexcept {
        const std::size_t left = size() - 1;
        std::optional<Out> value(std::in_place, std::move(at(position)));
        std::destroy_at(&at(position));
        if (position <= left / 2) {
            for (; position > 0; --position) {
                relocate(at(position - 1), &at(position));
            }
            ++first_;
        } else {
            for (; position < left; ++position) {
                relocate(at(position + 1), &at(position));
            }
        }
        shrink_to(left);
        return value;
    }

    /// Offers each value to `take`, oldest first, and removes those for which it returns true.
    template <class Take>
    void extract_if(Take take) noexcept {
        std::size_t kept = 0;
        for (std::size_t position = 0; position < size(); ++position) {
            if (take(at(position))) {
                std::destroy_at(&at(position));
            } else if (kept++ != position) {
                relocate(at(position), &at(kept - 1));
            }
        }
        shrink_to(kept);
    }

    void shrink_to_fit() noexcept {
        if (size() == 0) {
            free_ring();
        }
    }

private:
    static constexpr std::size_t first_capacity = 32;
    static constexpr std::size_t largest_kept_capacity = 512;

    static void relocate(Value& from, Value* to) noexcept {
        std::construct_at(to, std::move(from));
        std::destroy_at(&from); // NOLINT(bugprone-use-after-move)
    }

    void shrink_to(std::size_t count) noexcept {
        size_.set(count);
        if (count == 0 && capacity_ > largest_kept_capacity) [[unlikely]] {
            free_ring();
        }
    }

    [[gnu::noinline]] void grow() {
        const std::size_t capacity = std::max(first_capacity, 2 * capacity_);
        Value* const ring = std::allocator<Value>().allocate(capacity);
        for (std::size_t position = 0; position < size(); ++position) {
            relocate(at(position), ring + position);
        }
        free_ring();
        ring_ = ring;
        capacity_ = capacity;
        first_ = 0;
    }

    [[gnu::noinline]] void free_ring() noexcept {
        if (ring_ != nullptr) {
            std::allocator<Value>().deallocate(std::exchange(ring_, nullptr), std::exchange(capacity_, 0));
        }
    }

    BackoffLock lock_;
    Counter size_;
    Value* ring_ = nullptr;
    std::size_t capacity_ = 0; ///< Zero or a power of two.
    std::size_t first_ = 0;
    std::size_t turn_ = 0;
};

} // namespace queuemgr::detail
