#pragma once

#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/outcome.hpp>

#include <cstdint>
#include <exception>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// Keeps the first of the failures that several threads may meet, for whoever waits for them. It synchronises
/// itself.
class FirstFailure {
public:
    /// Whether one is kept. It orders nothing.
    [[nodiscard]] bool any() const noexcept { return any_.get(); }

    /// Returns whether it has kept `error`. `stage` must outlive this object.
    [[gnu::cold, gnu::noinline]] bool keep(const std::exception_ptr& error, const char* stage = "") noexcept {
        const SpinGuard guard(lock_);
        if (any()) {
            return false;
        }
        error_ = error;
        stage_ = stage;
        any_.set(true);
        return true;
    }

    [[gnu::cold, gnu::noinline]] void keep_or_report(const std::exception_ptr& error, Reporter& reporter,
                                                     Topic topic = "an item failed",
                                                     const char* stage = "") noexcept {
        if (!keep(error, stage)) {
            reporter.report(topic, error, stage);
        }
    }

    /// Null if there is none.
    [[nodiscard, gnu::cold, gnu::noinline]] std::exception_ptr take(const char** stage = nullptr) noexcept {
        const SpinGuard guard(lock_);
        any_.set(false);
        if (stage != nullptr) {
            *stage = stage_;
        }
        return std::exchange(error_, nullptr);
    }

    void rethrow_if_any() {
        if (any()) [[unlikely]] {
            if (const std::exception_ptr error = take()) {
                std::rethrow_exception(error);
            }
        }
    }

    /// For its owner's end. `count` is how many failures there were in all.
    [[gnu::noinline]] void report_uncollected(const Reporter& reporter, std::uint64_t count = 1) noexcept {
        const char* stage = "";
        if (const std::exception_ptr error = any() ? take(&stage) : nullptr) {
            reporter.report_uncollected(count, error, stage);
        }
    }

private:
    SpinLock lock_; ///< Guards the rest.
    Flag any_;
    std::exception_ptr error_;
    const char* stage_ = "";
};

/// Destroys the results that `next(result)` gives until it returns false, and reports the failures among
/// them.
template <class Result>
[[gnu::noinline]] void discard_unreceived(const Reporter& reporter,
                                          FunctionRef<bool(std::optional<Result>&)> next) noexcept {
    FirstFailure first;
    std::uint64_t failures = 0;
    for (std::optional<Result> result; next(result); result.reset()) {
        if (!result->ok() && result->outcome() != Outcome::cancelled && failures++ == 0) {
            first.keep(result->error());
        }
    }
    first.report_uncollected(reporter, failures);
}

} // namespace queuemgr::detail
