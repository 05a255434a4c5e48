#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/container/entry_sequence.hpp>

#include <deque>

namespace queuemgr {

/// Last in, first out.
struct Lifo {
    /// An `EntryContainer`.
    template <class E>
    struct Container : detail::EntrySequence<std::deque<E>> {
        /// The newest entry.
        [[nodiscard]] E pop() noexcept { return this->pop_back(); }

        /// The oldest entry.
        [[nodiscard]] E evict() noexcept { return this->pop_front(); }
    };
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
