#pragma once

#include <queuemgr/detail/sync/adaptive_backoff.hpp>
#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

namespace queuemgr::detail {

/// Tells one worker whether it is in the way. If items are short, two workers are slower than one alone,
/// since they keep taking the same cache lines from each other. So now and then a worker stops for a moment,
/// and stays away for as long as the others are as quick without it. Only speed depends on this.
class Crowding {
public:
    /// Call it every few items, with how many all workers have run, and how many this one. Returns whether to
    /// call `back_off`.
    [[nodiscard, gnu::noinline]] bool should_look(std::uint64_t items, std::uint64_t own_items) noexcept {
        constexpr std::uint64_t least_sample = 16;
        constexpr Nanoseconds longest_item = std::chrono::microseconds(2);
        if (std::exchange(was_called_away_, false)) {
            return true;
        }
        if (since_ != never && items - items_ < least_sample) {
            return false;
        }
        const TimePoint time = now();
        const bool has_company = since_ != never && items - items_ != own_items - own_items_;
        pace_ = has_company ? (time - since_) / static_cast<Nanoseconds::rep>(items - items_) : longest_item;
        since_ = time;
        items_ = items;
        own_items_ = own_items;
        return pace_ < longest_item && looks_.due();
    }

    /// `items()` is as above. The workers share `looking`, since two that stopped at once would both see
    /// nobody.
    [[gnu::noinline]] void back_off(std::atomic<bool>& looking, FunctionRef<std::uint64_t()> items,
                                    FunctionRef<bool()> may_stay_away) noexcept {
        // Then no number of workers could be much quicker. Else it tries again after a while.
        constexpr Nanoseconds shortest_item(250);
        constexpr Nanoseconds longest_absence = std::chrono::milliseconds(2);
        if (looking.exchange(true, std::memory_order_relaxed)) {
            return;
        }
        const Safepoint safepoint;
        const Nanoseconds enough = std::max(pace_, shortest_item);
        std::uint64_t count = items();
        const auto pace_without = [&](Nanoseconds look, bool yields) {
            const TimePoint start = now();
            TimePoint time = start;
            for (; time < start + look; time = now()) {
                yields ? sync::yield() : sync::relax();
            }
            const std::uint64_t before = std::exchange(count, items());
            return count == before ? Nanoseconds::max()
                                   : (time - start) / static_cast<Nanoseconds::rep>(count - before);
        };
        Nanoseconds pace = pace_without(16 * enough, false);
        looking.store(false, std::memory_order_relaxed);
        looks_.learn(pace <= enough);
        for (const TimePoint end = now() + longest_absence;
             pace <= enough && (pace <= shortest_item || now() < end);) {
            if (!may_stay_away()) {
                was_called_away_ = true;
                break;
            }
            pace = pace_without(std::chrono::microseconds(24), true);
        }
        since_ = never;
    }

private:
    TimePoint since_ = never; ///< When the counts were taken.
    std::uint64_t items_ = 0;
    std::uint64_t own_items_ = 0;
    Nanoseconds pace_{}; ///< The time per item of all workers together.
    AdaptiveBackoff looks_;
    bool was_called_away_ = false; ///< It would have stayed away.
};

} // namespace queuemgr::detail
