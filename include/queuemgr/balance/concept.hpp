#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

namespace queuemgr {

/// Mostly running totals since the pool was made, for a balancer that has a `period()`.
struct Sample {
    std::chrono::nanoseconds time{};     ///< A steady clock.
    std::uint64_t completed = 0;         ///< Items processed, with or without error; not those handed back.
    std::chrono::nanoseconds cpu_time{}; ///< Of all workers; zero if the thread policy cannot tell.
    /// Not a total: the share of the workers, from 0 to 1, that now run or wait for a CPU. It is taken from
    /// up to 16 of them, and is zero where the system does not tell.
    double runnable = 0;
};

/// What a balancer decides on.
struct Load {
    std::size_t pending = 0;     ///< Items that a worker could take now.
    std::size_t threads = 0;     ///< Workers; never zero.
    std::size_t busy = 0;        ///< Workers that are not idle.
    std::size_t min_threads = 0; ///< The pool's lower limit.
    std::size_t max_threads = std::numeric_limits<std::size_t>::max(); ///< The pool's upper limit.
    std::optional<Sample> sample = std::nullopt;                       ///< Present on ticks only.
};

/// The answer of a balancer's `threshold` when no backlog would change its mind.
inline constexpr std::size_t no_threshold = std::numeric_limits<std::size_t>::max();

/// Sizes the pool: `load_balance(load)` returns how many workers to add, or if negative to retire.
///
/// It is asked when items wait and no worker is idle, and when a worker runs dry. It runs locked, one call at
/// a time, so it must be quick and must not call the queue. The pool keeps to its limits whatever the answer,
/// and keeps one worker while items wait. Optional hooks:
///
/// - `std::size_t threshold(const Load&)`: after it has declined to grow, the backlog at which to ask again.
///   Without it, each send asks.
/// - `std::chrono::nanoseconds period()`: also ask this often while any worker is busy, with a `Sample`.
/// - `std::size_t default_max_threads()`: replaces the number of CPUs as the default of `max_threads`.
/// - `std::size_t min_threads(std::size_t max_threads)`: raises the pool's minimum.
template <class Policy>
concept LoadBalancePolicy = requires(Policy policy, const Load& load) {
    { policy.load_balance(load) } -> std::convertible_to<int>;
};

} // namespace queuemgr
