#pragma once

#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace queuemgr::detail {

enum class Alarm : std::uint8_t {
    source,   ///< An expiry, a delay or a batch's age.
    balancer, ///< The balancer's tick.
    observer, ///< The source's tick.
    restart,  ///< A thread failed to start.
    // The rest is housekeeping, which keeps no timer thread waiting for more, and is left undone without one.
    join, ///< A worker has exited.
    bias, ///< See `BiasSwitch`.
};

/// The times at which the timekeeper has something to do. Under the pool's lock.
class Alarms {
public:
    /// Brings an alarm forward, never back.
    void ring_by(Alarm alarm, TimePoint time) noexcept {
        if (time < next()) {
            timekeeper_.stir();
        }
        due(alarm) = std::min(due(alarm), time);
    }

    [[nodiscard]] TimePoint& due(Alarm alarm) noexcept { return due_[static_cast<std::size_t>(alarm)]; }

    [[nodiscard]] TimePoint next() const noexcept { return *std::min_element(due_.begin(), due_.end()); }

    /// Clears and returns the earliest alarm, if it is due.
    [[nodiscard]] std::optional<Alarm> take_due() noexcept {
        const auto first = static_cast<Alarm>(std::min_element(due_.begin(), due_.end()) - due_.begin());
        if (!has_passed(due(first))) {
            return std::nullopt;
        }
        due(first) = never;
        return first;
    }

    void drop_housekeeping() noexcept { due(Alarm::join) = due(Alarm::bias) = never; }

    [[nodiscard]] Parker& timekeeper() noexcept { return timekeeper_; }

private:
    std::array<TimePoint, 6> due_{never, never, never, never, never, never};
    Parker timekeeper_;
};

} // namespace queuemgr::detail
