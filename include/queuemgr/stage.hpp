#pragma once

#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/report.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/units.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <tuple>
#include <utility>

namespace queuemgr {

/// The `capacity` of a stage whose options name none.
inline constexpr std::size_t default_stage_capacity = 1024;

/// The settings of a pipeline as a whole.
struct PipelineOptions {
    /// Shown in error reports.
    std::string name{};
    /// Whether results come in the order of the sends. A stage that is `Keyed`, has `max_threads` of 1 or
    /// returns nothing is then also given its items in that order, and the last by default one at a time.
    bool ordered = false;
    /// If `ordered`, `send` waits while this many items are at or behind the oldest that is unfinished.
    /// Default: 4096.
    Count window{};
    /// `send` waits while this many results are unreceived. Default: 0, which means unlimited.
    Count max_ready{};
    /// Called once per result, after it has become receivable.
    std::function<void()> on_ready{};
    /// As `Options::on_report`, for the pipeline and for each stage that has none of its own.
    std::function<void(const Report&)> on_report{};
    /// Whether the first failure that no stage handles closes the pipeline and cancels the other items: if
    /// `ordered`, only the later ones. `send` and `wait` then throw it.
    bool stop_on_failure = false;
};

/// The figures of one stage. Only the last one has results that are `ready`.
struct StageStats : Stats {
    std::string name; ///< As in `StageItem::stage`.
};

/// What a pipeline makes one of its queues from. `stage` and `flat_stage` return it.
template <bool Flat, class Function, class... Policies>
struct Stage {
    Function function;                ///< A function or an Exec policy.
    Options options;                  ///< As for a queue.
    std::tuple<Policies...> policies; ///< As for a queue.
};

/// A stage that passes on what `function` returns. The arguments are those of `make_queue`, except that
/// `capacity` is `default_stage_capacity` unless given, and that any stage may have an `OnError`. That takes
/// the stage's own failures, which then go no further.
template <class Function, class... Policies>
[[nodiscard]] Stage<false, Function, Policies...> stage(Function function, Options options,
                                                        Policies... policies) {
    return {std::move(function), std::move(options), {std::move(policies)...}};
}

/// The same with default options.
template <class Function, class... Policies>
    requires(!detail::OneOf<Options, Policies...>)
[[nodiscard]] Stage<false, Function, Policies...> stage(Function function, Policies... policies) {
    return stage(std::move(function), Options(), std::move(policies)...);
}

/// A stage whose function returns a `std::optional` or a container, and which passes on each element: none to
/// filter an item out, or several.
template <class Function, class... Policies>
[[nodiscard]] Stage<true, Function, Policies...> flat_stage(Function function, Options options,
                                                            Policies... policies) {
    return {std::move(function), std::move(options), {std::move(policies)...}};
}

/// The same with default options.
template <class Function, class... Policies>
    requires(!detail::OneOf<Options, Policies...>)
[[nodiscard]] Stage<true, Function, Policies...> flat_stage(Function function, Policies... policies) {
    return flat_stage(std::move(function), Options(), std::move(policies)...);
}

} // namespace queuemgr
