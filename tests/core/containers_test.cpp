// One suite for every container.

#include <support/containers.hpp>
#include <support/queues.hpp>
#include <support/usage.hpp>

#include <cmath>
#include <limits>
#include <ranges>
#include <stop_token>

namespace {

/// An item that owns memory, so that a leak or a use after a move shows.
struct Parcel {
    Tracked tracked;

    operator int() const { return tracked.id(); }
};

template <class Policy>
using ParcelQueue = qm::Queue<Parcel, int, Policy>;

int id_of(const Parcel& parcel) { return parcel; }

Ints ids_of(const std::vector<Parcel>& parcels) { return {parcels.begin(), parcels.end()}; }

/// A paused queue with one worker, and the check that every item is destroyed once.
template <class Policy>
struct Paused {
    explicit Paused(const qm::Options& options = {.max_threads = 1}) : queue(id_of, options) {
        queue.pause();
    }

    void send(const Ints& ids, const qm::SendOptions& options = {}) {
        for (const int id : ids) {
            queue.send({Tracked(census, id)}, options);
        }
    }

    /// Checks that just these items wait, and that they run in the container's order.
    void check_runs(const Ints& sent) {
        queue.resume();
        CHECK(OrderOf<Policy>::comparable(values(queue.collect())) == OrderOf<Policy>::taken(sent));
        CHECK(census.empty());
    }

    Census census;
    ParcelQueue<Policy> queue;
};

/// A user's sequence with no allocator and no `swap`.
template <class Value>
class BareSequence : std::vector<Value> {
public:
    using typename std::vector<Value>::value_type;
    using std::vector<Value>::push_back, std::vector<Value>::begin, std::vector<Value>::end,
        std::vector<Value>::size, std::vector<Value>::erase;
};

} // namespace

TEST_CASE("Sequence takes a container that has no allocator") {
    Paused<qm::Sequence<BareSequence>> paused;
    paused.send(first(3000));
    paused.check_runs(first(3000));
}

TEST_CASE("Priority runs NaN last, and the other items in their order") {
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    const auto check_order = [](auto policy, const Ints& expected) {
        auto queue =
            qm::make_queue<double>([](double item) { return std::isnan(item) ? -1 : static_cast<int>(item); },
                                   {.max_threads = 1}, policy);
        queue.pause();
        queue.send_all({nan, 2.0, nan, 4.0, 1.0, nan, 5.0, 3.0});
        queue.resume();
        CHECK(values(queue.collect()) == expected);
    };
    const Ints falling{5, 4, 3, 2, 1, -1, -1, -1};
    check_order(qm::Priority{}, falling);
    check_order(qm::Priority{std::greater()}, {1, 2, 3, 4, 5, -1, -1, -1});
    check_order(qm::Priority{[](double a, double b) { return a < b; }}, falling);
    check_order(qm::Priority{[](double item) { return item; }}, falling);
    check_order(qm::Priority{[](double item) { return std::pair(0, item); }}, falling);
    check_order(qm::Priority{[](double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); }},
                {-1, -1, -1, 5, 4, 3, 2, 1});
}

TEST_CASE("Priority loses no item to a comparison that is not strict") {
    auto queue = qm::make_queue<int>(echo, {.capacity = 2, .overflow = qm::Overflow::drop_oldest},
                                     qm::Priority{std::less_equal()});
    queue.pause();
    queue.send_all(first(5));
    queue.resume();
    CHECK(std::ranges::distance(queue.collect()) == 5);
}

TEMPLATE_LIST_TEST_CASE("A container gives its items in its order", "[container]", AllContainers) {
    Paused<TestType> paused;
    for (const int count : {1, 0, 3000, 25}) {
        paused.queue.pause();
        paused.send(first(count));
        CHECK(paused.queue.stats().pending == static_cast<std::size_t>(count));
        paused.check_runs(first(count));
    }
}

TEMPLATE_LIST_TEST_CASE("A container keeps its order when items are removed", "[container]", AllContainers) {
    Paused<TestType> paused;
    std::stop_source stop;
    Ints kept;
    Ints removed;
    const auto send_all = [&](const qm::SendOptions& for_removed) {
        for (const int id : first(900)) {
            (id % 3 == 0 ? removed : kept).push_back(id);
            paused.send({id}, id % 3 == 0 ? for_removed : qm::SendOptions());
        }
    };
    const auto check_handed_back = [&](qm::Outcome outcome) {
        Ints back;
        for (auto& result : paused.queue.results() | std::views::take(300)) {
            back.push_back(result.outcome() == outcome ? result.item() : -1);
        }
        CHECK(sorted(back) == removed);
        CHECK(eventually([&] { return paused.census.items == 600; }));
    };
    SECTION("by cancel_if") {
        send_all({});
        const auto throwing = [](int id) { return refuse_negative(500 - id) % 2 == 0; };
        CHECK_THROWS_AS(paused.queue.cancel_if(throwing), std::runtime_error);
        CHECK(sorted(ids_of(paused.queue.cancel_if([](int id) { return id % 3 == 0; }))) == removed);
    }
    SECTION("by expiry") {
        send_all({.start_within = 1ms});
        check_handed_back(qm::Outcome::expired);
    }
    SECTION("by a stop token") {
        send_all({.stop_token = stop.get_token()});
        stop.request_stop();
        check_handed_back(qm::Outcome::cancelled);
    }
    paused.send({900, 901});
    kept.insert(kept.end(), {900, 901});
    paused.check_runs(kept);
}

TEMPLATE_LIST_TEST_CASE("A full container refuses an item, or drops the right one", "[container]",
                        AllContainers) {
    Ints waiting{15, 21, 31, 19};
    const auto overflow = GENERATE(qm::Overflow::block, qm::Overflow::drop_oldest);
    Paused<TestType> paused({.max_threads = 1, .capacity = 4, .overflow = overflow});
    paused.send(waiting);
    const qm::SendStatus status = paused.queue.try_send({Tracked(paused.census, 7)});
    CHECK(status == (overflow == qm::Overflow::block ? qm::SendStatus::full : qm::SendStatus::accepted));
    if (status == qm::SendStatus::accepted) {
        waiting.push_back(7);
        const auto victim = waiting.begin() + OrderOf<TestType>::victim(waiting);
        CHECK(id_of(paused.queue.receive()->item()) == *victim);
        waiting.erase(victim);
    }
    paused.check_runs(waiting);
}

TEMPLATE_LIST_TEST_CASE("A container hands back all its items at a discard", "[container]", AllContainers) {
    Paused<TestType> paused;
    paused.send(first(500));
    paused.send({500}, {.delay = 1h});
    CHECK(sorted(ids_of(paused.queue.shutdown(qm::Shutdown::discard))) == first(501));
    CHECK(paused.census.empty());
}

TEMPLATE_LIST_TEST_CASE("A container serves many senders and workers", "[container]", AllContainers) {
    Census census;
    ParcelQueue<TestType> queue(
        [&](const Parcel& parcel, qm::Context<Parcel>& context) {
            if (parcel < 900) {
                context.send({Tracked(census, parcel + 900)});
            }
            return id_of(parcel);
        },
        {.max_threads = 4, .idle_timeout = 100us, .capacity = GENERATE(0, 8)});
    {
        std::vector<std::jthread> senders;
        for (const int sender : first(3)) {
            senders.emplace_back([&, sender] {
                for (int id = sender; id < 900; id += 3) {
                    queue.send({Tracked(census, id)});
                }
            });
        }
    }
    CHECK(sorted(values(queue.collect())) == first(1800));
    CHECK(census.empty());
}

TEMPLATE_LIST_TEST_CASE("A container keeps no item from a free worker", "[container]", AllContainers) {
    Census census;
    Gate gate;
    ParcelQueue<TestType> queue(
        [&](const Parcel& parcel, qm::Context<Parcel>& context) {
            for (int child = 1; parcel == 0 && child < 4; ++child) {
                context.send({Tracked(census, child)});
            }
            return gate.meet(5) ? id_of(parcel) : -1;
        },
        {.max_threads = 5});
    queue.send({Tracked(census, 0)});
    queue.send({Tracked(census, 4)});
    CHECK(sorted(values(queue.collect())) == first(5));
}

#ifdef __GLIBC__

TEMPLATE_LIST_TEST_CASE("A container gives back the memory of a burst", "[container]", AllContainers) {
    Paused<TestType> paused;
    const auto before = heap_bytes();
    paused.send(first(20'000));
    CHECK(heap_bytes() - before > 800'000);
    SECTION("once processed") {
        paused.queue.resume();
        CHECK(std::ranges::distance(paused.queue.collect()) == 20'000);
    }
    SECTION("once cancelled") {
        paused.queue.cancel_if([](int) { return true; });
    }
    CHECK(heap_bytes() - before < 200'000);
}

TEST_CASE("Sequence<std::vector> gives back the memory of a burst while a few items remain") {
    using Container = qm::Sequence<std::vector>::Container<int>;
    const auto before = heap_bytes();
    Container container;
    for (int number = 0; number < 100'000; ++number) {
        container.push(int{number});
    }
    SECTION("after pops") {
        while (container.size() > 3) {
            static_cast<void>(container.pop());
        }
    }
    SECTION("after a removal") {
        container.extract_if([](int number) { return number < 99'997; });
    }
    CHECK(heap_bytes() - before < 50'000);
    CHECK(Ints{container.pop(), container.pop(), container.pop()} == Ints{99'997, 99'998, 99'999});
}

#endif
