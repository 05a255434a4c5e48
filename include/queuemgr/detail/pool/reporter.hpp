#pragma once

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// Writes to stderr the errors that have nobody to be thrown to: a burst of five, then one a second. It takes
/// no lock of its own, so it may be called under any, and in the child of a fork.
class Reporter {
public:
    explicit Reporter(const std::string& name) noexcept : name_(name) {}
    Reporter(const Reporter&) = delete;
    Reporter& operator=(const Reporter&) = delete;

    ~Reporter() {
        if (withheld_ > 0) {
            print("errors that were not shown", withheld_, "see the reports above", "");
        }
    }

    [[gnu::noinline]] void report(const char* what, const std::exception_ptr& error,
                                  const char* stage = "") noexcept {
        if (may_speak()) {
            report_now(what, 1, error, stage);
        }
    }

    /// Outside the rate limit, since it is made once, as their keeper ends.
    void report_uncollected(std::uint64_t count, const std::exception_ptr& first,
                            const char* stage = "") const noexcept {
        report_now("a failure was never collected", count, first, stage);
    }

    /// Calls a user's hook whose failure changes nothing but is worth a report. Returns whether it succeeded.
    template <class Action>
    bool guard(const char* what, Action&& action) noexcept {
        const std::exception_ptr error = attempt(std::forward<Action>(action));
        if (error) [[unlikely]] {
            report(what, error);
        }
        return !error;
    }

    /// Repeats a step of the user's a few times, in case its failure passes. Returns the last error, if it
    /// does not.
    template <class Action>
    [[nodiscard, gnu::always_inline]] std::exception_ptr retry_a_few_times(const char* what,
                                                                           Action action) noexcept {
        std::exception_ptr error = attempt(action);
        if (error) [[unlikely]] {
            try_again(what, action, error);
        }
        return error;
    }

    /// Repeats a step that must not be given up, such as finding memory for a result.
    template <class Action>
    void retry_forever(const char* what, Action action) noexcept {
        while (!guard(what, action)) [[unlikely]] {
            sync::sleep_for(recovery_pause);
        }
    }

private:
    [[gnu::noinline]] void try_again(const char* what, FunctionRef<void()> action,
                                     std::exception_ptr& error) noexcept {
        constexpr int most_attempts = 8;
        report(what, error);
        for (int attempts = 1; error && attempts < most_attempts; ++attempts) {
            sync::sleep_for(recovery_pause);
            error = attempt(action);
        }
    }

    void report_now(const char* what, std::uint64_t count, const std::exception_ptr& error,
                    const char* stage) const noexcept {
        with_message(error, [&](const char* message) { print(what, count, message, stage); });
    }

    [[nodiscard]] bool may_speak() noexcept {
        constexpr std::chrono::seconds interval(1);
        constexpr int burst = 5;
        const TimePoint time = now();
        TimePoint quiet_at = quiet_at_.load();
        do {
            if (quiet_at > time + (burst - 1) * interval) {
                ++withheld_;
                return false;
            }
        } while (!quiet_at_.compare_exchange_weak(quiet_at, std::max(quiet_at, time) + interval));
        return true;
    }

    void print(const char* what, std::uint64_t count, const char* message, const char* stage) const noexcept {
        std::array<char, 40> times{};
        if (count != 1) {
            // MinGW's printf may lack the 64-bit formats.
            static_cast<void>(
                std::snprintf(times.data(), times.size(), " (%.0f in all)", static_cast<double>(count)));
        }
        static_cast<void>(std::fprintf(stderr, "queuemgr [%s%s%s]: %s%s: %s\n",
                                       name_.empty() ? "unnamed" : name_.c_str(), *stage != '\0' ? ", " : "",
                                       stage, what, times.data(), message));
    }

    const std::string& name_;
    // These order nothing, so they are plain atomics.
    std::atomic<TimePoint> quiet_at_{at_once}; ///< When the reports so far will have been paid off.
    std::atomic<std::uint64_t> withheld_{0};
};

} // namespace queuemgr::detail
