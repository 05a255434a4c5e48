#pragma once

#include <queuemgr/detail/sync/stop_watcher.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// What few items have. It is packed into three words, one of which tells whether there is anything at all,
/// since each entry in a plain container carries it. Destroy it unlocked: that waits for a stop callback.
class ItemOptions {
public:
    /// The alignment that leaves the flags free in the address of a reservation.
    static constexpr std::size_t reservation_alignment = 16;

    explicit operator bool() const noexcept { return bits_ != 0; }

    [[nodiscard]] TimePoint deadline() const noexcept { return deadline_; }
    void set_deadline(TimePoint time) noexcept {
        deadline_ = time;
        bits_ |= present;
    }

    [[nodiscard]] bool stop_requested() const noexcept { return stop_ && stop_->token.stop_requested(); }
    /// Null if it has none.
    [[nodiscard]] const std::stop_token* stop_token() const noexcept {
        return stop_ ? &stop_->token : nullptr;
    }
    void watch(StopWatch::Reference stop) noexcept {
        stop_ = std::move(stop);
        bits_ |= present;
    }

    [[nodiscard]] bool dropped() const noexcept { return (bits_ & is_dropped) != 0; }
    void drop() noexcept { bits_ |= is_dropped; }

    /// An exempt item does not wait for room, pushes out no other, and is never pushed out itself.
    [[nodiscard]] bool exempt() const noexcept { return (bits_ & is_exempt) != 0; }
    void make_exempt() noexcept { bits_ |= is_exempt; }

    /// Where its result goes in a `ReorderBuffer`, or null. That is a `map`'s if `mapped`, and else an
    /// ordered queue's own.
    [[nodiscard]] void* reservation() const noexcept {
        return reinterpret_cast<void*>(bits_ & ~flags); // NOLINT(performance-no-int-to-ptr): it was a pointer
    }
    [[nodiscard]] bool mapped() const noexcept { return (bits_ & is_mapped) != 0; }
    void reserve(void* reservation, bool for_map) noexcept {
        bits_ |= reinterpret_cast<std::uintptr_t>(reservation) | (for_map ? is_mapped : 0);
    }

    /// Why the item must not be processed, if there is a reason. `time` is called only if there is a
    /// deadline.
    template <class Time>
    [[nodiscard]] std::optional<Outcome> reason_to_refuse(Time time) const noexcept {
        if (stop_requested()) {
            return Outcome::cancelled;
        }
        if (dropped()) {
            return Outcome::dropped;
        }
        return deadline_ != never && deadline_ <= time() ? std::optional(Outcome::expired) : std::nullopt;
    }

private:
    static constexpr std::uintptr_t present = 1;
    static constexpr std::uintptr_t is_dropped = 2;
    static constexpr std::uintptr_t is_mapped = 4;
    static constexpr std::uintptr_t is_exempt = 8;
    static constexpr std::uintptr_t flags = reservation_alignment - 1;

    std::uintptr_t bits_ = 0;   ///< The flags, and the reservation.
    StopWatch::Reference stop_; ///< Between the two, or Clang would move them in one load, which stalls.
    TimePoint deadline_ = never;
};

} // namespace queuemgr::detail
