// send, try_send, send_for and send_all, with their options and what happens at a limit.

#include <support/queues.hpp>

#include <array>
#include <deque>
#include <iterator>
#include <list>
#include <memory>
#include <ranges>
#include <span>
#include <stop_token>

namespace {

/// Borrows its elements, and does not say so.
struct Slice {
    Strings* texts;

    [[nodiscard]] auto begin() const { return texts->begin(); }
    [[nodiscard]] auto end() const { return texts->end(); }
};

/// Looks more like a container, as an intrusive list does.
struct ConstCorrectSlice {
    Strings* texts;

    [[nodiscard]] auto begin() { return texts->begin(); }
    [[nodiscard]] auto end() { return texts->end(); }
    [[nodiscard]] auto begin() const { return texts->cbegin(); }
    [[nodiscard]] auto end() const { return texts->cend(); }
    void clear();
};

/// Repeats the member types of the container that it points to.
struct SliceWithAllocator : Slice {
    using allocator_type = Strings::allocator_type; // NOLINT(readability-identifier-naming)
};

} // namespace

TEST_CASE("With all defaults an item goes out, is processed in place and comes back") {
    qm::QueueMgr<std::string> queue([](std::string& text) { text += '!'; });
    const std::string kept = "copied";
    queue.send(kept);
    CHECK(queue.receive()->value() == "copied!");
    CHECK(kept == "copied");

    std::vector<std::string> texts{std::string(50, 'a')};
    SECTION("send_all copies from the caller's container") { queue.send_all(texts); }
    SECTION("and from a view of it") { queue.send_all(std::views::all(texts)); }
    CHECK(queue.receive()->value() == texts.front() + '!');
    CHECK(texts.front().size() == 50);
}

TEST_CASE("send waits while the queue is full") {
    TwoWay queue(echo, {.max_threads = 1, .capacity = 2});
    queue.pause();
    queue.send_all(first(2));
    std::atomic<bool> sent = false;
    std::jthread sender([&] {
        queue.send(2);
        sent = true;
    });
    give_it_time();
    CHECK_FALSE(sent);
    SECTION("until a worker takes an item") { queue.resume(); }
    SECTION("until an item is cancelled") {
        queue.cancel_if([](int item) { return item == 0; });
    }
    SECTION("until the capacity is raised") { queue.resize({.capacity = 3}); }
    SECTION("until the capacity is lifted") { queue.resize({.capacity = 0}); }
    CHECK(eventually([&] { return sent.load(); }));
    queue.resume();
}

TEST_CASE("An item that expires makes room for a blocked sender") {
    TwoWay queue(echo, {.capacity = 1});
    queue.pause();
    queue.send(1, {.start_within = 5ms});
    CHECK(queue.send_for(2, patience) == qm::SendStatus::accepted);
    CHECK(next_of(queue) == "expired 1");
}

TEST_CASE("capacity counts waiting items, and not running ones or results") {
    Gate gate;
    TwoWay queue(echo_holding(1, gate), {.max_threads = 1, .capacity = 2});
    const Gate::Guard guard(gate);
    queue.send_all(first(2));
    REQUIRE(gate.reached_by(1));
    CHECK(queue.try_send(2) == qm::SendStatus::accepted);
    CHECK(queue.try_send(3) == qm::SendStatus::accepted);
    CHECK(queue.try_send(4) == qm::SendStatus::full);
}

TEST_CASE("max_outstanding counts waiting items, running ones and results") {
    Gate gate;
    TwoWay queue(echo_holding(1, gate), {.max_threads = 1, .max_outstanding = 3});
    const Gate::Guard guard(gate);
    queue.send_all(first(3));
    REQUIRE(gate.reached_by(1));
    CHECK(queue.try_send(3) == qm::SendStatus::full);

    qm::SendStatus status = qm::SendStatus::full;
    std::jthread sender([&] { status = queue.send_for(3, patience); });
    give_it_time();
    SECTION("receiving makes room") { CHECK(next_of(queue) == "0"); }
    SECTION("discarding a result makes room") {
        CHECK(queue.discard_results_if([](const auto&) { return true; }) == 1);
    }
    SECTION("cancelling makes room") {
        CHECK(queue.cancel_if([](int) { return true; }) == Ints{2});
    }
    sender.join();
    CHECK(status == qm::SendStatus::accepted);
    CHECK(queue.try_send(4) == qm::SendStatus::full);
}

TEST_CASE("On a one-way queue an item is outstanding until it is processed") {
    Peak outstanding;
    OneWay queue([&](int) { outstanding.leave(); }, {.max_threads = 2, .max_outstanding = 3});
    for (const int item : first(2000)) {
        outstanding.enter();
        queue.send(item);
    }
    queue.wait();
    CHECK(outstanding.most() <= 3 + 1); // One is counted while its send waits.
}

TEST_CASE("send_for gives up after its time, and no sooner") {
    TwoWay queue(echo, {.capacity = 1});
    queue.pause();
    CHECK(queue.send_for(1, 0s) == qm::SendStatus::accepted);
    const auto start = std::chrono::steady_clock::now();
    CHECK(queue.send_for(2, 5ms) == qm::SendStatus::full);
    CHECK(std::chrono::steady_clock::now() - start >= 5ms);
}

TEST_CASE("Many senders share a small capacity") {
    TwoWay queue(echo, {.max_threads = 2, .capacity = GENERATE(1, 7)});
    {
        std::vector<std::jthread> senders;
        for (const int sender : first(5)) {
            senders.emplace_back(
                [&, sender] { queue.send_all(std::views::iota(sender * 200, sender * 200 + 200)); });
        }
    }
    CHECK(sorted(values(queue.collect())) == first(1000));
}

TEST_CASE("start_within: an item comes back expired even if every worker is stuck") {
    Gate gate;
    TwoWay queue(echo_holding(0, gate), {.max_threads = 1});
    const Gate::Guard guard(gate);
    queue.send(0);
    queue.send(1, {.start_within = 1h});
    const auto start = std::chrono::steady_clock::now();
    queue.send(2, {.start_within = 5ms});
    queue.send(3);
    CHECK(next_of(queue) == "expired 2");
    CHECK(std::chrono::steady_clock::now() - start >= 5ms);
    gate.open();
    CHECK(values(queue.collect()) == Ints{0, 1, 3});
}

TEST_CASE("Send options go with every kind of send") {
    const qm::SendOptions too_late{.start_within = 0s};
    const int copied = 1;
    TwoWay queue([&](int item, qm::Context<int>& context) {
        context.send(5, too_late);
        return context.try_send(6, too_late) == qm::SendStatus::accepted ? item : -1;
    });
    queue.send(copied, too_late);
    CHECK(queue.try_send(2, too_late) == qm::SendStatus::accepted);
    CHECK(queue.send_for(3, 1h, too_late) == qm::SendStatus::accepted);
    CHECK(queue.send_all(Ints{4}, too_late) == 1);
    queue.send(0);
    CHECK(sorted(describe_all(queue.collect())) ==
          Strings{"0", "expired 1", "expired 2", "expired 3", "expired 4", "expired 5", "expired 6"});
}

TEST_CASE("stop_token: waiting items come back cancelled, and a running one finishes") {
    Gate gate;
    std::stop_source stop;
    const std::stop_source other;
    TwoWay queue(echo_holding(0, gate), {.max_threads = 1});
    const Gate::Guard guard(gate);
    queue.send_all(first(3), {.stop_token = stop.get_token()});
    queue.send(3, {.stop_token = other.get_token()});
    REQUIRE(gate.reached_by(1));
    stop.request_stop();
    CHECK(next_of(queue) == "cancelled 1");
    CHECK(next_of(queue) == "cancelled 2");
    queue.send(4, {.stop_token = stop.get_token()});
    CHECK(next_of(queue) == "cancelled 4");
    gate.open();
    CHECK(values(queue.collect()) == Ints{0, 3});
}

TEST_CASE("stop_token: a stop source may outlive the queue") {
    std::stop_source stop;
    {
        TwoWay queue(echo);
        queue.send_all(first(10), {.stop_token = stop.get_token()});
    }
    CHECK(stop.request_stop());
}

TEST_CASE("send_all takes any input range, and says how many it sent") {
    TwoWay queue(echo, {.max_threads = 1, .capacity = GENERATE(0, 3)});
    CHECK(queue.send_all(Ints{}) == 0);
    CHECK(queue.send_all(first(1000)) == 1000);
    CHECK(queue.send_all(std::list{1000, 1001}) == 2);
    CHECK(queue.send_all(std::views::iota(1002) | std::views::take_while([](int n) { return n < 1010; })) ==
          8);
    CHECK(values(queue.collect()) == first(1010));
}

TEST_CASE("send_all and map copy from a temporary range that may not own its elements") {
    const Strings original{std::string(50, 'a'), std::string(50, 'b'), std::string(50, 'c')};
    qm::QueueMgr<std::string> queue([](std::string& /*text*/) {}, {.max_threads = 1});
    const auto check_copies = [&](auto borrow) {
        Strings texts = original;
        Strings seen;
        queue.send_all(borrow(texts));
        for (auto& result : queue.collect()) {
            seen.push_back(result.value());
        }
        CHECK(std::exchange(seen, {}) == original);
        for (auto& result : queue.map(borrow(texts))) {
            seen.push_back(result.value());
        }
        CHECK(seen == original);
        CHECK(texts == original);
    };
    check_copies([](Strings& texts) { return Slice{&texts}; });
    check_copies([](Strings& texts) { return ConstCorrectSlice{&texts}; });
    check_copies([](Strings& texts) { return SliceWithAllocator{{&texts}}; });
    check_copies([](Strings& texts) { return std::views::all(Slice{&texts}); });
    check_copies([](Strings& texts) { return std::span(texts); });
}

TEST_CASE("send_all moves from a temporary that owns its elements, and through move iterators") {
    using Pointer = std::unique_ptr<int>;
    struct Derived : std::vector<Pointer> {};
    qm::Queue<Pointer, int> queue([](Pointer item) { return *item; }, {.max_threads = 1});
    int next = 0;
    const auto filled = [&](auto container) {
        container.push_back(std::make_unique<int>(next++));
        return container;
    };
    queue.send_all(filled(std::vector<Pointer>()));
    queue.send_all(filled(std::deque<Pointer>()));
    queue.send_all(filled(std::list<Pointer>()));
    queue.send_all(filled(Derived()));
    queue.send_all(std::views::all(filled(std::vector<Pointer>())));
    queue.send_all(std::array{std::make_unique<int>(next++)});
    Pointer plain[]{std::make_unique<int>(next++)};
    queue.send_all(std::move(plain));
    auto kept = filled(std::vector<Pointer>());
    queue.send_all(std::ranges::subrange(std::move_iterator(kept.begin()), std::move_iterator(kept.end())));
    CHECK(values(queue.collect()) == first(8));
}

TEST_CASE("send_all runs the range's own code unlocked, and keeps what it sent before that threw") {
    TwoWay queue(echo, {.max_threads = 1});
    const auto produce = [&](int item) {
        static_cast<void>(queue.stats());
        return refuse_negative(item);
    };
    const Ints input{0, 1, -2, 3};
    CHECK_THROWS_WITH(queue.send_all(input | std::views::transform(produce)), "bad -2");
    CHECK(values(queue.collect()) == first(2));
}

TEST_CASE("send_all that is cut short by close leaves the rest with the caller") {
    Census census;
    std::vector<Tracked> items;
    for (const int id : first(5)) {
        items.emplace_back(census, id);
    }
    TrackedQueue queue(leave_as_is, {.capacity = 2});
    queue.pause();
    const std::jthread closer([&] {
        static_cast<void>(eventually([&] { return queue.stats().pending == 2; }));
        queue.close();
    });
    std::size_t accepted = 0;
    try {
        queue.send_all(std::move(items));
    } catch (const qm::Closed& closed) {
        accepted = closed.accepted();
    }
    CHECK(accepted == 2);
    CHECK(items.at(1).id() != 1); // NOLINT(bugprone-use-after-move): only the accepted were moved
    CHECK(items.at(2).id() == 2);
    CHECK(items.at(4).id() == 4);
}

TEST_CASE("Overflow::drop_oldest accepts every send, and hands back the oldest") {
    TwoWay queue(echo, {.max_threads = 1, .capacity = 2, .overflow = qm::Overflow::drop_oldest});
    queue.pause();
    queue.send_all(first(3));
    CHECK(queue.try_send(3) == qm::SendStatus::accepted);
    CHECK(queue.stats().pending == 2);
    queue.resume();
    CHECK(describe_all(queue.collect()) == Strings{"dropped 0", "dropped 1", "2", "3"});
}

TEST_CASE("Overflow::run_in_caller processes the item on its sender's thread") {
    Gate gate;
    const auto sender = std::this_thread::get_id();
    TwoWay queue(
        [&](int item) {
            refuse_negative(echo_holding(1, gate)(item));
            return std::this_thread::get_id() == sender ? 100 + item : item;
        },
        {.max_threads = 1, .capacity = 1, .overflow = qm::Overflow::run_in_caller});
    const Gate::Guard guard(gate);
    queue.send(1);
    REQUIRE(gate.reached_by(1));
    queue.send(2);
    queue.send(3);
    CHECK(describe(queue.try_receive()) == "103");
    queue.send(-4);
    CHECK(describe(queue.try_receive()) == "failed -4");
    CHECK(queue.try_send(5) == qm::SendStatus::full);
    gate.open();
    CHECK(values(queue.collect()) == Ints{1, 2});
    CHECK(queue.stats().done == 3);
}

TEST_CASE("A worker's index is unique among live workers") {
    Gate gate;
    TwoWay queue(
        [&](int, const qm::Context<int>& context) {
            return gate.meet(5) ? static_cast<int>(context.worker_index()) : -1;
        },
        {.max_threads = 5});
    queue.send_all(first(5));
    CHECK(sorted(values(queue.collect())) == first(5));
}
