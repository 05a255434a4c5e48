// Pipelines that end early, by a failure, a cancel or a stop token, with keys, retries, weights, chunks and
// pauses.

#include "trial.hpp"

#include <queuemgr/pipeline.hpp>
#include <queuemgr/queuemgr.hpp>

#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace property {
namespace {

class EarlyEnd {
public:
    explicit EarlyEnd(Trial& trial) : trial_(trial) {
        for (queuemgr::Options& options : stage_options_) {
            options.max_threads = trial.choose("threads", {1, 2, 4});
            options.capacity = trial.choose("capacity", {0, 1, 5});
        }
    }

    void run() {
        namespace qm = queuemgr;
        using Step = std::function<int(int)>;
        const Step key_of = [](int number) { return number % 3; };
        const Step weight_of = [](int number) { return number % 7; };
        qm::Pipeline<int> pipeline(
            {.ordered = ordered_, .stop_on_failure = ending_ == "failure"},
            qm::stage(step(0), stage_options_[0], qm::MaxWeight{weight_of, max_weight_}),
            qm::stage(step(1), stage_options_[1], qm::Keyed{key_of},
                      qm::Retry{.max_attempts = 2, .backoff = std::chrono::microseconds(50)}),
            qm::chunks({.max_size = chunk_size_, .max_age = std::chrono::hours(1)}),
            qm::stage(
                [this](const std::vector<int>& chunk) {
                    written_.insert(written_.end(), chunk.begin(), chunk.end());
                },
                {.max_threads = 1}),
            qm::OnError{[this](qm::Failure<qm::StageItem>& failure) { note_handed_back(failure.item()); }});

        trial_.step("the sends");
        std::string error;
        {
            const std::jthread controller([&] { control(pipeline); });
            try {
                for (; sent_ < sends; ++sent_) {
                    pipeline.send(sent_, {.stop_token = stop_.get_token()});
                }
            } catch (const std::exception& refusal) {
                error = refusal.what();
            }
            sender_is_done_ = true;
        }
        trial_.step("wait");
        try {
            pipeline.wait();
        } catch (const std::runtime_error& failure) {
            trial_.check(error.empty() || error == failure.what(),
                         "the sender and wait get the same failure");
            error = failure.what();
        }
        check_outcomes(error);
    }

private:
    static constexpr int sends = 200;

    [[nodiscard]] std::function<int(int)> step(std::size_t stage) {
        return [this, stage](int number) {
            if (ending_ == "failure" && number >= fails_from_.at(stage) && number % 5 == 0) {
                throw std::runtime_error(std::to_string(number));
            }
            return number;
        };
    }

    void control(queuemgr::Pipeline<int>& pipeline) {
        if (pauses_) {
            pipeline.pause();
            std::this_thread::yield();
            pipeline.resume();
        }
        while (sent_ < ends_after_ && !sender_is_done_) {
            std::this_thread::yield();
        }
        if (ending_ == "cancel") {
            pipeline.cancel();
        } else if (ending_ == "token") {
            stop_.request_stop();
        }
    }

    void note_handed_back(const queuemgr::StageItem& item) {
        const auto* const chunk = item.get_if<std::vector<int>>();
        for (const int number : chunk != nullptr ? *chunk : std::vector{item.get<int>()}) {
            ++outcomes_.at(static_cast<std::size_t>(number));
        }
    }

    void check_outcomes(const std::string& error) {
        for (const int number : written_) {
            ++outcomes_.at(static_cast<std::size_t>(number));
        }
        for (int number = 0; number < sends; ++number) {
            trial_.check_item(number,
                              outcomes_.at(static_cast<std::size_t>(number)) == (number < sent_ ? 1 : 0),
                              "each accepted item is written or handed back, once");
        }
        trial_.check(!ordered_ || std::ranges::is_sorted(written_), "the sink has its items in order");
        if (ordered_ && ending_ == "failure") {
            const int first_bad = std::ranges::min(fails_from_);
            std::vector<int> before(static_cast<std::size_t>(first_bad));
            std::iota(before.begin(), before.end(), 0);
            trial_.check(written_ == before, "all items before the failure are written, and no other");
            trial_.check(error == std::to_string(first_bad),
                         "the failure that is thrown is the first in order");
        }
    }

    Trial& trial_;
    std::string_view ending_ =
        trial_.choose<std::string_view>("ending", {"failure", "failure", "cancel", "token"});
    bool ordered_ = trial_.choose("ordered", {true, true, false});
    bool pauses_ = trial_.choose("pauses", {false, true});
    int max_weight_ = trial_.choose("max weight", {1, 10, 1000});
    int chunk_size_ = trial_.choose("chunk size", {1, 8, 500});
    int ends_after_ = trial_.between(0, sends);
    std::array<int, 2> fails_from_{5 * trial_.between(0, 20), 5 * trial_.between(0, 20)};
    std::array<queuemgr::Options, 2> stage_options_;

    std::stop_source stop_;
    std::atomic<int> sent_ = 0;
    std::atomic<bool> sender_is_done_ = false;
    std::vector<int> written_;
    std::array<std::atomic<int>, sends> outcomes_{};
};

} // namespace

TEST_CASE("A pipeline that ends early loses no item, and leaves no hole", "[property]") {
    for_each_seed<EarlyEnd>(100);
}

} // namespace property
