#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/container/segmented_queue.hpp>

#include <optional>

namespace queuemgr {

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
