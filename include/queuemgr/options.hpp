#pragma once

#include <queuemgr/report.hpp>
#include <queuemgr/units.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace queuemgr {

/// What `send` does when `capacity` items already wait.
enum class Overflow : std::uint8_t {
    block,         ///< Wait for room.
    drop_oldest,   ///< Accept the item, and hand back a waiting one as `dropped`.
    run_in_caller, ///< Process the item on the sender's thread.
};

/// How a queue or pool ends.
enum class Shutdown : std::uint8_t {
    drain,   ///< Finish all accepted work, then join the workers.
    discard, ///< Request stop, hand back the waiting items, and join the workers.
    detach,  ///< As `discard`, but leave running items to finish on their own.
};

/// Whether a send took the item. If not, the item is still with the caller, unmoved.
enum class SendStatus : std::uint8_t { accepted, full, closed };

// Each field below has an initialiser, so that GCC's -Wextra accepts designated initialisers that omit it.

/// The settings of a queue. A `ThreadPool` and a `Scheduler` take the first four, and `on_report`.
struct Options {
    /// Shown in thread names and error reports.
    std::string name{};
    /// Workers that start with the queue and never retire. Default: 0.
    Count min_threads{};
    /// The most workers at one time. Default: the usable CPUs, and at least `min_threads`.
    Count max_threads{};
    /// How long a worker above `min_threads` idles before it retires. Zero means never.
    Duration idle_timeout = std::chrono::seconds(2);
    /// The most waiting items. Default: 0, which means unlimited.
    Count capacity{};
    /// The most items waiting, running and unreceived. At the limit `send` waits. Default: 0, unlimited.
    Count max_outstanding{};
    /// What `send` does at `capacity`.
    Overflow overflow = Overflow::block;
    /// Whether results come back in the order in which their items were sent.
    bool ordered = false;
    /// Called once per result, after it has become receivable, on the thread that settled it.
    std::function<void()> on_ready{};
    /// Takes the reports that would go to stderr. It runs unlocked, on any thread, perhaps on several at
    /// once.
    std::function<void(const Report&)> on_report{};
};

/// The argument of `resize`. A limit that is not named keeps its value.
struct Limits {
    Count min_threads{};                    ///< See `Options::min_threads`.
    Count max_threads{};                    ///< See `Options::max_threads`.
    std::optional<Duration> idle_timeout{}; ///< See `Options::idle_timeout`.
    Count capacity{};                       ///< See `Options::capacity`.
    Count max_outstanding{};                ///< See `Options::max_outstanding`.
};

/// The settings of one send.
struct SendOptions {
    /// An item that no worker has started in this time comes back `expired`. It counts from the end of
    /// `delay`.
    Duration start_within = Duration::forever();
    /// An item that still waits when stop is requested comes back `cancelled`.
    std::stop_token stop_token{};
    /// No worker takes the item before this time has passed. It counts as waiting meanwhile.
    Duration delay{};
};

} // namespace queuemgr
