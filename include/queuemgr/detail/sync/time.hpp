#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <chrono>

namespace queuemgr::detail {

using Nanoseconds = std::chrono::nanoseconds;
using TimePoint = sync::Clock::time_point;

inline constexpr TimePoint never = TimePoint::max();
/// A deadline that has passed whatever the clock says.
inline constexpr TimePoint at_once = TimePoint::min();

[[nodiscard]] inline TimePoint now() noexcept { return sync::Clock::now(); }

/// `start + time`, or `never` if that is out of range. `time` is not negative.
[[nodiscard]] constexpr TimePoint later(TimePoint start, Nanoseconds time) noexcept {
    return time == Nanoseconds::max() || start >= never - time ? never : start + time;
}

/// The deadline of a wait of `time`. The two extremes do not read the clock.
[[nodiscard]] inline TimePoint deadline_in(Nanoseconds time) noexcept {
    if (time == Nanoseconds::max()) {
        return never;
    }
    return time == Nanoseconds::zero() ? at_once : later(now(), time);
}

[[nodiscard]] inline bool has_passed(TimePoint deadline) noexcept {
    return deadline != never && (deadline == at_once || deadline <= now());
}

/// How long to stand back after a failure that time may cure, such as a failed allocation.
inline constexpr Nanoseconds recovery_pause = std::chrono::milliseconds(1);

} // namespace queuemgr::detail
