// A batch goes when it is due, and no sooner. With a `max_age` of an hour, one that is late never comes.

#include "plan.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace property {
namespace {

SubjectTypes batched_queues() {
    return types_where([](const SubjectType& type) { return !type.pipeline && type.has(Call::batch); });
}

SubjectTypes batched_subjects() {
    return types_where([](const SubjectType& type) { return type.has(Call::batch); });
}

/// A queue is filled to its lowest limit again and again, by a sender that never blocks.
class FullBatches {
public:
    explicit FullBatches(Trial& trial)
        : trial_(trial),
          limit_(trial.choose<std::string_view>("limit", {"max_size", "capacity", "max_outstanding"})),
          size_(trial.between(1, 12)),
          workload_(trial, draw_subject(), size_ * trial.between(1, 6)) {}

    void run() {
        workload_.on_call = [this](std::size_t /*stage*/, std::span<const Tracked> items) {
            trial_.check_equal(std::ssize(items), size_, "a young batch goes only when it is full");
        };
        std::unique_ptr<Subject> queue = workload_.start();
        for (int sent = 0; sent < workload_.sends(); sent += size_) {
            if (!fill(*queue, sent)) {
                break;
            }
        }
        queue->collect();
        workload_.finish(queue);
    }

private:
    /// Returns whether one more batch goes through.
    bool fill(Subject& queue, int sent) {
        for (int send = sent; send < sent + size_; ++send) {
            // The last batch gives up its places a moment after its function has returned.
            trial_.check_eventually([&] { return queue.try_send(send); }, "a finished batch makes room");
        }
        const auto finished = [&] {
            queue.receive_ready();
            return workload_.unfinished() == 0 && std::cmp_equal(queue.stats()[0].done, sent + size_);
        };
        return trial_.check_eventually(finished, "a batch goes when the queue is at a limit");
    }

    [[nodiscard]] Plan draw_subject() {
        Plan plan = draw_plan(trial_, batched_queues());
        plan.remove_limits();
        plan.set_batch_age(an_hour);
        const auto size_if = [this](std::string_view limit, int otherwise) {
            return limit_ == limit ? size_ : otherwise;
        };
        StagePlan& stage = plan.stages[0];
        stage.keys = stage.keyed() ? 100 : 1;
        stage.batch_size = size_if("max_size", 64);
        stage.capacity = size_if("capacity", trial_.any_of({0, 30}));
        if (stage.capacity != 0 && trial_.one_in(2)) {
            stage.overflow = qm::Overflow::drop_oldest;
        }
        plan.max_outstanding = size_if("max_outstanding", trial_.any_of({0, 30}));
        return plan;
    }

    Trial& trial_;
    std::string_view limit_;
    int size_;
    Workload workload_;
};

/// A backlog on few keys makes many small batches. If each had to age afresh, they would outlast the
/// patience.
class OldBacklog {
public:
    explicit OldBacklog(Trial& trial)
        : trial_(trial), keys_(trial.between(1, 2)), workload_(trial, draw_subject(), keys_ * batches) {}

    void run() {
        std::unique_ptr<Subject> queue = workload_.start();
        queue->offer(SendCall::send_all, 0, workload_.sends());
        workload_.check_finishes_unaided(*queue);
        queue->collect();
        workload_.finish(queue);
    }

private:
    static constexpr auto age = 50ms;
    static constexpr int batches = 1200;

    [[nodiscard]] Plan draw_subject() {
        Plan plan = draw_plan(trial_, types_where([](const SubjectType& type) {
                                  return type.stages[0].call == Call::batch &&
                                         type.stages[0].container == Container::keyed;
                              }));
        plan.remove_limits();
        plan.set_batch_age(age);
        plan.stages[0].keys = keys_;
        plan.stages[0].batch_size = trial_.any_of({3, 64});
        return plan;
    }

    Trial& trial_;
    int keys_;
    Workload workload_;
};

/// A caller waits for the end while items still trickle towards a stage with batches.
class FlushAtTheEnd {
public:
    explicit FlushAtTheEnd(Trial& trial)
        : trial_(trial),
          ending_(trial.choose<std::string_view>("ending", {"wait", "collect", "map", "close", "drain"})),
          workload_(trial, draw_subject(trial), trial.between(20, 60)) {
        for (int id = 0; id < id_of(workload_.sends()); ++id) {
            workload_.script(id).slow_stage = 0;
        }
    }

    void run() {
        workload_.on_call = [this](std::size_t stage, std::span<const Tracked> items) {
            short_batches_.at(stage) += std::ssize(items) < workload_.plan().stages[stage].batch_size ? 1 : 0;
        };
        std::unique_ptr<Subject> subject = workload_.start();
        trial_.step(ending_);
        if (ending_ == "map" && !workload_.plan().type.one_way) {
            subject->map(workload_.sends(), 1000, [](int /*id*/, int /*read*/) { return true; });
        } else {
            subject->offer(SendCall::send_all, 0, workload_.sends());
            end(*subject);
        }
        workload_.check_finishes_unaided(*subject);
        for (const std::atomic<int>& count : short_batches_) {
            trial_.check_at_most(count, 1, "only the last batch of a stage is short");
        }
        subject->collect();
        workload_.finish(subject);
    }

private:
    [[nodiscard]] static Plan draw_subject(Trial& trial) {
        Plan plan = draw_plan(trial, batched_subjects());
        plan.remove_limits();
        plan.set_batch_age(an_hour);
        for (StagePlan& stage : plan.stages) {
            stage.keys = stage.keyed() ? 100 : 1;
        }
        return plan;
    }

    void end(Subject& subject) const {
        if (ending_ == "close") {
            subject.close();
        } else if (ending_ == "drain") {
            subject.shutdown(qm::Shutdown::drain);
        } else if (ending_ == "collect") {
            subject.collect();
        } else {
            subject.wait();
        }
    }

    Trial& trial_;
    std::string_view ending_;
    Workload workload_;
    std::array<std::atomic<int>, most_stages> short_batches_{};
};

} // namespace

TEST_CASE("A queue at a limit lets its batch go", "[property]") { for_each_seed<FullBatches>(24); }

TEST_CASE("A batch's age counts from the arrival of its items", "[property]") {
    for_each_seed<OldBacklog>(2);
}

TEST_CASE("Waiting for the end keeps batches full", "[property]") { for_each_seed<FlushAtTheEnd>(27); }

} // namespace property
