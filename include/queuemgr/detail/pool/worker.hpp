#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/consumption.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <cstddef>
#include <cstdint>

namespace queuemgr::detail {

/// A seat in the pool. Seats outlive the threads that use them, so anyone may read their counters unlocked.
struct alignas(cache_line) Worker {
    static constexpr std::uintptr_t unknown_stack = UINTPTR_MAX;

    explicit Worker(std::size_t number) : index(number) {}

    // Written by the seat's thread alone.
    Counter done;                ///< Items processed without error; counted before their result is seen.
    Counter threw;               ///< Attempts at an item that failed.
    Counter finished;            ///< Items of any outcome that are wholly dealt with, and destroyed.
    Counter sent;                ///< Items accepted straight into this worker's lane.
    Counter running;             ///< Items in hand: more than one while it helps.
    Counter sequence;            ///< On an ordered queue, the place of the item in hand; else 0.
    bool has_duty = false;       ///< It must arm the bell or wake another worker before it runs an item.
    std::uint64_t lone_item = 0; ///< `finished` after the first item that follows a long sleep.
    CallNotes notes;
    void* local = nullptr; ///< The source's own data for this thread.

    // For items that wait for other items, and help meanwhile. Used by the seat's thread alone.
    const void* serving = nullptr; ///< What the item in hand is a part of.
    Counter timed_out;             ///< `finished` + 1 when a wait last timed out. Others read it.
    std::uintptr_t stack_limit = unknown_stack; ///< It helps only above this address.

    alignas(cache_line) const std::size_t index;
    sync::Atomic<Worker*> next_seat{nullptr}; ///< Set once. Publishes the seat that it points to.

    // Under the pool's lock.
    bool occupied = false;
    bool stands_aside = false;
    Links<Worker> links; ///< In the list of parked workers.
    Parker waiter;
};

} // namespace queuemgr::detail
