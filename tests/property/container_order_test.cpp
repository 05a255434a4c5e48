// A backlog that built up in a pause goes to one worker in the container's order.

#include "plan.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>
#include <support/queues.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace property {
namespace {

class ContainerOrder {
public:
    explicit ContainerOrder(Trial& trial)
        : trial_(trial), workload_(trial, draw_subject(trial), trial.between(2, 80)) {}

    void run() {
        Log started;
        workload_.on_call = [&started](std::size_t /*stage*/, std::span<const Tracked> items) {
            for (const Tracked& item : items) {
                started.add(send_of(item.id()));
            }
        };
        std::unique_ptr<Subject> queue = workload_.start();
        queue->pause();
        Ints expected;
        for (int send = 0; send < workload_.sends(); ++send) {
            queue->send(send);
            overflow(expected);
            expected.push_back(send);
        }
        const auto unwanted = [](int send) { return send % 5 == 3; };
        queue->cancel_if([&](const Tracked& item) { return unwanted(send_of(item.id())); });
        std::erase_if(expected, unwanted);
        trial_.check(started.get().empty(), "a paused queue starts no item");

        queue->resume();
        workload_.check_finishes_unaided(*queue);
        if (stage().type.container == Container::lifo) {
            std::ranges::reverse(expected);
        } else if (stage().type.container == Container::priority) {
            std::ranges::sort(expected, {}, [](int send) { return std::pair(-urgency_of(send), send); });
        }
        // Keys take turns, and the workload checks the order within each.
        trial_.check((stage().keyed() ? sorted(started.get()) : started.get()) == expected,
                     "items start in the container's order, less those that were dropped or cancelled");
        workload_.finish(queue);
    }

private:
    [[nodiscard]] static Plan draw_subject(Trial& trial) {
        Plan plan = draw_plan(trial, queue_types());
        plan.remove_limits();
        StagePlan& stage = plan.stages[0];
        stage.threads = 1;
        // The manual does not say which item Priority drops if the new one is the least urgent.
        if (stage.type.container != Container::priority && !stage.keyed() && trial.one_in(2)) {
            stage.capacity = trial.between(1, 40);
            stage.overflow = qm::Overflow::drop_oldest;
        }
        return plan;
    }

    [[nodiscard]] const StagePlan& stage() const { return workload_.plan().stages[0]; }

    void overflow(Ints& waiting) const {
        if (stage().capacity != 0 && std::ssize(waiting) == stage().capacity) {
            waiting.erase(waiting.begin());
        }
    }

    Trial& trial_;
    Workload workload_;
};

} // namespace

TEST_CASE("A backlog starts in its container's order", "[property]") { for_each_seed<ContainerOrder>(35); }

} // namespace property
