#pragma once

#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/histogram.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace queuemgr::detail {

/// A histogram that one thread at a time writes, and any may read.
class LiveHistogram {
public:
    void record(std::chrono::nanoseconds time) noexcept {
        buckets_[Histogram::bucket_of(time)].add();
        // Floating point, since a long backlog adds centuries of waiting within days.
        nanoseconds_.store(nanoseconds_.load(std::memory_order_relaxed) + static_cast<double>(time.count()),
                           std::memory_order_relaxed);
    }

    void add_to(Histogram& total) const noexcept {
        for (std::size_t bucket = 0; bucket < Histogram::bucket_count; ++bucket) {
            total.buckets[bucket] += buckets_[bucket].get();
        }
        total.sum += std::chrono::duration<double, std::nano>(nanoseconds_.load(std::memory_order_relaxed));
    }

private:
    sync::Atomic<double> nanoseconds_{0};
    std::array<Counter, Histogram::bucket_count> buckets_;
};

/// What `Metrics` keeps for one worker. Times are ticks.
struct alignas(cache_line) WorkerTimings {
    /// When its present run began, or 0. A run is an item with those that it helps with, or a batch.
    Counter running_since;
    std::size_t items_in_hand = 0; ///< Used by the worker alone.
    LiveHistogram wait;
    LiveHistogram run;

    /// Whether the caller is the first to find the run that began at `since` slow. The worker and the
    /// timer both look.
    [[nodiscard]] bool claim_report(std::uint64_t since) noexcept {
        std::uint64_t reported = last_reported.load(std::memory_order_relaxed);
        while (reported < since) {
            if (last_reported.compare_exchange_strong(reported, since, std::memory_order_relaxed)) {
                return true;
            }
        }
        return false;
    }

    sync::Atomic<std::uint64_t> last_reported{0};
};

} // namespace queuemgr::detail
