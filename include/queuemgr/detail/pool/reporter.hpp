#pragma once

#include <queuemgr/detail/exceptions.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// Writes to stderr the errors that have nobody to be thrown to: a burst of five, then one a second. It may
/// be called under any other lock.
class Reporter {
public:
    explicit Reporter(const std::string& name) noexcept : name_(name) {}
    Reporter(const Reporter&) = delete;
    Reporter& operator=(const Reporter&) = delete;

    ~Reporter() {
        if (withheld_ > 0) {
            print("errors that were not shown", withheld_, "see the reports above");
        }
    }

    [[gnu::noinline]] void report(const char* what, const std::exception_ptr& error) noexcept {
        if (may_speak()) {
            report_now(what, 1, error);
        }
    }

    /// Outside the rate limit, since it is made once, as their keeper ends.
    void report_uncollected(std::uint64_t count, const std::exception_ptr& first) const noexcept {
        report_now("a failure was never collected", count, first);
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

    /// Repeats a step that must not be given up, such as finding memory for a result.
    template <class Action>
    void insist(const char* what, Action action) noexcept {
        while (!guard(what, action)) [[unlikely]] {
            seam::sleep_for(recovery_pause);
        }
    }

private:
    void report_now(const char* what, std::uint64_t count, const std::exception_ptr& error) const noexcept {
        with_message(error, [&](const char* message) { print(what, count, message); });
    }

    [[nodiscard]] bool may_speak() noexcept {
        constexpr std::chrono::seconds interval(1);
        constexpr int burst = 5;
        const TimePoint time = now();
        const SpinGuard locked(lock_);
        if (quiet_at_ > time + (burst - 1) * interval) {
            ++withheld_;
            return false;
        }
        quiet_at_ = std::max(quiet_at_, time) + interval;
        return true;
    }

    void print(const char* what, std::uint64_t count, const char* message) const noexcept {
        const char* const name = name_.empty() ? "unnamed" : name_.c_str();
        const auto times = static_cast<double>(count); // MinGW's printf may lack the 64-bit formats.
        static_cast<void>(count == 1 ? std::fprintf(stderr, "queuemgr [%s]: %s: %s\n", name, what, message)
                                     : std::fprintf(stderr, "queuemgr [%s]: %s (%.0f in all): %s\n", name,
                                                    what, times, message));
    }

    const std::string& name_;
    SpinLock lock_;
    TimePoint quiet_at_ = at_once; ///< When the reports so far will have been paid off. Under `lock_`.
    std::uint64_t withheld_ = 0;   ///< Under `lock_`.
};

} // namespace queuemgr::detail
