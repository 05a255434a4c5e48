#pragma once

#include <queuemgr/detail/platform/prefetch.hpp>
#include <queuemgr/detail/sync/adaptive_backoff.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// Storage for `Size` values, which are constructed and destroyed by their user.
template <class Value, std::size_t Size>
class PlainCells {
public:
    void put(std::size_t index, Value&& value) noexcept {
        std::construct_at(address(index), std::move(value));
    }

    /// Makes an `Out` from the value in place, which saves a move.
    template <class Out = Value>
    [[nodiscard]] Out take(std::size_t index) noexcept {
        Out value(std::move(*address(index)));
        std::destroy_at(address(index));
        return value;
    }

    [[gnu::always_inline]] void prefetch_to_put(std::size_t index) const noexcept {
        platform::prefetch_to_write(bytes_at(index), sizeof(Cell));
    }
    [[gnu::always_inline]] void prefetch_to_take(std::size_t index) const noexcept {
        for (std::size_t offset = 0; offset < sizeof(Cell); offset += platform::prefetched_bytes) {
            platform::prefetch_to_read(bytes_at(index) + offset);
        }
    }

    /// Allocates what `put` will need for `value`.
    static void prepare(const Value& /*value*/) noexcept {}

private:
    union Cell {
        Cell() noexcept {}
        ~Cell() {}
        Value value;
    };

    [[nodiscard]] const std::byte* bytes_at(std::size_t index) const noexcept {
        return reinterpret_cast<const std::byte*>(&cells_[index]);
    }

    [[nodiscard]] Value* address(std::size_t index) noexcept { return std::addressof(cells_[index].value); }

    std::array<Cell, Size> cells_;
};

/// A first-in, first-out queue that stores its values in place, in a chain of segments.
///
/// The user lets one thread push at a time, under a tail lock. Takers hold the head lock, which is `lock()`.
/// The two ends share only `tail_`, which takers reread when they have used up what they last saw.
template <class Value, template <class, std::size_t> class Cells = PlainCells,
          std::size_t Bytes = sizeof(Value)>
class SegmentedQueue {
public:
    SegmentedQueue() = default;
    SegmentedQueue(const SegmentedQueue&) = delete;
    SegmentedQueue& operator=(const SegmentedQueue&) = delete;

    [[gnu::cold, gnu::noinline]] ~SegmentedQueue() {
        while (!empty()) {
            static_cast<void>(pop());
        }
        free_chain(head_segment_ != nullptr ? head_segment_ : first_);
        free_chain(spare_.load());
    }

    /// Needs the tail lock. If it throws, `value` is untouched.
    [[gnu::always_inline]] void push(Value&& value) {
        if (pushed_ == tail_end_) [[unlikely]] {
            grow();
        }
        const std::uint64_t position = pushed_;
        auto& cells = tail_segment_->cells;
        // Takers had this memory last, and each miss would hold up the stores after it.
        if (position + look_ahead < tail_end_) [[likely]] {
            cells.prefetch_to_put(position % segment_size + look_ahead);
        }
        cells.prepare(value);
        cells.put(position % segment_size, std::move(value));
        pushed_ = position + 1;
        tail_.set(position + 1);
    }

    void lock() noexcept { head_lock_.lock(); }
    void lock_with_backoff() noexcept { head_lock_.lock_with_backoff(); }
    void unlock() noexcept { head_lock_.unlock(); }

    /// Needs the head lock.
    [[nodiscard]] bool can_pop() noexcept { return head_.get() < known_tail_ || reread_tail(); }

    /// Needs the head lock, and a value.
    [[nodiscard, gnu::always_inline]] Value pop() noexcept {
        const std::uint64_t head = head_.get();
        if (head == head_end_) [[unlikely]] {
            enter_next_segment();
        }
        auto& cells = head_segment_->cells;
        if (head + look_ahead < known_tail_ && head + look_ahead < head_end_) [[likely]] {
            cells.prefetch_to_take(head % segment_size + look_ahead);
        }
        head_.set(head + 1);
        return cells.take(head % segment_size);
    }

    /// With only the tail lock it may be too high. With no lock it is a guess.
    [[nodiscard]] std::size_t size() const noexcept {
        const std::uint64_t head = head_.get();
        const std::uint64_t tail = tail_.get();
        return static_cast<std::size_t>(tail - std::min(head, tail));
    }

    [[nodiscard, gnu::always_inline]] bool empty() const noexcept {
        const std::uint64_t head = head_.get();
        return head >= tail_.get();
    }

    /// How many values have ever left. Needs no lock.
    [[nodiscard]] std::uint64_t departed() const noexcept { return head_.get() + extracted_.get(); }

    /// Frees all segments if it is empty. Needs both locks.
    void shrink_to_fit() noexcept {
        if (empty()) {
            free_chain(head_segment_ != nullptr ? head_segment_ : first_);
            first_ = head_segment_ = tail_segment_ = nullptr;
            head_end_ = tail_end_ = pushed_;
        }
        free_chain(spare_.exchange(nullptr));
    }

    /// How many values have ever come, whether or not they have left. Needs the tail lock.
    [[nodiscard]] std::uint64_t arrived() const noexcept { return pushed_ + extracted_.get(); }

    /// Offers each value to `take`, in order, and removes those for which it returns true. Needs both locks.
    template <class Take>
    void extract_if(Take take) noexcept {
        Cursor read{head_segment_, head_.get(), head_end_};
        Cursor write = read;
        while (read.position != pushed_) {
            Value value = step(read).take((read.position - 1) % segment_size);
            if (!take(value)) {
                // A value with options cannot move to a segment that has no room for them.
                auto& cells = step(write);
                reserve(cells, value);
                cells.put((write.position - 1) % segment_size, std::move(value));
            }
        }
        if (write.position != pushed_) {
            extracted_.add(pushed_ - write.position);
            pushed_ = known_tail_ = write.position;
            tail_.set(pushed_);
            tail_segment_ = write.segment;
            tail_end_ = write.end;
            free_chain(std::exchange(link_after(tail_segment_), nullptr));
        }
    }

private:
    static constexpr std::size_t segment_size = std::max<std::size_t>(std::bit_floor(8192 / Bytes + 1), 128);

    static constexpr std::size_t look_ahead = std::clamp<std::size_t>(2048 / Bytes, 4, 64);

    struct Segment {
        Segment* next = nullptr; ///< Published by `tail_`, with the first value in it.
        Cells<Value, segment_size> cells;
    };

    struct Cursor {
        Segment* segment;
        std::uint64_t position;
        std::uint64_t end;
    };

    /// The first segment after `shrink_to_fit` is used from its middle on.
    [[nodiscard]] static std::uint64_t end_of_segment(std::uint64_t position) noexcept {
        return (position / segment_size + 1) * segment_size;
    }

    [[nodiscard]] Segment*& link_after(Segment* segment) noexcept {
        return segment != nullptr ? segment->next : first_;
    }

    [[nodiscard]] auto& step(Cursor& cursor) noexcept {
        if (cursor.position++ == cursor.end) {
            cursor.segment = link_after(cursor.segment);
            cursor.end = end_of_segment(cursor.end);
        }
        return cursor.segment->cells;
    }

    static void reserve(Cells<Value, segment_size>& cells, const Value& value) noexcept {
        while (attempt([&] { cells.prepare(value); })) [[unlikely]] {
            sync::sleep_for(recovery_pause);
        }
    }

    /// Each look at the tail takes its cache line from the pusher. A taker that follows a fast pusher closely
    /// would slow it severalfold, so after a short run it first lets the pusher get ahead, as long as that
    /// pays.
    [[nodiscard, gnu::noinline]] bool reread_tail() noexcept {
        constexpr std::uint64_t long_run = 256;
        constexpr std::uint64_t worthwhile_gain = 20;
        const std::uint64_t head = head_.get();
        known_tail_ = tail_.get();
        if (run_ > 1 && known_tail_ - head < long_run && pauses_.due()) {
            relax_for(std::chrono::microseconds(1));
            const std::uint64_t before = std::exchange(known_tail_, tail_.get());
            pauses_.learn(known_tail_ - before >= worthwhile_gain);
        }
        run_ = known_tail_ - head;
        return run_ > 0;
    }

    [[gnu::noinline]] void grow() {
        Segment* segment = spare_.exchange(nullptr, std::memory_order_acquire);
        if (segment == nullptr) {
            segment = new Segment;
        }
        tail_segment_ = link_after(tail_segment_) = segment;
        tail_end_ = end_of_segment(tail_end_);
        for (std::size_t index = 0; index < look_ahead; ++index) {
            segment->cells.prefetch_to_put(index);
        }
    }

    [[gnu::noinline]] void enter_next_segment() noexcept {
        Segment* const used = std::exchange(head_segment_, link_after(head_segment_));
        head_end_ = end_of_segment(head_end_);
        if (used != nullptr) {
            // One spare serves a steady stream. The rest of a burst goes back to the allocator.
            used->next = nullptr;
            free_chain(spare_.exchange(used, std::memory_order_acq_rel));
        }
    }

    [[gnu::noinline]] static void free_chain(Segment* segment) noexcept {
        while (segment != nullptr) {
            const std::unique_ptr<Segment> owned(std::exchange(segment, segment->next));
        }
    }

    // Under the tail lock.
    alignas(cache_line) Segment* tail_segment_ = nullptr;
    std::uint64_t pushed_ = 0;   ///< The pusher's copy of `tail_`, whose cache line takers pull away.
    std::uint64_t tail_end_ = 0; ///< The position just past `tail_segment_`.

    alignas(cache_line) Counter tail_; ///< Publishes the values before it.
    Segment* first_ = nullptr;         ///< The first segment ever; stale once `head_segment_` is set.
    sync::Atomic<Segment*> spare_{nullptr};

    // Under the head lock.
    alignas(cache_line) BackoffLock head_lock_;
    Counter head_;
    Counter extracted_;
    std::uint64_t known_tail_ = 0;
    std::uint64_t run_ = 0; ///< How many values the last look at the tail found.
    AdaptiveBackoff pauses_;
    Segment* head_segment_ = nullptr;
    std::uint64_t head_end_ = 0; ///< The position just past `head_segment_`.
};

} // namespace queuemgr::detail
