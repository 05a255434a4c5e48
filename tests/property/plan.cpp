#include "plan.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <ostream>

namespace property {
namespace {

using queuemgr::Overflow;
using std::chrono::microseconds;

Overflow draw_overflow(Trial& trial, const StageType& stage, bool pipeline) {
    const bool may_run_in_caller = !pipeline && stage.container != Container::keyed &&
                                   stage.call != Call::per_worker && stage.call != Call::batch;
    if (may_run_in_caller && trial.one_in(3)) {
        return Overflow::run_in_caller;
    }
    return trial.one_in(pipeline ? 8 : 3) ? Overflow::drop_oldest : Overflow::block;
}

StagePlan draw_stage(Trial& trial, const StageType& type, bool pipeline) {
    StagePlan stage{.type = type};
    stage.threads = trial.any_of({1, 1, 2, 3, 4});
    stage.min_threads = trial.one_in(5) ? 1 : 0;
    stage.idle_timeout = microseconds(trial.any_of({100, 2'000'000}));
    stage.capacity = trial.any_of({0, 1, 2, 5, 16, 50});
    stage.overflow = stage.capacity != 0 ? draw_overflow(trial, type, pipeline) : Overflow::block;
    if (stage.keyed()) {
        stage.keys = trial.any_of({1, 3, 20});
    }
    if (stage.batched()) {
        stage.batch_size = trial.any_of({1, 3, 8, 64});
        stage.batch_age = microseconds(trial.any_of({0, 100, 500}));
    }
    if (type.retries) {
        stage.attempts = trial.between(1, most_attempts);
        stage.backoff = microseconds(trial.any_of({0, 100, 1000}));
    }
    return stage;
}

void print_stage(std::ostream& stream, const StagePlan& stage) {
    constexpr std::array containers{"Fifo", "Lifo", "Priority", "Keyed", "WorkStealing"};
    constexpr std::array calls{"by reference", "by value", "PerWorker", "Batch", "flat"};
    constexpr std::array overflows{"block", "drop_oldest", "run_in_caller"};
    stream << "\n  " << containers.at(static_cast<std::size_t>(stage.type.container)) << ", "
           << calls.at(static_cast<std::size_t>(stage.type.call)) << (stage.type.shared ? ", shared" : "")
           << ", threads " << stage.min_threads << "-" << stage.threads
           << (stage.threads_given ? "" : " by default") << ", idle " << stage.idle_timeout.count()
           << " us, capacity " << stage.capacity << ", "
           << overflows.at(static_cast<std::size_t>(stage.overflow));
    if (stage.keyed()) {
        stream << ", keys " << stage.keys;
    }
    if (stage.batched()) {
        stream << ", max_size " << stage.batch_size << ", max_age " << stage.batch_age.count() << " us";
    }
    if (stage.type.retries) {
        stream << ", attempts " << stage.attempts << ", backoff " << stage.backoff.count() << " us";
    }
}

} // namespace

bool SubjectType::has(Call call) const {
    return std::ranges::any_of(stages, [call](const StageType& stage) { return stage.call == call; });
}

SubjectTypes types_where(bool (*matches)(const SubjectType&)) {
    SubjectTypes types;
    std::ranges::copy_if(queue_types(), std::back_inserter(types), matches);
    std::ranges::copy_if(pipeline_types(), std::back_inserter(types), matches);
    return types;
}

int Plan::places() const {
    const int capacity = stages[0].capacity;
    return capacity == 0 || max_outstanding == 0 ? capacity + max_outstanding
                                                 : std::min(capacity, max_outstanding);
}

int Plan::most_held() const {
    int held = 0;
    for (const StagePlan& stage : stages) {
        held += stage.capacity + stage.most_running();
        held += type.pipeline && ordered ? 2 * (stage.capacity + stage.threads) : 0;
    }
    return held;
}

void Plan::block_on_overflow() {
    for (StagePlan& stage : stages) {
        stage.overflow = Overflow::block;
    }
}

void Plan::remove_limits() {
    block_on_overflow();
    for (StagePlan& stage : stages) {
        stage.capacity = 0;
    }
    max_outstanding = window = max_ready = 0;
}

void Plan::set_batch_age(microseconds age) {
    for (StagePlan& stage : stages) {
        stage.batch_age = age;
    }
}

Plan draw_plan(Trial& trial, const SubjectTypes& types) {
    const SubjectType& type = types[trial.in_turn(types.size())];
    Plan plan{.type = type, .stages = {}};
    for (const StageType& stage : type.stages) {
        plan.stages.push_back(draw_stage(trial, stage, type.pipeline));
    }
    if (!type.pipeline) {
        plan.ordered = !type.one_way && trial.one_in(2);
        plan.max_outstanding = trial.any_of({0, 0, 0, 1, 6, 40});
        return plan;
    }

    plan.ordered = !trial.one_in(3);
    plan.window = plan.ordered ? trial.any_of({0, 0, 1, 7, 60}) : 0;
    plan.max_ready = type.one_way ? 0 : trial.any_of({0, 0, 1, 10});
    if (StagePlan& sink = plan.stages.back();
        plan.ordered && type.one_way && !sink.keyed() && trial.one_in(2)) {
        sink.threads = 1;
        sink.threads_given = false;
    }
    return plan;
}

Plan draw_bounded_queue(Trial& trial) {
    Plan plan = draw_plan(trial, queue_types());
    if (plan.places() == 0) {
        plan.stages[0].capacity = trial.between(1, 20);
    }
    return plan;
}

std::ostream& operator<<(std::ostream& stream, const Plan& plan) {
    stream << (plan.ordered ? "ordered " : "") << (plan.type.one_way ? "one-way " : "");
    if (plan.type.pipeline) {
        stream << "pipeline, window " << plan.window << ", max_ready " << plan.max_ready;
    } else {
        stream << "queue, max_outstanding " << plan.max_outstanding;
    }
    for (const StagePlan& stage : plan.stages) {
        print_stage(stream, stage);
    }
    return stream;
}

} // namespace property
