#pragma once

#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/outcome.hpp>

#include <cstdint>
#include <exception>

namespace queuemgr::detail {

/// Keeps count of failures that were thrown away unseen, and reports them when its scope ends.
class UnseenFailures {
public:
    explicit UnseenFailures(Reporter& reporter) noexcept : reporter_(reporter) {}
    UnseenFailures(const UnseenFailures&) = delete;
    UnseenFailures& operator=(const UnseenFailures&) = delete;

    ~UnseenFailures() {
        if (count_ > 0) {
            reporter_.report_uncollected(count_, first_);
        }
    }

    template <class Result>
    void add(const Result& result) noexcept {
        if (!result.ok() && result.outcome() != Outcome::cancelled && count_++ == 0) {
            first_ = result.error();
        }
    }

private:
    Reporter& reporter_;
    std::uint64_t count_ = 0;
    std::exception_ptr first_;
};

} // namespace queuemgr::detail
