#include "keys.hpp"

#include <support/captured_stderr.hpp>

#include <set>
#include <stop_token>

namespace {

using Retrying = qm::Queue<int, int, qm::Retry>;

/// Fails a negative item on every attempt, with the attempt's number as the message.
auto counting(std::atomic<int>& attempts) {
    return [&attempts](int item) {
        return item < 0 ? throw std::runtime_error(std::to_string(++attempts)) : item;
    };
}

/// The pauses that an item which always fails is given.
std::vector<std::chrono::nanoseconds> pauses_of(const qm::Retry& retry) {
    std::vector<std::chrono::nanoseconds> pauses;
    qm::Retry::Stamp stamp;
    while (const auto pause = retry.retry_after(stamp, std::make_exception_ptr(1))) {
        pauses.push_back(pause->get());
    }
    return pauses;
}

} // namespace

TEST_CASE("Retry: an item that succeeds in the end has one result") {
    int attempts = 0;
    Retrying queue([&](int item) { return refuse_negative(++attempts < 3 ? -1 : item); },
                   qm::Retry{.backoff = 1ms});
    queue.send(7);
    CHECK(describe_all(queue.collect()) == Strings{"7"});
    CHECK(attempts == 3);
    CHECK(queue.stats().failed == 0);
}

TEST_CASE("Retry: after its last attempt an item comes back with that attempt's error") {
    std::atomic<int> attempts = 0;
    Retrying queue(counting(attempts), qm::Retry{.max_attempts = 4, .backoff = 2ms, .jitter = 0});
    const auto start = std::chrono::steady_clock::now();
    queue.send(-1);
    CHECK_THROWS_WITH(queue.receive()->value(), "4");
    CHECK(std::chrono::steady_clock::now() - start >= 2ms + 4ms + 8ms);
    CHECK(queue.stats().failed == 1);
}

TEST_CASE("Retry: pauses grow exponentially up to their ceiling, less their jitter") {
    CHECK(pauses_of({.max_attempts = 5, .backoff = 1s, .multiplier = 3, .max_backoff = 10s, .jitter = 0}) ==
          std::vector<std::chrono::nanoseconds>{1s, 3s, 9s, 10s});
    CHECK(pauses_of({.max_attempts = 1}).empty());
    CHECK(pauses_of({.max_attempts = 2000, .backoff = 0s}).back() == 0s);

    const auto jittered = pauses_of({.max_attempts = 2000, .backoff = 1s, .max_backoff = 1s, .jitter = 0.25});
    CHECK(std::ranges::min(jittered) >= 750ms);
    CHECK(std::ranges::max(jittered) <= 1s);
    CHECK(std::set(jittered.begin(), jittered.end()).size() > 1);
}

TEST_CASE("Retry: the predicate chooses which errors are worth another attempt") {
    std::atomic<int> attempts = 0;
    SECTION("it declines") {
        const auto is_early = [](const std::exception_ptr& error) { return message_of(error) == "1"; };
        Retrying queue(counting(attempts), qm::Retry{.max_attempts = 9, .backoff = 0s, .retry_if = is_early});
        queue.send(-1);
        CHECK_THROWS_WITH(queue.receive()->value(), "2");
    }
    SECTION("it throws") {
        CapturedStderr captured;
        Retrying queue(counting(attempts),
                       qm::Retry{.retry_if = [](const auto&) { return refuse_negative(-5) > 0; }});
        queue.send(-1);
        CHECK_THROWS_WITH(queue.receive()->value(), "1");
        CHECK_THAT(captured.finish(), ContainsSubstring("bad -5"));
    }
}

TEST_CASE("Retry: an item between attempts holds no worker, and is a waiting item like any other") {
    std::atomic<int> attempts = 0;
    std::stop_source stop;
    Retrying queue(counting(attempts), {.max_threads = 1}, qm::Retry{.backoff = 1h, .max_backoff = 1h});
    queue.send(-1, {.stop_token = stop.get_token()});
    queue.send(1);
    CHECK(next_of(queue) == "1");
    CHECK(queue.stats().pending == 1);
    CHECK_FALSE(queue.wait_for(1ms));
    SECTION("cancel_if") {
        CHECK(queue.cancel_if([](int) { return true; }) == Ints{-1});
    }
    SECTION("a stop request") {
        stop.request_stop();
        CHECK(next_of(queue) == "cancelled -1");
    }
    SECTION("a discard") { CHECK(queue.shutdown(qm::Shutdown::discard) == Ints{-1}); }

    CHECK(queue.wait_for(patience));
    CHECK(attempts == 1);
}

TEST_CASE("Retry: a closed queue still retries") {
    std::atomic<int> attempts = 0;
    Retrying queue(counting(attempts), qm::Retry{.backoff = 1ms});
    queue.send(-1);
    queue.close();
    CHECK(describe_all(queue.results()) == Strings{"failed -1"});
    CHECK(attempts == 3);
}

TEST_CASE("Retry: a function that takes its item by value gets it whole each time") {
    Strings seen;
    Strings failed;
    auto queue = qm::make_queue<std::string>(
        [&](std::string text) {
            seen.push_back(std::move(text));
            throw std::runtime_error("again");
        },
        qm::Retry{.backoff = 0s},
        qm::OnError{[&](qm::Failure<std::string>& failure) { failed.push_back(failure.item()); }});
    const std::string text(40, 'x');
    queue.send(text);
    queue.wait();
    CHECK(seen == Strings(3, text));
    CHECK(failed == Strings{text});
}

TEST_CASE("Retry with Keyed, a capacity and ordered: a retried item keeps its place in both orders") {
    KeyWatch watch;
    std::array<int, 300> attempts{};
    qm::Queue<int, int, ByKey, qm::Retry> queue(
        [&](int item) {
            refuse_negative(item % 7 == 0 ? ++attempts.at(static_cast<std::size_t>(item)) - 3 : 0);
            watch.run(item);
            return item;
        },
        {.max_threads = 3, .capacity = GENERATE(0, 1, 25), .ordered = true}, qm::Retry{.backoff = 10us});
    queue.send_all(first(300));
    CHECK(values(queue.collect()) == first(300));
    CHECK(watch.ran_one_at_a_time());
    CHECK(watch.history() == OrderOf<ByKey>::taken(first(300)));
}

TEST_CASE("Retry with Keyed: an item holds its key between attempts, until it is cancelled") {
    qm::Queue<int, int, ByKey, qm::Retry> queue([](int item) { return refuse_negative(item - 1) + 1; },
                                                {.max_threads = 1},
                                                qm::Retry{.backoff = 1h, .max_backoff = 1h});
    queue.send_all(Ints{0, 10, 1});
    CHECK(next_of(queue) == "1");
    CHECK_FALSE(queue.receive_for(5ms));
    CHECK(queue.cancel_if([](int item) { return item == 0; }) == Ints{0});

    CHECK(next_of(queue) == "10");
}

TEST_CASE("Retry: an item that started in time does not expire between attempts") {
    std::atomic<int> attempts = 0;
    Retrying queue(counting(attempts), qm::Retry{.max_attempts = 2, .backoff = 30ms, .jitter = 0});
    std::string outcome;
    // On a loaded machine it may well expire before its first attempt.
    CHECK(eventually([&] {
        queue.send(-1, {.start_within = 20ms});
        outcome = next_of(queue);
        return attempts > 0;
    }));
    CHECK(outcome == "failed -1");
    CHECK(attempts == 2);
}

TEST_CASE("Retry refuses nonsense, with the field") {
    const auto refusal = [](const qm::Retry& retry) { return refusal_of([&] { Retrying(echo, retry); }); };
    CHECK_THAT(refusal({.max_attempts = 0}), ContainsSubstring("max_attempts is 0"));
    CHECK_THAT(refusal({.max_attempts = -1}), ContainsSubstring("max_attempts is -1"));
    CHECK_THAT(refusal({.multiplier = 0.5}), ContainsSubstring("multiplier is 0.5"));
    CHECK_THAT(refusal({.jitter = 2}), ContainsSubstring("jitter is 2"));
}

TEST_CASE("Combinations with no meaning are refused with the reason") {
    CHECK_THAT(refusal_of([] { OneWay([](int) {}, {.ordered = true}); }), ContainsSubstring("use Keyed"));
    const qm::Options in_caller{.capacity = 1, .overflow = qm::Overflow::run_in_caller};
    CHECK_THAT(refusal_of([&] { qm::Queue<int, int, ByKey>(echo, in_caller); }),
               ContainsSubstring("ahead of others with its key"));
}

TEST_CASE("Retry: a drain gives each item all its attempts, but waits for no delay") {
    std::atomic<int> attempts = 0;
    Retrying queue(counting(attempts), qm::Retry{.backoff = 2ms});
    queue.send(-1);
    queue.send(2, {.delay = 1h});
    queue.shutdown();
    CHECK(sorted(describe_all(queue.results())) == Strings{"dropped 2", "failed -1"});
    CHECK(attempts == 3);
}

TEST_CASE("Retry: an item that ends in a pause keeps its last error") {
    std::atomic<int> attempts = 0;
    std::stop_source stop;
    Retrying queue(counting(attempts),
                   {.max_threads = 1, .capacity = 1, .overflow = qm::Overflow::drop_oldest},
                   qm::Retry{.backoff = 1h});
    queue.send(-1, {.stop_token = stop.get_token()});
    REQUIRE(eventually([&] { return attempts == 1 && queue.stats().pending == 1; }));
    const bool cancels = GENERATE(true, false);
    cancels ? static_cast<void>(stop.request_stop()) : queue.send(2, {.delay = 2h});
    const auto result = queue.receive();
    CHECK(result->outcome() == (cancels ? qm::Outcome::cancelled : qm::Outcome::dropped));
    CHECK_THROWS_AS(result->value(), qm::NotProcessed);
    CHECK_THROWS_WITH(result->value(), ContainsSubstring("after a failed attempt"));
    try {
        static_cast<void>(result->value());
    } catch (const std::nested_exception& outer) {
        CHECK_THAT(message_of(result->error()), ContainsSubstring(message_of(outer.nested_ptr())));
    }
}

TEST_CASE("Retry: only a max_backoff that is given cuts a long backoff") {
    const auto first_pause = [](const qm::Retry& retry) {
        qm::Retry::Stamp stamp;
        return retry.retry_after(stamp, nullptr)->get();
    };
    CHECK(first_pause({.backoff = 5min, .jitter = 0}) == 5min);
    CHECK(first_pause({.backoff = 5min, .max_backoff = 1min, .jitter = 0}) == 1min);
}

TEST_CASE("Retry with run_in_caller: items in a pause do not pile up") {
    std::atomic<int> attempts = 0;
    Retrying queue(counting(attempts),
                   {.max_threads = 1, .capacity = 4, .overflow = qm::Overflow::run_in_caller},
                   qm::Retry{.backoff = 1h});
    for (int sent = 0; sent < 100 && queue.send_for(-1, 10ms) == qm::SendStatus::accepted;) {
        ++sent;
    }
    CHECK(queue.stats().pending <= 4 + 2);
    const CapturedStderr ignored;
    queue.shutdown(qm::Shutdown::discard);
}
