#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/platform/process_cpu_time.hpp>
#include <queuemgr/detail/platform/usable_cpus.hpp>
#include <queuemgr/detail/sizing/size_law.hpp>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstddef>

namespace queuemgr {

/// Finds the pool's size by measuring it: few threads for items that compute, many for items that block, and
/// no more than a shared resource can serve. It needs no settings.
///
/// It starts at one worker per CPU. Under a backlog it tries larger and smaller sizes, keeps the smallest
/// that gives full throughput, and then leaves the pool alone until the load changes. While every worker is
/// blocked and nothing completes, it keeps growing. A worker that waits for a CPU is not blocked, so a busy
/// neighbour does not make a pool that only computes grow.
class Adaptive {
public:
    Adaptive() : cpus_(detail::platform::usable_cpus()), law_(cpus_) {}

    /// The distance to the size that it wants.
    [[nodiscard]] int load_balance(const Load& load) noexcept {
        const detail::PoolState pool{.threads = load.threads,
                                     .backlog = load.pending > 0 && load.busy == load.threads,
                                     .min_threads = load.min_threads,
                                     .max_threads = load.max_threads,
                                     .runnable = load.sample ? load.sample->runnable : 0};
        if (load.sample) {
            law_.tick(pool, {.time = load.sample->time,
                             .completed = load.sample->completed,
                             .pool_cpu = load.sample->cpu_time,
                             .process_cpu = detail::platform::process_cpu_time()});
        } else {
            law_.observe(pool);
        }
        if (law_.target() < load.threads) {
            return -as_int(load.threads - law_.target());
        }
        return as_int(std::min(law_.target() - load.threads, load.pending));
    }

    /// At its size, only a tick changes its mind, so senders need not ask.
    [[nodiscard]] std::size_t threshold(const Load& load) const noexcept {
        return load.threads < law_.target() ? 1 : no_threshold;
    }

    /// From 5 ms while it searches to 100 ms for slow items.
    [[nodiscard]] std::chrono::nanoseconds period() const noexcept {
        return std::chrono::duration_cast<std::chrono::nanoseconds>(law_.period());
    }

    /// 256, or four per CPU if that is more.
    [[nodiscard]] std::size_t default_max_threads() const noexcept {
        return std::max<std::size_t>(256, 4 * cpus_);
    }

private:
    static int as_int(std::size_t count) noexcept {
        return static_cast<int>(std::min<std::size_t>(count, INT_MAX));
    }

    std::size_t cpus_;
    detail::SizeLaw law_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
