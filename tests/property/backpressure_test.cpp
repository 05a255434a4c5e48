// One point of a pipeline stalls while a sender offers far more than the pipeline may hold.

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
#include <string_view>
#include <vector>

namespace property {
namespace {

class Backpressure {
public:
    explicit Backpressure(Trial& trial) : trial_(trial), workload_(trial, draw_subject(), 700) {
        for (int id = 0; id < id_of(workload_.sends()); ++id) {
            workload_.script(id).parts = trial.between(is_first(id) ? 1 : 0, most_parts);
        }
        if (stall_ == "a retry's pause") {
            for (int id = 0; is_first(id); ++id) {
                workload_.script(id).failing_stage = stalled_stage_;
                workload_.script(id).failures = 1;
            }
        }
    }

    void run() {
        workload_.on_call = [this](std::size_t stage, std::span<const Tracked> items) {
            const auto stalls = [this](const Tracked& item) {
                return stall_ == "a whole stage" || (stall_ == "the first item" && is_first(item.id()));
            };
            if (stage == stalled_stage_ && std::ranges::any_of(items, stalls)) {
                gate_.pass();
            }
        };
        const Resources resources(trial_);
        std::unique_ptr<Subject> pipeline = workload_.start();
        const Gate::Guard guard(gate_);

        trial_.step("the flood");
        flood(*pipeline);
        if (stall_ != "the receiver") {
            check_stats(*pipeline);
        }
        int threads = 0;
        for (const StagePlan& stage : plan().stages) {
            threads += stage.threads + usual_timers;
        }
        resources.check_threads(threads, "a pipeline keeps to its threads");
        resources.check_heap(most_parts * (plan().most_held() + plan().max_ready) + results_behind(),
                             "a pipeline's heap is bounded by its capacities");

        gate_.open();
        const bool discards = stall_ == "a retry's pause";
        if (discards) {
            trial_.step("discard");
            pipeline->shutdown(qm::Shutdown::discard);
        }
        workload_.check_finishes_unaided(*pipeline);
        workload_.finish(pipeline, {.discarded = discards});
    }

private:
    static constexpr int most_parts = ids_per_send - 1;
    static constexpr int default_window = 4096;

    [[nodiscard]] static bool is_first(int id) { return send_of(id) == 0; }
    [[nodiscard]] const Plan& plan() const { return workload_.plan(); }

    [[nodiscard]] Plan draw_subject() {
        Plan drawn = draw_plan(trial_, pipeline_types());
        drawn.block_on_overflow();
        for (StagePlan& stage : drawn.stages) {
            stage.capacity = trial_.any_of({1, 3, 12});
            stage.batch_size = std::min(stage.batch_size, 8);
        }
        const int last = static_cast<int>(drawn.stages.size()) - 1;
        stalled_stage_ = static_cast<std::size_t>(trial_.note("stalled stage", trial_.between(0, last)));
        StagePlan& stalled = drawn.stages[stalled_stage_];
        stall_ = trial_.any_of<std::string_view>({"a whole stage", "the first item"});
        if (drawn.max_ready != 0 && trial_.one_in(2)) {
            stall_ = "the receiver";
        } else if (stalled.type.retries && trial_.one_in(2)) {
            stall_ = "a retry's pause";
            stalled.attempts = 2;
            stalled.backoff = an_hour;
        }
        trial_.note("stalled by", stall_);
        return drawn;
    }

    /// The most results that wait behind an unfinished one, where only the window bounds them.
    [[nodiscard]] int results_behind() const {
        return plan().ordered && !plan().type.one_way ? most_parts * std::min(window(), workload_.sends())
                                                      : 0;
    }

    [[nodiscard]] int window() const { return plan().window != 0 ? plan().window : default_window; }

    /// The bounds hold after every send, so a pipeline that is merely slow to fill cannot fail.
    void flood(Subject& pipeline) {
        constexpr int enough_refusals = 4;
        std::vector<int> in_flight;
        for (int send = 0, refusals = 0; send < workload_.sends() && refusals < enough_refusals;) {
            const bool accepted = pipeline.offer(SendCall::send_for, send, 1) == 1;
            if (stall_ != "the receiver") {
                pipeline.receive_ready();
            }
            refusals = accepted ? 0 : refusals + 1;
            if (accepted) {
                in_flight.push_back(send++);
            }
            std::erase_if(in_flight, [this](int sent) { return workload_.finished(sent); });
            if (!within_bounds(in_flight)) {
                return;
            }
        }
    }

    bool within_bounds(const std::vector<int>& in_flight) {
        const int unreceived = stall_ == "the receiver" ? plan().max_ready + 1 : 0;
        if (!trial_.check_at_most(std::ssize(in_flight), plan().most_held() + results_behind() + unreceived,
                                  "the sends in flight are bounded by the capacities")) {
            return false;
        }
        return !plan().ordered || stall_ == "the receiver" || in_flight.empty() ||
               trial_.check_at_most(in_flight.back() - in_flight.front() + 1, window() + 1,
                                    "at most window sends are at or behind the oldest unfinished one");
    }

    void check_stats(Subject& pipeline) {
        int in_hand = 0;
        for (const StagePlan& stage : plan().stages) {
            in_hand += stage.most_running() * (stage.type.call == Call::flat ? most_parts : 1);
        }
        const auto shows_all = [&] {
            pipeline.receive_ready();
            std::int64_t pending = 0;
            for (const qm::Stats& stage : pipeline.stats()) {
                pending += static_cast<std::int64_t>(stage.pending);
            }
            return pending + in_hand >= unfinished_sends();
        };
        trial_.check_eventually(shows_all, "stats() shows all that no worker has in hand");
    }

    [[nodiscard]] int unfinished_sends() const {
        int count = 0;
        for (int send = 0; send < workload_.sends(); ++send) {
            count += workload_.finished(send) ? 0 : 1;
        }
        return count;
    }

    Trial& trial_;
    std::string_view stall_;
    std::size_t stalled_stage_ = 0;
    Workload workload_;
    Gate gate_;
};

} // namespace

TEST_CASE("A stalled pipeline holds a bounded number of items", "[property]") {
    for_each_seed<Backpressure>(45);
}

} // namespace property
