#include "trial.hpp"

#include <support/catch.hpp>

#include <cstdlib>
#include <exception>
#include <future>
#include <optional>
#include <thread>
#include <utility>

namespace property {

bool Trial::check(bool holds, std::string_view property) {
    if (!holds) {
        add_violation(property, "");
    }
    return holds;
}

bool Trial::check_item(int id, bool holds, std::string_view property) {
    if (!holds) {
        add_violation(property, " (item " + std::to_string(id) + ")");
    }
    return holds;
}

bool Trial::check_equal(std::int64_t value, std::int64_t expected, std::string_view property) {
    if (value != expected) {
        add_violation(property, " (" + std::to_string(value) + ", not " + std::to_string(expected) + ")");
    }
    return value == expected;
}

bool Trial::check_at_most(std::int64_t value, std::int64_t bound, std::string_view property) {
    if (value > bound) {
        add_violation(property, " (" + std::to_string(value) + " > " + std::to_string(bound) + ")");
    }
    return value <= bound;
}

void Trial::step(std::string_view name) {
    const std::lock_guard lock(mutex_);
    step_ = name;
}

std::string Trial::combination() const { return "PROPERTY_SEED=" + std::to_string(seed_) + choices_.str(); }

std::string Trial::last_step() const {
    const std::lock_guard lock(mutex_);
    return step_;
}

std::string Trial::violations() const {
    const std::lock_guard lock(mutex_);
    std::string lines;
    for (const auto& [property, detail] : violations_) {
        lines.append("Broken: ").append(property).append(detail).append("\n");
    }
    return lines;
}

void Trial::add_violation(std::string_view property, const std::string& detail) {
    const std::lock_guard lock(mutex_);
    violations_.emplace(property, detail);
}

namespace {

std::optional<unsigned> number_from_environment(const char* name) {
    const char* const given = std::getenv(name);
    return given != nullptr ? std::optional(static_cast<unsigned>(std::stoul(given))) : std::nullopt;
}

/// The scenario has a thread of its own, so that even a call which never returns is reported with its seed.
void run_seed(unsigned seed, Prepare prepare) {
    const auto trial = std::make_shared<Trial>(seed);
    std::packaged_task<void()> task([trial, run = prepare(*trial)] {
        try {
            run();
        } catch (const std::exception& error) {
            trial->check(false, std::string("nothing throws, but: ") + error.what());
        }
    });
    INFO(trial->combination());

    const std::future<void> ended = task.get_future();
    std::thread runner(std::move(task));
    if (ended.wait_for(3 * patience) == std::future_status::timeout) {
        runner.detach();
        FAIL(trial->violations() << "Hangs in: " << trial->last_step());
    }
    runner.join();
    if (const std::string violations = trial->violations(); !violations.empty()) {
        FAIL(violations);
    }
    SUCCEED();
}

} // namespace

void run_seeds(unsigned usual_count, Prepare prepare) {
    if (const std::optional<unsigned> seed = number_from_environment("PROPERTY_SEED")) {
        run_seed(*seed, prepare);
        return;
    }
    const unsigned count = number_from_environment("PROPERTY_SEEDS").value_or(usual_count);
    for (unsigned seed = 0; seed < count; ++seed) {
        run_seed(seed, prepare);
    }
}

} // namespace property
