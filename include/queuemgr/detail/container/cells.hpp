#pragma once

// How a segment of a `SegmentedQueue` stores its values.

#include <queuemgr/detail/platform/prefetch.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <array>
#include <atomic>
#include <cstddef>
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

    [[nodiscard]] Value take(std::size_t index) noexcept {
        Value value(std::move(*address(index)));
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

/// The same for entries, whose terms go to a side array that exists only once one of them has had any.
template <class E, std::size_t Size>
class SplitCells {
public:
    SplitCells() = default;
    SplitCells(const SplitCells&) = delete;
    SplitCells& operator=(const SplitCells&) = delete;
    ~SplitCells() { const std::unique_ptr<Side> owned(side()); }

    [[gnu::always_inline]] void put(std::size_t index, E&& entry) noexcept {
        bodies_.put(index, std::move(entry.body));
        if (entry.terms) {
            (*side())[index] = std::move(entry.terms);
        }
    }

    [[nodiscard, gnu::always_inline]] E take(std::size_t index) noexcept {
        E entry{bodies_.take(index), {}};
        if (Side* const terms = side()) [[unlikely]] {
            if ((*terms)[index]) {
                entry.terms = std::exchange((*terms)[index], {});
            }
        }
        return entry;
    }

    [[gnu::always_inline]] void prefetch_to_put(std::size_t index) const noexcept {
        bodies_.prefetch_to_put(index);
        prefetch_terms(index);
    }

    [[gnu::always_inline]] void prefetch_to_take(std::size_t index) const noexcept {
        bodies_.prefetch_to_take(index);
        prefetch_terms(index);
    }

    void prepare(const E& entry) {
        if (entry.terms && side() == nullptr) [[unlikely]] {
            side_.store(std::make_unique<Side>().release(), std::memory_order_release);
        }
    }

private:
    using Side = std::array<decltype(E::terms), Size>;

    [[nodiscard]] Side* side() const noexcept { return side_.load(std::memory_order_acquire); }

    /// Taking terms clears them, so both ends write.
    [[gnu::always_inline]] void prefetch_terms(std::size_t index) const noexcept {
        if (const Side* const terms = side()) [[unlikely]] {
            platform::prefetch_to_write(&(*terms)[index]);
        }
    }

    sync::Atomic<Side*> side_{nullptr}; ///< Set by a push while earlier cells are being taken.
    alignas(64) alignas(typename E::Body) PlainCells<typename E::Body, Size> bodies_;
};

} // namespace queuemgr::detail
