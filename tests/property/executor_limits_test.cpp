// An executor whose workers are all held is offered more tasks than it has room for.

#include "resources.hpp"
#include "trial.hpp"

#include <queuemgr/executor.hpp>

#include <executor/eager.hpp>
#include <support/catch.hpp>
#include <support/gate.hpp>
#include <support/queues.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string_view>
#include <utility>

namespace property {
namespace {

class FullExecutor {
public:
    explicit FullExecutor(Trial& trial) : trial_(trial) {
        for (int task = 0; task < capacity_; ++task) {
            priorities_.push_back(overflow_ == "drop_oldest" ? 0 : trial.between(-2, 2));
        }
    }

    void run() {
        const bool drops = overflow_ == "drop_oldest";
        const Resources resources(trial_);
        qm::Executor executor({.max_threads = threads_, .capacity = capacity_, .overflow = overflow()});
        const Gate::Guard guard(gate_);
        for (int worker = 1; worker <= threads_; ++worker) {
            executor.post([this] { gate_.pass(); });
            trial_.check(gate_.reached_by(worker), "no task waits while a worker could start");
        }
        for (int task = 0; task < capacity_; ++task) {
            request(executor, task, priority_of(task));
        }
        for (int task = capacity_; task < capacity_ + excess_; ++task) {
            exceed(executor, task);
        }
        resources.check_threads(threads_ + usual_timers, "an executor keeps to its threads");
        // A dropped task leaves its coroutine's resumption.
        resources.check_heap(capacity_ + (drops ? excess_ : 0), "an executor's heap follows its capacity");

        gate_.open();
        trial_.check_eventually([&] { return resumed_ == capacity_ + (drops ? excess_ : 0); },
                                "every coroutine is resumed with nobody waiting");
        trial_.check_equal(dropped_, drops ? excess_ : 0, "one task too many costs at most one task");
        if (threads_ == 1 && !drops) {
            Ints expected = first(capacity_);
            std::ranges::sort(expected, {}, [this](int task) { return std::pair(-priority_of(task), task); });
            trial_.check(started_.get() == expected, "tasks start by priority, and equals as they were sent");
        }
    }

private:
    [[nodiscard]] int priority_of(int task) const { return priorities_[static_cast<std::size_t>(task)]; }

    [[nodiscard]] qm::Overflow overflow() const {
        if (overflow_ == "drop_oldest") {
            return qm::Overflow::drop_oldest;
        }
        return overflow_ == "run_in_caller" ? qm::Overflow::run_in_caller : qm::Overflow::block;
    }

    void exceed(qm::Executor& executor, int task) {
        if (overflow_ == "drop_oldest") {
            request(executor, task, 0);
            return;
        }
        trial_.check(executor.try_post([] {}) == qm::SendStatus::full, "at most capacity tasks wait");
        if (overflow_ == "run_in_caller") {
            trial_.check(executor.submit([] {}).ready(), "a task that finds no room runs in its caller");
        }
    }

    Eager request(qm::Executor& executor, int task, int priority) {
        qm::Future<void> future =
            executor.submit({.priority = priority}, [this, task] { started_.add(task); });
        try {
            co_await future;
        } catch (const qm::NotProcessed&) {
            ++dropped_;
        }
        ++resumed_;
    }

    Trial& trial_;
    int threads_ = trial_.choose("max_threads", {1, 1, 2, 4});
    int capacity_ = trial_.choose("capacity", {1, 5, 60});
    std::string_view overflow_ =
        trial_.choose<std::string_view>("overflow", {"block", "drop_oldest", "run_in_caller"});
    /// With more than the capacity, the manual does not say how many tasks the resumptions leave room for.
    int excess_ =
        trial_.note("tasks too many", overflow_ == "drop_oldest" ? trial_.between(1, capacity_) : 500);
    Ints priorities_;
    Gate gate_;
    Log started_;
    std::atomic<int> dropped_ = 0;
    std::atomic<int> resumed_ = 0;
};

} // namespace

TEST_CASE("An executor whose workers are stuck keeps to its limits", "[property]") {
    for_each_seed<FullExecutor>(24);
}

} // namespace property
