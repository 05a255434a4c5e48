#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/container/segmented_queue.hpp>
#include <queuemgr/detail/platform/prefetch.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

namespace queuemgr {

namespace detail {

/// The cells of a `SegmentedQueue` of entries, whose options go to a side array that exists only once one of
/// them has had any.
template <class E, std::size_t Size>
class SplitCells {
public:
    SplitCells() = default;
    SplitCells(const SplitCells&) = delete;
    SplitCells& operator=(const SplitCells&) = delete;
    ~SplitCells() { const std::unique_ptr<Side> owned(side()); }

    [[gnu::always_inline]] void put(std::size_t index, E&& entry) noexcept {
        bodies_.put(index, std::move(entry.body()));
        if (entry.options()) {
            (*side())[index] = std::move(entry.options());
        }
    }

    [[nodiscard, gnu::always_inline]] E take(std::size_t index) noexcept {
        E entry = bodies_.template take<E>(index);
        if (Side* const options = side()) [[unlikely]] {
            if ((*options)[index]) {
                entry.options() = std::exchange((*options)[index], {});
            }
        }
        return entry;
    }

    [[gnu::always_inline]] void prefetch_to_put(std::size_t index) const noexcept {
        bodies_.prefetch_to_put(index);
        prefetch_options(index);
    }

    [[gnu::always_inline]] void prefetch_to_take(std::size_t index) const noexcept {
        bodies_.prefetch_to_take(index);
        prefetch_options(index);
    }

    void prepare(const E& entry) {
        if (entry.options() && side() == nullptr) [[unlikely]] {
            side_.store(std::make_unique<Side>().release(), std::memory_order_release);
        }
    }

private:
    using Side = std::array<typename E::Options, Size>;

    [[nodiscard]] Side* side() const noexcept { return side_.load(std::memory_order_acquire); }

    /// Taking options clears them, so both ends write.
    [[gnu::always_inline]] void prefetch_options(std::size_t index) const noexcept {
        if (const Side* const options = side()) [[unlikely]] {
            platform::prefetch_to_write(&(*options)[index]);
        }
    }

    sync::Atomic<Side*> side_{nullptr}; ///< Set by a push while earlier cells are being taken.
    alignas(64) alignas(typename E::Body) PlainCells<typename E::Body, Size> bodies_;
};

} // namespace detail

/// The default container, and the fastest: first in, first out, across all senders. Senders and workers use
/// separate locks, and a waiting item takes no more memory than its own size.
struct Fifo {
    /// A `SelfSynchronising` container.
    template <class E>
    class Container : public detail::SegmentedQueue<E, detail::SplitCells, sizeof(typename E::Body)> {
    public:
        /// The oldest entry, if there is one.
        [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<E>
        try_pop(const Taker& taker) noexcept {
            const auto head_lock = detail::lock_guard_with_backoff(*this);
            if (taker.paused || !this->can_pop()) [[unlikely]] {
                return std::nullopt;
            }
            return this->pop();
        }
    };
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
