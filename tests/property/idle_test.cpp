// Once a burst is over, a queue or pipeline has neither its threads nor its memory.

#include "plan.hpp"
#include "resources.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <cstddef>
#include <memory>
#include <span>

namespace property {
namespace {

class IdleAfterBurst {
public:
    explicit IdleAfterBurst(Trial& trial) : trial_(trial), workload_(trial, draw_subject(trial), burst) {}

    void run() {
        // All else piles up behind the first item.
        workload_.on_call = [this](std::size_t /*stage*/, std::span<const Tracked> items) {
            if (items[0].id() == 0) {
                gate_.pass();
            }
        };
        const Resources resources(trial_);
        std::unique_ptr<Subject> subject = workload_.start();
        const Gate::Guard guard(gate_);
        trial_.step("the burst");
        subject->pause();
        subject->offer(SendCall::send_all, 0, burst);
        subject->resume();
        gate_.open();
        subject->collect();

        int min_threads = 0;
        for (const StagePlan& stage : workload_.plan().stages) {
            min_threads += stage.min_threads;
        }
        resources.check_threads(min_threads, "only min_threads are left");
        resources.check_heap(0, "the memory of a burst is given back");
        workload_.finish(subject);
    }

private:
    static constexpr int burst = 3000;

    [[nodiscard]] static Plan draw_subject(Trial& trial) {
        Plan plan = draw_plan(trial, types_where([](const SubjectType& /*type*/) { return true; }));
        plan.remove_limits();
        for (StagePlan& stage : plan.stages) {
            stage.idle_timeout = 1ms;
            stage.keys = stage.keyed() ? burst : 1;
        }
        return plan;
    }

    Trial& trial_;
    Workload workload_;
    Gate gate_;
};

} // namespace

TEST_CASE("Nothing of a burst is kept", "[property]") { for_each_seed<IdleAfterBurst>(16); }

} // namespace property
