// What outlives what: references in futures, loops in a detached executor, and coroutines under overflow.

#include "eager.hpp"
#include "fixtures.hpp"

#include <support/captured_stderr.hpp>
#include <support/queues.hpp>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace {

struct Row {
    std::string name;
};

template <class Value, class Future>
constexpr bool holds = std::is_same_v<Future, qm::Future<Value>>;

Eager await_task(qm::Executor& executor, std::atomic<int>& dropped) {
    try {
        co_await executor.submit(nothing);
    } catch (const qm::NotProcessed&) {
        ++dropped;
    }
}

Eager move_to(qm::Executor& executor, std::atomic<int>& arrived) {
    co_await executor.schedule();
    arrived += executor.on_worker() ? 1 : 0;
}

Eager expire_then_wait(qm::Executor& executor, Gate& done) {
    const qm::TaskOptions briefly{.start_within = 1ms};
    try {
        co_await executor.schedule(briefly);
    } catch (const qm::NotProcessed&) {
        auto second = executor.submit(briefly, nothing);
        if (outcome_of([&] { second.get(); }) == qm::Outcome::expired) {
            done.meet(1);
        }
    }
}

} // namespace

TEST_CASE("a reference into a task's function or argument becomes a value") {
    const std::string text(100, 'x');
    qm::Executor executor;
    const auto row = [&] { return executor.submit([&] { return Row{text}; }); };
    CHECK(row().then(&Row::name).get() == text);
    CHECK(row().then([](const Row& made) -> const std::string& { return made.name; }).get() == text);
    CHECK(row().then([](auto&& made) -> auto& { return made.name; }).get() == text);
    CHECK(
        executor.submit([](const Row& given) -> const std::string& { return given.name; }, Row{text}).get() ==
        text);
    CHECK(executor.submit([text]() -> const std::string& { return text; }).get() == text);
    auto number = executor.submit([seven = 7]() -> const int& { return seven; });
    STATIC_REQUIRE(holds<int, decltype(number)>);
    CHECK(number.get() == 7);
}

TEST_CASE("a reference to something outside stays one, and one that cannot be told apart is checked") {
    std::vector<int> table(3);
    qm::Executor executor;
    CHECK(&executor.submit([&](std::size_t index) -> int& { return table[index]; }, std::size_t{2}).get() ==
          &table[2]);
    CHECK(&executor.submit([](const std::vector<int>& all) -> const int& { return all[1]; }, std::cref(table))
               .get() == &table[1]);
    CHECK_THROWS_WITH(executor.submit([own = 1]() mutable -> int& { return own; }).get(),
                      ContainsSubstring("return a value"));
    CHECK_THROWS_WITH(executor.submit(one).then([](int&& own) -> int& { return own; }).get(),
                      ContainsSubstring("return a value"));
}

TEST_CASE("a loop and a group go on in an executor that has been detached and destroyed") {
    Gate gate;
    std::atomic<int> visits = 0;
    auto executor = std::make_unique<qm::Executor>(qm::Options{.max_threads = 2});
    auto done = executor->submit([&, &own = *executor] {
        qm::TaskGroup group(own);
        qm::parallel_for(own, 0, 4000, [&](int index) {
            if (index >= 1000) {
                gate.pass();
            }
            ++visits;
        });
        return throws<qm::Closed>([&] { group.run([large = std::array<int, 64>()] { return large[0]; }); });
    });
    CHECK(gate.reached_by(1));
    executor->shutdown(qm::Shutdown::detach);
    executor.reset();
    gate.open();
    CHECK(done.get());
    CHECK(visits == 4000);
}

TEST_CASE("an uncollected failure after an empty when_all is reported") {
    CapturedStderr captured;
    static_cast<void>(qm::when_all(std::vector<qm::Future<void>>()).then(boom));
    CHECK_THAT(captured.finish(), ContainsSubstring("never collected: boom"));
}

TEST_CASE("under drop_oldest a resumption is never dropped, and pushes nothing out") {
    constexpr int capacity = 20;
    std::atomic<int> dropped = 0;
    std::atomic<int> arrived = 0;
    Blocked blocked({.max_threads = 1, .capacity = capacity, .overflow = qm::Overflow::drop_oldest});
    move_to(blocked.executor, arrived);
    for (int request = 0; request < capacity + 2; ++request) {
        await_task(blocked.executor, dropped);
    }
    move_to(blocked.executor, arrived);
    blocked.gate.open();
    blocked.executor.wait();
    CHECK(dropped == 3);
    CHECK(arrived == 2);
}

TEST_CASE("coroutines that have expired may block without stopping the timer") {
    Gate done;
    Blocked blocked;
    for (int coroutine = 0; coroutine < 3; ++coroutine) {
        expire_then_wait(blocked.executor, done);
    }
    CHECK(done.reached_by(3));
}
