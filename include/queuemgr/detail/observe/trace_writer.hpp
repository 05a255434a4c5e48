#pragma once

#include <queuemgr/detail/observe/text.hpp>
#include <queuemgr/exec/observer.hpp>
#include <queuemgr/outcome.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Something that happened in a traced queue.
struct TraceEvent {
    enum class Kind : std::uint8_t { item, outcome, backlog, threads };

    Kind kind = Kind::item;
    Outcome outcome = Outcome::done;
    std::uint32_t queue = 0; ///< Indexes the names.
    std::size_t number = 0;  ///< A worker's index, or the value of a counter.
    std::chrono::nanoseconds time{};
    std::chrono::nanoseconds waited{};
    std::chrono::nanoseconds ran{};

    [[nodiscard]] bool is_counter() const noexcept { return kind == Kind::backlog || kind == Kind::threads; }

    /// Track 0 is for all threads that are not the queue's workers.
    [[nodiscard]] std::size_t track() const noexcept {
        return is_counter() || number == no_worker ? 0 : number + 1;
    }
};

/// Writes the JSON of the Chrome trace event format. A queue appears as a process, and a worker as its
/// thread.
class TraceWriter {
public:
    explicit TraceWriter(const std::vector<std::string>& queue_names) noexcept : queue_names_(queue_names) {}

    /// `events` are in the order of their recording, which decides between equal times.
    [[nodiscard]] std::string write(const std::vector<TraceEvent>& events, std::uint64_t overwritten) && {
        std::vector<const TraceEvent*> sorted(events.size());
        std::ranges::transform(events, sorted.begin(), [](const TraceEvent& event) { return &event; });
        std::ranges::sort(sorted, {}, [](const TraceEvent* event) {
            return std::tuple(event->queue, event->track(), event->time, event);
        });
        text_ =
            R"({"otherData":{"overwritten_events":)" + std::to_string(overwritten) + R"(},"traceEvents":[)";
        const TraceEvent* previous = nullptr;
        for (Events rest = sorted; !rest.empty();) {
            const TraceEvent& event = *rest.front();
            rest = rest.subspan(1);
            const bool new_queue = previous == nullptr || previous->queue != event.queue;
            if (new_queue) {
                const std::string& name = queue_names_[event.queue];
                label(event, "process_name", name.empty() ? "queue" : name);
            }
            if (new_queue || previous->track() != event.track()) {
                label(event, "thread_name",
                      event.track() == 0 ? "callers" : "worker " + std::to_string(event.number));
                open_until_.clear();
            }
            write(event, rest);
            previous = &event;
        }
        return std::move(text_) + "\n]}\n";
    }

private:
    using Events = std::span<const TraceEvent* const>;

    /// Perfetto drops slices from a depth of 512.
    static constexpr std::size_t most_open = 64;

    void begin(const TraceEvent& event, const char* name, char phase) {
        text_ += text_.back() == '[' ? "\n" : ",\n";
        text_ += R"({"name":")" + std::string(name) + R"(","ph":")" + phase + R"(","pid":)" +
                 std::to_string(event.queue + 1) + R"(,"tid":)" + std::to_string(track_id(event)) +
                 R"(,"ts":)" + in_microseconds(event.time);
    }

    /// Viewers expect what an operating system gives: thread ids that are unique among all processes, and
    /// that equal no process id.
    [[nodiscard]] std::size_t track_id(const TraceEvent& event) const noexcept {
        return (event.track() + 1) * queue_names_.size() + event.queue + 1;
    }

    void label(const TraceEvent& event, const char* what, const std::string& name) {
        begin(event, what, 'M');
        text_ += R"(,"args":{"name":)" + quote(name, Syntax::json) + "}}";
    }

    void write(const TraceEvent& event, Events later) {
        if (event.is_counter()) {
            begin(event, event.kind == TraceEvent::Kind::backlog ? "backlog" : "threads", 'C');
            text_ += R"(,"args":{"count":)" + std::to_string(event.number) + "}}";
        } else if (event.kind == TraceEvent::Kind::outcome) {
            begin(event, to_string(event.outcome), 'i');
            text_ += R"(,"s":"t"})";
        } else {
            begin(event, "item", 'X');
            text_ += R"(,"dur":)" + in_microseconds(nested_end(event, later) - event.time) +
                     R"(,"args":{"wait_us":)" + in_microseconds(event.waited) + R"(,"run_us":)" +
                     in_microseconds(event.ran) + "}}";
        }
    }

    /// The slices of a track must nest, but the items of a batch overlap. So the first stands for the batch,
    /// and the others lie side by side under it, each cut short by the next. So do items that nest too
    /// deeply.
    std::chrono::nanoseconds nested_end(const TraceEvent& item, Events later) {
        while (!open_until_.empty() && open_until_.back() <= item.time) {
            open_until_.pop_back();
        }
        const std::chrono::nanoseconds end = item.time + item.ran;
        if (open_until_.empty() || (end < open_until_.back() && open_until_.size() < most_open)) {
            return open_until_.emplace_back(end);
        }
        return std::min({end, open_until_.back(), next_start(item, later)});
    }

    /// When the next item on the same track starts.
    [[nodiscard]] static std::chrono::nanoseconds next_start(const TraceEvent& item, Events later) noexcept {
        for (const TraceEvent* const next : later) {
            if (next->queue != item.queue || next->track() != item.track()) {
                break;
            }
            if (next->kind == TraceEvent::Kind::item) {
                return next->time;
            }
        }
        return std::chrono::nanoseconds::max();
    }

    const std::vector<std::string>& queue_names_;
    std::string text_;
    std::vector<std::chrono::nanoseconds> open_until_; // The ends of the slices around the present one.
};

} // namespace queuemgr::detail
