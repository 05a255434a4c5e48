#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/container/stealing_container.hpp>

namespace queuemgr {

/// For items that send more items. Each worker sends into a lane of its own, which no other core touches
/// while it has work; other senders share a `Fifo`. A worker that runs dry steals.
///
/// It gives up order: a worker takes its own newest item first, and a thief takes the oldest. Items from
/// outside still start in the order of their sending. No item starves.
struct WorkStealing {
    /// A `SelfSynchronising` container with lanes.
    template <class E>
    using Container = detail::StealingContainer<E, Fifo::Container<E>>;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
