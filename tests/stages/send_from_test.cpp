#include "steps.hpp"

#include <support/catch.hpp>

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <stop_token>
#include <thread>

namespace {

using Next = std::function<std::optional<int>()>;

/// Gives the numbers from 0 to below `end`. `before` is called first.
Next counting_to(int end, const std::function<void(int)>& before = [](int /*number*/) {}) {
    return
        [=, next = 0]() mutable { return before(next), next < end ? std::optional(next++) : std::nullopt; };
}

std::future<std::size_t> send_from_elsewhere(Numbers& pipeline, Next next) {
    return std::async(std::launch::async,
                      [&pipeline, next = std::move(next)]() mutable { return pipeline.send_from(next); });
}

} // namespace

TEST_CASE("send_from has the workers read the input, in order") {
    const std::thread::id caller = std::this_thread::get_id();
    int read_by_caller = 0;
    Numbers pipeline({.ordered = true, .window = GENERATE(1, 4096)},
                     qm::stage(plus(1), {.capacity = GENERATE(1, 0)}),
                     qm::stage(plus(1), {.max_threads = 1}));
    for (const int count : {0, 3000, 1}) {
        Next next = counting_to(
            count, [&](int /*number*/) { read_by_caller += std::this_thread::get_id() == caller ? 1 : 0; });
        CHECK(pipeline.send_from(next) == static_cast<std::size_t>(count));
        CHECK(values_of(pipeline.collect()) == numbers(2, count + 2));
    }
    CHECK(read_by_caller == 0);
}

TEST_CASE("send_from reads only when there is room") {
    Gate gate;
    std::atomic<int> reads = 0;
    const bool by_window = GENERATE(false, true);
    Numbers pipeline({.ordered = true, .window = by_window ? 4 : 100},
                     qm::stage(held_at(gate), {.max_threads = 1, .capacity = by_window ? 100 : 3}));
    auto sent = send_from_elsewhere(pipeline, counting_to(50, [&](int /*number*/) { ++reads; }));
    const Gate::Guard guard(gate);
    REQUIRE(eventually([&] { return reads >= 4; }));
    give_it_time();
    CHECK(reads == 4);

    SECTION("and goes on when there is") {
        gate.open();
        CHECK(sent.get() == 50);
    }
    SECTION("and a close ends its wait") {
        pipeline.close();
        std::size_t accepted = 0;
        try {
            sent.get();
        } catch (const qm::Closed& closed) {
            accepted = closed.accepted();
        }
        CHECK(accepted == 4);
    }
}

TEST_CASE("A stop request ends a send_from that waits for room") {
    Gate gate;
    std::stop_source stop;
    const bool by_window = GENERATE(false, true);
    Numbers pipeline({.ordered = true, .window = by_window ? 2 : 100},
                     qm::stage(held_at(gate), {.max_threads = 1, .capacity = by_window ? 100 : 1}));
    pipeline.send_all({0, 1});
    Next next = counting_to(50);
    auto sent = std::async(std::launch::async,
                           [&] { return pipeline.send_from(next, {.stop_token = stop.get_token()}); });
    const Gate::Guard guard(gate);
    give_it_time();
    stop.request_stop();
    REQUIRE(sent.wait_for(patience) == std::future_status::ready);
    CHECK(sent.get() == 0);
}

TEST_CASE("Another sender does not starve send_from") {
    const bool by_window = GENERATE(false, true);
    const End slow = [](int /*number*/) { std::this_thread::sleep_for(std::chrono::microseconds(200)); };
    qm::Pipeline<int> pipeline({.ordered = true, .window = by_window ? 2 : 100},
                               qm::stage(slow, {.capacity = by_window ? 100 : 2}));
    std::atomic<int> others = 0;
    const std::jthread other([&](const std::stop_token& token) {
        for (; !token.stop_requested() && others < 5000; ++others) {
            pipeline.send(0);
        }
    });
    REQUIRE(eventually([&] { return others > 5; }));
    Next next = counting_to(10);
    pipeline.send_from(next);
    CHECK(others < 5000);
}

TEST_CASE("A second send_from is waited for, and loses nothing") {
    Gate first_gate;
    Gate second_gate;
    Numbers pipeline(qm::stage(plus(0)));
    auto first = send_from_elsewhere(pipeline, counting_to(0, [&](int /*number*/) { first_gate.pass(); }));
    REQUIRE(first_gate.reached_by(1));
    auto second = send_from_elsewhere(pipeline, counting_to(5, [&](int /*number*/) { second_gate.pass(); }));
    REQUIRE(second_gate.reached_by(1));
    first_gate.open();
    CHECK(first.get() == 0);
    CHECK_FALSE(pipeline.wait_for(std::chrono::milliseconds(1)));
    pipeline.close();
    second_gate.open();
    CHECK(values_of(pipeline.results()) == std::vector{0});
    CHECK_THROWS_AS(second.get(), qm::Closed);
}

TEST_CASE("Waiting for a pipeline flushes no chunk while send_from reads") {
    Gate gate;
    std::vector<int> sizes;
    qm::Pipeline<int> pipeline(
        qm::chunks({.max_size = 10, .max_age = std::chrono::hours(1)}),
        qm::stage([&](const std::vector<int>& chunk) { sizes.push_back(static_cast<int>(chunk.size())); },
                  {.max_threads = 1}));
    Next next = counting_to(25, [&](int number) { number == 3 ? gate.pass() : void(); });
    const std::jthread sender([&] { pipeline.send_from(next); });
    REQUIRE(gate.reached_by(1));
    CHECK_FALSE(pipeline.wait_for(std::chrono::milliseconds(10)));
    gate.open();
    pipeline.wait();
    CHECK(sizes == std::vector{10, 10, 5});
}

TEST_CASE("A source that blocks holds back no result, and what it reads during a close is not lost") {
    Gate gate;
    Numbers pipeline({.ordered = true}, qm::stage(plus(0)), qm::stage(plus(0), {.max_threads = 1}));
    auto sent = send_from_elsewhere(pipeline,
                                    counting_to(50, [&](int number) { number == 3 ? gate.pass() : void(); }));
    const Gate::Guard guard(gate);
    for (int number = 0; number < 3; ++number) {
        CHECK(pipeline.receive_for(patience)->value() == number);
    }
    REQUIRE(gate.reached_by(1));
    CHECK_FALSE(pipeline.wait_for(std::chrono::milliseconds(1)));

    Next second = counting_to(2);
    CHECK(pipeline.send_from(second) == 2);
    pipeline.close();
    gate.open();
    CHECK_THROWS_AS(sent.get(), qm::Closed);
    CHECK(values_of(pipeline.results()) == std::vector{0, 1, 3});
}

TEST_CASE("What a source throws reaches the caller, and the earlier items go on") {
    Numbers pipeline({.ordered = true}, qm::stage(plus(0)));
    Next next = counting_to(50, [](int number) { failing_at(7)(number); });
    CHECK_THROWS_WITH(pipeline.send_from(next), "bad number");
    pipeline.send(7);
    CHECK(values_of(pipeline.collect()) == numbers(0, 8));
}

TEST_CASE("An endless source ends with the pipeline") {
    std::stop_source stop;
    Next endless = counting_to(1'000'000'000,
                               [&](int number) { static_cast<void>(number == 500 && stop.request_stop()); });
    std::vector<int> written;
    qm::Pipeline<int> pipeline({.ordered = true, .stop_on_failure = true}, qm::stage(failing_at(600)),
                               qm::stage(End([&](int number) { written.push_back(number); })));
    SECTION("at a failure") {
        CHECK_THROWS_WITH(pipeline.send_from(endless), "bad number");
        CHECK(written == numbers(0, 600));
    }
    SECTION("at a stop request") {
        CHECK(pipeline.send_from(endless, {.stop_token = stop.get_token()}) == 501);
    }
    SECTION("at a cancel") {
        const std::stop_callback cancel(stop.get_token(), [&] { pipeline.cancel(); });
        CHECK_THROWS_AS(pipeline.send_from(endless), qm::Closed);
    }
}

TEST_CASE("A worker cannot wait in send_from") {
    Next next = counting_to(1);
    Numbers pipeline(
        qm::stage(Step([&](int /*number*/) { return static_cast<int>(pipeline.send_from(next)); })));
    pipeline.send(0);
    CHECK_THROWS_AS(pipeline.receive()->value(), qm::Deadlock);
}
