#pragma once

#include <queuemgr/detail/sizing/throughput_meter.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

namespace queuemgr::detail {

/// The sizes that a pool may take, and the CPUs that it runs on.
struct SizeLimits {
    std::size_t fewest = 1;
    std::size_t most = 1;
    std::size_t cpus = 1;

    /// The permitted size nearest to `threads`.
    [[nodiscard]] std::size_t nearest(double threads) const noexcept {
        return threads >= static_cast<double>(most)
                   ? most
                   : std::max(fewest, static_cast<std::size_t>(std::round(threads)));
    }
};

/// Throughput against threads, as far as one search has measured it, and the size to try next.
///
/// The search climbs while the largest size is clearly the best, and descends while the smallest is as good
/// as any. Once a size that is too small lies below one that is enough, Little's law gives the knee between
/// them. The search ends a little above the knee: the spare threads show at once when a bottleneck lifts, so
/// a steady load needs no probing.
class ScalingCurve {
public:
    void clear() noexcept {
        size_ = 0;
        descends_first_ = false;
    }

    /// Makes this search try a smaller size before a larger one.
    void descend_first() noexcept { descends_first_ = true; }

    /// Whether a moment's interference, or the luck of a few samples, could decide if the CPUs count as full.
    [[nodiscard]] static bool close_call(const Reading& reading) noexcept {
        return reading.process_share <= full &&
               (reading.process_share > full - 0.1 || reading.runnable > 0.75);
    }

    /// Adds a reading, and forgets those that it contradicts.
    void add(const Reading& fresh) noexcept {
        const auto load_changed = [&](const Reading& old) {
            return old.threads == fresh.threads ? beats(old, fresh, 0.2) || beats(fresh, old, 0.2)
                                                : old.threads < fresh.threads && beats(old, fresh, 1);
        };
        if (size_ == readings_.size() || std::ranges::any_of(readings(), load_changed)) {
            clear();
        }
        // A larger pool that did worse may only have met a hiccup, so it gets another try.
        const auto stale = [&](const Reading& old) {
            return old.threads == fresh.threads || (old.threads > fresh.threads && beats(fresh, old, 0.15));
        };
        Reading* const first = readings_.data();
        Reading* const last = std::remove_if(first, first + size_, stale);
        *last = fresh;
        std::rotate(
            std::find_if(first, last, [&](const Reading& old) { return old.threads > fresh.threads; }), last,
            last + 1);
        size_ = static_cast<std::size_t>(last - first) + 1;
        latest_ = fresh;
    }

    /// The size to measure next. That of the latest reading means that the search is over.
    [[nodiscard]] std::size_t next_size(const SizeLimits& limits) const noexcept {
        if (shares_cpus(limits)) {
            return hand_off(limits);
        }
        const std::span<const Reading> all = readings();
        const auto suffices = [&](const Reading& reading) {
            return fills_cpus(reading, limits) ||
                   std::none_of(&reading + 1, all.data() + size_,
                                [&](const Reading& larger) { return gains(larger, reading); });
        };
        const auto enough = std::ranges::find_if(all, suffices); // The largest always does.
        const bool defer_growth = descends_first_ && size_ == 1 && enough->threads > limits.fewest;
        if (enough + 1 == all.end() && !defer_growth && may_grow(*enough, limits)) {
            return step_up(*enough, limits);
        }
        if (enough == all.begin()) {
            return step_down(*enough, limits);
        }
        return near_knee(*(enough - 1), *enough, limits);
    }

private:
    static constexpr double shortest_climb = 3; // Gains enough to stand out from the noise.
    static constexpr double longest_step = 4;
    static constexpr double full = 0.905;        // The share of the CPUs that leaves nothing worth gaining.
    static constexpr double headroom = 1.4;      // Where to rest, as a multiple of the knee.
    static constexpr double most_headroom = 1.7; // Above this a smaller size is tried.

    [[nodiscard]] std::span<const Reading> readings() const noexcept { return {readings_.data(), size_}; }

    static double threads_of(const Reading& reading) noexcept { return static_cast<double>(reading.threads); }

    /// Whether `a` is faster than `b` by `margin`, beyond their errors.
    static bool beats(const Reading& a, const Reading& b, double margin) noexcept {
        return a.rate > b.rate * (1 + margin + std::min(std::hypot(a.error, b.error) / 2, 0.25));
    }

    /// Whether `larger` is worth its threads. A pool that competes for the CPUs gains by small degrees, which
    /// a count of items is too coarse to show. CPU time shows them, provided that each item takes no more of
    /// it.
    static bool gains(const Reading& larger, const Reading& smaller) noexcept {
        if (beats(larger, smaller, 0.08)) {
            return true;
        }
        const double doublings = std::log2(threads_of(larger) / threads_of(smaller));
        const double least_gain = 1 + std::max(0.02, 0.035 * doublings);
        if (smaller.pool_share < 0.5 || larger.pool_share < smaller.pool_share * least_gain) {
            return false;
        }
        const double cost = (larger.pool_share / larger.rate) / (smaller.pool_share / smaller.rate);
        return cost < 1.02 + std::hypot(larger.error, smaller.error);
    }

    /// Whether the workers hardly ever block, so that CPU time alone limits them.
    static bool only_computes(const Reading& reading) noexcept { return reading.runnable > 0.95; }

    /// Whether more threads could only take CPU time from others, who might bid for it in turn: the workers
    /// never block, or this process has all the CPU time. A pool that blocks and has a small share is exempt.
    static bool fills_cpus(const Reading& reading, const SizeLimits& limits) noexcept {
        const double cpu_per_thread =
            reading.pool_share * static_cast<double>(limits.cpus) / threads_of(reading);
        return reading.threads >= limits.cpus &&
               (only_computes(reading) ||
                (reading.process_share > full && (reading.pool_share > 0.25 || cpu_per_thread > 0.1)));
    }

    [[nodiscard]] bool may_grow(const Reading& top, const SizeLimits& limits) const noexcept {
        return top.threads < limits.most && !fills_cpus(top, limits) && !outbids(top, limits);
    }

    /// Whether `top` is a large pool whose last step only won CPU time from another process, which may be
    /// bidding too.
    [[nodiscard]] bool outbids(const Reading& top, const SizeLimits& limits) const noexcept {
        return size_ > 1 && top.threads >= 8 * limits.cpus && top.pool_share > 0.25 && !scales(top);
    }

    /// Whether the step to `top`, the largest of several sizes, gained nearly in proportion.
    [[nodiscard]] bool scales(const Reading& top) const noexcept {
        const Reading& below = readings_[size_ - 2];
        return top.rate / below.rate - 1 > 0.6 * (threads_of(top) / threads_of(below) - 1);
    }

    /// Aims at the size that would fill the CPUs.
    [[nodiscard]] std::size_t step_up(const Reading& top, const SizeLimits& limits) const noexcept {
        if (only_computes(top)) {
            return limits.nearest(static_cast<double>(limits.cpus));
        }
        const bool bold = size_ == 1 || scales(top);
        const double to_fill = 1 / std::max(top.pool_share, 1 / longest_step);
        return limits.nearest(threads_of(top) * (bold ? std::max(to_fill, shortest_climb) : shortest_climb));
    }

    [[nodiscard]] std::size_t step_down(const Reading& bottom, const SizeLimits& limits) const noexcept {
        if (latest_.interrupted) {
            return latest_.threads; // The pool keeps up, and the idle timeout trims it.
        }
        // With no sign yet of a surplus, a step down may well cost throughput: keep it short.
        const double step = size_ == 1 && !descends_first_ ? 2 : longest_step;
        if (!fills_cpus(bottom, limits)) {
            return limits.nearest(threads_of(bottom) / step);
        }
        return at_least_cpus(threads_of(bottom) / (2 * step), limits);
    }

    /// Whether the rest of this process takes whatever CPU time the pool leaves. Throughput is then no guide.
    [[nodiscard]] bool shares_cpus(const SizeLimits& limits) const noexcept {
        return !only_computes(latest_) && fills_cpus(latest_, limits) &&
               latest_.process_share - latest_.pool_share > 0.1 &&
               std::ranges::all_of(readings(), [](const Reading& each) { return each.process_share > full; });
    }

    /// Shrinks to a third of the CPUs. So the larger of two busy pools gives way, then the other, until both
    /// are small.
    [[nodiscard]] std::size_t hand_off(const SizeLimits& limits) const noexcept {
        const double step = 2 * latest_.pool_share / (latest_.process_share - latest_.pool_share);
        return step > 1.4 ? at_least_cpus(threads_of(latest_) / std::min(step, 2 * longest_step), limits)
                          : latest_.threads;
    }

    static std::size_t at_least_cpus(double threads, const SizeLimits& limits) noexcept {
        return limits.nearest(std::max(threads, static_cast<double>(limits.cpus)));
    }

    [[nodiscard]] std::size_t near_knee(const Reading& too_few, const Reading& enough,
                                        const SizeLimits& limits) const noexcept {
        const double gain = enough.pool_share > 0.5 && too_few.pool_share > 0.1
                                ? enough.pool_share / too_few.pool_share
                                : enough.rate / too_few.rate;
        const double knee = std::clamp(threads_of(too_few) * gain, threads_of(too_few), threads_of(enough));
        const std::size_t resting = limits.nearest(std::max(knee * headroom, threads_of(too_few) + 1));
        if (threads_of(enough) > knee * most_headroom) {
            return std::min(resting, enough.threads);
        }
        if ((fills_cpus(enough, limits) && enough.threads == limits.cpus) || resting <= enough.threads) {
            return enough.threads;
        }
        const bool latest_fits =
            latest_.threads > enough.threads && threads_of(latest_) <= knee * most_headroom;
        return latest_fits ? latest_.threads : resting;
    }

    std::array<Reading, 12> readings_{}; // The first `size_`, by rising thread count.
    std::size_t size_ = 0;
    Reading latest_;
    bool descends_first_ = false;
};

} // namespace queuemgr::detail
