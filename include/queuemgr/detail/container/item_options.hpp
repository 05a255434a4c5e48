#pragma once

#include <queuemgr/detail/sync/stop_watcher.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <cstdint>
#include <utility>

namespace queuemgr::detail {

/// What few items have. It is packed into three words, one of which tells whether there is anything at all,
/// since each entry in a plain container carries it. Destroy it unlocked: that waits for a stop callback.
class ItemOptions {
public:
    /// The alignment that leaves the flags free in the address of a place.
    static constexpr std::uint64_t place_alignment = 16;

    explicit operator bool() const noexcept { return ticket_ != 0; }

    [[nodiscard]] TimePoint deadline() const noexcept { return deadline_; }

    void set_deadline(TimePoint time) noexcept {
        deadline_ = time;
        ticket_ |= present;
    }

    [[nodiscard]] bool stop_requested() const noexcept { return stop_ && stop_->token.stop_requested(); }

    void watch(StopWatcher::Hold stop) noexcept {
        stop_ = std::move(stop);
        ticket_ |= present;
    }

    [[nodiscard]] bool dropped() const noexcept { return (ticket_ & is_dropped) != 0; }

    void drop() noexcept { ticket_ |= is_dropped; }

    /// An exempt item does not wait for room, pushes out no other, and is never pushed out itself.
    [[nodiscard]] bool exempt() const noexcept { return (ticket_ & is_exempt) != 0; }
    void make_exempt() noexcept { ticket_ |= is_exempt; }

    /// Where a `map` expects the result, or null. An item has a place or a sequence number, never both.
    [[nodiscard]] void* place() const noexcept {
        const auto address = static_cast<std::uintptr_t>((ticket_ & is_place) != 0 ? ticket_ & ~flags : 0);
        return reinterpret_cast<void*>(address); // NOLINT(performance-no-int-to-ptr): it was a pointer
    }

    void set_place(void* target) noexcept { ticket_ |= reinterpret_cast<std::uintptr_t>(target) | is_place; }

    /// From 1 on an ordered queue; else 0.
    [[nodiscard]] std::uint64_t sequence() const noexcept {
        return (ticket_ & is_place) != 0 ? 0 : ticket_ / place_alignment;
    }

    void set_sequence(std::uint64_t number) noexcept {
        ticket_ = (ticket_ & flags) | (number * place_alignment);
    }

private:
    static constexpr std::uint64_t present = 1;
    static constexpr std::uint64_t is_dropped = 2;
    static constexpr std::uint64_t is_place = 4;
    static constexpr std::uint64_t is_exempt = 8;
    static constexpr std::uint64_t flags = place_alignment - 1;

    std::uint64_t ticket_ = 0; ///< The flags, and the place or sequence number.
    StopWatcher::Hold stop_;   ///< Between the two, or Clang would move them in one load, which stalls.
    TimePoint deadline_ = never;
};

} // namespace queuemgr::detail
