#include "steps.hpp"

#include <support/catch.hpp>

#include <chrono>
#include <memory>
#include <stop_token>

using namespace std::chrono_literals;

namespace {

using Chunks = std::vector<std::vector<int>>;
using Chunking = qm::Pipeline<int, std::vector<int>>;

Chunks chunks_of(Chunking& pipeline) {
    Chunks all;
    for (auto& result : pipeline.collect()) {
        all.push_back(result.ok() ? result.value() : std::vector<int>());
    }
    return all;
}

} // namespace

TEST_CASE("chunks are full and in order, and waiting flushes the last") {
    const int size = GENERATE(1, 3, 2000);
    Chunking pipeline({.ordered = true}, qm::stage(plus(0)), qm::chunks({.max_size = size, .max_age = 1h}));
    pipeline.send_all(numbers(0, (2 * size) + 1));
    CHECK(chunks_of(pipeline) == Chunks{numbers(0, size), numbers(size, 2 * size), {2 * size}});
}

TEST_CASE("A sender that waits behind a slow item does not flush the chunk before that") {
    Gate gate;
    const Step one_sticks = [&](int number) { return number == 3 ? gate.pass() : void(), number; };
    Chunking pipeline({.ordered = true}, qm::stage(one_sticks, {.max_threads = 2, .capacity = 2}),
                      qm::chunks({.max_size = 20, .max_age = 1h}));
    int sent = 0;
    while (sent < 20 && pipeline.send_for(sent, 20ms) == qm::SendStatus::accepted) {
        ++sent;
    }
    CHECK(sent < 20);
    gate.open();
    pipeline.send_all(numbers(sent, 20));
    CHECK(chunks_of(pipeline) == Chunks{numbers(0, 20)});
}

TEST_CASE("A chunk goes when it is old, and moves its items") {
    auto pipeline = qm::make_pipeline<std::unique_ptr<int>>(qm::chunks({.max_age = 1ms}));
    pipeline.send(std::make_unique<int>(7));
    CHECK(*pipeline.receive()->value().at(0) == 7);
}

TEST_CASE("A chunk has its items' stop token only if they all have it") {
    Gate gate;
    Chunking pipeline(
        {.ordered = true}, qm::chunks({.max_size = 2, .max_age = 1h}),
        qm::stage([&](std::vector<int> chunk) { return gate.pass(), chunk; }, {.max_threads = 1}));
    std::stop_source stop;
    pipeline.send_all({1, 2});
    pipeline.send_all({3, 4, 5}, {.stop_token = stop.get_token()});
    pipeline.send(6);
    REQUIRE(eventually([&] { return pipeline.stats()[0].done == 6 && pipeline.stats()[0].busy == 0; }));
    stop.request_stop();
    gate.open();
    CHECK(chunks_of(pipeline) == Chunks{{1, 2}, {}, {5, 6}});
}

TEST_CASE("The items before a failure still make a chunk") {
    Chunking pipeline({.ordered = true, .stop_on_failure = true}, qm::stage(failing_at(3)),
                      qm::chunks({.max_age = 1h}));
    pipeline.send_all({1, 2, 3});
    CHECK(pipeline.receive()->value() == std::vector{1, 2});
    CHECK(pipeline.receive()->outcome() == qm::Outcome::failed);
}

TEST_CASE("chunks refuses a size of 0") {
    CHECK_THROWS_AS(qm::chunks({.max_size = 0}), std::invalid_argument);
}
