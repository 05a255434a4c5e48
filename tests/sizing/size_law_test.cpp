#include "simulated_machine.hpp"

#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <cstddef>

namespace {

using queuemgr::detail::Seconds;
using queuemgr::detail::SizeLaw;
using simulation::Machine;
using simulation::Work;

constexpr Work computes{.name = "computes", .cpu = 1e-3};
constexpr Work naps{.name = "sleeps 1 ms", .cpu = 5e-5, .sleep = 1e-3};
constexpr Work sleeps{.name = "sleeps 20 ms", .cpu = 1e-5, .sleep = 20e-3};
constexpr Work half{.name = "half and half", .cpu = 5e-4, .sleep = 5e-4};
constexpr Work gated{.name = "8 at a time", .cpu = 1e-5, .sleep = 1e-3, .slots = 8};
constexpr Work rivalled{.name = "beside a busy process", .cpu = 1e-3, .rivals = 1};

/// The most that a fixed pool can complete in a second.
double limit(const Work& work, std::size_t cpus, std::size_t threads) {
    const auto n = static_cast<double>(threads);
    const double cpu_share = static_cast<double>(cpus) * n / (n + static_cast<double>(work.rivals));
    const double by_slots = work.sleep > 0 ? static_cast<double>(work.slots) / work.sleep : simulation::never;
    return std::min({n / (work.cpu + work.sleep), cpu_share / work.cpu, by_slots});
}

/// Checks the next `seconds` against the goal: 90% of the best throughput, with at most twice the fewest
/// threads that reach it. Items that never block are not to win CPU time from a rival by numbers.
void check_well_sized(Machine& machine, const Machine::Pool& pool, std::size_t cpus, double seconds) {
    const double goal = 0.9 * limit(pool.work, cpus, pool.work.sleep > 0 ? Machine::max_threads : cpus);
    std::size_t fewest = 1;
    while (limit(pool.work, cpus, fewest) < goal) {
        ++fewest;
    }
    CHECK(pool.threads <= 2 * fewest);
    CHECK(machine.rate_over(pool, seconds) >= goal);
    CHECK(pool.threads <= 2 * fewest);
}

std::size_t resizes_over(Machine& machine, const Machine::Pool& pool, double seconds) {
    std::size_t resizes = 0;
    for (int step = 0; step < static_cast<int>(seconds * 100); ++step) {
        const std::size_t before = pool.target;
        machine.run_for(0.01);
        resizes += pool.target != before ? 1 : 0;
    }
    return resizes;
}

std::size_t most_threads_over(Machine& machine, const Machine::Pool& pool, double seconds) {
    std::size_t most = 0;
    for (int step = 0; step < static_cast<int>(seconds * 100); ++step) {
        machine.run_for(0.01);
        most = std::max(most, pool.threads);
    }
    return most;
}

} // namespace

TEST_CASE("the simulated machine gives a fixed pool the throughput that theory does") {
    for (const Work& work : {computes, naps, sleeps, half, gated, rivalled}) {
        for (const std::size_t threads : {1U, 32U}) {
            CAPTURE(work.name, threads);
            Machine machine(2);
            const double ratio =
                machine.rate_over(machine.add_fixed(work, threads), 1) / limit(work, 2, threads);
            CHECK(ratio > 0.9);
            CHECK(ratio < 1.05);
        }
    }
}

TEST_CASE("the size law fits each load within half a second, also after any other") {
    const std::array loads{computes, naps, sleeps, half, gated, rivalled};
    for (const std::size_t cpus : {2U, 64U}) {
        for (const Work& first : loads) {
            for (const Work& second : loads) {
                CAPTURE(cpus, first.name, second.name);
                Machine machine(cpus);
                Machine::Pool& pool = machine.add_adaptive(first);
                if (&first != &second) {
                    machine.run_for(0.6);
                    pool.work = second;
                }
                machine.run_for(0.5);
                check_well_sized(machine, pool, cpus, 0.2);
            }
        }
    }
}

TEST_CASE("the size law leaves a pool alone under a steady load, even and uneven") {
    for (Work work : {computes, naps, sleeps, half, gated, rivalled}) {
        for (const double spread : {0.2, 0.9}) {
            CAPTURE(work.name, spread);
            work.spread = spread;
            Machine machine(2);
            const Machine::Pool& pool = machine.add_adaptive(work);
            machine.run_for(1);
            CHECK(resizes_over(machine, pool, 5) == 0);
        }
    }
}

TEST_CASE("the size law ignores a moment in which the whole process stood still") {
    Machine machine(2);
    const Machine::Pool& pool = machine.add_adaptive(gated);
    machine.run_for(1);
    machine.freeze_for(3);
    CHECK(resizes_over(machine, pool, 1) == 0);
}

TEST_CASE("a pool that only computes keeps to the CPU count, whoever else is busy") {
    const std::size_t cpus = GENERATE(1U, 2U, 16U);
    const double item_time = GENERATE(2e-4, 0.01, 0.2, 3600.0);
    const std::size_t rivals_per_cpu = GENERATE(0U, 1U, 8U);
    const std::size_t own_busy_threads = GENERATE(0U, 40U);
    CAPTURE(cpus, item_time, rivals_per_cpu, own_busy_threads);
    Machine machine(cpus);
    const Machine::Pool& pool = machine.add_adaptive({.cpu = item_time, .rivals = rivals_per_cpu * cpus});
    machine.add_fixed({.cpu = 3600}, own_busy_threads);
    CHECK(most_threads_over(machine, pool, item_time < 0.01 ? 1 : 70) == cpus);
}

TEST_CASE("a pool whose items stop blocking returns to the CPU count beside a busy neighbour") {
    const std::size_t cpus = GENERATE(2U, 16U);
    Work earlier = GENERATE(values({naps, sleeps, half, gated}));
    const bool same_process = GENERATE(false, true);
    CAPTURE(cpus, earlier.name, same_process);
    earlier.rivals = same_process ? 0 : cpus;
    Machine machine(cpus);
    Machine::Pool& pool = machine.add_adaptive(earlier);
    machine.add_fixed({.cpu = 3600}, same_process ? cpus : 0);
    machine.run_for(1);
    pool.work = {.cpu = 5e-3, .rivals = earlier.rivals};
    machine.run_for(4);
    CHECK(pool.threads <= cpus);
    CHECK(pool.threads > cpus / 2);
}

TEST_CASE("a pool that blocks grows beside a busy process") {
    const double sleep = GENERATE(20e-3, 3600.0);
    Machine machine(2);
    const Machine::Pool& pool = machine.add_adaptive({.cpu = 1e-5, .sleep = sleep, .rivals = 8});
    machine.run_for(0.5);
    CHECK(pool.threads == Machine::max_threads);
}

TEST_CASE("a pool that blocks a little is not taken for one that only computes") {
    constexpr Work mostly{.cpu = 7e-4, .sleep = 3e-4};
    for (unsigned seed = 1; seed <= 20; ++seed) {
        CAPTURE(seed);
        Machine machine(2, seed);
        const Machine::Pool& pool = machine.add_adaptive(mostly);
        machine.run_for(0.5);
        CHECK(machine.rate_over(pool, 0.2) > 0.9 * 2 / mostly.cpu);
    }
}

TEST_CASE("the size law fits each load where the system does not tell which threads are runnable") {
    for (const Work& work : {computes, naps, sleeps, half, gated}) {
        CAPTURE(work.name);
        Machine machine(2);
        machine.hide_thread_states();
        const Machine::Pool& pool = machine.add_adaptive(work);
        machine.run_for(0.5);
        check_well_sized(machine, pool, 2, 0.2);
    }
}

TEST_CASE("the size law fits items of a second or more") {
    const Work work =
        GENERATE(Work{.name = "computes", .cpu = 2}, Work{.name = "sleeps", .cpu = 1e-4, .sleep = 2},
                 Work{.name = "half and half", .cpu = 1, .sleep = 1, .spread = 0.5},
                 Work{.name = "8 at a time", .cpu = 1e-4, .sleep = 1, .slots = 8});
    const std::size_t cpus = GENERATE(2U, 64U);
    CAPTURE(work.name, cpus);
    Machine machine(cpus);
    const Machine::Pool& pool = machine.add_adaptive(work);
    machine.run_for(120); // 256 workers take half a minute to pass through 8 slots once.
    check_well_sized(machine, pool, cpus, 150);
}

TEST_CASE("the size law grows at once for long sleeps, and never for long computations") {
    Machine sleeping(2);
    const Machine::Pool& sleepers = sleeping.add_adaptive({.cpu = 1e-5, .sleep = 3600});
    sleeping.run_for(0.3);
    CHECK(sleepers.threads == Machine::max_threads);

    Machine computing(2);
    const Machine::Pool& workers = computing.add_adaptive({.cpu = 3600});
    computing.run_for(10);
    CHECK(workers.threads == 2);
}

TEST_CASE("two pools in one process do not outbid each other for the CPUs") {
    const std::size_t cpus = GENERATE(2U, 64U);
    const Work earlier = GENERATE(values({computes, naps, sleeps, half, gated, rivalled}));
    CAPTURE(cpus, earlier.name);
    Machine machine(cpus);
    Machine::Pool& first = machine.add_adaptive(earlier);
    machine.run_for(0.5);
    first.work = computes;
    const Machine::Pool& second = machine.add_adaptive(computes);
    machine.run_for(2);
    CHECK(first.threads + second.threads <= 3 * cpus);
}

TEST_CASE("a pool that blocks grows beside one that takes every CPU") {
    Machine machine(2);
    const Machine::Pool& busy = machine.add_adaptive(computes);
    const Machine::Pool& blocking = machine.add_adaptive(sleeps);
    machine.run_for(0.5);
    CHECK(busy.threads == 2);
    check_well_sized(machine, blocking, 2, 0.2);
}

TEST_CASE("a pool that blocks takes the CPU time that the rest of its process leaves") {
    Machine machine(4);
    machine.add_fixed(computes, 1);
    const Machine::Pool& pool = machine.add_adaptive(half);
    machine.run_for(1);
    CHECK(machine.rate_over(pool, 1) > 0.9 * 3 / half.cpu);
    CHECK(resizes_over(machine, pool, 2) == 0);
}

TEST_CASE("pools in two processes stop outbidding each other well below their limit") {
    Machine machine(2);
    const bool states_hidden = GENERATE(false, true);
    if (states_hidden) {
        machine.hide_thread_states();
    }
    const Machine::Pool& first = machine.add_adaptive(computes, 0);
    const Machine::Pool& second = machine.add_adaptive(computes, 1);
    std::size_t most = 0;
    for (int step = 0; step < 200; ++step) {
        machine.run_for(0.1);
        most = std::max({most, first.threads, second.threads});
    }
    CHECK(most <= (states_hidden ? 64U : 2U));
}

TEST_CASE("the size law keeps within the limits, and follows them when they change") {
    SizeLaw law(8);
    law.observe({.threads = 1, .backlog = true, .max_threads = 3});
    CHECK(law.target() == 3);
    law.observe({.threads = 3, .backlog = true, .max_threads = SIZE_MAX});
    CHECK(law.target() == 8);
    law.observe({.threads = 8, .backlog = true, .min_threads = 20, .max_threads = 30});
    CHECK(law.target() == 20);
}

TEST_CASE("the size law grows only under a backlog, and forgets a size that has timed out") {
    SizeLaw law(2);
    Seconds now{};
    const auto run = [&](bool backlog) {
        for (int tick = 0; tick < 100; ++tick) {
            law.tick({.threads = law.target(), .backlog = backlog, .max_threads = 100},
                     {.time = now += law.period()});
        }
    };
    run(false);
    CHECK(law.target() == 2);
    run(true);
    CHECK(law.target() == 100);
    law.observe({.threads = 1, .backlog = true, .max_threads = 100});
    CHECK(law.target() == 2);
}
