#pragma once

#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>

#include <exception>
#include <utility>

namespace queuemgr::detail {

/// Failures with no handler and no way back: the first is kept for `wait` to rethrow, the rest are reported.
class FailureLog {
public:
    explicit FailureLog(Reporter& reporter) noexcept : reporter_(reporter) {}
    FailureLog(const FailureLog&) = delete;
    FailureLog& operator=(const FailureLog&) = delete;

    ~FailureLog() { report_uncollected(); }

    void report_uncollected() noexcept {
        if (const std::exception_ptr error = take_first()) {
            reporter_.report_uncollected(1, error);
        }
    }

    void add(std::exception_ptr error) noexcept {
        {
            const SpinGuard guard(lock_);
            if (!first_) {
                first_ = std::move(error);
                return;
            }
        }
        reporter_.report("an item failed", error);
    }

    void rethrow_first() {
        if (const std::exception_ptr error = take_first()) {
            std::rethrow_exception(error);
        }
    }

private:
    [[nodiscard]] std::exception_ptr take_first() noexcept {
        const SpinGuard guard(lock_);
        return std::exchange(first_, nullptr);
    }

    Reporter& reporter_;
    SpinLock lock_;
    std::exception_ptr first_; ///< Under `lock_`.
};

} // namespace queuemgr::detail
