// MaxWeight, on queues and stages. Each number is its own weight.

#include "steps.hpp"

#include <queuemgr/queuemgr.hpp>

#include <support/catch.hpp>

#include <atomic>
#include <chrono>
#include <span>
#include <thread>

using namespace std::chrono_literals;
using qm::SendStatus;

namespace {

using Weighed = qm::MaxWeight<Step>;
using Queue = qm::Queue<int, int, Weighed>;

Weighed at_most(int limit) { return {plus(0), limit}; }

/// Each value, and for each item that came back its negative.
std::vector<int> values_of_queue(auto& queue) {
    std::vector<int> values;
    for (auto& result : queue.collect()) {
        values.push_back(result.ok() ? result.value() : -result.item());
    }
    return values;
}

} // namespace

TEST_CASE("MaxWeight counts waiting and running items, and lets a heavier one in alone") {
    Gate gate;
    Queue queue(held_at(gate), {.max_threads = 1, .ordered = GENERATE(false, true)}, at_most(10));
    queue.send(6);
    REQUIRE(gate.reached_by(1));
    CHECK(queue.try_send(5) == SendStatus::full);
    CHECK(queue.try_send(4) == SendStatus::accepted);
    CHECK(queue.try_send(0) == SendStatus::accepted);
    CHECK(queue.send_for(1, 1ms) == SendStatus::full);
    gate.open();
    queue.send(1000);
    queue.wait();
    queue.pause();
    CHECK(queue.try_send(1000) == SendStatus::accepted);
    CHECK(queue.try_send(1) == SendStatus::full);
}

TEST_CASE("Light items do not overtake a heavy one that waits") {
    Queue queue(plus(0), {.max_threads = 1}, at_most(10));
    queue.pause();
    queue.send(5);
    const std::jthread heavy([&] { queue.send(9); });
    CHECK(eventually([&] { return queue.try_send(0) == SendStatus::full; }));
    queue.resume();
    queue.send(1);
    const std::vector<int> values = values_of_queue(queue);
    CHECK(std::vector(values.end() - 2, values.end()) == std::vector{9, 1});
}

TEST_CASE("Every outcome gives its weight back") {
    Queue queue(failing_at(1), {.capacity = 2, .overflow = qm::Overflow::drop_oldest}, at_most(10));
    queue.pause();
    queue.send_all({2, 1, 3});
    CHECK(queue.cancel_if([](int number) { return number == 3; }).size() == 1);
    queue.send(4, {.start_within = 0s});
    queue.resume();
    CHECK(sorted(values_of_queue(queue)) == std::vector{-4, -2, -1});
    CHECK(queue.try_send(10) == SendStatus::accepted);
}

TEST_CASE("An item that waits for a retry keeps its weight") {
    qm::Queue<int, int, Weighed, qm::Retry> queue(failing_at(10), at_most(10), qm::Retry{.backoff = 1h});
    queue.send(10);
    CHECK(queue.send_for(1, 5ms) == SendStatus::full);
    CHECK(queue.shutdown(qm::Shutdown::discard).size() + values_of_queue(queue).size() == 1);
}

TEST_CASE("A queue at its MaxWeight flushes its batch, and a worker's send goes over it") {
    std::atomic<int> sum = 0;
    const auto add = [&](std::span<int> batch, qm::BatchContext<int>& context) {
        for (const int number : batch) {
            sum += number;
            number == 7 ? context.send(6) : void();
        }
    };
    auto queue = qm::make_queue<int>(qm::Batch{add, {.max_age = 1h}}, at_most(10));
    queue.send_all({4, 4, 7, 8, 9});
    queue.wait();
    CHECK(sum == 38);
}

TEST_CASE("MaxWeight bounds a stage, whatever its capacity") {
    Gate gate;
    Numbers pipeline({.ordered = true}, qm::stage(plus(0), {.max_threads = 1}, at_most(100)),
                     qm::stage(held_at(gate), {.max_threads = 1}, at_most(100)));
    int sent = 0;
    while (pipeline.send_for(50, 20ms) == SendStatus::accepted && ++sent < 100) {
    }
    CHECK(sent <= 5); // One result has gone over the limit of the second stage.
    gate.open();
    pipeline.send_all(numbers(95, 105));
    CHECK(values_of(pipeline.collect()).size() == static_cast<std::size_t>(sent + 10));
}

TEST_CASE("Results that wait for their turn in a stage keep their weight") {
    Gate gate;
    Numbers pipeline(
        {.ordered = true},
        qm::stage(Step([&](int number) { return number == 11 ? held_at(gate)(number) : number; }),
                  {.max_threads = 2}, at_most(41)),
        qm::stage(plus(0), {.max_threads = 1}));
    pipeline.send_all({11, 10, 10, 10});
    CHECK(eventually([&] { return pipeline.stats()[0].done == 3; }));
    CHECK(pipeline.try_send(10) == SendStatus::full);
    gate.open();
    pipeline.send(41);
    CHECK(values_of(pipeline.collect()) == std::vector{11, 10, 10, 10, 41});
}

TEST_CASE("MaxWeight refuses what makes no sense") {
    CHECK_THROWS_AS(at_most(0), std::invalid_argument);
    CHECK_THROWS_AS(at_most(-1), std::invalid_argument);
    CHECK_THROWS_AS(Weighed(nullptr, 1), std::invalid_argument);
    CHECK_THROWS_AS(Queue(plus(0), {.overflow = qm::Overflow::drop_oldest}, at_most(1)),
                    std::invalid_argument);
    Queue queue(plus(0), at_most(10));
    CHECK_THROWS_AS(queue.send(-1), std::invalid_argument);
    CHECK(queue.try_send(10) == SendStatus::accepted);
}
