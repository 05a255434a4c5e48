// Balancers, and the least that each kind of policy must have.

#include <support/captured_stderr.hpp>
#include <support/containers.hpp>
#include <support/queues.hpp>

#include <climits>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>

namespace {

/// Its handle has nothing but `join` and `detach`.
struct MinimalThreads {
    class Handle {
    public:
        explicit Handle(qm::WorkerMain main) : thread_(std::move(main)) {}
        Handle(Handle&&) = default;
        Handle& operator=(Handle&&) = delete;
        void join() { thread_.join(); }
        void detach() { thread_.detach(); }

    private:
        std::thread thread_;
    };

    static Handle start(qm::WorkerMain main) { return Handle(std::move(main)); }
};

/// Synchronises itself with one mutex, and has one lane for all workers.
struct MinimalLanes {
    template <class Entry>
    class Container {
    public:
        void push(Entry&& entry) {
            const std::lock_guard guard(*this);
            entries_.push_back(std::move(entry));
            ++size_;
        }

        Entry pop() {
            Entry entry = std::move(entries_.front());
            entries_.pop_front();
            --size_;
            return entry;
        }

        std::optional<Entry> try_pop(const qm::Taker& taker) noexcept {
            const std::lock_guard guard(*this);
            return taker.paused || empty() ? std::nullopt : std::optional(pop());
        }

        Container& lane(std::size_t /*worker*/) { return *this; }
        void lock() { mutex_.lock(); }
        void unlock() { mutex_.unlock(); }
        [[nodiscard]] bool empty() const { return size_ == 0; }
        [[nodiscard]] std::size_t size() const { return size_; }

    private:
        std::recursive_mutex mutex_;
        std::list<Entry> entries_;
        std::atomic<std::size_t> size_{0};
    };
};

struct MinimalBalancer {
    static int load_balance(const qm::Load& /*load*/) { return 0; }
};

struct MinimalExec {
    static int process(int item) { return -item; }
};

struct MinimalObserver {
    using Stamp = qm::NoStamp;
};

/// A stateful, move-only Exec policy with no default constructor.
struct Adder {
    explicit Adder(int amount) : step(std::make_unique<int>(amount)) {}
    [[nodiscard]] int process(int item, qm::Context<int>& /*context*/) const noexcept { return item + *step; }

    std::unique_ptr<int> step;
};

struct Scripted {
    std::function<int(const qm::Load&)> load_balance;
};

template <class Balancer>
using Balanced = qm::Queue<int, int, Balancer>;

} // namespace

static_assert(qm::ContainerPolicy<MinimalContainer, int> && !qm::ContainerPolicy<MinimalExec, int>);
static_assert(qm::ThreadPolicy<MinimalThreads> && !qm::ThreadPolicy<MinimalExec>);
static_assert(qm::LoadBalancePolicy<MinimalBalancer> && !qm::LoadBalancePolicy<MinimalExec>);
static_assert(qm::ExecPolicy<MinimalExec, int> && !qm::ExecPolicy<MinimalBalancer, int>);
static_assert(qm::Observer<MinimalObserver> && !qm::Observer<ByKey>);
static_assert(
    std::is_same_v<qm::Queue<int, void, qm::Lifo, qm::Ratio>, qm::Queue<int, void, qm::Ratio, qm::Lifo>>);

TEST_CASE("The least policy of each kind makes a working queue") {
    qm::QueueMgr<int, MinimalContainer, MinimalThreads, MinimalBalancer,
                 qm::Observed<MinimalExec, MinimalObserver>>
        queue;
    queue.send_all(first(3));
    CHECK(values(queue.collect()) == Ints{0, -1, -2});
}

TEST_CASE("The least container with lanes takes a worker's own sends") {
    std::atomic<int> leaves = 0;
    const auto split = [&](int depth, qm::Context<int>& context) {
        leaves += depth == 0 ? 1 : 0;
        for (int child = 0; depth > 0 && child < 2; ++child) {
            context.send(depth - 1);
        }
    };
    auto queue = qm::make_queue<int>(split, {.max_threads = 2}, MinimalLanes());
    queue.send(8);
    queue.wait();
    CHECK(leaves == 256);
}

TEST_CASE("make_queue takes policy objects with state, in any order") {
    const auto shorter = [base = 10](int left, int right) { return left % base > right % base; };
    auto queue = qm::make_queue<int>(Adder(100), {.max_threads = 1}, qm::Ratio(), qm::Priority{shorter},
                                     MinimalThreads());
    queue.pause();
    queue.send_all(Ints{3, 11, 2, 21});
    queue.resume();
    CHECK(values(queue.collect()) == Ints{111, 121, 102, 103});
}

TEST_CASE("Fixed has max_threads workers from the start, and follows resize") {
    Balanced<qm::Fixed> queue(echo, {.max_threads = 3, .idle_timeout = 1us});
    CHECK(queue.stats().threads == 3);
    CHECK(values(queue.map(first(10))) == first(10));
    give_it_time();
    CHECK(queue.stats().threads_retired == 0);
    queue.resize({.max_threads = 5});
    CHECK(queue.stats().threads == 5);
    queue.resize({.max_threads = 2});
    CHECK(eventually([&] { return queue.stats().threads == 2; }));
}

TEST_CASE("Ratio grows above three waiting items per thread, and shrinks below two") {
    const qm::Ratio ratio;
    CHECK(ratio.load_balance({.pending = 13, .threads = 4}) == 1);
    CHECK(ratio.load_balance({.pending = 12, .threads = 4}) == 0);
    CHECK(ratio.load_balance({.pending = 8, .threads = 4}) == 0);
    CHECK(ratio.load_balance({.pending = 7, .threads = 4}) == -1);
    CHECK(qm::Ratio(10, 5).load_balance({.pending = 13, .threads = 4}) == -1);
    CHECK_THAT(refusal_of([] { qm::Ratio(1, 2); }), ContainsSubstring("shrink_below is 2"));
}

TEST_CASE("Ratio grows while every worker is blocked, and shrinks with the backlog") {
    Gate gate;
    Balanced<qm::Ratio> queue(echo_after(gate), {.max_threads = 8, .idle_timeout = 0s});
    const Gate::Guard guard(gate);
    for (int threads = 1; threads <= 4; ++threads) {
        queue.send(0);
        REQUIRE(gate.reached_by(threads));
        queue.send_all(first(3));
        give_it_time();
        CHECK(queue.stats().threads == static_cast<std::size_t>(threads));
    }
    gate.open();
    queue.wait();
    CHECK(eventually([&] { return queue.stats().threads == 1; }));
}

TEST_CASE("The pool keeps its limits, and a worker while items wait, whatever the balancer says") {
    const int wish = GENERATE(INT_MIN, -1, 0, 1, INT_MAX);
    const std::size_t min_threads = GENERATE(0U, 2U);
    Peak running;
    std::atomic<bool> sensible = true;
    const auto balance = [&](const qm::Load& load) {
        if (load.threads == 0 || load.threads > 3 || load.busy > load.threads) {
            sensible = false;
        }
        return wish;
    };
    Balanced<Scripted> queue(
        [&](int item) {
            running.visit();
            return item;
        },
        {.min_threads = min_threads, .max_threads = 3}, Scripted{balance});
    for (int round = 0; round < 3; ++round) {
        queue.send_all(first(20));
        CHECK(sorted(values(queue.collect())) == first(20));
        CHECK(queue.stats().threads >= min_threads);
    }
    CHECK(running.most() <= 3);
    CHECK(sensible);
}

TEST_CASE("A balancer that has declined is asked again, though all workers are blocked") {
    Gate gate;
    Balanced<Scripted> queue(echo_after(gate), {.max_threads = 4},
                             Scripted{[](const qm::Load& load) { return load.pending >= 5 ? 1 : 0; }});
    const Gate::Guard guard(gate);
    queue.send(0);
    REQUIRE(gate.reached_by(1));
    for (const int item : first(4)) {
        queue.send(item);
    }
    give_it_time();
    CHECK(queue.stats().threads == 1);
    queue.send(5);
    CHECK(gate.reached_by(2));
}

TEST_CASE("A balancer with a period is asked that often, with a sample") {
    struct OnTicks {
        static int load_balance(const qm::Load& load) { return load.sample && load.pending > 0 ? 1 : 0; }
        static std::size_t threshold(const qm::Load& /*load*/) { return qm::no_threshold; }
        static std::chrono::nanoseconds period() { return 1ms; }
    };
    Gate gate;
    Balanced<OnTicks> queue(echo_after(gate), {.max_threads = 4});
    const Gate::Guard guard(gate);
    queue.send_all(first(4));
    CHECK(gate.reached_by(4));
}

TEST_CASE("A balancer that throws is reported, and no item is stranded") {
    CapturedStderr captured;
    Gate gate;
    Balanced<Scripted> queue([&](int item) { return gate.meet(2) ? item : -1; }, {.max_threads = 2},
                             Scripted{[](const qm::Load&) { return refuse_negative(-1); }});
    queue.send_all(first(2));
    CHECK(sorted(values(queue.collect())) == first(2));
    queue.shutdown();
    CHECK_THAT(captured.finish(), ContainsSubstring("balancer") && ContainsSubstring("bad -1"));
}
