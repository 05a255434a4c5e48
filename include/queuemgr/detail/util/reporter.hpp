#pragma once

#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/report.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <string>
#include <utility>

namespace queuemgr::detail {

/// What a report is about. The text is a literal.
struct Topic {
    constexpr Topic(const char* what, bool under_lock = false) noexcept : text(what), locked(under_lock) {}

    const char* text;
    bool locked; ///< The caller may hold a lock of the library, so the user's handler must wait for
                 ///< `Reporter::flush`.
};

[[nodiscard]] constexpr Topic under_lock(const char* what) noexcept { return {what, true}; }

/// Gives the errors that have nobody to be thrown to to `on_report`, or else to stderr: a burst of five, then
/// one a second. It takes no lock, so it also works in the child of a fork.
class Reporter {
public:
    using Handler = std::function<void(const Report&)>;

    Reporter(std::string name, Handler handler) noexcept
        : name_(std::move(name)), handler_(std::move(handler)) {}
    Reporter(const Reporter&) = delete;
    Reporter& operator=(const Reporter&) = delete;
    [[gnu::noinline]] ~Reporter() { report_withheld(); }

    [[nodiscard]] const std::string& name() const noexcept { return name_; }
    [[nodiscard]] bool has_handler() const noexcept { return static_cast<bool>(handler_); }

    [[gnu::cold, gnu::noinline]] void report(Topic topic, const std::exception_ptr& error,
                                             const char* stage = "") noexcept {
        if (!within_rate()) {
            ++withheld_;
        } else if (topic.locked && handler_) {
            defer(topic.text, error);
        } else {
            deliver(topic.text, 1, error, stage);
        }
    }

    /// Outside the rate limit, since it is made once, as their keeper ends.
    void report_uncollected(std::uint64_t count, const std::exception_ptr& first,
                            const char* stage = "") const noexcept {
        deliver("a failure was never collected", count, first, stage);
    }

    /// Tells how many reports the rate limit has held back since the last call. Call it unlocked.
    void report_withheld() noexcept {
        flush();
        if (const std::uint64_t count = withheld_.exchange(0)) {
            deliver("errors that were not shown", count, nullptr, "");
        }
    }

    /// Delivers the reports that were made under a lock. Call it unlocked.
    void flush() noexcept {
        if (any_deferred_.load(std::memory_order_relaxed)) [[unlikely]] {
            deliver_deferred();
        }
    }

    [[nodiscard]] bool has_deferred() const noexcept { return any_deferred_.load(std::memory_order_relaxed); }

    /// Calls a user's hook whose failure changes nothing but is worth a report. Returns whether it succeeded.
    template <class Action>
    bool guard(Topic topic, Action&& action) noexcept {
        return succeeds(std::forward<Action>(action), [&] { report_caught(topic); });
    }

    /// Repeats a step of the user's, in case its failure passes. Returns the last error, if it does not.
    template <class Action>
    [[nodiscard, gnu::always_inline]] std::exception_ptr retry_a_few_times(Topic topic,
                                                                           Action action) noexcept {
        std::exception_ptr error = attempt(action);
        if (error) [[unlikely]] {
            try_again(topic, action, error);
        }
        return error;
    }

    /// Repeats a step that must not be given up, such as finding memory for a result.
    template <class Action>
    void retry_forever(Topic topic, Action action) noexcept {
        while (!guard(topic, action)) [[unlikely]] {
            sync::sleep_for(recovery_pause);
        }
    }

private:
    static constexpr int burst = 5;

    struct Deferred {
        enum class State : std::uint8_t { free, in_use, full };

        std::atomic<State> state{State::free}; ///< Whoever sets `in_use` has the rest to itself.
        const char* what = nullptr;
        /// It stays until the next use, so that the reporting thread is not the last to hold what another has
        /// read. ThreadSanitizer cannot see an exception's reference count.
        std::exception_ptr error;

        [[nodiscard]] bool claim(State expected) noexcept {
            return state.compare_exchange_strong(expected, State::in_use);
        }
    };

    [[gnu::cold, gnu::noinline]] void report_caught(Topic topic) noexcept { report(topic, caught()); }

    [[gnu::cold, gnu::noinline]] void try_again(Topic topic, FunctionRef<void()> action,
                                                std::exception_ptr& error) noexcept {
        constexpr int most_attempts = 8;
        report(topic, error);
        for (int attempts = 1; error && attempts < most_attempts; ++attempts) {
            sync::sleep_for(recovery_pause);
            error = attempt(action);
        }
    }

    void defer(const char* what, const std::exception_ptr& error) noexcept {
        for (int tried = 0; tried < burst; ++tried) {
            Deferred& deferred = deferred_[next_deferred_++ % burst];
            if (deferred.claim(Deferred::State::free)) {
                deferred.what = what;
                deferred.error = error;
                deferred.state.store(Deferred::State::full);
                any_deferred_.store(true);
                return;
            }
        }
        ++withheld_;
    }

    [[gnu::cold, gnu::noinline]] void deliver_deferred() noexcept {
        any_deferred_.store(false);
        for (Deferred& deferred : deferred_) {
            if (deferred.claim(Deferred::State::full)) {
                deliver(deferred.what, 1, deferred.error, "");
                deferred.state.store(Deferred::State::free);
            }
        }
    }

    [[nodiscard]] bool within_rate() noexcept {
        constexpr std::chrono::seconds interval(1);
        const TimePoint time = now();
        TimePoint quiet_at = quiet_at_.load();
        do {
            if (quiet_at > time + (burst - 1) * interval) {
                return false;
            }
        } while (!quiet_at_.compare_exchange_weak(quiet_at, std::max(quiet_at, time) + interval));
        return true;
    }

    [[gnu::cold, gnu::noinline]] void deliver(const char* what, std::uint64_t count,
                                              const std::exception_ptr& error,
                                              const char* stage) const noexcept {
        std::array<char, 40> times{};
        if (count != 1) {
            // MinGW's printf may lack the 64-bit formats.
            static_cast<void>(
                std::snprintf(times.data(), times.size(), " (%.0f in all)", static_cast<double>(count)));
        }
        const char* const comma = *stage != '\0' ? ", " : "";
        with_message(error, [&](const char* text) {
            if (handler_) {
                call_handler({name_, name_.empty() ? "" : comma, stage}, {what, times.data(), ": ", text},
                             error);
            } else {
                static_cast<void>(std::fprintf(stderr, "queuemgr [%s%s%s]: %s%s: %s\n",
                                               name_.empty() ? "unnamed" : name_.c_str(), comma, stage, what,
                                               times.data(), text));
            }
        });
    }

    /// Without memory the handler still gets the error. What it throws has nowhere left to go.
    [[gnu::cold, gnu::noinline]] void call_handler(Words name, Words message,
                                                   const std::exception_ptr& error) const noexcept {
        Report made{{}, {}, error};
        static_cast<void>(succeeds([&] { append(made.name, name), append(made.message, message); }, [] {}));
        static_cast<void>(succeeds([&] { handler_(made); }, [] {}));
    }

    std::string name_;
    Handler handler_;
    // Nothing but reports depends on these, so they are plain atomics.
    std::atomic<bool> any_deferred_{false};
    std::atomic<TimePoint> quiet_at_{at_once}; ///< When the reports so far will have been paid off.
    std::atomic<std::uint64_t> withheld_{0};
    std::atomic<std::size_t> next_deferred_{0};
    std::array<Deferred, burst> deferred_;
};

} // namespace queuemgr::detail
