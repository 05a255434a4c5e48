// The queue types under test. Each costs seconds to compile, so they are chosen to pair many features.

#include "adapter.hpp"

namespace property {
namespace {

struct UrgencyOf {
    int operator()(const Tracked& item) const { return urgency_of(send_of(item.id())); }
};

class WorkerState {
public:
    explicit WorkerState(Peak& states) : states_(states) { states_.enter(); }
    WorkerState(const WorkerState&) = delete;
    WorkerState& operator=(const WorkerState&) = delete;
    ~WorkerState() { states_.leave(); }

private:
    Peak& states_;
};

template <Container Kind>
auto container_for([[maybe_unused]] const StagePlan& stage) {
    if constexpr (Kind == Container::lifo) {
        return qm::Lifo{};
    } else if constexpr (Kind == Container::priority) {
        return qm::Priority<UrgencyOf>{};
    } else if constexpr (Kind == Container::keyed) {
        return qm::Keyed<KeyOf>{{stage.keys}};
    } else if constexpr (Kind == Container::work_stealing) {
        return qm::WorkStealing{};
    } else {
        return qm::Fifo{};
    }
}

template <Call Kind, class Out>
auto queue_function_for(Workload& workload) {
    if constexpr (Kind == Call::per_worker) {
        return qm::PerWorker{[&workload] { return WorkerState(workload.worker_states); },
                             [process = ByReference<Out>(workload, 0)](WorkerState& /*state*/, Tracked& item,
                                                                       qm::Context<Tracked>& context) {
                                 if (item.id() % 5 == 0) {
                                     context.renew_state();
                                 }
                                 return process(item, context);
                             }};
    } else {
        return function_for<Kind, Out>(workload, 0);
    }
}

template <class Function, class... Policies>
std::unique_ptr<Subject> wrap_queue(Workload& workload, Function function, Policies... policies) {
    const Plan& plan = workload.plan();
    qm::Options options = options_of(plan.stages[0]);
    options.max_outstanding = plan.max_outstanding;
    options.ordered = plan.ordered;
    options.on_ready = plan.on_ready;
    using Queue = decltype(qm::make_queue<Tracked>(std::move(function), options, std::move(policies)...));
    return std::make_unique<Adapter<Queue>>(workload, std::move(function), options, std::move(policies)...);
}

template <StageType Type, class Out>
std::unique_ptr<Subject> make_queue_subject(Workload& workload) {
    const Plan& plan = workload.plan();
    const auto with = [&](auto... policies) {
        auto function = queue_function_for<Type.call, Out>(workload);
        auto container = container_for<Type.container>(plan.stages[0]);
        if constexpr (std::is_void_v<Out>) {
            return wrap_queue(workload, std::move(function), container, policies...,
                              qm::OnError{ReportFailure{&workload}});
        } else {
            return wrap_queue(workload, std::move(function), container, policies...);
        }
    };
    const auto with_retries = [&](auto... policies) {
        if constexpr (Type.retries) {
            return with(policies..., retry_of(plan.stages[0]));
        } else {
            return with(policies...);
        }
    };
    if constexpr (Type.shared) {
        // With a budget of one, each further worker is one that replaces a blocked one.
        return with_retries(
            qm::Shared{qm::Scheduler({.max_threads = 1, .idle_timeout = plan.stages[0].idle_timeout})});
    } else {
        return with_retries();
    }
}

template <StageType Type, class Out>
SubjectType queue_type() {
    return {.stages = {Type},
            .pipeline = false,
            .one_way = std::is_void_v<Out>,
            .make = make_queue_subject<Type, Out>};
}

} // namespace

const SubjectTypes& queue_types() {
    static const SubjectTypes types{
        queue_type<StageType{Container::fifo, Call::by_value, false}, Tracked>(),
        queue_type<StageType{Container::fifo, Call::batch, true}, Tracked>(),
        queue_type<StageType{Container::lifo, Call::by_reference, true}, void>(),
        queue_type<StageType{Container::priority, Call::per_worker, true}, Tracked>(),
        queue_type<StageType{Container::keyed, Call::by_reference, true}, Tracked>(),
        queue_type<StageType{Container::keyed, Call::batch, true}, void>(),
        queue_type<StageType{Container::work_stealing, Call::by_reference, false}, void>(),
        queue_type<StageType{Container::fifo, Call::by_value, false, true}, Tracked>(),
        queue_type<StageType{Container::keyed, Call::batch, true, true}, void>(),
        queue_type<StageType{Container::work_stealing, Call::by_reference, false, true}, void>(),
    };
    return types;
}

} // namespace property
