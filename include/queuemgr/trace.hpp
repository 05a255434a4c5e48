#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/observe/trace_writer.hpp>
#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/detail/sync/fork_safe_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace queuemgr {

/// The settings of a `Trace`.
struct TraceOptions {
    /// How many events to keep, at 40 bytes each. An item is one event. Newer events overwrite the oldest.
    Count max_events = 100'000;
};

/// An observer that records what workers do, for Perfetto or `chrome://tracing`. Give a copy to each queue
/// that should appear, and keep one to read from: copies share their events, which outlive the queues.
class Trace {
public:
    /// Throws `std::invalid_argument` if `max_events` is below 1.
    explicit Trace(const TraceOptions& options = {}) : shared_(std::make_shared<Shared>()) {
        shared_->max_events = options.max_events.checked("max_events", 0);
        if (shared_->max_events == 0) {
            detail::raise(std::invalid_argument("queuemgr: max_events is 0, but must be at least 1"));
        }
    }

    /// The events so far, as Chrome trace JSON. Any thread may call it at any time.
    [[nodiscard]] std::string json() const {
        std::vector<std::string> names;
        std::vector<Event> events;
        std::uint64_t recorded = 0;
        {
            const std::lock_guard lock(shared_->lock);
            names = shared_->queue_names;
            events = shared_->events;
            recorded = shared_->recorded;
        }
        const std::uint64_t overwritten = recorded - events.size();
        // Oldest first, since a coarse clock gives several events one time.
        const auto oldest = static_cast<std::ptrdiff_t>(overwritten % shared_->max_events);
        std::rotate(events.begin(), events.begin() + oldest, events.end());
        return detail::TraceWriter(names).write(events, overwritten);
    }

    // The rest is called by the queue: see `Observer`.

    /// Times since the trace was made.
    struct Stamp {
        std::chrono::nanoseconds waiting_since{};
        std::chrono::nanoseconds started{};
    };

    void attached(const Options& options) {
        const std::lock_guard lock(shared_->lock);
        queue_ = static_cast<std::uint32_t>(shared_->queue_names.size());
        shared_->queue_names.push_back(options.name);
        record_locked({.kind = Event::Kind::backlog, .time = elapsed()});
    }

    void accepted(Stamp& stamp) const noexcept { stamp.waiting_since = elapsed(); }

    void started(Stamp& stamp, std::size_t /*worker*/) const noexcept { stamp.started = elapsed(); }

    void finished(Stamp& stamp, std::size_t worker) {
        const std::chrono::nanoseconds now = elapsed();
        record({.number = worker,
                .time = stamp.started,
                .waited = stamp.started - std::exchange(stamp.waiting_since, now), // It may be retried.
                .ran = now - stamp.started});
    }

    void settled(Stamp& /*stamp*/, Outcome outcome, std::size_t worker) {
        if (outcome != Outcome::done) {
            record({.kind = Event::Kind::outcome, .outcome = outcome, .number = worker, .time = elapsed()});
        }
    }

    void worker_started(std::size_t /*worker*/) {
        const std::lock_guard lock(shared_->lock);
        record_locked({.kind = Event::Kind::threads, .number = ++threads(), .time = elapsed()});
    }

    void worker_stopped(std::size_t /*worker*/) {
        const std::lock_guard lock(shared_->lock);
        if (threads() > 0) { // A worker that forked is not counted in the child.
            record_locked({.kind = Event::Kind::threads, .number = --threads(), .time = elapsed()});
        }
    }

    [[nodiscard]] static std::chrono::nanoseconds period() noexcept { return std::chrono::milliseconds(1); }

    /// Records both counters if the backlog has changed, so that neither is overwritten for good in a long
    /// run.
    void tick(const Stats& stats) {
        const std::lock_guard lock(shared_->lock);
        if (std::exchange(backlog_, stats.pending) != stats.pending) {
            record_locked({.kind = Event::Kind::backlog, .number = backlog_, .time = elapsed()});
            record_locked({.kind = Event::Kind::threads, .number = threads(), .time = elapsed()});
        }
    }

private:
    using Event = detail::TraceEvent;

    struct Shared {
        static void in_child(void* shared) noexcept { ++static_cast<Shared*>(shared)->forks; }

        const detail::TimePoint origin = detail::now();
        std::size_t max_events = 0;

        detail::ForkSafeLock lock; // Guards the rest.
        std::vector<std::string> queue_names;
        std::vector<Event> events; // A ring, once it has grown to `max_events`.
        std::uint64_t recorded = 0;
        std::uint64_t forks = 0; // Between the process that made the trace and this one.

        detail::platform::ForkWatch watch{in_child, this};
    };

    /// The queue's workers in this process. Needs the lock.
    [[nodiscard]] std::size_t& threads() noexcept {
        if (std::exchange(forks_, shared_->forks) != shared_->forks) {
            threads_ = 0;
        }
        return threads_;
    }

    [[nodiscard]] std::chrono::nanoseconds elapsed() const noexcept {
        return detail::now() - shared_->origin;
    }

    void record(const Event& event) {
        const std::lock_guard lock(shared_->lock);
        record_locked(event);
    }

    void record_locked(Event event) {
        std::vector<Event>& events = shared_->events;
        event.queue = queue_;
        if (events.size() == shared_->max_events) {
            events[static_cast<std::size_t>(shared_->recorded % events.size())] = event;
        } else {
            if (events.size() == events.capacity()) {
                events.reserve(std::min(2 * events.size() + 64, shared_->max_events));
            }
            events.push_back(event);
        }
        ++shared_->recorded;
    }

    std::shared_ptr<Shared> shared_;
    // These belong to the queue that holds this copy. The counters are under the shared lock.
    std::uint32_t queue_ = 0;
    std::size_t threads_ = 0;
    std::uint64_t forks_ = 0; // When `threads_` was last used.
    std::size_t backlog_ = 0;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
