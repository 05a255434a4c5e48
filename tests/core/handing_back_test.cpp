// What comes back when a function consumes its item, a container keeps throwing, or a handler sends again.

#include <support/captured_stderr.hpp>
#include <support/queues.hpp>

#include <atomic>
#include <deque>
#include <functional>
#include <string>

namespace {

using Texts = qm::Queue<std::string, int>;

/// The item that comes back from a function that throws, or "consumed".
template <class Function>
std::string item_after(Function function) {
    Texts queue(function);
    queue.send("a text that is too long to be stored inline");
    const auto result = queue.receive();
    if (!result->has_item()) {
        CHECK_THROWS_WITH(result->item(), ContainsSubstring("take it by reference"));
        return "consumed";
    }
    return result->item().substr(0, 6);
}

int by_value_with(int number, std::string /*text*/) { return refuse_negative(number); }
int by_reference_with(int number, const std::string& /*text*/) { return refuse_negative(number); }

/// A container whose `empty` or `pop` throws on demand.
struct Failing {
    const std::atomic<bool>* empty_fails = nullptr;
    const std::atomic<bool>* pop_fails = nullptr;

    template <class Entry>
    struct Container {
        explicit Container(const Failing& policy) : failing(policy) {}

        void push(Entry&& entry) { entries.push_back(std::move(entry)); }
        Entry pop() {
            refuse_negative(*failing.pop_fails ? -1 : 0);
            Entry entry = std::move(entries.front());
            entries.pop_front();
            return entry;
        }
        [[nodiscard]] bool empty() const {
            return refuse_negative(*failing.empty_fails ? -2 : 0) == 0 && entries.empty();
        }
        [[nodiscard]] std::size_t size() const { return entries.size(); }

        const Failing& failing;
        std::deque<Entry> entries;
    };
};

} // namespace

TEST_CASE("An item that was moved from is never presented as the item") {
    CHECK(item_after([](std::string /*text*/) { return refuse_negative(-1); }) == "consumed");
    CHECK(item_after([](auto /*text*/) { return refuse_negative(-1); }) == "consumed");
    CHECK(item_after([](std::string&& text) { return by_value_with(-1, std::move(text)); }) == "consumed");
    CHECK(item_after(std::bind_front(by_value_with, -1)) == "consumed");
}

TEST_CASE("An item that was not moved from comes back, however it was taken") {
    CHECK(item_after([](const std::string& /*text*/) { return refuse_negative(-1); }) == "a text");
    CHECK(item_after([](std::string& text) {
              return refuse_negative(-static_cast<int>((text += '!').size()));
          }) == "a text");
    CHECK(item_after([](auto&& /*text*/) { return refuse_negative(-1); }) == "a text");
    CHECK(item_after([](std::string_view /*text*/) { return refuse_negative(-1); }) == "a text");
    CHECK(item_after(std::bind_front(by_reference_with, -1)) == "a text");

    TwoWay numbers(refuse_negative);
    numbers.send_all({-1, 1});
    for (const auto& result : numbers.collect()) {
        CHECK(result.has_item() == !result.ok());
    }
}

TEST_CASE("A container that throws every time fails its items, and hangs nobody") {
    std::atomic<bool> empty_fails = false;
    std::atomic<bool> pop_fails = false;
    CapturedStderr captured;
    qm::Queue<int, int, Failing> queue(echo, Failing{&empty_fails, &pop_fails});
    queue.pause();
    queue.send_all(first(2));

    SECTION("if they can be had, they come back, and the queue goes on") {
        empty_fails = true;
        queue.resume();
        CHECK(sorted(describe_all(queue.collect())) == Strings{"failed 0", "failed 1"});
        empty_fails = false;
        queue.send(2);
        CHECK(next_of(queue) == "2");
    }
    SECTION("if not, the error reaches wait and later sends") {
        pop_fails = true;
        queue.resume();
        CHECK_THROWS_WITH(queue.wait(), "bad -1");
        CHECK(queue.stats().failed == 2);
        CHECK_THROWS_WITH(queue.send(2), "bad -1");
    }
    CHECK_THAT(captured.finish(), ContainsSubstring("the container failed"));
}

TEST_CASE("A handler that sends a dropped item again causes no other drop") {
    Log processed;
    int drops = 0;
    OneWay* self = nullptr;
    const auto send_again = [&](qm::Failure<int>& failure) {
        ++drops;
        self->send(failure.item());
    };
    OneWay queue([&](int item) { processed.add(item); },
                 {.capacity = 2, .overflow = qm::Overflow::drop_oldest}, qm::OnError{send_again});
    self = &queue;
    queue.pause();
    queue.send_all(first(3));
    queue.shutdown();
    CHECK(drops == 1);
    CHECK(sorted(processed.get()) == first(3));
}
