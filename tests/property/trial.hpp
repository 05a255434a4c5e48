#pragma once

// Runs a scenario once for each seed. PROPERTY_SEEDS=n runs seeds 0 to n - 1, and PROPERTY_SEED=s only that
// one. A seed fixes the combination and its items on every platform, but not how the threads interleave.

#include <support/gate.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <sstream>
#include <string>
#include <string_view>

namespace property {

/// One run of a scenario: its random choices, and the properties that it found broken.
class Trial {
public:
    explicit Trial(unsigned seed) : seed_(seed), random_(seed) { choices_ << std::boolalpha; }

    // For the scenario's constructor.

    /// From `low` to `high`, both included. The standard distributions differ between libraries.
    [[nodiscard]] int between(int low, int high) {
        return low + static_cast<int>(random_() % static_cast<unsigned>(high - low + 1));
    }

    [[nodiscard]] bool one_in(int count) { return between(1, count) == 1; }

    template <class T>
    [[nodiscard]] T any_of(std::initializer_list<T> values) {
        return values.begin()[random_() % values.size()];
    }

    /// As `any_of`, and a failure shows the choice.
    template <class T>
    [[nodiscard]] T choose(std::string_view name, std::initializer_list<T> values) {
        return note(name, any_of(values));
    }

    /// Has a failure show `value`, and returns it.
    template <class T>
    T note(std::string_view name, T value) {
        choices_ << '\n' << name << ": " << value;
        return value;
    }

    /// Below `count`. Successive seeds give each value in turn, so that a few seeds miss none.
    [[nodiscard]] std::size_t in_turn(std::size_t count) const { return seed_ % count; }

    // For any thread. Each returns whether the property holds.

    bool check(bool holds, std::string_view property);
    bool check_item(int id, bool holds, std::string_view property);
    bool check_equal(std::int64_t value, std::int64_t expected, std::string_view property);
    bool check_at_most(std::int64_t value, std::int64_t bound, std::string_view property);

    template <class Condition>
    bool check_eventually(Condition holds, std::string_view property) {
        return check(eventually(holds), property);
    }

    /// Names the call that a hang would be in.
    void step(std::string_view name);

    // For the runner.

    [[nodiscard]] std::string combination() const;
    [[nodiscard]] std::string last_step() const;
    /// One line for each broken property.
    [[nodiscard]] std::string violations() const;

private:
    void add_violation(std::string_view property, const std::string& detail);

    unsigned seed_;
    std::mt19937 random_;
    std::ostringstream choices_;

    mutable std::mutex mutex_;
    // Under `mutex_`.
    std::map<std::string, std::string> violations_; ///< The first detail of each property.
    std::string step_ = "the start";
};

/// Draws a combination, and returns the function that runs it.
using Prepare = std::function<void()> (*)(Trial&);

/// Fails the test at the first seed that breaks a property or hangs.
void run_seeds(unsigned usual_count, Prepare prepare);

/// A `Scenario` draws all its choices in its constructor, and has a `run()`.
template <class Scenario>
void for_each_seed(unsigned usual_count) {
    run_seeds(usual_count, [](Trial& trial) -> std::function<void()> {
        return [scenario = std::make_shared<Scenario>(trial)] { scenario->run(); };
    });
}

} // namespace property
