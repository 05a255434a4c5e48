#pragma once

#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>

#include <exception>
#include <string>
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
        if (const Failed first = take_first(); first.error) {
            reporter_.report_uncollected(1, first.error, first.stage.c_str());
        }
    }

    /// `stage` is empty unless this is a pipeline's log.
    void add(std::exception_ptr error, const std::string& stage = {}) noexcept {
        {
            const SpinGuard guard(lock_);
            if (!first_.error) {
                first_.error = std::move(error);
                static_cast<void>(attempt([&] { first_.stage = stage; }));
                return;
            }
        }
        reporter_.report("an item failed", error, stage.c_str());
    }

    void rethrow_first() {
        if (const std::exception_ptr error = take_first().error) {
            std::rethrow_exception(error);
        }
    }

private:
    struct Failed {
        std::exception_ptr error;
        std::string stage;
    };

    [[nodiscard]] Failed take_first() noexcept {
        const SpinGuard guard(lock_);
        return std::exchange(first_, {});
    }

    Reporter& reporter_;
    SpinLock lock_;
    Failed first_; ///< Under `lock_`.
};

} // namespace queuemgr::detail
