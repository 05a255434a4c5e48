#pragma once

// Checks the types of a pipeline from one stage to the next.

#include <queuemgr/branch.hpp>
#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/detail/pipeline/router.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/queue/assembly.hpp>
#include <queuemgr/make_queue.hpp>
#include <queuemgr/scheduler.hpp>
#include <queuemgr/stage.hpp>

#include <array>
#include <cstddef>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

template <class T>
inline constexpr bool is_stage = false;

template <bool Flat, class F, class... Policies>
inline constexpr bool is_stage<Stage<Flat, F, Policies...>> = true;

template <class Head, class... Branches>
inline constexpr bool is_stage<FanOut<Head, Branches...>> = true;

/// What `Pipeline` is made of.
template <class T>
concept PipelinePart = is_stage<T> || is_on_error<T> || std::is_same_v<T, Shared>;

/// What a stage passes on after a type error, so that the error is the only one.
struct Unknown {};

/// The compiler prints the template arguments with the error: which stage, and what it is given.
template <std::size_t StageIndex, class ItemFromStageBefore>
constexpr void refuse_stage() noexcept {
    static_assert(!std::is_void_v<ItemFromStageBefore>,
                  "queuemgr: the stage before this one returns nothing, so it must be the last");
    static_assert(
        std::is_void_v<ItemFromStageBefore>,
        "queuemgr: this stage's function cannot take what the stage before it returns, or for "
        "stage 0 the pipeline's item. Under Retry it must not consume it, and a Batch takes a span");
}

/// `Sort` behind a class, since GCC 12 cannot expand a pack into that alias.
template <class... Policies>
struct SortOf {
    using Type = decltype((Sorted<>() + ... + std::type_identity<Policies>()));
};

template <class T, class F, class... Policies>
struct StageCall : Signature<T, ExecFor<F, T>, SortOf<Policies...>::Type::retries> {};

template <class T, class F, class... Policies>
concept StageTakes = !std::is_void_v<T> && StageCall<T, F, Policies...>::valid;

template <bool Flat, class Value>
constexpr auto elements_if() {
    if constexpr (!Flat) {
        return std::type_identity<Value>();
    } else if constexpr (requires(Value value) { elements_of(value); }) {
        return std::type_identity<
            std::ranges::range_value_t<decltype(elements_of(std::declval<Value&>()))>>();
    } else {
        static_assert(!Flat, "queuemgr: the function of a flat_stage must return a std::optional, or a "
                             "container such as a std::vector");
        return std::type_identity<Unknown>();
    }
}

/// The type that stage `Index` passes on when it is given `T`s.
template <std::size_t Index, class T, bool Flat, class F, class... Policies>
constexpr auto passed_by(std::type_identity<Stage<Flat, F, Policies...>> /*stage*/) {
    if constexpr (std::is_same_v<T, Unknown>) {
        return std::type_identity<Unknown>();
    } else if constexpr (!StageTakes<T, F, Policies...>) {
        refuse_stage<Index, T>();
        return std::type_identity<Unknown>();
    } else {
        return elements_if<Flat, typename StageCall<T, F, Policies...>::template Value<>>();
    }
}

/// What `Parts` make of a `T`, and how many stages they have. They are `unbounded` if items that wait in a
/// sequencer would escape a bound: a stage has a `MaxWeight`, or turns an item into any number.
template <std::size_t Index, class T, class... Parts>
struct Yield {
    using Type = T;
    static constexpr std::size_t stages = 0;
    static constexpr bool unbounded = false;
};

/// The same for one part. This is the case of one that is no stage.
template <std::size_t Index, class T, class Part>
struct YieldOf : Yield<Index, T> {};

template <class Value>
inline constexpr bool has_few_elements = is_chunk<Value>;
template <class T>
inline constexpr bool has_few_elements<std::optional<T>> = true;
template <class T, std::size_t Size>
inline constexpr bool has_few_elements<std::array<Routed<T>, Size>> = true;

template <class T, bool Flat, class F, class... Policies>
constexpr bool multiplies() noexcept {
    if constexpr (Flat && !std::is_same_v<T, Unknown>) {
        if constexpr (StageTakes<T, F, Policies...>) {
            return !has_few_elements<typename StageCall<T, F, Policies...>::template Value<>>;
        }
    }
    return false;
}

template <class Policy>
concept Weighs = requires(Policy& policy) { policy.max_weight(); };

template <std::size_t Index, class T, bool Flat, class F, class... Policies>
struct YieldOf<Index, T, Stage<Flat, F, Policies...>> {
    using Type =
        typename decltype(passed_by<Index, T>(std::type_identity<Stage<Flat, F, Policies...>>()))::type;
    static constexpr std::size_t stages = 1;
    static constexpr bool unbounded = multiplies<T, Flat, F, Policies...>() || (Weighs<Policies> || ...);
};

template <std::size_t Index, class T, class... Parts>
struct YieldOf<Index, T, Branch<Parts...>> : Yield<Index, T, Parts...> {
    static_assert(
        (is_stage<Parts> && ...),
        "queuemgr: a branch is made of stages alone; put each function, with its policies, in qm::stage");
};

/// What branches that yield `Types` pass on together.
template <class... Types>
constexpr auto merged() {
    using First = FirstOr<void, Types...>;
    if constexpr (OneOf<Unknown, Types...>) {
        return std::type_identity<Unknown>();
    } else {
        constexpr bool agree = ((std::is_void_v<Types> || std::is_same_v<Types, First>) && ...);
        static_assert(agree, "queuemgr: the branches that return something must all return the same type");
        return std::type_identity<std::conditional_t<agree, First, Unknown>>();
    }
}

template <std::size_t Index, class T, class Head, class... Branches>
struct YieldOf<Index, T, FanOut<Head, Branches...>> {
    using Given =
        std::conditional_t<std::is_same_v<typename YieldOf<Index, T, Head>::Type, Unknown>, Unknown, T>;
    using Type = typename decltype(merged<typename YieldOf<Index + 1, Given, Branches>::Type...>())::type;
    static constexpr std::size_t stages = (1 + ... + YieldOf<Index + 1, Given, Branches>::stages);
    static constexpr bool unbounded = (YieldOf<Index + 1, Given, Branches>::unbounded || ...);
};

template <std::size_t Index, class T, class First, class... Rest>
struct Yield<Index, T, First, Rest...> {
    using Own = YieldOf<Index, T, First>;
    using Later = Yield<Index + Own::stages, typename Own::Type, Rest...>;
    using Type = typename Later::Type;
    static constexpr std::size_t stages = Own::stages + Later::stages;
    static constexpr bool unbounded = Own::unbounded || Later::unbounded;
};

} // namespace queuemgr::detail
