#include "keys.hpp"

#include <support/usage.hpp>

#include <atomic>
#include <limits>
#include <optional>
#include <ranges>
#include <string_view>

using KeyedQueue = qm::Queue<int, int, ByKey>;

namespace {

/// A key whose hash and `==` misbehave on demand.
struct FaultyKey {
    enum class Fault { none, hash_throws, equal_throws, hash_varies, never_equal, always_equal };

    int number;
    const std::atomic<Fault>* fault;

    [[nodiscard]] std::size_t hash() const {
        static std::atomic<std::size_t> calls = 0;
        refuse_negative(*fault == Fault::hash_throws ? -1 : 0);
        return *fault == Fault::hash_varies ? ++calls : static_cast<std::size_t>(number % 2);
    }

    bool operator==(const FaultyKey& other) const {
        refuse_negative(*fault == Fault::equal_throws ? -2 : 0);
        return *fault == Fault::always_equal || (*fault != Fault::never_equal && number == other.number);
    }
};

} // namespace

template <>
struct std::hash<FaultyKey> {
    std::size_t operator()(const FaultyKey& key) const { return key.hash(); }
};

TEST_CASE("Keyed: items with one key run one at a time and in order") {
    KeyWatch watch;
    KeyedQueue queue(
        [&](int item) {
            watch.run(item);
            return item;
        },
        {.max_threads = 4, .capacity = GENERATE(0, 15), .ordered = true});
    queue.send_all(first(500));
    CHECK(values(queue.collect()) == first(500));
    CHECK(watch.ran_one_at_a_time());
    CHECK(watch.history() == OrderOf<ByKey>::taken(first(500)));
}

TEST_CASE("Keyed: a stuck key holds back only its own items, and starts no thread for them") {
    Gate gate;
    KeyedQueue queue(echo_holding(0, gate), {.max_threads = 8});
    const Gate::Guard guard(gate);
    queue.send(0);
    REQUIRE(gate.reached_by(1));
    queue.send_all(Ints(100, 10));
    give_it_time();
    CHECK(queue.stats().threads_started == 1);
    CHECK(queue.stats().pending == 100);
    queue.send(1);
    CHECK(next_of(queue) == "1");
}

TEST_CASE("Keyed: a hot key starves no other") {
    KeyedQueue queue(echo, {.max_threads = 1});
    queue.pause();
    queue.send_all(Ints(1000, 0));
    queue.send_all(Ints{1, 2});
    queue.resume();
    CHECK(sorted(values(queue.results() | std::views::take(3))) == first(3));
}

TEST_CASE("Keyed: a key is released by an item that fails, expires or is cancelled") {
    KeyedQueue queue([](int item) { return item == 10 ? refuse_negative(-1) : item; },
                     {.max_threads = 2, .ordered = true});
    queue.pause();
    queue.send_all(Ints{0, 10});
    queue.send(20, {.start_within = 0s});
    queue.send(30);
    CHECK(queue.cancel_if([](int item) { return item == 0; }) == Ints{0});
    queue.resume();
    CHECK(describe_all(queue.collect()) == Strings{"failed 10", "expired 20", "30"});
}

TEST_CASE("Keyed: cancelling the items behind a running one does not release its key") {
    Gate gate;
    KeyedQueue queue(echo_holding(0, gate), {.max_threads = 2});
    const Gate::Guard guard(gate);
    queue.send_all(Ints{0, 10});
    REQUIRE(gate.reached_by(1));
    CHECK(queue.cancel_if([](int) { return true; }) == Ints{10});
    queue.send(20);
    CHECK_FALSE(queue.receive_for(10ms));
    gate.open();
    CHECK(values(queue.collect()) == Ints{0, 20});
}

TEST_CASE("Keyed: the key may be a member, or a view into the item") {
    struct Message {
        std::string user;
        int number;

        [[nodiscard]] std::string_view key() const { return user; }
    };
    std::array<Ints, 2> numbers;
    auto queue = qm::make_queue<Message>(
        [&](Message message) { numbers.at(message.user == "a" ? 0 : 1).push_back(message.number); },
        {.max_threads = 4}, qm::Keyed{&Message::key});
    for (const int number : first(200)) {
        queue.send({"a", number});
        queue.send({std::string(40, 'b'), number});
    }
    queue.wait();
    CHECK(numbers == std::array{first(200), first(200)});
}

TEST_CASE("Keyed: a key function that throws refuses the send") {
    qm::Queue<int, int, qm::Keyed<int (*)(int)>> queue(echo, qm::Keyed{&refuse_negative});
    CHECK_THROWS_WITH(queue.send(-1), "bad -1");
    queue.send(1);
    CHECK(values(queue.collect()) == Ints{1});
}

TEST_CASE("Keyed: NaN, alone or inside a key, and null text are keys like any other") {
    const auto check_one_key = [](auto key) {
        KeyWatch watch;
        auto queue = qm::make_queue<int>([&](int item) { watch.run(item); }, {.max_threads = 4},
                                         qm::Keyed{[key](int /*item*/) { return key; }});
        Ints items = first(200);
        std::ranges::transform(items, items.begin(), [](int item) { return 10 * item; });
        queue.send_all(items);
        queue.wait();
        CHECK(watch.ran_one_at_a_time());
        CHECK(watch.history() == items);
    };
    check_one_key(std::numeric_limits<double>::quiet_NaN());
    check_one_key(std::optional(std::numeric_limits<float>::quiet_NaN()));
    check_one_key(static_cast<const char*>(nullptr));
}

TEST_CASE("Keyed: a key whose hash or == turns faulty loses no item") {
    using enum FaultyKey::Fault;
    const auto chosen = GENERATE(hash_throws, equal_throws, hash_varies, never_equal, always_equal);
    CAPTURE(chosen);
    std::atomic fault = none;
    auto queue = qm::make_queue<int>(echo, {.max_threads = 2},
                                     qm::Keyed{[&](int item) { return FaultyKey{item % 10, &fault}; }});
    queue.pause();
    queue.send_all(first(50));
    fault = chosen;
    const bool throws = chosen == hash_throws || chosen == equal_throws;
    if (throws) {
        CHECK_THROWS_AS(queue.send(50), std::runtime_error);
    } else {
        queue.send(50);
    }
    queue.resume();
    CHECK(sorted(values(queue.collect())) == first(throws ? 50 : 51));
}

#ifdef __GLIBC__

TEST_CASE("Keyed: a finished key leaves no memory behind, even while another is busy") {
    Gate gate;
    qm::Queue<int, int, qm::Keyed<int (*)(int)>> queue(echo_holding(-1, gate), {.max_threads = 2},
                                                       qm::Keyed{&echo});
    const Gate::Guard guard(gate);
    queue.send(-1);
    REQUIRE(gate.reached_by(1));
    const auto before = heap_bytes();
    queue.pause();
    queue.send_all(std::views::iota(0, 50'000));
    CHECK(heap_bytes() - before > 2'000'000);
    queue.resume();
    CHECK(std::ranges::distance(queue.results() | std::views::take(50'000)) == 50'000);
    CHECK(heap_bytes() - before < 200'000);
}

#endif
