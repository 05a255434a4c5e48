#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <memory>

namespace queuemgr::detail {

/// A `Slot` for each worker index, with no lock for a fork to leave held. It grows in blocks that double, so
/// no slot moves.
template <class Slot>
class WorkerTable {
public:
    WorkerTable() = default;
    WorkerTable(const WorkerTable&) = delete;
    WorkerTable& operator=(const WorkerTable&) = delete;

    ~WorkerTable() {
        for (const sync::Atomic<Slot*>& block : published_) {
            delete[] block.load(std::memory_order_relaxed);
        }
    }

    [[nodiscard]] Slot& operator[](std::size_t worker) {
        const std::size_t block = static_cast<std::size_t>(std::bit_width(worker + 1)) - 1;
        Slot* slots = published_[block].load(std::memory_order_acquire);
        if (slots == nullptr) [[unlikely]] {
            slots = allocate(block);
        }
        return slots[worker + 1 - size_of(block)];
    }

    /// Calls `visit(worker, slot)` for every slot, used or not. Workers may be writing to them.
    template <class ThreadContext>
    void for_each(ThreadContext visit) const {
        for (std::size_t block = 0; block < blocks; ++block) {
            Slot* const slots = published_[block].load(std::memory_order_acquire);
            for (std::size_t place = 0; slots != nullptr && place < size_of(block); ++place) {
                visit(size_of(block) + place - 1, slots[place]);
            }
        }
    }

private:
    static constexpr std::size_t blocks = 32;

    static constexpr std::size_t size_of(std::size_t block) noexcept { return std::size_t{1} << block; }

    [[gnu::noinline]] Slot* allocate(std::size_t block) {
        auto fresh = std::make_unique<Slot[]>(size_of(block));
        Slot* earlier = nullptr;
        return published_[block].compare_exchange_strong(earlier, fresh.get(), std::memory_order_acq_rel)
                   ? fresh.release()
                   : earlier;
    }

    /// Owns the blocks. Each exchange publishes its block's zeroed slots.
    std::array<sync::Atomic<Slot*>, blocks> published_{};
};

} // namespace queuemgr::detail
