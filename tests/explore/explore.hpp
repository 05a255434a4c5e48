#pragma once

// What a scenario uses. A scenario is a small concurrent program that runs once for each schedule. Its
// threads are fibers on one OS thread, which change places only at the library's primitives and at the calls
// below.

#include "scheduler/primitives.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>

namespace explore {

/// What the scheduler may do to a scenario.
struct Settings {
    /// When every thread is blocked, the clock jumps to the next timeout only if that is this close. A later
    /// one counts as a deadlock, so that an idle timeout cannot hide a lost wake-up.
    std::chrono::nanoseconds patience{0};
    /// How many of the library's thread starts may fail in one run.
    int failed_starts = 0;
    /// Whether the clock may jump to any timeout while threads can still run, as on a stalled machine.
    bool early_timeouts = true;
    /// For a long scenario: it may take this many times the usual steps, and gets that share of the
    /// schedules.
    std::size_t weight = 1;
    /// Whether locks are biased, from their first use, in all schedules. If not, `check` adds some in which
    /// they are.
    bool biased = false;
};

/// Explores `scenario` and fails the current test case with the first schedule that goes wrong.
void check(const Settings& settings, const std::function<void()>& scenario);
inline void check(const std::function<void()>& scenario) { check({}, scenario); }

/// Ends the run as a failure unless `holds`. Any thread of a scenario may call it.
void require(bool holds, std::string_view promise, Where where = Where::current());

/// A number below `count`. Every value is explored.
[[nodiscard]] std::size_t choose(std::size_t count);

/// Lets other threads run here, as they could in the middle of real work.
void point(Where where = Where::current());

/// Blocks until `condition` holds, which must not call the library. It orders no memory accesses.
void await(const std::function<bool()>& condition, Where where = Where::current());

/// Blocks until no other thread can run without a timeout.
void settle(Where where = Where::current());

/// Lets `time` pass on the virtual clock. Timeouts on the way fire, whatever the patience.
void sleep(std::chrono::nanoseconds time, Where where = Where::current());

/// Blocks until every other thread has ended, detached ones too.
void join_all(Where where = Where::current());

/// Makes every thread start of the library fail, or ends that.
void refuse_starts(bool refuse);

/// Makes every `process_fence` from now on fail.
void refuse_fences();

/// Threads that the library has started and that have not ended.
[[nodiscard]] int library_threads();

/// The virtual time since the run began.
[[nodiscard]] std::chrono::nanoseconds elapsed();

/// A thread of the scenario's own, whose start never fails. The destructor joins it.
class Task : public Thread {
public:
    template <std::invocable Body>
    explicit Task(Body body) : Thread(Owner::scenario, std::move(body)) {}
};

/// A gate that opens once `count` threads have arrived.
class Latch {
public:
    explicit Latch(int count = 1) : missing_(count) {}

    void arrive(Where where = Where::current()) { missing_.fetch_sub(1, std::memory_order_acq_rel, where); }

    void wait(Where where = Where::current()) const {
        await([this] { return missing_.peek() <= 0; }, where);
        static_cast<void>(missing_.load(std::memory_order_acquire, where));
    }

    void arrive_and_wait(Where where = Where::current()) {
        arrive(where);
        wait(where);
    }

private:
    Atomic<int> missing_;
};

} // namespace explore
