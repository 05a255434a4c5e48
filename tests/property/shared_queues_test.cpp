// Random networks of shared queues, whose items sleep, spin on each other, fill later queues and wait for
// them. All of it would finish on threads of its own, so it must on shared ones.

#include "resources.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <queuemgr/queuemgr.hpp>

#include <support/catch.hpp>
#include <support/gate.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <deque>
#include <optional>
#include <thread>
#include <vector>

namespace property {
namespace {

class SharedNetwork {
public:
    explicit SharedNetwork(Trial& trial) : trial_(trial) {
        const int count = trial.note("queues", trial.between(2, 8));
        for (int index = 0; index < count; ++index) {
            Node& node = nodes_.emplace_back();
            node.threads = trial.any_of({1, 1, 2, 3, 40});
            node.capacity = trial.any_of({0, 1, 4});
            // Items only flow to later queues, so nothing waits in a circle.
            node.next = index + 1 < count ? static_cast<std::size_t>(trial.between(index + 1, count - 1)) : 0;
            node.habit =
                trial.any_of({Habit::quick, Habit::sleeps, Habit::spins_on_next, Habit::waits_for_next});
            node.delays = trial.one_in(4);
            node.sends = trial.between(0, 12);
        }
    }

    void run() {
        const Resources resources(trial_);
        std::optional<queuemgr::Scheduler> workers(std::in_place, queuemgr::Options{.max_threads = budget_});
        for (Node& node : nodes_) {
            node.queue.emplace([this, &node](Flag* flag) { process(node, flag); },
                               queuemgr::Options{.max_threads = node.threads, .capacity = node.capacity},
                               queuemgr::Shared{workers});
        }
        if (handle_goes_first_) {
            workers.reset();
        }
        trial_.step("the sends");
        for (Node& node : nodes_) {
            for (int sent = 0; sent < node.sends; ++sent) {
                ++node.expected;
                node.queue->send(nullptr, {.delay = std::chrono::microseconds(node.delays ? 300 : 0)});
            }
        }
        trial_.step("the end");
        for (Node& node : nodes_) {
            trial_.check_eventually([&] { return node.processed == node.expected; },
                                    "all items run with nobody waiting for them");
            trial_.check_at_most(node.running.most(), node.threads,
                                 "at most max_threads items of a queue run at once");
            node.queue.reset();
        }
        workers.reset();
        resources.check_threads(0, "the threads end with the last handle");
    }

private:
    using Flag = std::atomic<bool>;

    enum class Habit { quick, sleeps, spins_on_next, waits_for_next };

    struct Node {
        int threads = 1;
        int capacity = 0;
        std::size_t next = 0; ///< 0 if there is none.
        Habit habit = Habit::quick;
        bool delays = false;
        int sends = 0;
        std::atomic<int> expected = 0;
        std::atomic<int> processed = 0;
        Peak running;
        std::optional<queuemgr::Queue<Flag*, void, queuemgr::Shared>> queue;
    };

    void process(Node& node, Flag* flag) {
        node.running.enter();
        if (flag != nullptr) {
            *flag = true;
        }
        if (node.habit == Habit::sleeps) {
            std::this_thread::sleep_for(std::chrono::microseconds(300));
        }
        if (node.next != 0) {
            // Each spin may cost 10 ms, so there are few.
            const bool spins = node.habit == Habit::spins_on_next && node.processed < 2;
            Node& next = nodes_[node.next];
            Flag started = false;
            ++next.expected;
            next.queue->send(spins ? &started : nullptr);
            while (spins && !started) {
            }
            if (node.habit == Habit::waits_for_next) {
                next.queue->wait();
            }
        }
        node.running.leave();
        ++node.processed;
    }

    Trial& trial_;
    int budget_ = trial_.choose("the scheduler's max_threads", {1, 2, 4});
    bool handle_goes_first_ = trial_.choose("its handle goes first", {false, true});
    std::deque<Node> nodes_;
};

} // namespace

TEST_CASE("Shared queues that block on each other all finish", "[property]") {
    for_each_seed<SharedNetwork>(24);
}

} // namespace property
