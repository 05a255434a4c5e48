// The rules of docs/sharing.md.

#include "fixtures.hpp"

#include <support/usage.hpp>

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <thread>

TEST_CASE("Queues that are used in turn share a few workers") {
    const qm::Scheduler workers({.max_threads = 2});
    std::deque<SharedTwoWay> queues;
    for (int made = 0; made < 100; ++made) {
        queues.emplace_back([made](int item) { return item + made; }, qm::Shared{workers});
    }
    int sum = 0;
    for (SharedTwoWay& queue : queues) {
        queue.send(1);
        sum += queue.receive()->value();
    }
    CHECK(sum == 100 * 101 / 2);
    CHECK(workers.max_threads() == 2);
    CHECK(workers.stats().threads_started <= 4); // A worker that is preempted for 10 ms is replaced.
}

TEST_CASE("Shared{} uses the process's scheduler") {
    auto doubles = qm::make_queue<int>([](int item) { return 2 * item; }, qm::Shared{});
    SharedOneWay forwards([&](int item) { doubles.send(item); });
    forwards.send(21);
    CHECK(doubles.receive()->value() == 42);
}

TEST_CASE("A shared queue's max_threads bounds its running items and its worker indices") {
    const qm::Scheduler workers({.max_threads = 8});
    const int limit = GENERATE(1, 3);
    Overlap overlap;
    std::atomic<bool> in_bounds = true;
    SharedOneWay queue(
        [&](int /*item*/, qm::Context<int>& context) {
            overlap.pass();
            in_bounds = in_bounds && std::cmp_less(context.worker_index(), limit);
        },
        {.max_threads = limit}, qm::Shared{workers});
    SharedOneWay neighbour([](int /*item*/) { std::this_thread::sleep_for(100us); }, qm::Shared{workers});
    neighbour.send_all(first(100));
    queue.send_all(first(100));
    queue.wait();
    CHECK(overlap.most() <= limit);
    CHECK(in_bounds);
}

TEST_CASE("A queue that never runs dry keeps no other from the only worker") {
    const qm::Scheduler workers({.max_threads = 1});
    std::atomic<bool> served = false;
    SharedOneWay endless([&](int item, qm::Context<int>& context) { served ? void() : context.send(item); },
                         qm::Shared{workers});
    SharedOneWay other([&](int /*item*/) { served = true; }, qm::Shared{workers});
    endless.send(0);
    other.send(0);
    CHECK(other.wait_for(patience));
    served = true;
}

TEST_CASE("Items that wait for each other across queues all get a worker") {
    constexpr int count = 12;
    const qm::Scheduler workers({.max_threads = 1});
    Gate meeting;
    std::atomic<int> arrived = 0;
    std::atomic<bool> all_arrived = false;
    const bool spins = GENERATE(false, true);
    std::deque<SharedOneWay> queues;
    for (int made = 0; made < count; ++made) {
        queues.emplace_back(
            [&](int /*item*/) {
                if (++arrived == count) {
                    all_arrived = true;
                }
                spins ? spin_until(all_arrived) : static_cast<void>(meeting.meet(count));
            },
            qm::Shared{workers});
        queues.back().send(0);
    }
    CHECK(eventually([&] { return all_arrived.load(); }));
}

TEST_CASE("A chain of full queues flows through one worker's budget") {
    const qm::Scheduler workers({.max_threads = 1});
    std::atomic<int> arrived = 0;
    std::deque<SharedOneWay> chain;
    chain.emplace_back([&](int /*item*/) { ++arrived; }, qm::Options{.capacity = 1}, qm::Shared{workers});
    for (int made = 0; made < 5; ++made) {
        chain.emplace_back([&next = chain.back()](int item) { next.send(item); }, qm::Options{.capacity = 1},
                           qm::Shared{workers});
    }
    chain.back().send_all(first(300));
    for (; !chain.empty(); chain.pop_back()) {
    }
    CHECK(arrived == 300);
}

TEST_CASE("An ordered queue whose results are held up holds only the worker of its slow item") {
    const qm::Scheduler workers({.max_threads = 2});
    Gate gate;
    SharedTwoWay queue(echo_holding(0, gate), {.max_threads = 2, .ordered = true}, qm::Shared{workers});
    const Gate::Guard guard(gate);
    queue.send_all(first(3000));
    CHECK(eventually([&] { return queue.stats().done >= 1024 && queue.stats().threads == 1; }));
    CHECK(queue.stats().done < 1100);
    gate.open();
    CHECK(values(queue.collect()) == first(3000));
}

TEST_CASE("A queue that asks for more threads than the CPUs gets them, from its start or by resize") {
    const qm::Scheduler workers({.max_threads = 1});
    const int wanted =
        static_cast<int>(SharedOneWay([](int /*item*/) {}, qm::Shared{workers}).max_threads()) + 6;
    const bool resizes = GENERATE(false, true);
    Gate gate;
    SharedOneWay queue([&](int /*item*/) { gate.pass(); }, {.max_threads = resizes ? 1 : wanted},
                       qm::Shared{workers});
    const Gate::Guard guard(gate);
    queue.send_all(first(wanted + 5));
    queue.resize({.max_threads = wanted});
    CHECK(gate.reached_by(wanted));
    give_it_time();
    CHECK(gate.arrived() == wanted);
}

TEST_CASE("Per-worker state on a shared scheduler stays with one thread") {
    struct State {
        explicit State(std::atomic<int>& faults) : wrong_thread(faults) {}
        State(const State&) = delete;
        State& operator=(const State&) = delete;
        ~State() { use(); }

        void use() const { wrong_thread += std::this_thread::get_id() == owner ? 0 : 1; }

        std::atomic<int>& wrong_thread;
        std::thread::id owner = std::this_thread::get_id();
    };
    const qm::Scheduler workers({.max_threads = 4});
    std::atomic<int> made = 0;
    std::atomic<int> wrong_thread = 0;
    {
        auto queue = qm::make_queue<int>(qm::PerWorker{[&] { return ++made, State(wrong_thread); },
                                                       [](State& state, int /*item*/) { state.use(); }},
                                         {.max_threads = 2, .idle_timeout = 1h}, qm::Shared{workers});
        for (int round = 0; round < 50; ++round) {
            queue.send_all(first(10));
            queue.wait();
        }
    }
    CHECK(made <= 2);
    CHECK(wrong_thread == 0);
}

TEST_CASE("A shared queue's own balancer decides its threads") {
    const qm::Scheduler workers({.max_threads = 1});
    const qm::Queue<int, void, qm::Shared, qm::Fixed> queue([](int /*item*/) {}, {.max_threads = 3},
                                                            qm::Shared{workers});
    CHECK(queue.stats().threads == 3);
}

TEST_CASE("A hidden Batch without state runs on the shared workers") {
    const qm::Scheduler workers;
    qm::Queue<int, void, qm::Shared, qm::Batch<>> queue(qm::Batch{[](std::span<int> /*items*/) {}},
                                                        qm::Shared{workers});
    queue.send(1);
    queue.wait();
    CHECK(workers.stats().threads_started == 1);
}

TEST_CASE("A scheduler refuses the options of a queue") {
    CHECK_THROWS_WITH(qm::Scheduler({.capacity = 3}), ContainsSubstring("a Scheduler has no queue"));
    CHECK_THROWS_WITH(qm::Scheduler({.max_threads = 0}), ContainsSubstring("max_threads is 0"));
}

#ifdef __GLIBC__

TEST_CASE("A thousand shared queues with deadlines need a handful of threads, and none when idle") {
    const auto before = process_threads();
    const qm::Scheduler workers({.max_threads = 2, .idle_timeout = 20ms});
    std::atomic<int> expired = 0;
    std::deque<SharedOneWay> queues;
    for (int made = 0; made < 1000; ++made) {
        queues.emplace_back([](int /*item*/) {}, qm::Shared{workers},
                            qm::OnError{[&](auto& /*failure*/) { ++expired; }});
    }
    std::ptrdiff_t most = 0;
    for (std::size_t index = 0; index < queues.size(); ++index) {
        if (index % 2 == 0) {
            queues[index].pause();
        }
        queues[index].send(0, {.start_within = index % 2 == 0 ? 5ms : 1h});
        most = index % 50 == 0 ? std::max(most, process_threads() - before) : most;
    }
    CHECK(eventually([&] { return most = std::max(most, process_threads() - before), expired == 500; }));
    CHECK(most <= 16); // Usually 4. Each preemption of a callback may add one for a moment.
    CHECK(eventually([&] { return process_threads() <= before; }));
}

#endif

TEST_CASE("A queue whose lock is held holds up no other queue's alarms") {
    const qm::Scheduler workers;
    SharedOneWay slow([](int /*item*/) {}, qm::Shared{workers});
    SharedTwoWay other(echo, qm::Shared{workers});
    slow.pause();
    slow.send(0);
    slow.send(1, {.delay = 20ms});
    other.send(2, {.delay = 40ms});
    bool in_time = false;
    static_cast<void>(slow.cancel_if([&](int /*item*/) {
        in_time = in_time || other.receive_for(patience);
        return true;
    }));
    CHECK(in_time);
}
