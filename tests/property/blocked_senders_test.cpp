// Senders block one after another on a full queue, in which places are then freed one at a time.

#include "plan.hpp"
#include "resources.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>
#include <support/queues.hpp>

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#ifdef __GLIBC__

namespace property {
namespace {

class BlockedSenders {
public:
    explicit BlockedSenders(Trial& trial)
        : trial_(trial),
          senders_(trial.choose("blocked senders", {1, 2, 4})),
          workload_(trial, draw_subject(trial), 60) {
        for (int send = 0; send < workload_.sends(); ++send) {
            workload_.script(id_of(send)).sender = std::max(0, send - workload_.plan().places());
        }
    }

    void run() {
        std::unique_ptr<Subject> queue = workload_.start();
        const int places = workload_.plan().places();
        queue->pause();
        queue->offer(SendCall::send_all, 0, places);

        Log accepted;
        std::vector<std::jthread> threads;
        for (int sender = 0; sender < senders_; ++sender) {
            threads.emplace_back([&, sender] {
                if (queue->send(places + sender)) {
                    accepted.add(sender);
                }
            });
            trial_.check_eventually(other_threads_sleep, "a blocked sender sleeps");
        }
        for (int sender = 0; sender < senders_; ++sender) {
            queue->cancel_if([sender](const Tracked& item) { return item.id() == id_of(sender); });
            if (!trial_.check(!queue->try_send(places + senders_ + sender),
                              "try_send does not overtake a blocked sender") ||
                !trial_.check_eventually([&] { return std::ssize(accepted.get()) > sender; },
                                         "a freed place goes to a blocked sender") ||
                !trial_.check(accepted.get() == first(sender + 1),
                              "a freed place goes to the sender that has waited longest")) {
                break;
            }
        }
        trial_.step("the blocked senders, after close");
        queue->close();
        threads.clear();
        queue->resume();
        workload_.check_finishes_unaided(*queue);
        workload_.finish(queue);
    }

private:
    [[nodiscard]] static Plan draw_subject(Trial& trial) {
        Plan plan = draw_bounded_queue(trial);
        plan.block_on_overflow();
        return plan;
    }

    Trial& trial_;
    int senders_;
    Workload workload_;
};

} // namespace

TEST_CASE("Blocked senders go on in the order in which they came", "[property]") {
    for_each_seed<BlockedSenders>(21);
}

} // namespace property

#endif
