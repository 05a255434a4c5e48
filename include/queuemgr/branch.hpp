#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/pipeline/router.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>

#include <tuple>
#include <utility>

namespace queuemgr {

/// Stages that an item goes through one after another, as one branch of a `route` or a `broadcast`.
template <class... Parts>
struct Branch {
    std::tuple<Parts...> parts; ///< From front to back.
};

/// What `route` and `broadcast` return.
template <class Head, class... Branches>
struct FanOut {
    Head head;                        ///< The stage that chooses the branches of each item.
    std::tuple<Branches...> branches; ///< Each is a `Branch`.
};

/// With no stages, it passes its items on as they are.
template <class... Parts>
[[nodiscard]] Branch<Parts...> branch(Parts... stages) {
    return {{std::move(stages)...}};
}

namespace detail {

template <class Part>
[[nodiscard]] Branch<Part> as_branch(Part& stage) {
    return branch(std::move(stage));
}

template <class... Parts>
[[nodiscard]] Branch<Parts...> as_branch(Branch<Parts...>& given) {
    return std::move(given);
}

template <class Head, class... Branches>
[[nodiscard]] auto fan_out(Head head, Branches&... branches) {
    static_assert(sizeof...(branches) > 0, "queuemgr: a route or a broadcast needs at least one branch");
    return FanOut<Head, decltype(as_branch(branches))...>{std::move(head), {as_branch(branches)...}};
}

} // namespace detail

/// A stage that gives each item to one of `branches`, each a stage or a `branch`. `index_of(item)` says
/// which, counted from 0; several threads may call it at once. What the branches return goes on to the next
/// stage.
template <class IndexOf, class... Branches>
[[nodiscard]] auto route(IndexOf index_of, Options options, Branches... branches) {
    detail::refuse_null(index_of);
    using Choose = detail::ChooseBranch<IndexOf, sizeof...(branches)>;
    return detail::fan_out(stage(Choose{std::move(index_of)}, std::move(options)), branches...);
}

/// The same with default options.
template <class IndexOf, class... Branches>
    requires(!detail::OneOf<Options, Branches...>)
[[nodiscard]] auto route(IndexOf index_of, Branches... branches) {
    return route(std::move(index_of), Options(), std::move(branches)...);
}

/// A stage that gives a copy of each item to each of `branches`. What they return goes on to the next stage.
template <class... Branches>
[[nodiscard]] auto broadcast(Options options, Branches... branches) {
    return detail::fan_out(flat_stage(detail::CopyToBranches<sizeof...(branches)>(), std::move(options)),
                           branches...);
}

/// The same with default options.
template <class... Branches>
    requires(!detail::OneOf<Options, Branches...>)
[[nodiscard]] auto broadcast(Branches... branches) {
    return broadcast(Options(), std::move(branches)...);
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
