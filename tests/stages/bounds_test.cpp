// What a pipeline holds, in which order its sink runs, and when its batches go.

#include <queuemgr/pipeline.hpp>

#include <support/captured_stderr.hpp>
#include <support/queues.hpp>

#include <algorithm>
#include <atomic>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <thread>

namespace {

// One type for each kind of stage, since each costs compile time.
using Step = std::function<int(int)>;
using Sink = std::function<void(int)>;
using BatchSink = std::function<void(std::span<int>)>;

/// Sends until the pipeline has been full for a while, or has taken far too many. Returns how many it took.
template <class Pipeline>
int fill(Pipeline& pipeline) {
    int sent = 0;
    while (sent < 5000 && pipeline.send_for(sent, 50ms) == qm::SendStatus::accepted) {
        ++sent;
    }
    return sent;
}

template <class Pipeline>
int shown_by(const Pipeline& pipeline) {
    std::size_t sum = 0;
    for (const qm::StageStats& stage : pipeline.stats()) {
        sum += stage.pending + stage.busy + stage.ready;
    }
    return static_cast<int>(sum);
}

/// Borrows its elements, and does not say so.
struct Borrowed {
    Strings* texts;

    [[nodiscard]] auto begin() const { return texts->begin(); }
    [[nodiscard]] auto end() const { return texts->end(); }
};

} // namespace

TEST_CASE("An ordered one-way pipeline with a stuck sink is bounded by its capacities and its window") {
    Gate gate;
    const int window = GENERATE(10, 4096);
    qm::Pipeline<int> pipeline({.ordered = true, .window = window},
                               qm::stage(Step(echo), {.max_threads = 2, .capacity = 8}, qm::Retry{}),
                               qm::stage(Sink([&](int /*item*/) { gate.pass(); }), {.capacity = 8}));
    const Gate::Guard guard(gate);
    const int sent = fill(pipeline);
    CHECK(sent <= std::min(window, 50));
    // A worker that passes on an earlier item holds that one too.
    CHECK(eventually([&] { return shown_by(pipeline) >= sent - 1; }));
}

TEST_CASE("An item in a retry's pause makes the senders of an ordered pipeline wait") {
    const Step fails_first = [](int item) { return refuse_negative(item - 1); };
    const qm::Retry distant{.backoff = 1h};
    CapturedStderr captured;
    SECTION("one-way") {
        qm::Pipeline<int> pipeline({.ordered = true},
                                   qm::stage(fails_first, {.max_threads = 2, .capacity = 8}, distant),
                                   qm::stage(Sink([](int /*item*/) {})));
        const int sent = fill(pipeline);
        CHECK(sent <= 30);
        CHECK(eventually([&] { return shown_by(pipeline) == sent; }));
        CHECK(static_cast<int>(pipeline.shutdown(qm::Shutdown::discard).size()) == sent);
    }
    SECTION("with results") {
        qm::Pipeline<int, int> pipeline({.ordered = true, .window = 20},
                                        qm::stage(fails_first, {.max_threads = 2}, distant));
        const int sent = fill(pipeline);
        CHECK(sent <= 20);
        CHECK(eventually([&] { return shown_by(pipeline) == sent; }));
        pipeline.shutdown(qm::Shutdown::discard);
    }
}

TEST_CASE("The sink of an ordered pipeline runs one item at a time, unless it is given threads") {
    Peak peak;
    Log seen;
    Gate both;
    const bool parallel = GENERATE(false, true);
    const Sink sink = [&](int item) {
        peak.enter();
        parallel&& item < 2 ? static_cast<void>(both.meet(2)) : std::this_thread::yield();
        seen.add(item);
        peak.leave();
    };
    qm::Pipeline<int> pipeline({.ordered = true}, qm::stage(Step(echo), qm::Retry{}),
                               qm::stage(sink, parallel ? qm::Options{.max_threads = 2} : qm::Options()));
    pipeline.send_all(first(500));
    pipeline.wait();
    CHECK(peak.most() == (parallel ? 2 : 1));
    CHECK((parallel ? sorted(seen.get()) : seen.get()) == first(500));
}

TEST_CASE("A lone worker of an ordered pipeline keeps the order across retries") {
    Log seen;
    int calls = 0;
    const qm::Retry retry{.backoff = 2ms};
    SECTION("of items") {
        const Step step = [&](int item) {
            return refuse_negative(++calls % 4 == 0 ? -1 : 0), seen.add(item), item;
        };
        qm::Pipeline<int, int> pipeline({.ordered = true}, qm::stage(step, {.max_threads = 1}, retry));
        pipeline.send_all(first(20));
    }
    SECTION("of batches") {
        const BatchSink sink = [&](std::span<int> items) {
            refuse_negative(++calls % 3 == 0 ? -1 : 0);
            std::ranges::for_each(items, [&](int item) { seen.add(item); });
        };
        qm::Pipeline<int> pipeline({.ordered = true}, qm::stage(qm::Batch{sink, {.max_size = 3}}, retry));
        pipeline.send_all(first(20));
    }
    CHECK(seen.get() == first(20));
}

TEST_CASE("A discard or a stop request ends the pause of a lone worker") {
    std::atomic<int> attempts = 0;
    std::stop_source stop;
    qm::Pipeline<int, int> pipeline(
        {.ordered = true}, qm::stage(Step([&](int item) { return ++attempts, refuse_negative(item); }),
                                     {.max_threads = 1}, qm::Retry{.backoff = 1h}));
    pipeline.send(-1, {.stop_token = stop.get_token()});
    REQUIRE(eventually([&] { return attempts == 1; }));
    GENERATE(true, false) ? static_cast<void>(stop.request_stop())
                          : static_cast<void>(pipeline.shutdown(qm::Shutdown::discard));
    const auto result = pipeline.receive();
    CHECK(result->item().get<int>() == -1);
    CHECK_THAT(message_of(result->error()), ContainsSubstring("bad -1"));
    CHECK(attempts == 1);
}

TEST_CASE("Waiting for a pipeline, or ending it, flushes a stage only once those before it are empty") {
    Log sizes;
    const Step slow = [](int item) { return std::this_thread::sleep_for(100us), item; };
    const BatchSink sink = [&](std::span<int> items) { sizes.add(static_cast<int>(items.size())); };
    qm::Pipeline<int> pipeline(
        qm::stage(slow, qm::Retry{}),
        qm::stage(qm::Batch{sink, {.max_size = 40, .max_age = 1h}}, {.max_threads = 1}, qm::Retry{}));
    pipeline.send_all(first(100));
    SECTION("wait") { pipeline.wait(); }
    SECTION("shutdown") { pipeline.shutdown(); }
    SECTION("close") {
        pipeline.close();
        CHECK(eventually([&] { return sizes.get().size() >= 3; }));
    }
    CHECK(sizes.get() == Ints{40, 40, 20});
}

TEST_CASE("A pipeline that refuses a send for its window flushes its batches") {
    std::atomic<int> done = 0;
    const BatchSink sink = [&](std::span<int> items) { done += static_cast<int>(items.size()); };
    qm::Pipeline<int> pipeline({.ordered = true, .window = 4}, qm::stage(Step(echo), qm::Retry{}),
                               qm::stage(qm::Batch{sink, {.max_age = 1h}}, qm::Retry{}));
    pipeline.send_all(first(4));
    CHECK(pipeline.try_send(4) == qm::SendStatus::full);
    CHECK(eventually([&] { return done == 4; }));
}

TEST_CASE(
    "A stage's consumed item is not presented, its borrowed elements are not taken, and a report names it") {
    Strings texts{"a text that is too long to be stored inline"};
    CapturedStderr captured;
    {
        qm::Pipeline<int> pipeline(
            qm::flat_stage([&](int /*item*/) { return Borrowed{&texts}; }),
            qm::stage([](std::string /*text*/) { refuse_negative(-1); }, {.name = "writer"}),
            qm::OnError{[](qm::Failure<qm::StageItem>& failure) {
                static_cast<void>(failure.item().get<std::string>());
            }});
        pipeline.send(0);
    }
    CHECK(texts == Strings{"a text that is too long to be stored inline"});
    CHECK_THAT(captured.finish(), ContainsSubstring("the item at writer was consumed") &&
                                      ContainsSubstring(", writer]: a failure was never collected: bad -1"));
}
