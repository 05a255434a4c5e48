#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

/// The numbers that a load is run with. Each load reads those that make sense for it.
struct Shape {
    std::uint64_t count = 100'000;      ///< Items in one burst.
    int workers = 0;                    ///< 0 takes the run's worker count.
    int senders = 1;                    ///< Threads that send.
    int work_ns = 0;                    ///< Computation per item.
    std::uint64_t window = 1;           ///< Items in flight on a round trip.
    int capacity = 0;                   ///< Limit on waiting items; 0 means none.
    std::uint64_t keys = 1;             ///< Distinct keys.
    std::size_t bytes = 0;              ///< Of a record.
    bool one_cpu = false;               ///< Pins the whole process to one CPU.
    std::chrono::milliseconds budget{}; ///< How long one sample repeats its burst; set by the harness.
};

/// What queuemgr has to reach on a row.
struct Target {
    enum class Kind : std::uint8_t { none, times_faster, within_percent, at_most };
    Kind kind = Kind::none;
    double value = 0;
};

constexpr Target times_faster(double factor) { return {Target::Kind::times_faster, factor}; }
constexpr Target within_percent(double percent) { return {Target::Kind::within_percent, percent}; }
constexpr Target at_most(double figure) { return {Target::Kind::at_most, figure}; }
inline constexpr Target level = within_percent(5);

/// One line of the table: a load, its shape and a target. In every unit, less is better.
struct Row {
    const char* name = "";  ///< What filters match.
    const char* title = ""; ///< What a reader sees.
    const char* load = "";  ///< The contenders entered for this load run.
    Shape shape{};
    Target target{};
    const char* unit = "ns";
    const char* beside = "";  ///< A second load whose contenders join in; its queuemgr is shown as "plain".
    const char* peers = "";   ///< A regular expression that picks the peers; empty picks all.
    const char* excused = ""; ///< A regular expression for peers that are shown but not compared with.
    bool scaling = false;     ///< Compares queuemgr with itself at a tenth of the count, and with no peer.
};

/// Runs a load once, in a process of its own, and returns the figure. Throws if the checksum is wrong.
using Load = std::function<double(const Shape&)>;

/// One library's way to run a load. `name` is "queuemgr", "peer" or "peer/variant".
struct Entry {
    std::string load;
    std::string name;
    Load run;
};

void add_row(const Row& row);
void enter(std::string load, std::string name, Load run);

/// Define one at namespace scope. Its function runs at the start of `main`, to add rows and enter contenders.
class Registration {
public:
    explicit Registration(void (*function)()) noexcept;
};

struct Registry {
    std::vector<Row> rows;
    std::vector<Entry> entries;
};

/// Runs the registrations, in link order. Call it once.
const Registry& load_registry();

} // namespace bench
