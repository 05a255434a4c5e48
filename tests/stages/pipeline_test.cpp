#include "steps.hpp"

#include <support/catch.hpp>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;

namespace {

/// Turns n into n % 3 numbers.
std::vector<int> spread(int number) { return numbers(2 * number, 2 * number + number % 3); }

/// Lets other workers overtake now and then.
int dawdle(int number) {
    if (number % 7 == 0) {
        std::this_thread::yield();
    }
    return number;
}

/// What `spread`, `failing_at(10)`, `spread` and `failing_at(32)` make of the numbers below `last`.
std::vector<int> expected_of_mixed(int last) {
    std::vector<int> expected;
    for (const int number : numbers(1, last)) {
        for (const int part : spread(number)) {
            for (const int leaf : part == 10 ? std::vector{-10} : spread(part)) {
                expected.push_back(leaf == 32 ? -leaf : leaf);
            }
        }
    }
    return expected;
}

Numbers mixed(qm::PipelineOptions options, bool ordered_stage) {
    return Numbers(std::move(options), qm::stage(Step(dawdle), {.max_threads = 3}),
                   qm::flat_stage(Spread(spread), {.max_threads = 3, .capacity = 8}),
                   qm::stage(failing_at(10), {.max_threads = 2, .ordered = ordered_stage}),
                   qm::flat_stage(Spread(spread), {.max_threads = 2}), qm::stage(failing_at(32)));
}

} // namespace

TEST_CASE("one thread may send far more than the stages hold, and collect afterwards") {
    const bool ordered = GENERATE(false, true);
    Numbers pipeline({.ordered = ordered}, qm::stage(plus(1)), qm::stage(plus(10)), qm::stage(plus(100)));
    CHECK(pipeline.send_all(std::views::iota(0, 10'000)) == 10'000);
    const std::vector<int> values = values_of(pipeline.collect());
    CHECK((ordered ? values : sorted(values)) == numbers(111, 10'111));
    CHECK_FALSE(pipeline.try_receive());
    CHECK_FALSE(pipeline.receive_for(1ms));
}

TEST_CASE("a failure skips the later stages, and arrives with its stage and item") {
    Numbers pipeline(qm::stage(plus(1)), qm::stage(failing_at(3), {.name = "check"}), qm::stage(plus(10)));
    pipeline.send(2);
    Numbers::Result result = pipeline.receive().value();
    CHECK(result.outcome() == qm::Outcome::failed);
    CHECK_THROWS_WITH(result.value(), "bad number");
    CHECK(result.item().stage() == "check");
    CHECK(result.item().stage_index() == 1);
    CHECK(result.item().get<int>() == 3);
    CHECK(result.item().get_if<long>() == nullptr);
    CHECK_THROWS_WITH(result.item().get<long>(), ContainsSubstring("the item at check is not of that type"));

    pipeline.send(5);
    pipeline.wait();
    const std::vector<qm::StageStats> stats = pipeline.stats();
    REQUIRE(stats.size() == 3);
    CHECK(stats[0].name == "stage 0");
    CHECK(stats[0].done == 2);
    CHECK(stats[1].failed == 1);
    CHECK(stats[2].done == 1);
    CHECK(stats[2].ready == 1);
}

TEST_CASE("a slow stage slows the sender") {
    Gate slow;
    Numbers pipeline(qm::stage(plus(0), {.max_threads = 1}), qm::stage(held_at(slow), {.max_threads = 1}));
    // Each stage holds its capacity, and one item more in hand.
    constexpr int held = 2 * (qm::default_stage_capacity + 1);
    pipeline.send_all(std::views::iota(0, held));
    CHECK(pipeline.try_send(held) == qm::SendStatus::full);
    CHECK(pipeline.send_for(held, 1ms) == qm::SendStatus::full);
    CHECK_FALSE(pipeline.wait_for(1ms));

    pipeline.resize(1, {.capacity = 0});
    pipeline.send(held);
    CHECK_THROWS_AS(pipeline.resize(2, {}), std::out_of_range);
    slow.open();
    CHECK(values_of(pipeline.collect()) == numbers(0, held + 1));
}

TEST_CASE("order holds end to end, with filters, several outputs and failures") {
    const bool ordered_stage = GENERATE(false, true);
    const std::vector<int> expected = expected_of_mixed(1000);
    SECTION("received") {
        Numbers pipeline = mixed({.ordered = true, .window = GENERATE(1, 100)}, ordered_stage);
        pipeline.send_all(numbers(1, 1000));
        pipeline.close();
        CHECK(values_of(pipeline.results()) == expected);
    }
    SECTION("announced") {
        std::atomic<std::size_t> announced = 0;
        Numbers pipeline = mixed({.ordered = true, .on_ready = [&] { ++announced; }}, ordered_stage);
        pipeline.send_all(numbers(1, 1000));
        CHECK(values_of(pipeline.collect()) == expected);
        CHECK(announced == expected.size());
    }
    SECTION("mapped, apart from another sender's results") {
        Numbers pipeline = mixed({.ordered = GENERATE(false, true)}, ordered_stage);
        pipeline.send(2);
        CHECK(values_of(pipeline.map(numbers(1, 1000), GENERATE(1, 100))) == expected);
        CHECK(sorted(values_of(pipeline.collect())) == std::vector{8, 10, 11});
    }
}

TEST_CASE("expired and cancelled items keep their place") {
    Gate busy;
    std::stop_source stop;
    Numbers pipeline({.ordered = true}, qm::stage(held_at(busy), {.max_threads = 1}), qm::stage(plus(0)));
    pipeline.send(1);
    pipeline.send(2, {.start_within = 1ms});
    pipeline.send(3, {.stop_token = stop.get_token()});
    pipeline.send(4, {.delay = 1ms});
    stop.request_stop();
    REQUIRE(eventually([&] { return pipeline.stats()[0].expired + pipeline.stats()[0].cancelled == 2; }));
    CHECK_FALSE(pipeline.try_receive());
    busy.open();
    CHECK(values_of(pipeline.collect()) == std::vector{1, -2, -3, 4});
}

TEST_CASE("an unfinished item holds an ordered pipeline's sender at the window") {
    Gate slow;
    Numbers pipeline({.ordered = true, .window = 4},
                     qm::stage(Step([&](int number) { return number == 1 ? slow.pass() : void(), number; }),
                               {.max_threads = 2}));
    pipeline.send_all(numbers(0, 5));
    CHECK(pipeline.send_for(5, 1ms) == qm::SendStatus::full);
    slow.open();
    pipeline.send(5);
    CHECK(values_of(pipeline.collect()) == numbers(0, 6));
}

TEST_CASE("max_ready makes the sender wait for the receiver") {
    Numbers pipeline({.ordered = GENERATE(false, true), .max_ready = 2}, qm::stage(plus(0)));
    pipeline.send_all(numbers(0, 2));
    pipeline.wait();
    CHECK(pipeline.try_send(2) == qm::SendStatus::full);
    const std::jthread sender([&] {
        pipeline.send_all(numbers(2, 200));
        pipeline.close();
    });
    CHECK(sorted(values_of(pipeline.results())) == numbers(0, 200));
}

TEST_CASE("in an ordered pipeline a stage with one thread sees its items in order") {
    std::vector<int> seen;
    qm::Pipeline<int> pipeline(
        {.ordered = true}, qm::stage(Step(dawdle), {.max_threads = 4}),
        qm::stage(Step(dawdle), {.max_threads = 4}),
        qm::stage(End([&](int number) { seen.push_back(number); }), {.max_threads = 1}));
    pipeline.send_all(numbers(0, 3000));
    pipeline.wait();
    CHECK(seen == numbers(0, 3000));
}

TEST_CASE("map streams an endless input, and may be left early") {
    std::atomic<int> started = 0;
    const Step count = [&](int number) { return ++started, number; };
    Numbers pipeline(qm::stage(count), qm::flat_stage(Spread(spread)), qm::stage(plus(0)));
    CHECK(values_of(pipeline.map(std::views::iota(0), 8) | std::views::take(3)) == std::vector{2, 4, 5});
    CHECK(started <= 3 + 8);
    CHECK(values_of(pipeline.collect()).empty());

    const auto faulty = std::views::iota(1) | std::views::transform(failing_at(3));
    std::vector<int> seen;
    const auto read = [&] {
        for (auto& result : pipeline.map(faulty)) {
            seen.push_back(result.value());
        }
    };
    CHECK_THROWS_WITH(read(), "bad number");
    CHECK(seen == std::vector{2, 4, 5});
    CHECK_THROWS_WITH(pipeline.map(faulty, 0), ContainsSubstring("window is 0"));
}

TEST_CASE("a one-way pipeline hands its failures to OnError, or else to wait") {
    const End ignore = [](int /*number*/) {};
    SECTION("no handler") {
        qm::Pipeline<int> pipeline(qm::stage(failing_at(1)), qm::stage(ignore));
        pipeline.send(1);
        CHECK_THROWS_WITH(pipeline.wait(), "bad number");
        CHECK_NOTHROW(pipeline.wait());
    }
    SECTION("a stage's own handler comes first") {
        int by_stage = 0;
        std::string by_pipeline;
        qm::Pipeline<int> pipeline(
            qm::stage(failing_at(1),
                      qm::OnError{[&](qm::Failure<int>& failure) { by_stage = failure.item(); }}),
            qm::stage(failing_at(2)), qm::stage(ignore),
            qm::OnError{[&](qm::Failure<qm::StageItem>& failure) { by_pipeline += failure.item().stage(); }});
        pipeline.send_all(numbers(0, 4));
        pipeline.wait();
        CHECK(by_stage == 1);
        CHECK(by_pipeline == "stage 1");
    }
}

TEST_CASE("a pipeline refuses options that make no sense") {
    const auto make = [](qm::PipelineOptions options, qm::Options first = {}) {
        const Numbers pipeline(std::move(options), qm::stage(plus(0), std::move(first)),
                               qm::stage(plus(0), {.min_threads = 1}));
    };
    CHECK_THROWS_WITH(make({.ordered = true, .window = 0}), ContainsSubstring("window is 0"));
    CHECK_THROWS_WITH(make({.window = 5}), ContainsSubstring("not ordered"));
    CHECK_THROWS_WITH(make({.max_ready = -1}), ContainsSubstring("max_ready is -1"));
    CHECK_THROWS_WITH(make({}, {.max_threads = 0}), ContainsSubstring("max_threads is 0"));
    CHECK_THROWS_WITH(Numbers(qm::stage(Step())), ContainsSubstring("the function is null"));
    CHECK_THROWS_WITH(qm::Pipeline<int>({.on_ready = [] {}}, qm::stage(End([](int /*number*/) {}))),
                      ContainsSubstring("one-way pipeline"));
}

// Shutdown, and calls from inside.

TEST_CASE("closing and destroying drain every stage") {
    std::atomic<int> sum = 0;
    {
        qm::Pipeline<int> pipeline(qm::stage(plus(1)), qm::stage(Step(dawdle), {.capacity = 1}),
                                   qm::stage(End([&](int number) { sum += number; }), {.capacity = 1}));
        pipeline.send_all(numbers(0, 100));
        if (GENERATE(false, true)) {
            pipeline.close();
            CHECK_THROWS_AS(pipeline.send(0), qm::Closed);
        }
    }
    CHECK(sum == 5050);
}

TEST_CASE("discard and detach free a worker that waits for the next stage, and lose no item") {
    const bool detach = GENERATE(false, true);
    const auto stuck = std::make_shared<Gate>();
    Numbers pipeline({.ordered = GENERATE(false, true)},
                     qm::stage(plus(0), {.max_threads = 1, .capacity = 2}),
                     qm::stage(Step([stuck](int number) { return stuck->pass(), number; }),
                               {.max_threads = 1, .capacity = 2}));
    // 1 runs, 2 and 3 wait for the second stage, 4 is in the first one's hand, and 5 and 6 wait for that.
    pipeline.send_all(numbers(1, 7));
    REQUIRE(stuck->reached_by(1));
    std::jthread releaser;
    if (!detach) {
        releaser = std::jthread([&] {
            static_cast<void>(eventually([&] { return pipeline.stats()[0].pending == 0; }));
            stuck->open();
        });
    }
    std::vector<int> returned;
    for (const qm::StageItem& item :
         pipeline.shutdown(detach ? qm::Shutdown::detach : qm::Shutdown::discard)) {
        returned.push_back(item.get<int>());
    }
    stuck->open();
    // After a detach, what is not returned is received as cancelled.
    for (const int value : values_of(pipeline.results())) {
        if (value != 1) {
            CHECK(detach);
            returned.push_back(-value);
        }
    }
    CHECK(sorted(returned) == numbers(2, 7));
    CHECK(pipeline.stats()[1].done == 1);
    CHECK(pipeline.shutdown().empty());
}

TEST_CASE("a worker that waits for its own pipeline gets an error") {
    const auto call = GENERATE(
        as<void (*)(Numbers&)>{}, [](Numbers& own) { own.wait(); },
        [](Numbers& own) { static_cast<void>(own.receive()); }, [](Numbers& own) { own.shutdown(); },
        [](Numbers& own) { values_of(own.map(numbers(0, 1))); });
    Numbers* self = nullptr;
    Numbers pipeline(qm::stage(plus(0)), qm::stage(Step([&](int number) { return call(*self), number; })),
                     qm::stage(plus(0)));
    self = &pipeline;
    pipeline.send(1);
    CHECK_THROWS_AS(pipeline.receive().value().value(), qm::Deadlock);
}

TEST_CASE("a later stage may send to its own full pipeline, also while that drains") {
    Numbers* self = nullptr;
    const Step branch = [&](int depth) {
        if (depth > 0) {
            self->send(depth - 1);
            self->send(depth - 1);
        }
        return depth;
    };
    const qm::Options tight{.max_threads = 1, .capacity = 1};
    Numbers pipeline({.ordered = GENERATE(false, true), .max_ready = 1}, qm::stage(plus(0), tight),
                     qm::stage(branch, tight));
    self = &pipeline;
    pipeline.send(6);
    CHECK(pipeline.shutdown().empty());
    CHECK(values_of(pipeline.results()).size() == 127);
}

TEST_CASE("a worker that destroys its pipeline lets the drain go on") {
    Gate all_sent;
    const auto sum = std::make_shared<std::atomic<int>>(0);
    std::unique_ptr<qm::Pipeline<int>> pipeline;
    const Step destroy = [&](int number) {
        if (number == 1) {
            all_sent.pass();
            pipeline.reset();
        }
        return number;
    };
    pipeline = std::make_unique<qm::Pipeline<int>>(
        qm::stage(plus(0), {.max_threads = 1}), qm::stage(destroy, {.max_threads = 1, .capacity = 1}),
        qm::stage(End([sum](int number) { *sum += number; }), {.capacity = 1}));
    pipeline->send_all(numbers(1, 101));
    all_sent.open();
    REQUIRE(eventually([&] { return sum.use_count() == 1; }));
    CHECK(*sum == 5050);
}

TEST_CASE("detached stages outlive their pipeline") {
    const auto stuck = std::make_shared<Gate>();
    const Step hold = [stuck](int number) { return number > 0 ? stuck->pass() : void(), number; };
    {
        Numbers pipeline({.ordered = true}, qm::stage(hold, {.max_threads = 2}), qm::stage(plus(1)),
                         qm::stage(hold));
        pipeline.send_all(std::vector{0, 1});
        REQUIRE(stuck->reached_by(2));
        CHECK(pipeline.shutdown(qm::Shutdown::detach).empty());
    }
    stuck->open();
    CHECK(eventually([&] { return stuck.use_count() == 2; }));
}
