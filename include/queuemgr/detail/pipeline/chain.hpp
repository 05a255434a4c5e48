#pragma once

// Turns a pipeline's arguments into its stages, and checks their types from one to the next.

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_input.hpp>
#include <queuemgr/detail/pipeline/stage_queue.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/queue/assembly.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/make_queue.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/queue_mgr.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stage.hpp>
#include <queuemgr/stage_item.hpp>

#include <cstddef>
#include <memory>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

template <class T>
inline constexpr bool is_stage = false;

template <bool Flat, class F, class... Policies>
inline constexpr bool is_stage<Stage<Flat, F, Policies...>> = true;

/// What `Pipeline` is made of.
template <class T>
concept PipelinePart = is_stage<T> || is_on_error<T>;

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

template <std::size_t Index, class T, class S>
using PassedBy = typename decltype(passed_by<Index, T>(std::type_identity<S>()))::type;

/// What `Parts` make of a `T`.
template <std::size_t Index, class T, class... Parts>
struct Yield {
    using Type = T;
};

template <std::size_t Index, class T, class First, class... Rest>
struct Yield<Index, T, First, Rest...> : Yield<Index + 1, PassedBy<Index, T, First>, Rest...> {};

template <std::size_t Index, class T, class Handler, class... Rest>
struct Yield<Index, T, OnError<Handler>, Rest...> : Yield<Index, T, Rest...> {};

template <class Queue>
struct AssemblyOf;

template <class T, class Container, class Threads, class Balancer, class Exec>
struct AssemblyOf<QueueMgr<T, Container, Threads, Balancer, Exec>> {
    using Type = Assembly<T, Container, Threads, Balancer, Exec>;
};

/// The handler of the `OnError` among `parts`, if there is one.
template <class T, class... Parts>
[[nodiscard]] UniqueFunction<void(Failure<T>&)> find_error_handler(Parts&... parts) {
    static_assert((0 + ... + int{is_on_error<Parts>}) <= 1, "queuemgr: OnError is given twice");
    UniqueFunction<void(Failure<T>&)> handler;
    [[maybe_unused]] const auto take = [&handler]<class Part>([[maybe_unused]] Part& part) {
        if constexpr (is_on_error<Part>) {
            handler = error_handler<T>(std::move(part.handler));
        }
    };
    (take(parts), ...);
    return handler;
}

/// `policy` as the only element of a tuple, or an empty tuple for `OnError`.
template <class Policy>
[[nodiscard]] auto unless_on_error([[maybe_unused]] Policy& policy) noexcept {
    if constexpr (is_on_error<Policy>) {
        return std::tuple<>();
    } else {
        return std::tuple<Policy&&>(std::move(policy));
    }
}

/// Makes stages from back to front, since each owns the next.
template <class Out>
class Chain {
public:
    Chain(std::shared_ptr<Sink<Out>> sink, Reporter::Handler on_report) noexcept
        : sink_(std::move(sink)), on_report_(std::move(on_report)) {}

    template <std::size_t Index, class T>
    [[nodiscard]] std::shared_ptr<StageInput<T, Out>> make() {
        return nullptr;
    }

    template <std::size_t Index, class T, class Handler, class... Rest>
    [[nodiscard]] std::shared_ptr<StageInput<T, Out>> make(OnError<Handler>& /*handler*/, Rest&... rest) {
        return make<Index, T>(rest...);
    }

    template <std::size_t Index, class T, bool Flat, class F, class... Policies, class... Rest>
    [[nodiscard]] std::shared_ptr<StageInput<T, Out>> make(Stage<Flat, F, Policies...>& stage,
                                                           Rest&... rest) {
        using Passed = PassedBy<Index, T, Stage<Flat, F, Policies...>>;
        using Linked = Link<T, Passed, Out, Flat>;
        using Spelled = typename SortOf<Policies..., Linked>::Type::template Queue<T, ExecFor<F, T>>;
        using Parts = typename AssemblyOf<Spelled>::Type;
        using Traits = typename Parts::Traits;
        static_assert(!(Delivers<Policies, typename Traits::Result> || ...),
                      "queuemgr: a stage passes its results on, so none of its observers may have `deliver`");

        std::shared_ptr<StageInput<Passed, Out>> next = make<Index + 1, Passed>(rest...);
        Options options = completed(std::move(stage.options), Index);
        const bool in_order = sink_->setup()->ordered && !Traits::Channel::tracks_running;
        // A sink's calls are the pipeline's output, so they do not overlap unless it has asked for threads.
        if (in_order && std::is_void_v<Passed> && !options.max_threads.given() && options.min_threads <= 1U &&
            !(LoadBalancePolicy<Policies> || ...)) {
            options.max_threads = 1;
        }
        order_is_needed_ = order_is_needed_ || options.max_threads == 1U || Traits::Channel::tracks_running ||
                           std::is_void_v<Passed>;

        Route<Passed, Out>* route = nullptr;
        const auto make_queue = [&](Policies&... policies) {
            Linked link(route, find_error_handler<T>(policies...));
            const auto assemble = [&]<class... Kept>(Kept&&... kept) {
                return Parts::make(std::move(options), std::move(stage.function), std::move(link),
                                   std::forward<Kept>(kept)...);
            };
            return std::apply(assemble, std::tuple_cat(unless_on_error(policies)...));
        };
        auto queue = std::apply(make_queue, stage.policies);
        queue->setup().retries_in_order = in_order;
        queue->setup().flushes_when_closed = Index == 0;
        return std::make_shared<StageQueue<Traits, Linked, Passed, Out>>(std::move(queue), *route,
                                                                         std::move(next), sink_, Index);
    }

private:
    [[nodiscard]] Options completed(Options options, std::size_t index) const {
        if (options.name.empty()) {
            options.name = "stage " + std::to_string(index);
        }
        sink_->setup()->stage_names[index] = options.name;
        if (!options.on_report) {
            options.on_report = on_report_;
        }
        if (!options.capacity.given()) {
            options.capacity = default_stage_capacity;
        }
        options.ordered = options.ordered ||
                          (sink_->setup()->ordered && (order_is_needed_ || sink_->setup()->stop_on_failure));
        return options;
    }

    std::shared_ptr<Sink<Out>> sink_;
    Reporter::Handler on_report_;
    /// One of the stages made so far can tell in which order its items come. The others need not wait for it.
    bool order_is_needed_ = false;
};

/// Checks `options`, and makes the stages. Returns the first.
template <class In, class Out, class... Parts>
[[nodiscard]] std::shared_ptr<StageInput<In, Out>> make_stages(PipelineOptions options, Parts&... parts) {
    using Yielded = typename Yield<0, In, Parts...>::Type;
    static_assert((is_stage<Parts> || ...), "queuemgr: a pipeline needs at least one stage");
    static_assert(
        std::is_same_v<Yielded, Out> || std::is_same_v<Yielded, Unknown>,
        "queuemgr: the last stage of a Pipeline<In, Out> must return Out; of a Pipeline<In>, nothing");
    static_assert(std::is_void_v<Out> || !(is_on_error<Parts> || ...),
                  "queuemgr: OnError is for one-way pipelines, whose last stage returns void; here a failure "
                  "comes back as a result");

    constexpr std::size_t usual_window = 4096;
    const std::size_t window = options.window.checked("window", usual_window);
    const std::size_t max_ready = options.max_ready.checked("max_ready", 0);
    const auto refuse_if = [](bool wrong, const char* reason) { wrong ? refuse_argument({reason}) : void(); };
    refuse_if(window == 0, "window is 0, but must be at least 1");
    refuse_if(options.window.given() && !options.ordered, "window is set, but the pipeline is not ordered");
    refuse_if(std::is_void_v<Out> && (options.on_ready || max_ready != 0),
              "on_ready or max_ready is set, but a one-way pipeline has no results");

    if constexpr (std::is_same_v<Yielded, Out> && !std::is_same_v<Yielded, Unknown>) {
        std::shared_ptr<PipelineSetup> setup(new PipelineSetup{{std::move(options.name), options.on_report},
                                                               options.ordered,
                                                               options.stop_on_failure,
                                                               window,
                                                               max_ready,
                                                               std::move(options.on_ready),
                                                               find_error_handler<StageItem>(parts...),
                                                               std::vector<std::string>(sizeof...(parts))});
        return Chain<Out>(std::make_shared<Sink<Out>>(std::move(setup)), std::move(options.on_report))
            .template make<0, In>(parts...);
    } else {
        return nullptr;
    }
}

} // namespace queuemgr::detail
