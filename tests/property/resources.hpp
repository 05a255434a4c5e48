#pragma once

// Checks of the process's threads and heap. Without glibc they check nothing.

#include "trial.hpp"

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace property {

/// The most timer threads of one queue, stage or executor.
inline constexpr int usual_timers = 2;
/// The same while callbacks block on them.
inline constexpr int most_timers = 17;

/// The most workers of an executor, with those that replace waiting ones, while none is short of stack.
constexpr int most_workers(int max_threads) {
    return max_threads == 1 ? 1 : max_threads + std::max(16, max_threads);
}

/// Measures from its construction on.
class Resources {
public:
    explicit Resources(Trial& trial);

    /// Call it in a steady state. It gives threads that have retired the time to end.
    void check_threads(int bound, std::string_view property) const;

    /// The heap has no more in it than `items` items need.
    void check_heap(int items, std::string_view property) const;

private:
    [[maybe_unused]] Trial& trial_;
    [[maybe_unused]] std::ptrdiff_t threads_ = 0;
    [[maybe_unused]] std::ptrdiff_t heap_ = 0;
};

#ifdef __GLIBC__

/// Whether all other threads sleep. No call of the library tells that a sender has begun to wait.
[[nodiscard]] bool other_threads_sleep();

#endif

} // namespace property
