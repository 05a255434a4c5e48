// Pipelines that fan out and merge, fed by `send` or `send_from`, compared with a plain loop.

#include "trial.hpp"

#include <queuemgr/pipeline.hpp>
#include <queuemgr/scheduler.hpp>

#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace property {
namespace {

class Branches {
public:
    explicit Branches(Trial& trial) : trial_(trial) {
        for (queuemgr::Options& options : options_) {
            options.max_threads = trial.choose("threads", {1, 2, 2, 4});
            options.capacity = trial.choose("capacity", {0, 1, 5});
        }
    }

    void run() {
        namespace qm = queuemgr;
        const Step third = [](int number) { return number % 3; };
        const End tee = [this](int number) { teed_.push_back(number); };
        const End sink = [this](int number) { written_.push_back(number); };
        const qm::Scheduler workers({.max_threads = workers_});
        qm::Pipeline<int> pipeline(
            {.ordered = ordered_,
             .window = ordered_ ? qm::Count(window_) : qm::Count(),
             .stop_on_failure = stops_},
            qm::stage(step(0), options_[0]),
            qm::route(third, qm::branch(),
                      qm::branch(qm::stage(step(1), options_[1]), qm::stage(step(2), options_[2])),
                      qm::broadcast(qm::stage(step(3), options_[3]), qm::stage(tee, {.max_threads = 1}),
                                    qm::branch())),
            qm::stage(sink, {.max_threads = 1, .capacity = options_[0].capacity}),
            qm::OnError{[](qm::Failure<qm::StageItem>& /*failure*/) {}}, qm::Shared{workers});

        std::string error;
        try {
            trial_.step("the sends");
            int next = 0;
            pulls_ ? pipeline.send_from([&] { return next < sends ? std::optional(next++) : std::nullopt; })
                   : pipeline.send_all(std::views::iota(0, sends));
            trial_.step("wait");
            pipeline.wait();
        } catch (const std::runtime_error& failure) {
            error = failure.what();
        }
        compare_with_loop(error);
    }

private:
    using Step = std::function<int(int)>;
    using End = std::function<void(int)>;

    static constexpr int sends = 300;

    [[nodiscard]] bool fails(std::size_t stage, int number) const {
        return number >= fails_from_.at(stage) && number % 7 == 0;
    }

    [[nodiscard]] Step step(std::size_t stage) {
        return [this, stage](int number) {
            trial_.check_at_most(++running_.at(stage), static_cast<int>(options_.at(stage).max_threads),
                                 "a stage keeps to its max_threads");
            number % yields_every_ == 0 ? std::this_thread::yield() : void();
            --running_.at(stage);
            return fails(stage, number) ? throw std::runtime_error(std::to_string(number)) : number;
        };
    }

    void compare_with_loop(const std::string& error) {
        std::vector<int> expected;
        std::vector<int> expected_tee;
        std::string first_failure;
        for (int number = 0; number < sends && first_failure.empty(); ++number) {
            const bool lost = fails(0, number) || (number % 3 == 1 && (fails(1, number) || fails(2, number)));
            const bool copy_lost = !lost && number % 3 == 2 && fails(3, number);
            if (stops_ && (lost || copy_lost)) {
                first_failure = std::to_string(number);
            } else if (!lost) {
                expected.insert(expected.end(), number % 3 == 2 && !copy_lost ? 2 : 1, number);
                expected_tee.insert(expected_tee.end(), number % 3 == 2 ? 1 : 0, number);
            }
        }
        if (!ordered_) {
            std::ranges::sort(written_);
            std::ranges::sort(teed_);
        }
        teed_.resize(stops_ ? std::min(teed_.size(), expected_tee.size())
                            : teed_.size()); // It may have had later ones.
        trial_.check(error == first_failure, "the failure that is thrown is the first in order");
        trial_.check(written_ == expected, "the sink after the merge has what a loop would give it");
        trial_.check(teed_ == expected_tee, "so has the sink in a branch");
    }

    Trial& trial_;
    bool ordered_ = trial_.choose("ordered", {true, true, false});
    bool stops_ = ordered_ && trial_.choose("stop_on_failure", {false, true});
    bool pulls_ = trial_.choose("send_from", {false, true});
    int window_ = trial_.choose("window", {1, 7, 4096});
    int workers_ = trial_.choose("workers", {1, 2, 4});
    int yields_every_ = trial_.choose("yields every", {3, 50});
    std::array<int, 4> fails_from_{trial_.between(0, 400), trial_.between(0, 400), trial_.between(0, 400),
                                   trial_.between(0, 400)};
    std::array<queuemgr::Options, 4> options_;

    std::array<std::atomic<int>, 4> running_{};
    std::vector<int> written_;
    std::vector<int> teed_;
};

} // namespace

TEST_CASE("A pipeline with branches gives what a loop would", "[property]") { for_each_seed<Branches>(150); }

} // namespace property
