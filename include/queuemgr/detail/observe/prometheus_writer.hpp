#pragma once

#include <queuemgr/detail/observe/text.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/metrics_snapshot.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Writes version 0.0.4 of Prometheus's text format, which wants all samples of a metric together.
class PrometheusWriter {
public:
    explicit PrometheusWriter(std::span<const MetricsSnapshot> queues) {
        for (const MetricsSnapshot& queue : queues) {
            std::string label = "queue=" + quote(queue.name, Syntax::prometheus);
            if (std::ranges::find(queues_, label, &Labelled::label) != queues_.end()) {
                raise(
                    std::invalid_argument("queuemgr: Prometheus needs a different name for each queue, but " +
                                          label + " is given twice"));
            }
            queues_.push_back({std::move(label), &queue});
        }
    }

    [[nodiscard]] std::string write() && {
        figure("threads", "gauge", "Live workers.", &Stats::threads);
        figure("busy_threads", "gauge", "Workers with an item in hand.", &Stats::busy);
        figure("pending_items", "gauge", "Items waiting for a worker.", &Stats::pending);
        figure("ready_results", "gauge", "Results waiting to be received.", &Stats::ready);
        figure("threads_started_total", "counter", "Workers started.", &Stats::threads_started);
        figure("threads_retired_total", "counter", "Workers that have ended.", &Stats::threads_retired);
        figure("failed_thread_starts_total", "counter", "Threads that failed to start.",
               &Stats::failed_starts);
        outcomes();
        begin("slow_items_total", "counter", "Items that ran for longer than the limit.");
        for (const auto& [label, queue] : queues_) {
            sample("", label, std::to_string(queue->slow_items));
        }
        histogram("wait_seconds", "Time from the sending of an item to its start.", &MetricsSnapshot::wait);
        histogram("run_seconds", "Time that an item took to process.", &MetricsSnapshot::run);
        return std::move(text_);
    }

private:
    struct Labelled {
        std::string label;
        const MetricsSnapshot* queue;
    };

    void begin(std::string_view name, const char* type, const char* help) {
        metric_ = "queuemgr_" + std::string(name);
        text_ += "# HELP " + metric_ + ' ' + help + "\n# TYPE " + metric_ + ' ' + type + '\n';
    }

    void sample(const char* suffix, const std::string& labels, const std::string& value) {
        text_ += metric_ + suffix + '{' + labels + "} " + value + '\n';
    }

    template <class Number>
    void figure(std::string_view name, const char* type, const char* help, Number Stats::* field) {
        begin(name, type, help);
        for (const auto& [label, queue] : queues_) {
            sample("", label, std::to_string(queue->stats.*field));
        }
    }

    void outcomes() {
        begin("items_total", "counter", "Items by their final outcome.");
        for (const Labelled& each : queues_) {
            const Stats& stats = each.queue->stats;
            for (const auto& [outcome, count] :
                 {std::pair{"done", stats.done}, std::pair{"failed", stats.failed},
                  std::pair{"expired", stats.expired}, std::pair{"cancelled", stats.cancelled},
                  std::pair{"dropped", stats.dropped}}) {
                sample("", each.label + ",outcome=\"" + outcome + '"', std::to_string(count));
            }
        }
    }

    /// Every bucket is a time series to store, so only the powers of two from 1 microsecond to a minute are
    /// shown.
    void histogram(std::string_view name, const char* help, Histogram MetricsSnapshot::* field) {
        constexpr std::size_t first = Histogram::bucket_of(std::chrono::nanoseconds(1LL << 10));
        constexpr std::size_t last = Histogram::bucket_of(std::chrono::nanoseconds(1LL << 36));
        begin(name, "histogram", help);
        for (const auto& [label, queue] : queues_) {
            const Histogram& times = queue->*field;
            std::uint64_t so_far = 0;
            for (std::size_t bucket = 0; bucket <= last; ++bucket) {
                so_far += times.buckets[bucket];
                if (bucket >= first && (bucket - first) % 8 == 0) {
                    sample("_bucket", label + ",le=\"" + in_seconds(Histogram::upper_bound(bucket)) + '"',
                           std::to_string(so_far));
                }
            }
            sample("_bucket", label + ",le=\"+Inf\"", std::to_string(times.count()));
            sample("_sum", label, in_seconds(times.sum));
            sample("_count", label, std::to_string(times.count()));
        }
    }

    std::vector<Labelled> queues_;
    std::string metric_; // The one being written.
    std::string text_;
};

} // namespace queuemgr::detail
