#include "steps.hpp"

#include <support/catch.hpp>

#include <atomic>
#include <chrono>
#include <thread>

using namespace std::chrono_literals;

namespace {

const Step parity = [](int number) { return number % 2; }; // NOLINT(cert-err58-cpp)

/// Lets later numbers overtake.
Step uneven(int amount) {
    return [amount](int number) {
        return number % 16 < 2 ? std::this_thread::sleep_for(200us) : void(), number + amount;
    };
}

End into(std::vector<int>& written) {
    return [&written](int number) { written.push_back(number); };
}

std::vector<int> every_second(int first, int last) {
    std::vector<int> some = numbers(first, last);
    std::erase_if(some, [first](int number) { return (number - first) % 2 != 0; });
    return some;
}

} // namespace

TEST_CASE("route gives each sink its items in order") {
    std::vector<int> even;
    std::vector<int> odd;
    qm::Pipeline<int> pipeline(
        {.ordered = true, .stop_on_failure = GENERATE(false, true)}, qm::stage(uneven(0)),
        qm::route(parity, qm::stage(into(even)),
                  qm::branch(qm::stage(uneven(0)), qm::stage(into(odd), {.name = "odd"}))));
    pipeline.send_all(numbers(0, 300));
    pipeline.wait();
    CHECK(even == every_second(0, 300));
    CHECK(odd == every_second(1, 300));
    const std::vector<qm::StageStats> figures = pipeline.stats();
    REQUIRE(figures.size() == 5);
    CHECK(figures[1].done == 300);
    CHECK(figures[4].name == "odd");
    CHECK(figures[4].done == 150);
}

TEST_CASE("Branches merge in order, however they are nested") {
    std::vector<int> seen;
    std::vector<int> copied;
    const Step note = [&](int number) { return seen.push_back(number), number; };
    Numbers pipeline(
        {.ordered = true, .stop_on_failure = GENERATE(false, true)},
        qm::broadcast(qm::branch(), qm::stage(into(copied)),
                      qm::route(parity, qm::stage(uneven(1000)),
                                qm::branch(qm::stage(uneven(0)), qm::stage(plus(2000), {.max_threads = 1})))),
        qm::stage(note, {.max_threads = 1}));
    std::vector<int> expected;
    for (const int number : numbers(0, 200)) {
        expected.insert(expected.end(), {number, number + 1000 + 1000 * parity(number)});
    }
    const std::vector<int> input = numbers(0, 200);
    CHECK((GENERATE(false, true) ? values_of(pipeline.map(input))
                                 : (pipeline.send_all(input), values_of(pipeline.collect()))) == expected);
    pipeline.wait();
    CHECK(seen == expected);
    CHECK(copied == input);
}

TEST_CASE("An item fails at a route that has no branch for it, or in its branch") {
    Numbers pipeline({.ordered = true}, qm::route(plus(0), qm::stage(plus(10)), qm::stage(failing_at(1))));
    pipeline.send_all({2, -1, 1, 0});
    std::vector<Numbers::Result> results;
    for (auto& result : pipeline.collect()) {
        results.push_back(std::move(result));
    }
    REQUIRE(results.size() == 4);
    CHECK_THROWS_WITH(results[0].value(), "queuemgr: there is no branch 2 among 2");
    CHECK_THROWS_AS(results[1].value(), std::out_of_range);
    CHECK(results[1].item().get<int>() == -1);
    CHECK(results[2].item().stage_index() == 2);
    CHECK(results[3].value() == 10);
}

TEST_CASE("A stuck branch holds back the sender, and a discard returns what all branches hold") {
    Gate gate;
    const qm::Options tight{.max_threads = 1, .capacity = 2};
    Numbers pipeline({.ordered = true, .stop_on_failure = GENERATE(false, true)},
                     qm::route(Step([](int number) { return number > 0; }), tight,
                               qm::stage(held_at(gate), tight), qm::stage(plus(0), tight)),
                     qm::stage(plus(0), tight));
    const Gate::Guard guard(gate);
    int sent = 0;
    while (sent < 100 && pipeline.send_for(sent, 50ms) == qm::SendStatus::accepted) {
        ++sent;
    }
    CHECK(sent <= 16);
    gate.open();
    const std::size_t returned = pipeline.shutdown(qm::Shutdown::discard).size();
    CHECK(returned + values_of(pipeline.collect()).size() == static_cast<std::size_t>(sent));
}

TEST_CASE("Of failures in two branches, the first in order stops the pipeline") {
    Gate gate;
    std::vector<int> written;
    const Step fails_late = [&](int number) {
        number == 4 ? gate.pass() : void();
        return number == 4 ? throw std::runtime_error("four") : number;
    };
    qm::Pipeline<int> pipeline({.ordered = true, .stop_on_failure = true},
                               qm::route(parity, qm::stage(fails_late), qm::stage(failing_at(7))),
                               qm::stage(into(written)));
    const Gate::Guard guard(gate);
    pipeline.pause();
    pipeline.send_all(numbers(0, 20));
    pipeline.resume();
    REQUIRE(eventually([&] { return pipeline.stats()[2].failed == 1; }));
    gate.open();
    CHECK_THROWS_WITH(pipeline.wait(), "four");
    CHECK(written == numbers(0, 4));
}

TEST_CASE("A sink that fails stops the pipeline, and the other completes what came before") {
    std::vector<int> even;
    std::vector<int> odd;
    qm::Pipeline<int> pipeline(
        {.ordered = true, .stop_on_failure = true},
        qm::route(parity, qm::branch(qm::stage(uneven(0)), qm::stage(into(even))),
                  qm::stage(End([&](int number) { odd.push_back(failing_at(101)(number)); }))));
    CHECK_THROWS_WITH(pipeline.send_all(numbers(0, 100'000)), "bad number");
    CHECK(odd == every_second(1, 101));
    REQUIRE(even.size() > 50);
    CHECK(even == every_second(0, 2 * static_cast<int>(even.size())));
}
