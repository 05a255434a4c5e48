// `map` on a queue or pipeline keeps the order of its input, and reads no further than its window.

#include "plan.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>

#include <memory>
#include <utility>

namespace property {
namespace {

class Mapping {
public:
    explicit Mapping(Trial& trial)
        : trial_(trial),
          window_(trial.choose("window of map", {1, 2, 9, 200})),
          leaves_early_(trial.choose("leaves early", {false, false, true})),
          workload_(trial, draw_subject(), trial.between(10, 80)) {
        // A failure that the loop never sees would be reported on stderr.
        if (!leaves_early_) {
            workload_.draw_failures_and_parts();
        }
    }

    void run() {
        std::unique_ptr<Subject> subject = workload_.start();
        int last = -1;
        trial_.step("map");
        subject->map(workload_.sends(), window_, [&](int id, int read) {
            trial_.check_item(id, std::exchange(last, id) < id,
                              "map gives results in the order of its input");
            trial_.check_at_most(read - send_of(id), window_ + 1, "map reads no further than its window");
            return !leaves_early_ || send_of(id) < workload_.sends() / 2;
        });
        trial_.check(!subject->receive(qm::Duration()), "the results of map go to its loop alone");
        workload_.finish(subject, {.unreported = leaves_early_});
    }

private:
    [[nodiscard]] Plan draw_subject() {
        Plan plan = draw_plan(trial_, types_where([](const SubjectType& type) { return !type.one_way; }));
        if (leaves_early_) {
            plan.block_on_overflow();
        }
        if (trial_.one_in(2)) {
            plan.set_batch_age(an_hour);
        }
        return plan;
    }

    Trial& trial_;
    int window_;
    bool leaves_early_;
    Workload workload_;
};

} // namespace

TEST_CASE("A map keeps its order and its window", "[property]") { for_each_seed<Mapping>(48); }

} // namespace property
