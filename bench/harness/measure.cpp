#include "harness/measure.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>

namespace bench {

double cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (static_cast<double>(time.tv_sec) * 1e9) + static_cast<double>(time.tv_nsec);
}

double resident_bytes() {
    std::ifstream file("/proc/self/smaps_rollup");
    for (std::string word; file >> word;) {
        if (double kibibytes = 0; word == "Anonymous:" && file >> kibibytes) {
            return kibibytes * 1024;
        }
    }
    throw std::runtime_error("cannot read /proc/self/smaps_rollup");
}

double time_per_item(const Shape& shape, const std::function<void(std::uint64_t)>& burst) {
    const auto repeat = [&](std::uint64_t count, double duration) {
        const std::uint64_t bursts_per_clock_reading = std::max<std::uint64_t>(1, 32 / count);
        const double start = now();
        double elapsed = 0;
        std::uint64_t items = 0;
        while (items == 0 || elapsed < duration) {
            for (std::uint64_t i = 0; i < bursts_per_clock_reading; ++i) {
                burst(count);
                items += count;
            }
            elapsed = now() - start;
        }
        return elapsed / static_cast<double>(items);
    };
    const double budget = std::chrono::duration<double, std::nano>(shape.budget).count();
    // Each sample has a new process, in which Linux takes up to 30 ms to allow biased locks.
    constexpr double shortest_warm_up = 35e6;
    repeat((shape.count + 7) / 8, std::max(budget / 3, shortest_warm_up));
    return repeat(shape.count, budget);
}

double percentile(std::vector<double> values, double fraction) {
    std::ranges::sort(values);
    const double rank = fraction * static_cast<double>(values.size() - 1);
    const auto below = static_cast<std::size_t>(rank);
    return std::lerp(values.at(below), values.at(std::min(below + 1, values.size() - 1)),
                     rank - std::floor(rank));
}

void check_equal(std::uint64_t actual, std::uint64_t expected, const char* what) {
    if (actual != expected) {
        throw std::runtime_error(std::string(what) + " is " + std::to_string(actual) + ", not " +
                                 std::to_string(expected));
    }
}

std::uint64_t steps_for(int nanoseconds) {
    static const double step_time = [] {
        constexpr int steps = 200'000;
        double fastest = std::numeric_limits<double>::max();
        for (int attempt = 0; attempt < 50; ++attempt) {
            const double start = now();
            compute(steps);
            fastest = std::min(fastest, now() - start);
        }
        return fastest / steps;
    }();
    return static_cast<std::uint64_t>(nanoseconds / step_time);
}

void compute(std::uint64_t steps) {
    std::uint64_t state = steps;
    for (std::uint64_t i = 0; i < steps; ++i) {
        state = (state * state) + 1;
        asm volatile("" : "+r"(state));
    }
}

} // namespace bench
