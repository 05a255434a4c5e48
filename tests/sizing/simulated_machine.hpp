#pragma once

#include <queuemgr/detail/sizing/size_law.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <random>
#include <vector>

namespace simulation {

namespace detail = queuemgr::detail;

inline constexpr double never = std::numeric_limits<double>::infinity();

/// What each item of an endless backlog does: compute, then sleep. Times are in seconds.
struct Work {
    const char* name = "";
    double cpu = 0;
    double sleep = 0;
    std::size_t slots = SIZE_MAX; ///< How many items may sleep at once; the others wait their turn.
    std::size_t rivals = 0;       ///< Busy threads of another process.
    double spread = 0.2;          ///< Times vary evenly by this fraction, either way.
};

/// An event-driven model of pools whose threads share the CPUs fairly.
class Machine {
public:
    static constexpr std::size_t max_threads = 256;

    struct Pool {
        Work work;
        std::optional<detail::SizeLaw> law; ///< Empty for a pool of fixed size.
        std::size_t process = 0;
        std::size_t target = 0;
        std::size_t threads = 0;
        std::size_t computing = 0;
        std::size_t sleeping = 0;
        std::size_t blocked = 0; ///< Waiting for a slot.
        std::uint64_t completed = 0;
        double cpu_time = 0;
        double next_tick = never;
    };

    explicit Machine(std::size_t cpus, unsigned seed = 1) : cpus_(cpus), random_(seed), sampling_(seed) {}

    Pool& add_fixed(const Work& work, std::size_t threads) {
        Pool& pool = pools_.emplace_back();
        pool.work = work;
        pool.target = threads;
        staff(pool);
        return pool;
    }

    Pool& add_adaptive(const Work& work, std::size_t process = 0) {
        Pool& pool = add_fixed(work, 1);
        pool.process = process;
        pool.law.emplace(cpus_);
        pool.next_tick = now_;
        return pool;
    }

    void run_for(double seconds) {
        const double end = now_ + seconds;
        while (now_ < end) {
            step(end);
        }
    }

    /// The items per second that `pool` completes in the next `seconds`.
    double rate_over(const Pool& pool, double seconds) {
        const std::uint64_t before = pool.completed;
        run_for(seconds);
        return static_cast<double>(pool.completed - before) / seconds;
    }

    /// Stops every thread for a while, as a busy host does to its guest.
    void freeze_for(double seconds) { frozen_ += seconds; }

    /// Acts as a system that does not tell runnable threads from blocked ones.
    void hide_thread_states() { tells_runnable_ = false; }

private:
    using Agenda = std::multimap<double, Pool*>;

    static double first(const Agenda& agenda) { return agenda.empty() ? never : agenda.begin()->first; }

    static Pool& take_first(Agenda& agenda) { return *agenda.extract(agenda.begin()).mapped(); }

    void step(double end) {
        const std::size_t runnable = computing_.size() + pools_.front().work.rivals;
        const double speed = static_cast<double>(cpus_) / static_cast<double>(std::max(runnable, cpus_));
        const double computed = now_ + std::max(first(computing_) - progress_, 0.0) / speed;
        Pool& ticking = *std::ranges::min_element(pools_, {}, &Pool::next_tick);
        const double next = std::min({end, computed, first(sleeping_), ticking.next_tick});

        progress_ += (next - now_) * speed;
        for (Pool& pool : pools_) {
            pool.cpu_time += (next - now_) * speed * static_cast<double>(pool.computing);
        }
        now_ = next;
        if (next == computed) {
            Pool& pool = take_first(computing_);
            --pool.computing;
            ++pool.blocked;
            admit(pool);
        } else if (next == first(sleeping_)) {
            Pool& pool = take_first(sleeping_);
            --pool.sleeping;
            --pool.threads;
            ++pool.completed;
            admit(pool);
            staff(pool);
        } else if (next == ticking.next_tick && ticking.law) {
            tick(ticking, *ticking.law);
        }
    }

    void tick(Pool& pool, detail::SizeLaw& law) {
        double process_cpu = 0;
        for (const Pool& other : pools_) {
            process_cpu += other.process == pool.process ? other.cpu_time : 0;
        }
        law.tick({.threads = pool.threads,
                  .backlog = true,
                  .max_threads = max_threads,
                  .runnable = sample_runnable(pool)},
                 {detail::Seconds(now_ + frozen_), pool.completed, detail::Seconds(pool.cpu_time),
                  detail::Seconds(process_cpu)});
        pool.target = law.target();
        pool.next_tick = now_ + vary(law.period().count() * 1.03, 0.03);
        staff(pool);
    }

    /// Looks at up to 16 workers, as the scheduler does.
    double sample_runnable(const Pool& pool) {
        const std::size_t looks = tells_runnable_ ? std::min<std::size_t>(pool.threads, 16) : 0;
        std::size_t found = 0;
        for (std::size_t look = 0; look < looks; ++look) {
            found += sampling_() % (pool.threads - look) < pool.computing - found ? 1U : 0U;
        }
        return looks > 0 ? static_cast<double>(found) / static_cast<double>(looks) : 0;
    }

    /// Starts items until the pool has its size. A worker above that retires when its item ends.
    void staff(Pool& pool) {
        for (; pool.threads < pool.target; ++pool.threads) {
            ++pool.computing;
            computing_.emplace(progress_ + vary(pool.work.cpu, pool.work.spread), &pool);
        }
    }

    void admit(Pool& pool) {
        for (; pool.blocked > 0 && pool.sleeping < pool.work.slots; --pool.blocked) {
            ++pool.sleeping;
            sleeping_.emplace(now_ + vary(pool.work.sleep, pool.work.spread), &pool);
        }
    }

    // The standard distributions differ between libraries, and these runs should not.
    double vary(double value, double spread) {
        return value * (1 + spread * (2 * static_cast<double>(random_()) / std::minstd_rand::max() - 1));
    }

    std::size_t cpus_;
    std::minstd_rand random_;
    std::minstd_rand sampling_;
    bool tells_runnable_ = true;
    std::deque<Pool> pools_;
    double now_ = 0;
    double frozen_ = 0;   // What the pools' clock is ahead of `now_`.
    double progress_ = 0; // CPU time that a thread would have had, if runnable from the start.
    Agenda computing_;    // By the `progress_` at which they finish.
    Agenda sleeping_;     // By the time at which they wake.
};

} // namespace simulation
