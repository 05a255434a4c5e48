#pragma once

#include <queuemgr/detail/sizing/change_detector.hpp>
#include <queuemgr/detail/sizing/scaling_curve.hpp>
#include <queuemgr/detail/sizing/throughput_meter.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// A pool at one instant.
struct PoolState {
    std::size_t threads = 0;
    bool backlog = false; ///< Items wait, and no worker is free.
    std::size_t min_threads = 0;
    std::size_t max_threads = 1;
    double runnable = 0; ///< On a tick: see `Sample::runnable`.
};

/// The control law of `Adaptive`. It reads no clock and starts no thread: its answers depend only on what it
/// has been told, so it can be tested on simulated machines.
///
/// It searches (ScalingCurve), then rests until the load changes (ChangeDetector). Both go by completions, so
/// a third rule covers a pool that completes nothing: if its workers are blocked, it doubles.
class SizeLaw {
public:
    explicit SizeLaw(std::size_t cpus) noexcept : limits_{.cpus = cpus}, target_(cpus), meter_(cpus) {}

    /// The number of threads that the pool should have while items wait.
    [[nodiscard]] std::size_t target() const noexcept { return target_; }

    /// The time until the next tick. Slow items need few.
    [[nodiscard]] Seconds period() const noexcept {
        return std::clamp(std::max(item_time_, quiet_.time) / 32,
                          resting_ ? 2 * shortest_period : shortest_period, longest_period);
    }

    /// Takes note of the pool between ticks.
    void observe(const PoolState& pool) noexcept {
        const std::size_t fewest = std::max<std::size_t>(pool.min_threads, 1);
        if (fewest != limits_.fewest || pool.max_threads != limits_.most) {
            limits_.fewest = fewest;
            limits_.most = pool.max_threads;
            start_over(static_cast<double>(std::max(target_, limits_.cpus)));
        }
        if (pool.threads < reached_) {
            // Workers timed out, so the load that needed them is gone.
            start_over(static_cast<double>(std::max(pool.threads, std::min(target_, limits_.cpus))));
            item_time_ = {};
        }
        reached_ = std::min(pool.threads, target_);
        ran_dry_ = ran_dry_ || !pool.backlog;
    }

    /// Takes note of the pool and its running totals, once every `period()`.
    void tick(const PoolState& pool, const Activity& totals) noexcept {
        observe(pool);
        const std::optional<Activity> before = std::exchange(totals_, totals);
        if (std::exchange(ran_dry_, !pool.backlog) || !before || totals.completed < before->completed) {
            meter_.interrupt();
            quiet_ = {};
            quiet_ticks_ = 0;
            return;
        }
        Activity span = totals - *before;
        span.runnable = span.time * pool.runnable;
        was_suspended_ = suspended(span);
        if (was_suspended_) {
            meter_.restart();
            return;
        }
        if (stalled(span, pool.threads) && pool.threads >= target_ && target_ < limits_.most) {
            start_over(2 * static_cast<double>(pool.threads));
            item_time_ = {};
            quiet_ = {};
            quiet_ticks_ = 0;
        }
        if (pool.threads != target_) {
            settle_from(pool.threads);
        } else if (const std::optional<Reading> reading = meter_.add(span, target_)) {
            steer(*reading, totals.time);
        }
    }

private:
    static constexpr Seconds shortest_period{0.005};
    static constexpr Seconds longest_period{0.1};
    /// A surplus of threads can arise with no sign in the readings, so no rest lasts for ever.
    static constexpr Seconds longest_rest{60};
    /// Ends a search that noise keeps going, on the side of too many threads.
    static constexpr int most_steps = 16;

    /// Whether the whole process stood still, as under a debugger, a CPU quota or a busy host.
    [[nodiscard]] bool suspended(const Activity& span) const noexcept {
        return span.time > 5 * period() && span.process_cpu < span.time / 4 && !was_suspended_;
    }

    /// Whether the workers have been blocked for longer than their items explain.
    bool stalled(const Activity& span, std::size_t threads) noexcept {
        quiet_ = span.completed == 0 ? quiet_ + span : Activity{};
        quiet_ticks_ = span.completed == 0 ? quiet_ticks_ + 1 : 0;
        // Beside a busy neighbour, workers want more CPU time than they get.
        const Seconds cpu_wanted = std::max(quiet_.pool_cpu, quiet_.runnable * static_cast<double>(threads));
        return quiet_ticks_ >= 5 && quiet_.time > 3 * item_time_ &&
               cpu_wanted < quiet_.time * static_cast<double>(limits_.cpus) * 0.6;
    }

    void steer(const Reading& reading, Seconds now) noexcept {
        item_time_ = reading.item_time();
        if (resting_) {
            if (resting_->collapsed(reading) && target_ > 32) {
                start_over(static_cast<double>(target_) / 8);
                curve_.descend_first();
                return;
            }
            if (!resting_->changed(reading) && now < rest_until_) {
                return;
            }
            start_over(static_cast<double>(target_));
        }
        if (!doubtful_ && ScalingCurve::close_call(reading)) {
            doubtful_ = reading;
            return;
        }
        // Interference only ever takes CPU time away, so the better of two readings is the truer.
        const Reading first = std::exchange(doubtful_, std::nullopt).value_or(reading);
        Reading best = first.process_share > reading.process_share ? first : reading;
        best.runnable = (first.runnable + reading.runnable) / 2; // It is sampled, so it errs either way.
        search(best, now);
    }

    void search(const Reading& reading, Seconds now) noexcept {
        curve_.add(reading);
        const std::size_t next = curve_.next_size(limits_);
        if (next == target_ || (++steps_ > most_steps && next < target_)) {
            resting_.emplace(reading);
            rest_until_ = now + std::max(longest_rest, 500 * item_time_);
        } else {
            move_to(next);
        }
    }

    void start_over(double threads) noexcept {
        curve_.clear();
        resting_.reset();
        doubtful_.reset();
        steps_ = 0;
        move_to(limits_.nearest(threads));
    }

    void move_to(std::size_t threads) noexcept {
        settle_from(std::exchange(target_, threads));
        reached_ = std::min(reached_, threads);
    }

    /// A resize shows late. New workers have yet to finish an item; the workers that remain of a larger pool
    /// finish their present items at its pace.
    void settle_from(std::size_t threads) noexcept {
        meter_.restart(threads < target_ ? item_time_ : Seconds{}, threads > target_ ? target_ : 0);
    }

    SizeLimits limits_;
    std::size_t target_;
    std::size_t reached_ = 0; // Threads last seen, up to the target.
    Seconds item_time_{};     // From the last reading; zero if unknown.

    std::optional<Activity> totals_; // At the last tick.
    bool ran_dry_ = false;           // Since the last tick.
    bool was_suspended_ = false;     // In the last tick. If every tick is late, they all have to count.
    Activity quiet_;                 // Since the last completion.
    std::size_t quiet_ticks_ = 0;

    ThroughputMeter meter_;
    ScalingCurve curve_;
    std::optional<Reading> doubtful_;       // Awaits a second reading at the same size.
    int steps_ = 0;                         // In this search.
    std::optional<ChangeDetector> resting_; // Empty during a search.
    Seconds rest_until_{};
};

} // namespace queuemgr::detail
