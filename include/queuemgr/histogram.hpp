#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <string>

namespace queuemgr {

/// A distribution of durations, from a nanosecond to some hours, in buckets at most 12.5% wide.
struct Histogram {
    /// Eight buckets for each power of two. The last also holds everything longer.
    static constexpr std::size_t bucket_count = 344;

    /// How many durations fell in each bucket.
    std::array<std::uint64_t, bucket_count> buckets{};
    /// Their total.
    std::chrono::duration<double> sum{};

    /// The bucket that holds `time`.
    [[nodiscard]] static constexpr std::size_t bucket_of(std::chrono::nanoseconds time) noexcept {
        // Less one, since a bucket includes its upper bound, as in Prometheus.
        const auto value = static_cast<std::uint64_t>(std::max<std::int64_t>(time.count(), 1) - 1);
        const auto shift = static_cast<std::size_t>(60 - std::countl_zero(value | 8U));
        return std::min(8 * shift + static_cast<std::size_t>(value >> shift), bucket_count - 1);
    }

    /// The longest duration in a bucket.
    [[nodiscard]] static constexpr std::chrono::nanoseconds upper_bound(std::size_t bucket) noexcept {
        const std::size_t shift = std::max<std::size_t>(bucket / 8, 1) - 1;
        return std::chrono::nanoseconds(static_cast<std::int64_t>(bucket - 8 * shift + 1) << shift);
    }

    /// Counts one duration.
    void record(std::chrono::nanoseconds time) noexcept {
        ++buckets[bucket_of(time)];
        sum += time;
    }

    /// How many durations were counted.
    [[nodiscard]] std::uint64_t count() const noexcept {
        return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0});
    }

    /// The duration that `percent` of those counted do not exceed, rounded up to the end of its bucket. Zero
    /// if there are none. Throws `std::invalid_argument` unless `percent` is from 0 to 100.
    [[nodiscard]] std::chrono::nanoseconds percentile(double percent) const {
        if (std::isnan(percent) || percent < 0 || percent > 100) {
            detail::raise(std::invalid_argument("queuemgr: percentile must be from 0 to 100, not " +
                                                std::to_string(percent)));
        }
        const double rank = std::max(1.0, std::ceil(percent * static_cast<double>(count()) / 100));
        std::uint64_t seen = 0;
        for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
            seen += buckets[bucket];
            if (static_cast<double>(seen) >= rank) {
                return upper_bound(bucket);
            }
        }
        return {};
    }

    /// What was counted since `earlier`, a snapshot of the same histogram.
    [[nodiscard]] Histogram operator-(const Histogram& earlier) const noexcept {
        Histogram since{.sum = sum - earlier.sum};
        for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
            since.buckets[bucket] = buckets[bucket] - earlier.buckets[bucket];
        }
        return since;
    }
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
