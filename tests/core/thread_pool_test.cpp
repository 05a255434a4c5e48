#include <support/captured_stderr.hpp>
#include <support/failing_threads.hpp>
#include <support/queues.hpp>

#include <climits>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace {

/// Hands out `available` numbers. Its fields are plain, since the pool's lock guards them.
struct Numbers {
    int available = 0;
    std::function<void(int)> work = [](int) {};
    int taken = 0;
    int given_back = 0;
    bool orphaned = false;
    std::function<void(const Numbers&)> at_end = [](const Numbers&) {};

    std::optional<int> take() { return taken < available ? std::optional(taken++) : std::nullopt; }
    void process(int number) const { work(number); }
    void give_back(int /*number*/) { ++given_back; }
    void detached() { orphaned = true; }
};

static_assert(qm::WorkSource<Numbers> && !qm::WorkSource<int>);

using Pool = qm::ThreadPool<Numbers&>;

int given_back(Pool& pool) {
    return pool.update([](const Numbers& numbers) { return numbers.given_back; });
}

} // namespace

TEST_CASE("A pool takes nothing until it is signalled, and then goes on until the source is empty") {
    Numbers numbers{10};
    Pool pool(numbers, {.max_threads = 2, .idle_timeout = 0s});
    give_it_time();
    pool.wait();
    CHECK(numbers.taken == 0);
    pool.signal(2);
    pool.wait();
    CHECK(numbers.given_back == 10);

    pool.update([](Numbers& source) { source.available += 5; });
    give_it_time();
    CHECK(given_back(pool) == 10);
    pool.signal();
    CHECK(pool.wait_for(patience));
    CHECK(numbers.given_back == 15);
    CHECK(pool.stats().done == 15);
}

TEST_CASE("A pool's starting worker takes without a signal") {
    Numbers numbers{10};
    SECTION("from the constructor") {
        Pool pool(numbers, {.min_threads = 1, .max_threads = 2, .idle_timeout = 0s});
        pool.wait();
        CHECK(given_back(pool) == 10);
    }
    SECTION("from resize") {
        Pool pool(numbers, {.max_threads = 2});
        pool.resize({.min_threads = 1});
        CHECK(eventually([&] { return given_back(pool) == 10; }));
    }
}

TEST_CASE("A pool grows to its maximum on a large signal, and no further") {
    const std::size_t signals = GENERATE(std::size_t{100}, SIZE_MAX);
    Gate gate;
    Numbers numbers{100, [&](int) { gate.pass(); }};
    Pool pool(numbers, {.max_threads = 50, .idle_timeout = 0s});
    const Gate::Guard guard(gate);
    pool.signal(signals);
    pool.signal(signals);
    REQUIRE(gate.reached_by(50));
    CHECK_FALSE(pool.wait_for(1ms));
    CHECK(pool.stats().busy == 50);
    gate.open();
    CHECK(pool.wait_for(patience));
    CHECK(numbers.given_back == 100);
    CHECK(pool.stats().threads_started == 50);
}

TEST_CASE("take, give_back and update never overlap") {
    struct Exclusive {
        Peak& inside;
        int available = 0;

        std::optional<int> take() {
            inside.visit();
            return available > 0 ? std::optional(available--) : std::nullopt;
        }
        static void process(int /*number*/) {}
        void give_back(int /*number*/) const { inside.visit(); }
    };
    Peak inside;
    qm::ThreadPool pool(Exclusive{inside}, {.max_threads = 4});
    for (int round = 0; round < 30; ++round) {
        pool.update([](Exclusive& source) {
            source.inside.visit();
            source.available += 3;
        });
        pool.signal(3);
    }
    pool.wait();
    CHECK(pool.stats().done == 90);
    CHECK(inside.most() == 1);
}

TEST_CASE("A pool's process may feed the source, but not wait for the pool") {
    Numbers numbers{1};
    Pool pool(numbers, {.max_threads = 2});
    std::atomic<int> refusals = 0;
    numbers.work = [&](int number) {
        refusals += throws<qm::Deadlock>([&] { pool.wait(); }) ? 1 : 0;
        pool.update([&](Numbers& source) { source.available += number < 9 ? 1 : 0; });
        pool.signal();
    };
    pool.signal();
    pool.wait();
    CHECK(numbers.given_back == 10);
    CHECK(refusals == 10);
}

TEST_CASE("An item whose process throws is given back, and the pool's wait rethrows") {
    Numbers numbers{10, [](int number) { refuse_negative(number - 1); }};
    Pool pool(numbers);
    pool.signal();
    CHECK_THROWS_WITH(pool.wait(), "bad -1");
    CHECK(numbers.given_back == 10);
    CHECK_NOTHROW(pool.wait());
}

TEST_CASE("A pool's destructor drains, and a discard stops taking") {
    Gate gate;
    Numbers numbers{1000};
    SECTION("drain") {
        Pool(numbers).signal();
        CHECK(numbers.given_back == 1000);
    }
    SECTION("discard") {
        numbers.available = INT_MAX;
        numbers.work = [&](int) { gate.meet(1); };
        Pool pool(numbers, {.max_threads = 2});
        pool.signal(2);
        CHECK(gate.reached_by(1));
        pool.shutdown(qm::Shutdown::discard);
        pool.signal();
        pool.shutdown();
        CHECK(numbers.taken < INT_MAX);
        CHECK(numbers.given_back == numbers.taken);
        CHECK(pool.stats().threads == 0);
    }
    CHECK_FALSE(numbers.orphaned);
}

TEST_CASE("After a detach a pool stops early, gives back what it took, and its idle workers exit") {
    /// Owned by the pool, and so destroyed by the last worker.
    struct Owned : Numbers {
        std::unique_ptr<int> unique = std::make_unique<int>();
        Owned(Numbers numbers) : Numbers(std::move(numbers)) {}
        Owned(Owned&&) = default;
        ~Owned() {
            if (unique) {
                at_end(*this);
            }
        }
    };
    const auto gate = std::make_shared<Gate>();
    const auto last_words = std::make_shared<Log>();
    const Gate::Guard guard(*gate);
    {
        const auto report = [last_words](const Numbers& numbers) {
            last_words->add(numbers.taken);
            last_words->add(numbers.given_back);
            last_words->add(numbers.orphaned ? 1 : 0);
        };
        qm::ThreadPool<Owned> pool(
            Numbers{.available = 1, .work = [gate](int) { gate->pass(); }, .at_end = report},
            {.min_threads = 3, .max_threads = 3, .idle_timeout = 0s});
        CHECK(gate->reached_by(1));
        pool.shutdown(qm::Shutdown::detach);
        pool.update([](Numbers& numbers) { numbers.available = 10'000'000; });
    }
    CHECK(last_words->get().empty());
    gate->open();
    CHECK(eventually([&] { return last_words.use_count() == 1; }));
    CHECK(last_words->get() == Ints{1, 1, 1});
}

TEST_CASE("A pool resizes, and refuses nonsense and a queue's options") {
    Numbers numbers;
    CHECK_THAT(refusal_of([&] { Pool(numbers, {.max_threads = 0}); }), ContainsSubstring("max_threads is 0"));
    CHECK_THAT(refusal_of([&] { Pool(numbers, {.capacity = 1}); }), ContainsSubstring("has no queue"));
    Pool pool(numbers, {.min_threads = 3, .max_threads = 3});
    CHECK_THAT(refusal_of([&] { pool.resize({.max_threads = 2}); }), ContainsSubstring("min_threads is 3"));
    CHECK_THAT(refusal_of([&] { pool.resize({.capacity = 2}); }), ContainsSubstring("has no queue"));
    CHECK_THAT(refusal_of([&] { pool.signal(-1); }), ContainsSubstring("is -1"));
    CHECK(pool.stats().threads == 3);
    pool.resize({.min_threads = 0, .max_threads = 1});
    CHECK(eventually([&] { return pool.stats().threads == 1; }));
}

TEST_CASE("A pool keeps a signal through failed thread starts") {
    const CapturedStderr captured;
    std::atomic<int> failures = GENERATE(2, int{FailingThreads::always});
    Numbers numbers{10};
    qm::ThreadPool<Numbers&, FailingThreads> pool(numbers, FailingThreads{&failures});
    pool.signal();
    failures < 2 ? pool.wait() : pool.shutdown();
    CHECK(numbers.given_back == 10);
}
