// One set of workers: carrying items, each stage's limit, and full stages.

#include "steps.hpp"

#include <queuemgr/scheduler.hpp>

#include <support/catch.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

using namespace std::chrono_literals;

namespace {

using Contextual = std::function<int(int, qm::Context<int>&)>;

} // namespace

TEST_CASE("One worker takes an item through idle stages") {
    std::vector<std::thread::id> threads;
    const Step note = [&](int number) { return threads.push_back(std::this_thread::get_id()), number; };
    Numbers pipeline({.ordered = GENERATE(false, true)}, qm::stage(note), qm::stage(note, {.max_threads = 1}),
                     qm::stage(note));
    pipeline.send(1);
    pipeline.wait();
    CHECK(threads == std::vector(3, threads.at(0)));
}

TEST_CASE("A worker that blocks in a later stage leaves the earlier one to another") {
    Gate gate;
    std::atomic<int> passed_first = 0;
    const qm::Scheduler one({.max_threads = 1});
    Numbers pipeline(qm::stage(Step([&](int number) { return ++passed_first, number; }), {.max_threads = 1}),
                     qm::stage(held_at(gate), {.max_threads = 1}), qm::Shared{one});
    const Gate::Guard guard(gate);
    pipeline.send(0);
    REQUIRE(gate.reached_by(1));
    pipeline.send_all({1, 2});
    CHECK(eventually([&] { return passed_first == 3; }));
    CHECK(pipeline.stats()[1].busy == 1);
    gate.open();
    CHECK(values_of(pipeline.collect()) == numbers(0, 3));
}

TEST_CASE("A stage keeps to its max_threads, and its running items have different indexes") {
    const std::size_t limit = GENERATE(1U, 2U, 3U);
    std::array<std::atomic<bool>, 3> in_use{};
    std::atomic<int> faults = 0;
    const Contextual check = [&](int number, qm::Context<int>& context) {
        std::atomic<bool>& own = in_use.at(context.worker_index());
        faults += own.exchange(true) || context.worker_index() >= limit ? 1 : 0;
        std::this_thread::yield();
        own = false;
        return number;
    };
    const qm::Scheduler workers({.max_threads = 6});
    Numbers pipeline(qm::stage(plus(0)), qm::stage(check), qm::stage(plus(0)), qm::Shared{workers});
    pipeline.resize(1, {.max_threads = limit});
    pipeline.send_all(numbers(0, 2000));
    CHECK(sorted(values_of(pipeline.collect())) == numbers(0, 2000));
    CHECK(faults == 0);
}

TEST_CASE("A stage that blocks gets all its threads") {
    Gate gate;
    const Step meets = [&](int number) { return gate.meet(24) ? number : -1; };
    const bool resized = GENERATE(false, true);
    Numbers pipeline(qm::stage(plus(0), {.max_threads = 1}),
                     qm::stage(meets, {.max_threads = resized ? 1 : 24, .capacity = 1}));
    pipeline.resize(1, {.max_threads = 24});
    pipeline.send_all(numbers(0, 24));
    CHECK(sorted(values_of(pipeline.collect())) == numbers(0, 24));
}

TEST_CASE("A stage whose next is full holds no thread") {
    Gate gate;
    const qm::Scheduler workers;
    const qm::Options tight{.max_threads = 1, .capacity = 2};
    Numbers pipeline(qm::stage(plus(0), tight), qm::stage(plus(0), tight), qm::stage(held_at(gate), tight),
                     qm::Shared{workers});
    const Gate::Guard guard(gate);
    int sent = 0;
    while (sent < 100 && pipeline.send_for(sent, 50ms) == qm::SendStatus::accepted) {
        ++sent;
    }
    CHECK(sent <= 9);
    CHECK(eventually([&] { return gate.arrived() == 1 && workers.stats().busy == 1; }));
    CHECK(pipeline.stats()[2].pending <= 2);
    gate.open();
    CHECK(values_of(pipeline.collect()) == numbers(0, sent));
}

TEST_CASE("Items that wait behind a stuck one are bounded, however many a stage makes of one") {
    Gate gate;
    std::atomic<int> made = 0;
    const Spread hundred = [&](int number) { return made += 100, numbers(100 * number, 100 * number + 100); };
    const Step first_sticks = [&](int number) { return number == 0 ? gate.pass() : void(), number; };
    qm::Pipeline<int> pipeline({.ordered = true}, qm::flat_stage(hundred, {.max_threads = 1}),
                               qm::stage(first_sticks, {.max_threads = 2, .capacity = 8}),
                               qm::stage(End([](int /*number*/) {})));
    const Gate::Guard guard(gate);
    pipeline.send_all(numbers(0, 100));
    REQUIRE(gate.reached_by(1));
    give_it_time();
    CHECK(made <= 200);
}
