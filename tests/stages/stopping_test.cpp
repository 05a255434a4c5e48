// Ending early: stop_on_failure, cancel, stop tokens; and pause.

#include "steps.hpp"

#include <queuemgr/exec/retry.hpp>

#include <support/catch.hpp>

#include <atomic>
#include <chrono>
#include <span>
#include <stop_token>
#include <string>

using namespace std::chrono_literals;

namespace {

using Contextual = std::function<int(int, qm::Context<int>&)>;

struct BadNumber : std::runtime_error {
    explicit BadNumber(int number) : std::runtime_error(std::to_string(number)) {}
};

Step failing_from(int first) {
    return [first](int number) { return number >= first ? throw BadNumber(number) : number; };
}

/// Holds each number until its stop token trips, and counts those that have seen that.
Contextual held_until_stop(std::atomic<int>& started, std::atomic<int>& stopped) {
    return [&](int number, qm::Context<int>& context) {
        const std::stop_token token = context.stop_token();
        ++started;
        stopped += eventually([&] { return token.stop_requested(); }) && context.stop_requested() ? 1 : 0;
        return number;
    };
}

template <class Results>
std::vector<qm::Outcome> outcomes_of(Results&& results) {
    std::vector<qm::Outcome> outcomes;
    for (auto& result : results) {
        outcomes.push_back(result.outcome());
    }
    return outcomes;
}

/// The text of what `action` throws.
std::string error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const std::exception& error) {
        return error.what();
    }
    return "nothing";
}

void send_for_ever(auto& pipeline) {
    for (int number = 0;; ++number) {
        pipeline.send(number);
    }
}

} // namespace

TEST_CASE("An ordered pipeline that stops on a failure writes all before it, and nothing after") {
    const int bad = GENERATE(0, 1, 5000);
    std::vector<int> written;
    int reports = 0;
    {
        // The second stage fails earlier in the order, but may do so later in time.
        qm::Pipeline<int> pipeline({.ordered = true,
                                    .on_report = [&](const qm::Report& /*report*/) { ++reports; },
                                    .stop_on_failure = true},
                                   qm::stage(failing_from(bad + 3), {.max_threads = 3}),
                                   qm::stage(failing_from(bad), {.max_threads = 3}),
                                   qm::stage(End([&](int number) { written.push_back(number); })));
        CHECK(error_of([&] { send_for_ever(pipeline); }) == std::to_string(bad));
        CHECK(error_of([&] { pipeline.wait(); }) == std::to_string(bad));
        CHECK(error_of([&] { pipeline.send_all({1, 2}); }) == std::to_string(bad));
        CHECK(pipeline.try_send(1) == qm::SendStatus::closed);
    }
    CHECK(written == numbers(0, bad));
    CHECK(reports == 0);
}

TEST_CASE("A sink that fails is given no later item") {
    std::vector<int> seen;
    qm::Pipeline<int> pipeline({.ordered = true, .stop_on_failure = true}, qm::stage(plus(0)),
                               qm::stage(End([&](int number) { seen.push_back(failing_at(700)(number)); })));
    CHECK(error_of([&] { send_for_ever(pipeline); }) == "bad number");
    CHECK(seen == numbers(0, 700));
}

TEST_CASE("After the failure that stops it, a receiver gets each item back as cancelled") {
    Gate gate;
    Numbers pipeline({.ordered = true, .stop_on_failure = true}, qm::stage(held_at(gate), {.max_threads = 2}),
                     qm::stage(failing_at(10), {.max_threads = 2}));
    pipeline.send_all(numbers(0, 100));
    gate.open();
    int number = 0;
    for (auto& result : pipeline.results()) {
        const qm::Outcome after = number == 10 ? qm::Outcome::failed : qm::Outcome::cancelled;
        CHECK(result.outcome() == (number < 10 ? qm::Outcome::done : after));
        CHECK((result.ok() ? result.value() : result.item().get<int>()) == number++);
    }
    CHECK(number == 100);
    CHECK(error_of([&] { pipeline.wait(); }) == "bad number");
}

TEST_CASE("Without order, a failure stops the running items of all stages") {
    std::atomic<int> started = 0;
    std::atomic<int> stopped = 0;
    Numbers pipeline({.stop_on_failure = true}, qm::stage(failing_at(1)),
                     qm::stage(held_until_stop(started, stopped)));
    pipeline.send(0);
    REQUIRE(eventually([&] { return started == 1; }));
    pipeline.send(1);
    CHECK(error_of([&] { pipeline.wait(); }) == "bad number");
    CHECK(stopped == 1);
    CHECK(sorted(values_of(pipeline.results())) == std::vector{-1, 0});
}

TEST_CASE("A failure that its stage handles or retries away stops nothing") {
    std::atomic<int> attempts = 0;
    const Step flaky = [&](int number) {
        return number == 5 && ++attempts == 1 ? throw BadNumber(5) : number;
    };
    Numbers pipeline({.ordered = true, .stop_on_failure = true},
                     qm::stage(failing_at(0), qm::OnError{[](qm::Failure<int>& /*failure*/) {}}),
                     qm::stage(flaky, qm::Retry{.backoff = 1ms}));
    pipeline.send_all(numbers(0, 10));
    CHECK(values_of(pipeline.collect()) == numbers(1, 10));
}

TEST_CASE("A stopping failure that nobody has seen is reported") {
    std::vector<std::string> reports;
    qm::Pipeline<int>(
        {.on_report =
             [&](const qm::Report& report) { reports.push_back(report.name + ": " + report.message); },
         .stop_on_failure = true},
        qm::stage(failing_at(0)), qm::stage(End([](int /*number*/) {})))
        .send(0);
    CHECK(reports == std::vector<std::string>{"stage 0: a failure was never collected: bad number"});
}

TEST_CASE("cancel returns at once, and each item has its outcome") {
    Gate gate;
    std::atomic<int> started = 0;
    std::atomic<int> stopped = 0;
    Numbers pipeline({.ordered = GENERATE(false, true)}, qm::stage(plus(0), {.max_threads = 1}),
                     qm::stage(Contextual([&, hold = held_until_stop(started, stopped)](
                                              int number, qm::Context<int>& context) {
                                   return held_at(gate)(hold(number, context));
                               }),
                               {.max_threads = 1, .capacity = 2}),
                     qm::stage(plus(0)));
    pipeline.send_all(numbers(1, 50));
    pipeline.send(50, {.delay = 1h});
    REQUIRE(eventually([&] { return started == 1; }));
    pipeline.pause();
    pipeline.cancel();
    CHECK_THROWS_AS(pipeline.send(51), qm::Closed);
    gate.open();
    CHECK(outcomes_of(pipeline.results()) == std::vector(50, qm::Outcome::cancelled));
    CHECK(started == 1);
    CHECK(stopped == 1);
}

TEST_CASE("cancel waits for no retry and no batch") {
    std::atomic<int> cancelled = 0;
    qm::Pipeline<int> pipeline(qm::stage(failing_at(0), qm::Retry{.backoff = 1h}),
                               qm::stage(qm::Batch{[](std::span<int> /*batch*/) {}, {.max_age = 1h}}),
                               qm::OnError{[&](qm::Failure<qm::StageItem>& failure) {
                                   cancelled += failure.outcome() == qm::Outcome::cancelled ? 1 : 0;
                               }});
    pipeline.send_all({0, 1});
    REQUIRE(eventually([&] { return pipeline.stats()[1].pending == 1 && pipeline.stats()[0].busy == 0; }));
    pipeline.cancel();
    CHECK(eventually([&] { return cancelled == 2; }));
}

TEST_CASE("A worker may cancel its pipeline, which frees a blocked sender") {
    qm::Pipeline<int> pipeline(qm::stage(End([&](int number) { number == 10 ? pipeline.cancel() : void(); }),
                                         {.max_threads = 1, .capacity = 1}));
    CHECK_THROWS_AS(send_for_ever(pipeline), qm::Closed);
    pipeline.wait();
    CHECK(pipeline.stats()[0].done == 11);
}

TEST_CASE("A send's stop token holds at every stage, and for no other item") {
    std::atomic<int> started = 0;
    std::atomic<int> stopped = 0;
    const Contextual hold = held_until_stop(started, stopped);
    Numbers pipeline(
        {.ordered = true}, qm::flat_stage(Spread([](int number) { return std::vector{number, number + 1}; })),
        qm::stage(Contextual([&](int number, qm::Context<int>& context) {
                      return number == 1 ? hold(number, context) : (context.stop_requested() ? 0 : number);
                  }),
                  {.max_threads = 1}),
        qm::stage(plus(0)));
    std::stop_source stop;
    pipeline.send(1, {.stop_token = stop.get_token()});
    pipeline.send(3);
    REQUIRE(eventually([&] { return started == 1 && pipeline.stats()[1].pending == 3; }));
    stop.request_stop();
    CHECK(values_of(pipeline.collect()) == std::vector{-1, -2, 3, 4});
    CHECK(stopped == 1);
}

TEST_CASE("A discard reaches a running item that has a token of its own") {
    std::atomic<int> started = 0;
    std::atomic<int> stopped = 0;
    const std::stop_source unused;
    Numbers pipeline(qm::stage(held_until_stop(started, stopped)));
    pipeline.send(1, {.stop_token = unused.get_token()});
    REQUIRE(eventually([&] { return started == 1; }));
    CHECK(pipeline.shutdown(qm::Shutdown::discard).empty());
    CHECK(stopped == 1);
    CHECK_FALSE(unused.stop_requested());
}

TEST_CASE("A paused pipeline starts no item at any stage") {
    Gate gate;
    Numbers pipeline(qm::stage(held_at(gate), {.max_threads = 1}), qm::stage(plus(0)));
    pipeline.send_all({1, 2});
    REQUIRE(gate.reached_by(1));
    pipeline.pause();
    gate.open();
    REQUIRE(eventually([&] { return pipeline.stats()[1].pending == 1; }));
    CHECK_FALSE(pipeline.wait_for(5ms));
    CHECK(pipeline.stats()[0].pending == 1);
    GENERATE(false, true) ? pipeline.resume() : static_cast<void>(pipeline.shutdown());
    CHECK(sorted(values_of(pipeline.collect())) == std::vector{1, 2});
}

TEST_CASE("A failure that waits for its turn has closed the pipeline already") {
    Gate gate;
    const Step step = [&](int number) { return number == 0 ? held_at(gate)(number) : failing_at(1)(number); };
    Numbers pipeline({.ordered = true, .stop_on_failure = true}, qm::stage(step, {.max_threads = 2}));
    pipeline.send_all({0, 1});
    CHECK(eventually([&] { return pipeline.stats()[0].failed == 1 && pipeline.stats()[0].busy == 1; }));
    CHECK(pipeline.try_send(2) == qm::SendStatus::closed);
    gate.open();
    CHECK(error_of([&] { pipeline.send(2); }) == "bad number");
    CHECK(error_of([&] { values_of(pipeline.map(numbers(2, 4))); }) == "bad number");
    CHECK(values_of(pipeline.results()) == std::vector{0, -1});
}

TEST_CASE("An item whose worker sits out its pause is cancelled too") {
    std::atomic<int> attempts = 0;
    Numbers pipeline({.ordered = true},
                     qm::stage(Step([&](int number) { return ++attempts, failing_at(1)(number); }),
                               {.max_threads = 1}, qm::Retry{.backoff = 1h}));
    pipeline.send(1);
    REQUIRE(eventually([&] { return attempts == 1; }));
    pipeline.cancel();
    CHECK(outcomes_of(pipeline.results()) == std::vector{qm::Outcome::cancelled});
}

TEST_CASE("A handler cannot send a cancelled item round for ever") {
    std::atomic<int> refused = 0;
    qm::Pipeline<int> pipeline(
        qm::stage(End([](int /*number*/) {})), qm::OnError{[&](qm::Failure<qm::StageItem>& failure) {
            refused += pipeline.try_send(failure.item().get<int>()) == qm::SendStatus::closed ? 1 : 0;
        }});
    pipeline.pause();
    pipeline.send(1);
    pipeline.cancel();
    CHECK(pipeline.wait_for(patience));
    CHECK(refused == 1);
}

TEST_CASE("What an item sends through its context has its stop token") {
    std::stop_source stop;
    Numbers pipeline(qm::stage(Contextual([&](int number, qm::Context<int>& context) {
        number == 3 ? static_cast<void>(stop.request_stop()) : void();
        number < 10 ? context.send(number + 1) : void();
        return number;
    })));
    pipeline.send(1, {.stop_token = stop.get_token()});
    CHECK(sorted(values_of(pipeline.collect())) == std::vector{-4, 1, 2, 3});
}
