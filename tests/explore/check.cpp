// Joins the search to Catch2 and to the environment:
//   EXPLORE_SCHEDULES   how many schedules each scenario gets
//   EXPLORE_FIRST_SEED  where the random ones begin
//   EXPLORE_REPLAY      the seed of one schedule, to run it alone and print every step
//   EXPLORE_BIAS        set for a replay of one of the extra schedules with biased locks

#include "check.hpp"

#include "explore.hpp"
#include "scheduler/search.hpp"

#include <queuemgr/detail/sync/biased_lock.hpp>
#include <support/catch.hpp>
#if __has_include(<catch2/interfaces/catch_interfaces_capture.hpp>)
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#endif

#include <cstdlib>
#include <iostream>
#include <string>

namespace explore {
namespace {

const char* variable(const char* name) { return std::getenv(name); }

std::size_t number(const char* name, std::size_t otherwise) {
    const char* text = variable(name);
    return text != nullptr ? std::stoul(text) : otherwise;
}

} // namespace

std::size_t schedules_per_scenario() { return number("EXPLORE_SCHEDULES", sanitizer::active ? 200 : 1500); }

std::string test_name() { return Catch::getResultCapture().getCurrentTestName(); }

std::string describe(const Failure& failure, std::size_t steps) {
    return describe(failure.trace, steps) + failure.reason + "\nEXPLORE_REPLAY=" + failure.seed + '\n';
}

namespace {

/// `share` divides the number of schedules.
void check_once(const Settings& settings, std::size_t share, const std::function<void()>& plain_scenario) {
    const std::function<void()> scenario = [&] {
        if (settings.biased && !queuemgr::detail::BiasSwitch::is_on_or_request()) {
            queuemgr::detail::BiasSwitch::enable();
        }
        plain_scenario();
    };
    std::optional<Failure> failure;
    if (const char* seed = variable("EXPLORE_REPLAY")) {
        failure = search_one(settings, seed, scenario);
        std::cout << (failure ? describe(*failure, failure->trace.size()) : "");
    } else {
        static std::size_t all_schedules = 0;
        const std::size_t total = schedules_per_scenario() / settings.weight / share;
        const Budget budget{.exhaustive = settings.weight > 1 || share > 1 ? 0 : total / 3,
                            .total = total,
                            .first_seed = number("EXPLORE_FIRST_SEED", 0)};
        const Report report = search(settings, budget, scenario);
        failure = report.failure;
        all_schedules += report.schedules;

        std::cout << test_name() << (share > 1 ? ", with EXPLORE_BIAS=1: " : ": ") << report.schedules
                  << " schedules";
        if (report.bound >= 0) {
            std::cout << ", exhaustive to bound " << report.bound;
        }
        std::cout << " (" << all_schedules << " so far)\n" << (failure ? describe(*failure, 30) : "");
    }
    std::cout.flush();
    if (failure) {
        FAIL(failure->reason);
    }
    SUCCEED();
}

} // namespace

void check(const Settings& settings, const std::function<void()>& scenario) {
    const bool replays = variable("EXPLORE_REPLAY") != nullptr;
    const bool extra = !settings.biased && (!replays || variable("EXPLORE_BIAS") != nullptr);
    if (!replays || !extra) {
        check_once(settings, 1, scenario);
    }
    if (extra) {
        Settings biased = settings;
        biased.biased = true;
        check_once(biased, 3, scenario);
    }
}

} // namespace explore
