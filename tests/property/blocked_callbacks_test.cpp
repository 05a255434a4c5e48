// Items expire in a paused queue, and each one's callback blocks.

#include "plan.hpp"
#include "resources.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <memory>
#include <thread>

namespace property {
namespace {

class BlockedCallbacks {
public:
    explicit BlockedCallbacks(Trial& trial) : trial_(trial), workload_(trial, draw_subject(), 40) {
        for (int send = 0; send < workload_.sends(); ++send) {
            workload_.script(id_of(send)).start_within = 100us;
        }
    }

    void run() {
        workload_.on_error = [this] { gate_.pass(); };
        const Resources resources(trial_);
        std::unique_ptr<Subject> queue = workload_.start();
        const Gate::Guard guard(gate_);
        queue->pause();
        for (int send = 0; send < workload_.sends(); ++send) {
            queue->send(send);
            if (send >= blocking_) {
                std::this_thread::sleep_for(200us); // So that each could have a thread of its own.
            } else if (!trial_.check(gate_.reached_by(send + 1), "a blocked callback holds up no deadline")) {
                break;
            }
        }
        resources.check_threads(workload_.plan().stages[0].threads + most_timers,
                                "blocked callbacks take a bounded number of threads");
        gate_.open();
        workload_.check_finishes_unaided(*queue);
        workload_.finish(queue);
    }

private:
    [[nodiscard]] Plan draw_subject() {
        Plan plan = draw_plan(trial_, queue_types());
        plan.remove_limits();
        plan.ordered = false;
        if (!plan.type.one_way) {
            plan.on_ready = [this] { gate_.pass(); };
        }
        return plan;
    }

    Trial& trial_;
    int blocking_ = trial_.choose("callbacks that must begin", {2, 5, 12});
    Gate gate_;
    Workload workload_;
};

} // namespace

TEST_CASE("Blocked callbacks stall no timer", "[property]") { for_each_seed<BlockedCallbacks>(7); }

} // namespace property
