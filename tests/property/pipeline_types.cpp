// The pipeline types under test. Only a new kind of stage costs compile time, so a few make many pipelines.

#include "adapter.hpp"

namespace property {
namespace {

constexpr StageType consuming{Container::fifo, Call::by_value, false};
constexpr StageType retrying{Container::fifo, Call::by_reference, true};
constexpr StageType splitting{Container::fifo, Call::flat, false};
constexpr StageType keyed{Container::keyed, Call::by_reference, true};
constexpr StageType batching{Container::fifo, Call::batch, true};

template <StageType Type, class Out>
auto make_stage(Workload& workload, std::size_t index) {
    const StagePlan& stage = workload.plan().stages[index];
    auto function = function_for<Type.call, Out>(workload, index);
    if constexpr (Type.call == Call::flat) {
        return qm::flat_stage(std::move(function), options_of(stage));
    } else if constexpr (Type.container == Container::keyed) {
        return qm::stage(std::move(function), options_of(stage), qm::Keyed<KeyOf>{{stage.keys}},
                         retry_of(stage));
    } else if constexpr (Type.retries) {
        return qm::stage(std::move(function), options_of(stage), retry_of(stage));
    } else {
        return qm::stage(std::move(function), options_of(stage));
    }
}

template <class Out, StageType... Types, std::size_t... Indices>
std::unique_ptr<Subject> wrap_pipeline(Workload& workload, std::index_sequence<Indices...> /*indices*/) {
    const Plan& plan = workload.plan();
    const qm::PipelineOptions options{.ordered = plan.ordered,
                                      .window = plan.window != 0 ? qm::Count(plan.window) : qm::Count(),
                                      .max_ready = plan.max_ready,
                                      .on_ready = plan.on_ready};
    const auto with = [&](auto... handler) {
        return std::make_unique<Adapter<qm::Pipeline<Tracked, Out>>>(
            workload, options,
            make_stage<Types, std::conditional_t<Indices + 1 == sizeof...(Types), Out, Tracked>>(workload,
                                                                                                 Indices)...,
            handler...);
    };
    if constexpr (std::is_void_v<Out>) {
        return with(qm::OnError{ReportFailure{&workload}});
    } else {
        return with();
    }
}

template <class Out, StageType... Types>
std::unique_ptr<Subject> make_pipeline_subject(Workload& workload) {
    return wrap_pipeline<Out, Types...>(workload, std::make_index_sequence<sizeof...(Types)>());
}

template <class Out, StageType... Types>
SubjectType pipeline_type() {
    return {.stages = {Types...},
            .pipeline = true,
            .one_way = std::is_void_v<Out>,
            .make = make_pipeline_subject<Out, Types...>};
}

} // namespace

const SubjectTypes& pipeline_types() {
    static const SubjectTypes types{
        pipeline_type<Tracked, consuming, consuming>(),
        pipeline_type<Tracked, consuming, splitting, batching>(),
        pipeline_type<Tracked, batching, consuming, batching>(),
        pipeline_type<Tracked, batching, keyed, splitting>(),
        pipeline_type<void, keyed, retrying>(),
        pipeline_type<void, keyed, keyed, batching>(),
        pipeline_type<void, splitting, keyed, batching>(),
        pipeline_type<void, splitting, retrying>(),
        pipeline_type<void, batching>(),
    };
    return types;
}

} // namespace property
