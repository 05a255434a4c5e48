// A scheduler and its queues end in any order.

#include "fixtures.hpp"

#include <queuemgr/pipeline.hpp>

#include <support/failing_threads.hpp>

#include <atomic>
#include <memory>
#include <optional>

namespace {

/// A thread policy that shows when its scheduler has gone.
struct Watched : qm::JThreads {
    std::shared_ptr<int> token;
};

} // namespace

TEST_CASE("A queue keeps its scheduler, and the last to go ends the threads") {
    auto token = std::make_shared<int>();
    const std::weak_ptr<int> alive = token;
    std::optional<SharedTwoWay> queue;
    queue.emplace(echo, qm::Shared{qm::Scheduler({.idle_timeout = 1h}, Watched{{}, std::move(token)})});
    queue->send(1);
    CHECK(queue->receive()->value() == 1);
    CHECK(!alive.expired());
    queue.reset();
    CHECK(alive.expired());
}

TEST_CASE("A shared queue's destructor finishes its work, and destroys its function, while another queue is "
          "stuck") {
    const qm::Scheduler workers({.max_threads = 1});
    Gate gate;
    SharedOneWay stuck([&](int /*item*/) { gate.pass(); }, qm::Shared{workers});
    const Gate::Guard guard(gate);
    stuck.send(0);
    REQUIRE(gate.reached_by(1));
    const auto count = std::make_shared<std::atomic<int>>(0);
    SharedOneWay([count](int /*item*/) { ++*count; }, qm::Shared{workers}).send_all(first(200));
    CHECK(*count == 200);
    CHECK(count.use_count() == 1);
}

TEST_CASE("An item may make, use and destroy another queue on its own scheduler") {
    const qm::Scheduler workers({.max_threads = 1});
    SharedTwoWay outer(
        [&](int item) {
            SharedTwoWay inner(echo, qm::Shared{workers});
            inner.send(item);
            return inner.receive()->value();
        },
        {.max_threads = 1}, qm::Shared{workers});
    CHECK(values(outer.map(first(20))) == first(20));
}

TEST_CASE("A worker that destroys the last queue of its scheduler leaves the drain to go on") {
    const auto count = std::make_shared<std::atomic<int>>(0);
    Gate sent;
    std::optional<SharedOneWay> queue;
    queue.emplace(
        [&, count](int item) {
            if (item == 0) {
                sent.pass();
                queue.reset();
            }
            ++*count;
        },
        qm::Options{.max_threads = 1}, qm::Shared{qm::Scheduler()});
    queue->send_all(first(200));
    sent.open();
    CHECK(eventually([&] { return *count == 200 && count.use_count() == 1; }));
}

TEST_CASE("A scheduler's end does not wait for a detached item") {
    const auto gate = std::make_shared<Gate>();
    {
        const qm::Scheduler workers;
        SharedOneWay queue([gate](int /*item*/) { gate->pass(); }, qm::Shared{workers});
        queue.send(0);
        REQUIRE(gate->reached_by(1));
        queue.shutdown(qm::Shutdown::detach);
    }
    gate->open();
    CHECK(eventually([&] { return gate.use_count() == 1; }));
}

TEST_CASE("Without any thread, a shared queue drains on its caller, and has the report") {
    std::atomic<int> failures = FailingThreads::always;
    const qm::Scheduler workers({}, FailingThreads{&failures});
    int count = 0;
    std::atomic<int> reports = 0;
    SharedOneWay([&](int /*item*/) { ++count; },
                 {.on_report = [&](const qm::Report& /*report*/) { ++reports; }}, qm::Shared{workers})
        .send_all(first(5));
    CHECK(count == 5);
    CHECK(reports > 0);
    CHECK(workers.stats().failed_starts > 0);
}

TEST_CASE("Stages may run on a shared scheduler") {
    const qm::Scheduler workers({.max_threads = 1});
    auto pipeline =
        qm::make_pipeline<int>({.ordered = true}, qm::stage(echo, {.capacity = 2}, qm::Shared{workers}),
                               qm::stage(echo, {.capacity = 2}, qm::Shared{workers}));
    pipeline.send_all(first(500));
    CHECK(values(pipeline.collect()) == first(500));
}

TEST_CASE("A ThreadPool may run on a shared scheduler") {
    struct Countdown {
        std::optional<int> take() { return left > 0 ? std::optional(left--) : std::nullopt; }
        static void process(int& /*item*/) {}
        void give_back(int item) { sum += item; }

        int left = 1000;
        int sum = 0;
    } source;
    qm::ThreadPool<Countdown&, qm::Shared> pool(source, qm::Shared{qm::Scheduler()});
    pool.signal(1000);
    pool.wait();
    CHECK(source.sum == 1000 * 1001 / 2);
}

TEST_CASE("A pool's locked code may send to a queue on the same scheduler") {
    struct Empty {
        static std::optional<int> take() { return std::nullopt; }
        static void process(int& /*item*/) {}
        static void give_back(int /*item*/) {}
    };
    const qm::Scheduler workers({.max_threads = 2});
    SharedTwoWay log(echo, qm::Shared{workers});
    qm::ThreadPool<Empty, qm::Shared> pool(Empty(), qm::Shared{workers});
    pool.signal(1);
    pool.update([&](Empty& /*source*/) { log.send(7); });
    CHECK(log.receive()->value() == 7);
}

TEST_CASE("Without any thread, an item of a draining queue can drain another") {
    std::atomic<int> failures = FailingThreads::always;
    const qm::Scheduler workers({.max_threads = 1, .on_report = [](const qm::Report& /*report*/) {}},
                                FailingThreads{&failures});
    int sum = 0;
    const auto add_on_another_queue = [&](int item) {
        SharedOneWay([&](int term) { sum += term; }, qm::Shared{workers}).send(item);
    };
    SharedOneWay(add_on_another_queue, qm::Shared{workers}).send_all({3, 4});
    CHECK(sum == 7);
}
