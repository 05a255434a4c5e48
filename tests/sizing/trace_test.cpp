#include "awkward_names.hpp"

#include <queuemgr/queuemgr.hpp>
#include <queuemgr/trace.hpp>

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <jansson.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace qm = queuemgr;
using namespace std::chrono_literals;

namespace {

using Queue = qm::Queue<int, int, qm::Trace>;

/// One event, as an independent parser reads it.
struct Event {
    std::string name;
    std::string phase;
    double process = 0;
    double track = 0;
    double time = 0;
    double duration = 0;
    std::string label;
    double count = 0;
    double wait = 0;
    double run = 0;
};

class Parsed {
public:
    explicit Parsed(const qm::Trace& trace) {
        const std::string json = trace.json();
        json_error_t error;
        const std::unique_ptr<json_t, void (*)(json_t*)> root(
            json_loadb(json.data(), json.size(), JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error),
            json_delete);
        INFO(error.text);
        REQUIRE(root);
        overwritten = number(json_object_get(root.get(), "otherData"), "overwritten_events");
        const json_t* const list = json_object_get(root.get(), "traceEvents");
        REQUIRE(json_is_array(list));
        for (std::size_t index = 0; index < json_array_size(list); ++index) {
            const json_t* const event = json_array_get(list, index);
            const json_t* const args = json_object_get(event, "args");
            events.push_back({text(event, "name"), text(event, "ph"), number(event, "pid"),
                              number(event, "tid"), number(event, "ts"), number(event, "dur"),
                              text(args, "name"), number(args, "count"), number(args, "wait_us"),
                              number(args, "run_us")});
        }
    }

    [[nodiscard]] std::vector<Event> named(const std::string& name) const {
        std::vector<Event> found = events;
        std::erase_if(found, [&](const Event& event) { return event.name != name; });
        return found;
    }

    std::vector<Event> events;
    double overwritten = 0;

private:
    static double number(const json_t* object, const char* key) {
        return json_number_value(json_object_get(object, key));
    }

    static std::string text(const json_t* object, const char* key) {
        const json_t* const value = json_object_get(object, key);
        return json_is_string(value) ? std::string(json_string_value(value), json_string_length(value)) : "";
    }
};

/// A copy of `trace` as a queue of that name would hold it, for calling the hooks by hand.
qm::Trace attach(qm::Trace trace, std::string_view name) {
    trace.attached({.name = std::string(name)});
    return trace;
}

} // namespace

TEST_CASE("a trace has a track per worker, a slice per item, and the other outcomes") {
    const qm::Trace trace;
    Gate together;
    const auto work = [&](int number) {
        together.meet(3);
        std::this_thread::sleep_for(2ms);
        return number > 0 ? number : throw std::runtime_error("no");
    };
    {
        Queue queue(work, {.name = "jobs", .max_threads = 3}, trace);
        queue.pause();
        queue.send_all(std::array{0, 1, 2, 3});
        CHECK(queue.cancel_if([](int number) { return number == 3; }).size() == 1);
        std::this_thread::sleep_for(2ms);
        queue.resume();
        queue.wait();
        queue.discard_results_if([](const auto& /*result*/) { return true; });
    }
    const Parsed parsed(trace);
    std::set<std::string> workers;
    for (const Event& item : parsed.named("item")) {
        CHECK(item.phase == "X");
        CHECK(item.duration > 1500);
        CHECK(item.wait > 1500);
        for (const Event& track : parsed.named("thread_name")) {
            if (track.track == item.track) {
                workers.insert(track.label);
            }
        }
    }
    CHECK(parsed.named("item").size() == 3);
    CHECK(workers == std::set<std::string>{"worker 0", "worker 1", "worker 2"});
    CHECK(parsed.named("failed").size() == 1);
    CHECK(parsed.named("cancelled").size() == 1);
    CHECK(std::ranges::max(parsed.named("threads"), {}, &Event::count).count == 3);
    CHECK(parsed.named("threads").back().count == 0);
}

TEST_CASE("a trace shows the backlog behind a stuck worker") {
    const qm::Trace trace;
    Gate release;
    Queue queue([&](int number) { return release.pass(), number; }, {.max_threads = 1}, trace);
    queue.send_all(std::array{1, 2, 3, 4, 5, 6});
    CHECK(eventually([&] { return trace.json().find(R"("args":{"count":5})") != std::string::npos; }));
    release.open();
    CHECK(std::ranges::count(Parsed(trace).named("backlog"), 5.0, &Event::count) >= 1);
}

TEST_CASE("a full trace keeps the newest events, in order") {
    const qm::Trace trace({.max_events = 10});
    qm::Trace hooks = attach(trace, "jobs");
    for (std::size_t worker = 0; worker < 1003; ++worker) {
        hooks.worker_started(worker);
    }
    const Parsed parsed(trace);
    const std::vector<Event> kept = parsed.named("threads");
    REQUIRE(kept.size() == 10);
    CHECK(std::ranges::is_sorted(kept, {}, &Event::count));
    CHECK(kept.back().count == 1003);
    CHECK(parsed.overwritten == 994); // With the first backlog.
    CHECK(parsed.named("process_name").at(0).label == "jobs");
}

TEST_CASE("a batch of any size, or a deep recursion, gives shallow slices that nest") {
    const bool batch = GENERATE(true, false);
    const qm::Trace trace;
    qm::Trace hooks = attach(trace, "deep");
    std::vector<qm::Trace::Stamp> stamps(2000);
    for (qm::Trace::Stamp& stamp : stamps) {
        hooks.started(stamp, 0);
    }
    if (!batch) {
        std::ranges::reverse(stamps);
    }
    for (qm::Trace::Stamp& stamp : stamps) {
        hooks.finished(stamp, 0);
    }
    const std::vector<Event> items = Parsed(trace).named("item");
    REQUIRE(items.size() == stamps.size());

    const auto nanoseconds = [](double microseconds) { return std::llround(1000 * microseconds); };
    std::vector<long long> open_until;
    std::size_t depth = 0;
    bool nest = true;
    for (const Event& item : items) {
        std::erase_if(open_until, [&](long long end) { return end <= nanoseconds(item.time); });
        const long long end = nanoseconds(item.time) + nanoseconds(item.duration);
        nest = nest && (open_until.empty() || end <= open_until.back());
        open_until.push_back(end);
        depth = std::max(depth, open_until.size());
    }
    CHECK(nest);
    CHECK(depth <= (batch ? 2U : 65U));
    CHECK(items.front().duration == items.front().run);
    CHECK(items[1000].run > items[1000].duration);
}

TEST_CASE("queues share a trace, and any name stays text") {
    const qm::Trace trace;
    CHECK(Parsed(trace).events.empty());
    for (const AwkwardName& name : awkward_names) {
        attach(trace, name.given);
    }
    const std::vector<Event> queues = Parsed(trace).named("process_name");
    REQUIRE(queues.size() == awkward_names.size());
    for (std::size_t index = 0; index < queues.size(); ++index) {
        CHECK(queues[index].label == awkward_names[index].in_json);
        CHECK(queues[index].process == static_cast<double>(index + 1));
    }
}

TEST_CASE("a trace needs room for an event") {
    CHECK_THROWS_WITH(qm::Trace({.max_events = 0}), Catch::Matchers::ContainsSubstring("max_events is 0"));
    CHECK_THROWS_WITH(qm::Trace({.max_events = -1}), Catch::Matchers::ContainsSubstring("max_events is -1"));
}
