// A queue whose items do not finish keeps to its limits.

#include "plan.hpp"
#include "resources.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace property {
namespace {

/// Gives up after a few refusals. If the queue was only slow, it holds fewer items, and so cannot fail for
/// that.
void offer_until_full(Subject& queue, int first, int end) {
    for (int send = first, refusals = 0; send < end && refusals < 4;) {
        const int accepted = queue.offer(SendCall::send_for, send, 1);
        send += accepted;
        refusals = accepted == 1 ? 0 : refusals + 1;
    }
}

/// The queue is filled in a pause, and again once every worker is stuck in an item.
class HeldWorkers {
public:
    explicit HeldWorkers(Trial& trial) : trial_(trial), workload_(trial, draw_bounded_queue(trial), 400) {
        for (int send = 0; send < workload_.sends(); ++send) {
            workload_.script(id_of(send)).has_token = true;
        }
    }

    void run() {
        workload_.on_call = [this](std::size_t /*stage*/, std::span<const Tracked> /*items*/) {
            gate_.pass();
        };
        const Resources resources(trial_);
        std::unique_ptr<Subject> queue = workload_.start();
        const Gate::Guard guard(gate_);
        const int places = plan().places();

        queue->pause();
        trial_.check_equal(offer(*queue, places), places, "a queue accepts items up to its limit");
        trial_.check_equal(static_cast<std::int64_t>(queue->stats()[0].pending), places,
                           "stats() shows the waiting items");
        queue->resume();
        const int startable = stage().keyed() ? std::min(places, stage().keys) : places;
        const int batches = (startable + stage().batch_size - 1) / stage().batch_size;
        trial_.check(gate_.reached_by(std::min(stage().threads, batches)),
                     "no ready item waits while a worker could start");

        offer(*queue, workload_.sends() - places);
        check_bounds(*queue);
        resources.check_threads(stage().threads + usual_timers, "a queue keeps to its threads");
        // On a queue with results, the dropped items wait to be received.
        resources.check_heap(workload_.unfinished(), "the heap follows the items in flight");

        workload_.stop.request_stop();
        trial_.check_eventually([&] { return queue->stats()[0].pending == 0; },
                                "waiting items are cancelled while every worker is stuck");
        gate_.open();
        workload_.check_finishes_unaided(*queue);
        workload_.finish(queue);
    }

private:
    [[nodiscard]] const Plan& plan() const { return workload_.plan(); }
    [[nodiscard]] const StagePlan& stage() const { return plan().stages[0]; }

    /// Returns how many are accepted.
    int offer(Subject& queue, int count) {
        int accepted = 0;
        for (; count > 0; --count) {
            accepted += queue.try_send(next_++) ? 1 : 0;
        }
        return accepted;
    }

    void check_bounds(const Subject& queue) {
        const qm::Stats stats = queue.stats()[0];
        const int held = workload_.unfinished();
        if (plan().max_outstanding != 0) {
            trial_.check_at_most(held, plan().max_outstanding, "at most max_outstanding items are in flight");
        }
        if (stage().capacity != 0) {
            const auto dropped = plan().type.one_way ? 0 : static_cast<std::int64_t>(stats.dropped);
            trial_.check_at_most(held - dropped, stage().capacity + stage().most_running(),
                                 "at most capacity items wait");
        }
        trial_.check_at_most(static_cast<std::int64_t>(stats.threads), stage().threads,
                             "at most max_threads workers live");
    }

    Trial& trial_;
    Workload workload_;
    Gate gate_;
    int next_ = 0;
};

/// The first item of an ordered queue runs on, while those behind it finish.
class HeldFirstItem {
public:
    explicit HeldFirstItem(Trial& trial) : trial_(trial), workload_(trial, draw_subject(trial), 1500) {}

    void run() {
        workload_.on_call = [this](std::size_t /*stage*/, std::span<const Tracked> items) {
            if (items[0].id() == 0) {
                gate_.pass();
            }
        };
        std::unique_ptr<Subject> queue = workload_.start();
        const Gate::Guard guard(gate_);
        queue->send(0);
        trial_.check(gate_.reached_by(1), "an item starts with nobody waiting");
        offer_until_full(*queue, 1, workload_.sends());
        trial_.check_at_most(workload_.unfinished(), most_results_held + workload_.plan().most_held(),
                             "workers wait once 1024 results are held up");
        gate_.open();
        workload_.check_finishes_unaided(*queue);
        workload_.finish(queue);
    }

private:
    static constexpr int most_results_held = 1024;

    [[nodiscard]] static Plan draw_subject(Trial& trial) {
        Plan plan = draw_plan(
            trial, types_where([](const SubjectType& type) { return !type.pipeline && !type.one_way; }));
        plan.remove_limits();
        plan.ordered = true;
        StagePlan& stage = plan.stages[0];
        stage.threads = trial.between(2, 4);
        stage.capacity = trial.any_of({16, 50});
        stage.keys = stage.keyed() ? 2000 : 1;
        return plan;
    }

    Trial& trial_;
    Workload workload_;
    Gate gate_;
};

/// Every item fails, and its pause before the next attempt does not end.
class PausedRetries {
public:
    explicit PausedRetries(Trial& trial) : trial_(trial), workload_(trial, draw_subject(trial), 100) {
        for (int send = 0; send < workload_.sends(); ++send) {
            workload_.script(id_of(send)).failures = 1;
            workload_.script(id_of(send)).has_token = true;
        }
    }

    void run() {
        std::unique_ptr<Subject> queue = workload_.start();
        offer_until_full(*queue, 0, workload_.sends());
        // The sender may have run one item itself.
        trial_.check_at_most(static_cast<std::int64_t>(queue->stats()[0].pending),
                             workload_.plan().most_held() + 1, "items in a pause count against the capacity");
        workload_.stop.request_stop();
        workload_.check_finishes_unaided(*queue);
        workload_.finish(queue);
    }

private:
    [[nodiscard]] static Plan draw_subject(Trial& trial) {
        Plan plan = draw_plan(trial, types_where([](const SubjectType& type) {
                                  return !type.pipeline && type.stages[0].retries;
                              }));
        plan.max_outstanding = 0;
        StagePlan& stage = plan.stages[0];
        stage.capacity = trial.between(1, 20);
        stage.batch_size = std::min(stage.batch_size, 8);
        stage.attempts = 2;
        stage.backoff = an_hour;
        return plan;
    }

    Trial& trial_;
    Workload workload_;
};

} // namespace

TEST_CASE("A queue whose workers are stuck keeps to its limits", "[property]") {
    for_each_seed<HeldWorkers>(35);
}

TEST_CASE("An ordered queue holds up a bounded number of results", "[property]") {
    for_each_seed<HeldFirstItem>(4);
}

TEST_CASE("Retries keep to a queue's capacity", "[property]") { for_each_seed<PausedRetries>(25); }

} // namespace property
