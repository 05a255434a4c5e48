#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/container/entry_sequence.hpp>
#include <queuemgr/detail/util/node_pool.hpp>

#include <deque>
#include <list>
#include <vector>

namespace queuemgr {

namespace detail {

template <class Items>
struct PooledSequence : EntrySequence<Items> {};

template <class E>
struct PooledSequence<std::list<E>> : private NodePool, EntrySequence<std::list<E, NodeAllocator<E>>> {
    PooledSequence()
        : PooledSequence::EntrySequence(std::list<E, NodeAllocator<E>>(NodeAllocator<E>(*this))) {}
};

} // namespace detail

/// First in, first out, on `std::list`, `std::deque` or `std::vector`, each with an amortised constant pop.
/// A container of your own needs `value_type`, `push_back`, `begin`, `end`, `size` and `erase` of a range,
/// and either `pop_front` or random access.
template <template <class...> class Standard = std::deque>
struct Sequence {
    /// An `EntryContainer`.
    template <class E>
    struct Container : detail::PooledSequence<Standard<E>> {
        /// The oldest entry.
        [[nodiscard]] E pop() noexcept { return this->pop_front(); }
    };
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
