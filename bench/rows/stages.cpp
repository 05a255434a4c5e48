#include "harness/registry.hpp"

namespace bench {
namespace {

const Registration registration([] {
    constexpr Target twice = times_faster(2);
    add_row({"stages", "Three trivial stages", "stages", {}, twice});
    add_row({"stages-4096", "Three trivial stages of capacity 4096", "stages", {.capacity = 4096}, twice});
    add_row({"stages-ordered", "Three trivial stages, in order", "stages-ordered", {}, twice});
    add_row({"keys-1", "Keyed items, 1 key", "keyed-stream", {.keys = 1}, twice});
    add_row({"keys-100", "Keyed items, 100 keys", "keyed-stream", {.keys = 100}, twice});
    add_row({"keys-100000", "Keyed items, 100,000 keys", "keyed-stream", {.keys = 100'000}, twice});
    add_row({"event-loop",
             "Event loop round trip, 1024 in flight",
             "event-loop",
             {.count = 50'000, .window = 1024},
             twice});
    add_row({"event-loop-1", "Event loop round trip, 1 in flight", "event-loop", {.count = 200}, level});
});

} // namespace
} // namespace bench
