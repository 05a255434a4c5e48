#pragma once

// Turns a plan into the library's arguments, and a queue or pipeline into a `Subject`.

#include "plan.hpp"
#include "subject.hpp"
#include "workload.hpp"

#include <queuemgr/pipeline.hpp>
#include <queuemgr/queuemgr.hpp>

#include <support/queues.hpp>
#include <support/tracked.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace property {

inline qm::Options options_of(const StagePlan& stage) {
    return {.min_threads = stage.min_threads,
            .max_threads = stage.threads_given ? qm::Count(stage.threads) : qm::Count(),
            .idle_timeout = stage.idle_timeout,
            .capacity = stage.capacity,
            .overflow = stage.overflow};
}

inline qm::BatchLimits batch_limits_of(const StagePlan& stage) {
    return {.max_size = stage.batch_size, .max_age = stage.batch_age};
}

inline qm::Retry retry_of(const StagePlan& stage) {
    return {.max_attempts = stage.attempts, .backoff = stage.backoff, .max_backoff = an_hour};
}

struct KeyOf {
    int keys = 1;
    int operator()(const Tracked& item) const { return send_of(item.id()) % keys; }
};

/// What the functions of all stages share. `Out` is `Tracked`, or `void` at the end of a one-way subject.
template <class Out>
class StageFunction {
public:
    StageFunction(Workload& workload, std::size_t stage)
        : workload_(&workload), stage_(stage), token_(workload.lifetime_token()) {}

protected:
    [[nodiscard]] Workload& workload() const { return *workload_; }

    Out process_one(Tracked& item, qm::Context<Tracked>& context) const {
        if (!workload_->process(stage_, std::span(&item, 1), context).empty()) {
            throw ItemError(item.id());
        }
        if constexpr (!std::is_void_v<Out>) {
            return std::move(item);
        }
    }

    auto process_batch(std::span<Tracked> items, qm::BatchContext<Tracked>& context) const {
        const std::vector<std::size_t> failed = workload_->process(stage_, items, context);
        for (const std::size_t position : failed) {
            context.fail(position, ItemError(items[position].id()));
        }
        if constexpr (!std::is_void_v<Out>) {
            std::vector<Tracked> results;
            for (std::size_t position = 0; position < items.size(); ++position) {
                // A failed item needs a result too, but must itself stay intact.
                const bool stays = std::ranges::find(failed, position) != failed.end();
                results.push_back(std::move(stays ? *workload_->lifetime_token() : items[position]));
            }
            return results;
        }
    }

private:
    Workload* workload_;
    std::size_t stage_;
    std::shared_ptr<Tracked> token_;
};

template <class Out>
struct ByReference : StageFunction<Out> {
    using StageFunction<Out>::StageFunction;
    Out operator()(Tracked& item, qm::Context<Tracked>& context) const {
        return this->process_one(item, context);
    }
};

template <class Out>
struct ByValue : StageFunction<Out> {
    using StageFunction<Out>::StageFunction;
    Out operator()(Tracked item, qm::Context<Tracked>& context) const {
        return this->process_one(item, context);
    }
};

template <class Out>
struct ByBatch : StageFunction<Out> {
    using StageFunction<Out>::StageFunction;
    auto operator()(std::span<Tracked> items, qm::BatchContext<Tracked>& context) const {
        return this->process_batch(items, context);
    }
};

struct Splitting : StageFunction<void> {
    using StageFunction::StageFunction;
    std::vector<Tracked> operator()(Tracked& item, qm::Context<Tracked>& context) const {
        process_one(item, context);
        return workload().split(item.id());
    }
};

/// The function for a stage that is not `per_worker`.
template <Call Kind, class Out>
auto function_for(Workload& workload, std::size_t stage) {
    if constexpr (Kind == Call::batch) {
        return qm::Batch{ByBatch<Out>(workload, stage), batch_limits_of(workload.plan().stages[stage])};
    } else if constexpr (Kind == Call::flat) {
        return Splitting(workload, stage);
    } else if constexpr (Kind == Call::by_value) {
        return ByValue<Out>(workload, stage);
    } else {
        return ByReference<Out>(workload, stage);
    }
}

inline const Tracked* tracked_in(const Tracked& item) { return &item; }
inline const Tracked* tracked_in(const qm::StageItem& item) { return item.get_if<Tracked>(); }

/// Returns the item's id.
template <class Item, class Value>
int report_to(Workload& workload, const qm::Result<Item, Value>& result) {
    if constexpr (!std::is_void_v<Value>) {
        if (result.ok()) {
            return workload.report(result.outcome(), &result.value(), nullptr);
        }
    }
    return workload.report(result.outcome(), result.has_item() ? tracked_in(result.item()) : nullptr,
                           result.error());
}

struct ReportFailure {
    Workload* workload;

    template <class Item>
    void operator()(qm::Failure<Item>& failure) const {
        report_to(*workload, failure);
        if (workload->on_error) {
            workload->on_error();
        }
    }
};

/// `Wrapped` is a queue or a pipeline of `Tracked` items.
template <class Wrapped>
class Adapter final : public Subject {
public:
    template <class... Arguments>
    explicit Adapter(Workload& workload, Arguments&&... arguments)
        : workload_(workload), wrapped_(std::forward<Arguments>(arguments)...) {}

    int offer(SendCall call, int first, int count) override {
        const std::optional<qm::SendOptions> options = workload_.options_for(id_of(first));
        std::vector<Tracked> items;
        for (int send = first; send < first + count; ++send) {
            items.push_back(workload_.make_item(id_of(send)));
        }
        int accepted = 0;
        try {
            accepted = options ? send_by(call, items, *options) : send_by(call, items);
        } catch (const qm::Closed& closed) {
            accepted = static_cast<int>(closed.accepted());
        }
        for (int index = accepted; index < count; ++index) {
            workload_.refused(id_of(first + index), items[static_cast<std::size_t>(index)]);
        }
        return accepted;
    }

    bool receive([[maybe_unused]] qm::Duration time) override {
        if constexpr (has_results) {
            const auto result = time == qm::Duration::forever() ? wrapped_.receive()
                                : time == qm::Duration()        ? wrapped_.try_receive()
                                                                : wrapped_.receive_for(time);
            if (result) {
                report_to(workload_, *result);
                return true;
            }
        }
        return false;
    }

    void collect() override {
        if constexpr (has_results) {
            for (auto& result : wrapped_.collect()) {
                report_to(workload_, result);
            }
        } else {
            wrapped_.wait();
        }
    }

    void map([[maybe_unused]] int count, [[maybe_unused]] int window,
             [[maybe_unused]] const std::function<bool(int, int)>& go_on) override {
        if constexpr (has_results) {
            int read = 0;
            const std::function<Tracked(int)> make = [&](int send) {
                ++read;
                return workload_.make_item(id_of(send));
            };
            for (auto& result :
                 wrapped_.map(std::views::iota(0, count) | std::views::transform(make), window)) {
                if (!go_on(report_to(workload_, result), read)) {
                    break;
                }
            }
        }
    }

    void wait() override { wrapped_.wait(); }
    void close() override { wrapped_.close(); }
    void shutdown(qm::Shutdown mode) override { withdraw(wrapped_.shutdown(mode)); }

    void resize([[maybe_unused]] std::size_t stage, const qm::Limits& limits) override {
        if constexpr (is_queue) {
            wrapped_.resize(limits);
        } else {
            wrapped_.resize(stage, limits);
        }
    }

    [[nodiscard]] std::vector<qm::Stats> stats() const override {
        if constexpr (is_queue) {
            return {wrapped_.stats()};
        } else {
            const std::vector<qm::StageStats> stages = wrapped_.stats();
            return {stages.begin(), stages.end()};
        }
    }

    void pause() override { wrapped_.pause(); }

    void resume() override { wrapped_.resume(); }

    void cancel_if([[maybe_unused]] const std::function<bool(const Tracked&)>& matches) override {
        if constexpr (is_queue) {
            withdraw(wrapped_.cancel_if(matches));
        }
    }

private:
    static constexpr bool has_results = !std::is_void_v<typename Wrapped::Value>;
    static constexpr bool is_queue = requires(Wrapped& wrapped) { wrapped.stats().pending; };

    template <class... Options>
    int send_by(SendCall call, std::vector<Tracked>& items, const Options&... options) {
        qm::SendStatus status = qm::SendStatus::accepted;
        switch (call) {
        case SendCall::send: wrapped_.send(std::move(items[0]), options...); break;
        case SendCall::try_send: status = wrapped_.try_send(std::move(items[0]), options...); break;
        case SendCall::send_for: status = wrapped_.send_for(std::move(items[0]), 2ms, options...); break;
        case SendCall::send_all: return static_cast<int>(wrapped_.send_all(std::move(items), options...));
        }
        return status == qm::SendStatus::accepted ? 1 : 0;
    }

    template <class Item>
    void withdraw(const std::vector<Item>& items) {
        for (const Item& item : items) {
            const Tracked* const tracked = tracked_in(item);
            if (workload_.trial().check(tracked != nullptr && tracked->id() >= 0,
                                        "a waiting item is returned intact")) {
                workload_.withdrawn(*tracked);
            }
        }
    }

    Workload& workload_;
    Wrapped wrapped_;
};

} // namespace property
