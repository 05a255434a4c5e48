#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace queuemgr::detail {

using Seconds = std::chrono::duration<double>;

/// What a pool did over some time. Also used for running totals, whose differences are such spans.
struct Activity {
    Seconds time{};
    std::uint64_t completed = 0;
    Seconds pool_cpu{};    ///< CPU time of the pool's workers.
    Seconds process_cpu{}; ///< CPU time of the whole process, the workers included.
    Seconds runnable{};    ///< How long the average worker ran or waited for a CPU; zero if unknown.

    friend Activity operator+(const Activity& a, const Activity& b) noexcept {
        return {a.time + b.time, a.completed + b.completed, a.pool_cpu + b.pool_cpu,
                a.process_cpu + b.process_cpu, a.runnable + b.runnable};
    }
    friend Activity operator-(const Activity& a, const Activity& b) noexcept {
        return {a.time - b.time, a.completed - b.completed, a.pool_cpu - b.pool_cpu,
                a.process_cpu - b.process_cpu, a.runnable - b.runnable};
    }
};

/// How a pool of one size performed under a backlog.
struct Reading {
    std::size_t threads = 0;
    Seconds length{};
    double rate = 0;          ///< Items per second; above zero.
    double error = 0;         ///< Likely relative error of `rate`.
    double pool_share = 0;    ///< The part of all usable CPU time that the workers took.
    double process_share = 0; ///< The same for the whole process.
    double runnable = 0; ///< The part of their time in which the workers were not blocked; zero if unknown.
    bool interrupted = false; ///< The backlog ran out meanwhile.

    /// How long an item holds its worker, by Little's law.
    [[nodiscard]] Seconds item_time() const noexcept { return Seconds(static_cast<double>(threads) / rate); }
};

/// Sums ticks into readings, each as short as the load allows.
///
/// Workers that start together finish together, so a window of fixed length would hold one wave of results or
/// two by chance. A window therefore opens on a completion and spans whole rounds of one item per worker.
class ThroughputMeter {
public:
    /// Spans several scheduler time slices.
    static constexpr Seconds shortest_window{0.029};

    explicit ThroughputMeter(std::size_t cpus) noexcept : cpus_(static_cast<double>(cpus)) {}

    /// Drops the open window. The next opens once `time` has passed and `items` have been completed.
    void restart(Seconds time = {}, std::uint64_t items = 0) noexcept {
        settling_time_ = time;
        settling_items_ = items;
        window_.reset();
        interrupted_ = false;
    }

    /// Notes a tick left out for want of a backlog. The window stays open, so that short bursts add up.
    void interrupt() noexcept { interrupted_ = true; }

    /// Adds a tick in which `threads` workers had work throughout. Returns a reading if that completes one.
    [[nodiscard]] std::optional<Reading> add(const Activity& tick, std::size_t threads) noexcept {
        if (!window_) {
            settling_time_ -= tick.time;
            settling_items_ -= std::min(settling_items_, tick.completed);
            if (settling_time_ <= Seconds{} && settling_items_ == 0 && tick.completed > 0) {
                window_.emplace();
                has_gaps_ = false;
            }
            return std::nullopt;
        }
        const Activity window = *window_ + tick;
        window_ = window;
        has_gaps_ = has_gaps_ || tick.completed == 0;
        const std::uint64_t surplus = window.completed % threads;
        if (window.time < shortest_window || surplus >= tick.completed) {
            return std::nullopt; // No round ended in this tick.
        }

        const auto items = static_cast<double>(window.completed - surplus);
        const Seconds length =
            window.time - tick.time * static_cast<double>(surplus) / static_cast<double>(tick.completed);
        const Seconds available = window.time * cpus_;
        window_.emplace();
        const double timing_error = std::exchange(has_gaps_, false) ? tick.time / length : 0;
        return Reading{.threads = threads,
                       .length = length,
                       .rate = items / length.count(),
                       .error = std::max(timing_error, 1 / std::sqrt(items)),
                       .pool_share = window.pool_cpu / available,
                       .process_share = std::max(window.pool_cpu, window.process_cpu) / available,
                       .runnable = window.runnable / window.time,
                       .interrupted = std::exchange(interrupted_, false)};
    }

private:
    double cpus_;
    Seconds settling_time_{};
    std::uint64_t settling_items_ = 0;
    std::optional<Activity> window_; // Empty while settling.
    bool interrupted_ = false;
    bool has_gaps_ = false; // Items finish in waves, which can be timed only to the nearest tick.
};

} // namespace queuemgr::detail
