#include "harness/registry.hpp"

#include <algorithm>

namespace bench {
namespace {

const Registration registration([] {
    constexpr Target twice = times_faster(2);
    add_row({"stages", "Three trivial stages", "stages", {}, times_faster(7)});
    add_row({"stages-4096", "Three trivial stages of capacity 4096", "stages", {.capacity = 4096}, twice});
    add_row({"stages-ordered", "Three trivial stages, in order", "stages-ordered", {}, twice});
    const auto add_records = [](const char* name, const char* title, const char* load, std::size_t bytes,
                                Target target, const char* unit = "ns") {
        constexpr std::size_t bytes_in_a_burst = std::size_t{1} << 24U;
        add_row({name,
                 title,
                 load,
                 {.count = std::max<std::size_t>(bytes_in_a_burst / bytes, 512), .bytes = bytes},
                 target,
                 unit,
                 "",
                 "",
                 "loop"});
    };
    add_records("records", "Records of 192 bytes, with send_from", "records", 192, times_faster(2.5));
    add_records("records-sent", "Records of 192 bytes, with send", "records-sent", 192, twice);
    add_records("pages", "Pages of 4 kB", "records", 4096, times_faster(1.3));
    add_records("blocks", "Blocks of 256 kB", "records", 262'144, level);
    add_records("blocks-memory", "Blocks of 256 kB: memory", "records-memory", 262'144, within_percent(100),
                "MB");
    add_row({"idle-stages", "One item through five idle stages", "idle-stages", {.count = 51}, level, "µs"});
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
