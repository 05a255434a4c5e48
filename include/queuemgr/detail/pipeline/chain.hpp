#pragma once

// Turns a pipeline's arguments into its nodes.

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/branch.hpp>
#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/ordering.hpp>
#include <queuemgr/detail/pipeline/pipeline_threads.hpp>
#include <queuemgr/detail/pipeline/router.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/pipeline/stage_queue.hpp>
#include <queuemgr/detail/pipeline/stage_types.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/queue/assembly.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/make_queue.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/queue_mgr.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/scheduler.hpp>
#include <queuemgr/stage.hpp>
#include <queuemgr/stage_item.hpp>
#include <queuemgr/thread/concept.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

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

/// Makes a pipeline's nodes from back to front, since each owns the next.
///
/// An ordered pipeline has a sequencer before each stage that can tell in which order its items come. But
/// under `each_in_order` the stages before that one keep the order themselves, as an `ordered` queue does.
/// That is slower, but holds an item within its stage's bounds, and has a failure known before the next item
/// goes on. Then only branches that merge need a sequencer.
template <class Out>
class Chain {
public:
    using Pointer = typename Node<Out>::Pointer;

    Chain(std::shared_ptr<Sink<Out>> sink, Shared workers, Reporter::Handler on_report,
          bool each_in_order) noexcept
        : sink_(std::move(sink)),
          setup_(*sink_->setup()),
          workers_(std::move(workers)),
          on_report_(std::move(on_report)),
          each_in_order_(each_in_order) {}

    /// Returns the first node of the parts, which lead to `end`. `index` is that of their first stage.
    template <std::size_t Index, class T>
    [[nodiscard]] Pointer make(std::size_t /*index*/, Pointer end) {
        return end;
    }

    template <std::size_t Index, class T, class First, class... Rest>
    [[nodiscard]] Pointer make(std::size_t index, Pointer end, [[maybe_unused]] First& first, Rest&... rest) {
        using Own = YieldOf<Index, T, First>;
        Pointer next =
            make<Index + Own::stages, typename Own::Type>(index + Own::stages, std::move(end), rest...);
        if constexpr (is_stage<First>) {
            return make_part<Index, T>(index, std::move(next), first);
        } else {
            return next;
        }
    }

private:
    template <std::size_t Index, class T, bool Flat, class F, class... Policies>
    [[nodiscard]] Pointer make_part(std::size_t index, Pointer next, Stage<Flat, F, Policies...>& stage) {
        using Passed = typename YieldOf<Index, T, Stage<Flat, F, Policies...>>::Type;
        using Linked = Link<T, Passed, Out, Flat>;
        constexpr bool has_threads = (ThreadPolicy<Policies> || ...);
        using Sorted = std::conditional_t<has_threads, SortOf<Policies..., Linked>,
                                          SortOf<Policies..., Linked, PipelineThreads>>;
        using Parts = typename AssemblyOf<typename Sorted::Type::template Queue<T, ExecFor<F, T>>>::Type;
        using Traits = typename Parts::Traits;
        static_assert(!(Delivers<Policies, typename Traits::Result> || ...),
                      "queuemgr: a stage passes its results on, so none of its observers may have `deliver`");

        Options options = completed(std::move(stage.options), index);
        const bool in_order = setup_.ordered && !Traits::Channel::tracks_running;
        // A sink's calls are the pipeline's output, so they do not overlap unless it has asked for threads.
        if (in_order && std::is_void_v<Passed> && !options.max_threads.given() && options.min_threads <= 1U &&
            !(LoadBalancePolicy<Policies> || ...)) {
            options.max_threads = 1;
        }
        const bool needs_order =
            options.max_threads == 1U || Traits::Channel::tracks_running || std::is_void_v<Passed>;
        order_is_needed_ = order_is_needed_ || needs_order;

        auto owned_wiring = std::make_unique<Wiring<Out>>(StagePosition{index, branches_from_});
        Wiring<Out>& wiring = *owned_wiring;
        const PipelineThreads threads{workers_, needs_own_threads(options, Traits::Observers::hears_workers)};
        const auto make_queue = [&](Policies&... policies) {
            Linked link(std::move(owned_wiring), find_error_handler<T>(policies...));
            const auto assemble = [&]<class... Kept>(Kept&&... kept) {
                return Parts::make(std::move(options), std::move(stage.function), std::move(link),
                                   std::forward<Kept>(kept)...);
            };
            if constexpr (has_threads) {
                return std::apply(assemble, std::tuple_cat(unless_on_error(policies)...));
            } else {
                return std::apply(assemble, std::tuple_cat(std::tie(threads), unless_on_error(policies)...));
            }
        };
        auto queue = std::apply(make_queue, stage.policies);
        queue->setup().retries_in_order = in_order;
        queue->setup().flushes_when_closed = index == 0;
        Pointer made = std::make_shared<StageQueue<Traits, Linked, Out>>(std::move(queue), wiring,
                                                                         std::move(next), sink_);
        return setup_.ordered && needs_order && !each_in_order_ && index > 0
                   ? ordered<T>(std::move(made), index - 1, std::nullopt)
                   : made;
    }

    template <std::size_t Index, class T, class Head, class... Branches>
    [[nodiscard]] Pointer make_part(std::size_t index, Pointer merge, FanOut<Head, Branches...>& fan_out) {
        using Own = YieldOf<Index, T, FanOut<Head, Branches...>>;
        using Merged = std::conditional_t<std::is_void_v<typename Own::Type>, Nothing, typename Own::Type>;
        const bool passes_order_on = order_is_needed_ && !std::is_void_v<typename Own::Type>;
        if (setup_.ordered && each_in_order_ && (passes_order_on || setup_.stop_on_failure)) {
            merge = ordered<Merged>(std::move(merge), index + Own::stages - 1, index);
        }

        const std::optional<std::size_t> outer =
            std::exchange(branches_from_, branches_from_.value_or(index));
        std::vector<Pointer> branches;
        std::size_t first = index + 1;
        const auto make_branch = [&]<class... Parts>(Branch<Parts...>& branch) {
            const auto of_parts = [&](Parts&... parts) {
                return this->template make<Index + 1, T>(first, merge, parts...);
            };
            branches.push_back(std::apply(of_parts, branch.parts));
            first += Yield<Index + 1, T, Parts...>::stages;
        };
        std::apply([&](Branches&... each) { (make_branch(each), ...); }, fan_out.branches);
        branches_from_ = outer;

        const auto router = std::make_shared<Router<T, Out>>(sink_, std::move(branches), std::move(merge));
        // It holds items only while a branch is full, and should add little to what the branches hold.
        if (constexpr std::size_t few = 16; index > 0 && !fan_out.head.options.capacity.given()) {
            fan_out.head.options.capacity = few;
        }
        return make_part<Index, T>(
            index, router->needs_order() ? ordered<Routed<T>>(router, index, std::nullopt) : router,
            fan_out.head);
    }

    template <class T>
    [[nodiscard]] Pointer ordered(Pointer next, std::size_t stage_before,
                                  std::optional<std::size_t> holds_back) {
        return std::make_shared<Ordering<T, Out>>(
            sink_, OrderingPosition{stage_before, holds_back, branches_from_.has_value()}, std::move(next));
    }

    /// On the user's scheduler, a stage gets what a `Shared` queue would.
    [[nodiscard]] bool needs_own_threads(const Options& options, bool hears_workers) const {
        return setup_.owns_workers &&
               (hears_workers || options.min_threads > 0U || options.idle_timeout != Options().idle_timeout ||
                options.max_threads > workers_.scheduler->max_threads());
    }

    [[nodiscard]] Options completed(Options options, std::size_t index) const {
        if (options.name.empty()) {
            options.name = "stage " + std::to_string(index);
        }
        setup_.stage_names[index] = options.name;
        if (!options.on_report) {
            options.on_report = on_report_;
        }
        if (!options.capacity.given()) {
            options.capacity = default_stage_capacity;
        }
        options.ordered = options.ordered ||
                          (setup_.ordered && each_in_order_ && (order_is_needed_ || setup_.stop_on_failure));
        return options;
    }

    std::shared_ptr<Sink<Out>> sink_;
    PipelineSetup& setup_;
    Shared workers_;
    Reporter::Handler on_report_;
    bool each_in_order_;
    /// One of the stages made so far can tell in which order its items come. The others need not wait for it.
    bool order_is_needed_ = false;
    std::optional<std::size_t> branches_from_; ///< See `StagePosition`.
};

/// Checks `options`, and makes the nodes.
template <class In, class Out, class... Parts>
[[nodiscard]] PipelineParts<Out> make_stages(PipelineOptions options, Parts&... parts) {
    using Whole = Yield<0, In, Parts...>;
    using Yielded = typename Whole::Type;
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
        constexpr bool owns_workers = !OneOf<Shared, Parts...>;
        Shared workers = pick<Shared>(parts...);
        if (owns_workers) {
            workers.scheduler.emplace(Options{.name = options.name.empty() ? "pipeline" : options.name});
        }
        const std::shared_ptr<SourceSetup> reader(new SourceSetup{{options.name, options.on_report}});
        Placement placement = Placer<Shared, OnDemand, false>::place(reader, {.max_threads = 1}, workers);
        const auto sink = std::make_shared<Sink<Out>>(
            std::shared_ptr<PipelineSetup>(new PipelineSetup{{std::move(options.name), options.on_report},
                                                             options.ordered,
                                                             options.stop_on_failure,
                                                             window,
                                                             max_ready,
                                                             std::move(options.on_ready),
                                                             find_error_handler<StageItem>(parts...),
                                                             std::vector<std::string>(Whole::stages),
                                                             owns_workers}));
        typename Node<Out>::Pointer end;
        if constexpr (!std::is_void_v<Out>) {
            end = std::make_shared<SinkInput<Out>>(sink);
        }
        Chain<Out> chain(sink, std::move(workers), std::move(options.on_report),
                         Whole::unbounded || options.stop_on_failure);
        return {chain.template make<0, In>(0, std::move(end), parts...), std::move(placement)};
    } else {
        return {};
    }
}

} // namespace queuemgr::detail
