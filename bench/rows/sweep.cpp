// Every row changes one thing about the plain stream or the plain round trip.

#include "harness/registry.hpp"

namespace bench {
namespace {

constexpr Target twice = times_faster(2);
constexpr Shape in_flight{.count = 50'000, .window = 1024};

/// A feature that changes how a plain load is done: beside the plain queue and the peers' queues of values.
void add_variant(const char* name, const char* title, const char* plain, Shape shape = {}) {
    add_row({.name = name,
             .title = title,
             .load = name,
             .shape = shape,
             .target = twice,
             .beside = plain,
             .peers = "folly/queue|moodycamel/tokens|oneTBB/enqueue"});
}

/// A feature that no peer has: beside the plain queue alone, with no target.
void add_feature(const char* name, const char* title, const char* plain, Shape shape = {}) {
    add_row({.name = name, .title = title, .load = name, .shape = shape, .beside = plain, .peers = "none"});
}

void add_scaling(const char* name, const char* title, const char* load, Shape shape, Target target) {
    add_row({.name = name, .title = title, .load = load, .shape = shape, .target = target, .scaling = true});
}

void add_calls() {
    add_variant("try-send", "try_send", "stream");
    add_variant("send-for", "send_for", "stream");
    add_row({"send-all", "send_all, 1000 at a time", "bulk-stream", {.window = 1000}, twice});
    add_variant("try-receive", "try_receive", "round-trip", in_flight);
    add_variant("receive-for", "receive_for", "round-trip", in_flight);
    add_variant("results", "results()", "round-trip", in_flight);
    add_variant("collect", "collect(), 1024 at a time", "round-trip", in_flight);
    add_variant("map", "map()", "round-trip", in_flight);
    add_variant("on-ready", "on_ready set", "round-trip", in_flight);
    add_feature("ordered", "Ordered results", "round-trip", in_flight);
    add_feature("stop-token", "Items with a stop token", "stream");
    add_feature("start-within", "Items with a time limit that they meet", "stream");
    add_feature("expired", "Items that expire", "round-trip", in_flight);
    add_feature("cancel-if", "cancel_if of every other item", "stream");
    add_row(
        {"delay", "Items delayed by up to 1 ms", "delayed-stream", {.count = 50'000, .window = 1000}, twice});
    add_variant("thread-pool", "ThreadPool over a deque", "stream");
    // oneTBB's threads belong to the process, so it neither starts nor joins any here.
    add_row({.name = "lifetime-unused",
             .title = "Create and destroy",
             .load = "lifetime",
             .shape = {.count = 0},
             .target = level,
             .unit = "µs",
             .excused = "oneTBB"});
    add_row({.name = "lifetime",
             .title = "Create, run 10 items and destroy",
             .load = "lifetime",
             .shape = {.count = 10},
             .target = level,
             .unit = "µs",
             .excused = "oneTBB"});
}

void add_policies() {
    add_variant("list", "Sequence<std::list>", "stream");
    add_variant("deque", "Sequence<std::deque>", "stream");
    add_variant("vector", "Sequence<std::vector>", "stream");
    add_variant("lifo", "Lifo", "stream");
    add_variant("stealing", "WorkStealing, sent to from outside", "stream");
    add_row({"priority", "Priority", "priority-stream", {}, twice});
    add_row({"keyed", "Keyed, 1000 keys", "keyed-stream", {.keys = 1000}, twice});
    add_variant("fixed", "Fixed", "stream");
    add_variant("ratio", "Ratio", "stream");
    add_variant("erased", "Queue<In>, with its erased function", "stream");
    add_variant("call", "Call with a result", "round-trip", in_flight);
    add_variant("per-worker", "PerWorker", "stream");
    add_variant("batch", "Batch of 64", "stream");
    add_feature("retry", "Retry around work that succeeds", "stream");
}

void add_shapes() {
    add_row({"plain", "Fifo, OnDemand, Call, send", "stream", {}, twice});
    add_row({"plain-round-trip", "RoundTrip, receive", "round-trip", in_flight, twice});
    add_row({"window-16", "Round trip, 16 in flight", "round-trip", {.count = 2000, .window = 16}, twice});
    add_row({"capacity-1", "Capacity 1", "bounded-stream", {.count = 500, .capacity = 1}, twice});
    add_row({"capacity-64", "Capacity 64", "bounded-stream", {.count = 10'000, .capacity = 64}, twice});
    add_row({"capacity-4096", "Capacity 4096", "bounded-stream", {.capacity = 4096}, twice});
    add_row({"item-256", "Items of 256 bytes", "stream-large", {.count = 50'000}, twice});
    add_row({"item-string", "std::string items", "stream-string", {.count = 50'000}, twice});
    add_row({"item-unique-ptr", "std::unique_ptr items", "stream-unique-ptr", {.count = 50'000}, twice});
    add_row({"work-30ns", "30 ns of work", "stream", {.work_ns = 30}, level});
    add_row({"work-100ns", "100 ns of work", "stream", {.work_ns = 100}, level});
    add_row({"work-10us", "10 µs of work", "stream", {.count = 2000, .work_ns = 10'000}, level});
    add_row({"work-100us", "100 µs of work", "stream", {.count = 200, .work_ns = 100'000}, level});
    add_row({"senders-2", "2 senders", "stream", {.senders = 2}, twice});
    add_row({"senders-8", "8 senders", "stream", {.senders = 8}, twice});
    add_row({"senders-16", "16 senders", "stream", {.senders = 16}, twice});
    // A task_group's waiter runs its one task itself, so nothing is handed over.
    add_row({.name = "burst-1",
             .title = "Send 1 and wait",
             .load = "stream",
             .shape = {.count = 1},
             .target = level,
             .excused = "oneTBB/group"});
    add_row({"burst-100", "Send 100 and wait", "stream", {.count = 100}, twice});
    add_row({.name = "burst-million",
             .title = "Send a million and wait",
             .load = "stream",
             .shape = {.count = 1'000'000},
             .target = twice,
             .peers = "folly/queue|moodycamel/tokens|oneTBB/group"});
}

void add_sizes_and_tails() {
    constexpr Target flat = within_percent(25);
    constexpr Target logarithmic = within_percent(100);
    constexpr Shape million{.count = 1'000'000};
    add_scaling("x10-fifo", "Fifo at ten times the size", "stream", million, flat);
    add_scaling("x10-list", "Sequence<std::list> at ten times the size", "list", million, flat);
    add_scaling("x10-vector", "Sequence<std::vector> at ten times the size", "vector", million, flat);
    add_scaling("x10-cancel-if", "cancel_if at ten times the size", "cancel-if", million, flat);
    add_scaling("x10-start-within", "Time limits at ten times the size", "start-within", million, flat);
    add_scaling("x10-priority", "Priority at ten times the size", "priority-stream", million, logarithmic);
    add_scaling("x10-delay", "Delays at ten times the size", "delayed-stream",
                {.count = 500'000, .window = 1000}, logarithmic);
    add_row({"send-tail", "99.9th percentile of send", "send-tail", {}, level, "µs"});
    add_row(
        {"start-tail", "99.9th percentile of the time to start", "start-tail", {.count = 5000}, level, "µs"});
    add_row({"slow-sender",
             "99th percentile of a slow sender in a flood",
             "slow-sender",
             {.count = 100, .senders = 2},
             level,
             "µs"});
    add_row({"slow-receiver",
             "99th percentile of a slow receiver in a flood",
             "slow-receiver",
             {.count = 100},
             level,
             "µs"});
}

const Registration registration([] {
    add_calls();
    add_policies();
    add_shapes();
    add_sizes_and_tails();
});

} // namespace
} // namespace bench
