// Metrics and Trace in the child of a fork.

#include "../process/child.hpp"

#ifdef CAN_FORK

#include <queuemgr/metrics.hpp>
#include <queuemgr/queuemgr.hpp>
#include <queuemgr/trace.hpp>

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <chrono>
#include <cstddef>
#include <stop_token>
#include <string>
#include <thread>
#include <type_traits>

namespace qm = queuemgr;
using namespace std::chrono_literals;

namespace {

/// Whether the newest value of the trace's `threads` counter is `count`.
bool shows_threads(const qm::Trace& trace, int count) {
    const std::string json = trace.json();
    const std::size_t value = json.find(R"("count":)", json.rfind(R"("name":"threads")"));
    return json.substr(value).starts_with(R"("count":)" + std::to_string(count) + "}");
}

} // namespace

TEST_CASE("in a child, Metrics finds none of the parent's items slow, and still finds its own") {
    qm::Metrics metrics({.slow_after = 1ns});
    const auto slow_items = [&] { return metrics.snapshot({}).slow_items; };
    qm::Metrics::Stamp of_parent;
    metrics.started(of_parent, 0);
    CHECK(holds_in_child([&] {
        metrics.tick({});
        const bool none = slow_items() == 0;
        qm::Metrics::Stamp own;
        metrics.started(own, 0);
        return none && eventually([&] { return metrics.tick({}), slow_items() == 1; });
    }));
    metrics.tick({});
    CHECK(slow_items() == 1);
}

TEST_CASE("in a child, a trace counts only the child's workers") {
    const qm::Trace trace;
    Gate gate;
    qm::Queue<bool, void, qm::Trace> queue([&](bool holds) { holds ? gate.pass() : void(); },
                                           {.max_threads = 3}, trace);
    const Gate::Guard guard(gate);
    queue.send_all({true, true, true});
    REQUIRE(gate.reached_by(3));
    CHECK(holds_in_child([&] {
        queue.send(false);
        queue.wait();
        return shows_threads(trace, 1);
    }));
    CHECK(shows_threads(trace, 3));
}

TEST_CASE("a worker that forks and then stops in the child leaves the trace's count of threads alone") {
    qm::Trace trace;
    trace.attached({});
    trace.worker_started(0);
    CHECK(holds_in_child([&] {
        trace.worker_stopped(0);
        trace.worker_started(0);
        return shows_threads(trace, 1);
    }));
}

// AddressSanitizer's allocator may be left locked by a fork among busy threads, whatever the library does.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("observers work in a child whichever of their locks the parent's threads held") {
    qm::Metrics metrics;
    qm::Trace trace({.max_events = 100});
    trace.attached({});
    const auto record = [](auto& observer) {
        typename std::remove_reference_t<decltype(observer)>::Stamp stamp;
        observer.started(stamp, qm::no_worker);
        observer.finished(stamp, qm::no_worker);
    };
    const bool traces = GENERATE(false, true);
    const std::jthread traffic([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            traces ? record(trace) : record(metrics);
        }
    });
    for (int round = 0; round < 50; ++round) {
        REQUIRE(holds_in_child([&] {
            record(trace);
            record(metrics);
            return metrics.snapshot({}).run.count() > 0 && trace.json().find("item") != std::string::npos;
        }));
    }
}
#endif

#endif
