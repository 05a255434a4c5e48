#pragma once

#include <queuemgr/options.hpp>

#include <algorithm>
#include <cstddef>
#include <limits>

namespace queuemgr::detail {

/// A queue's bounds, checked.
struct QueueLimits {
    static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

    std::size_t capacity = unlimited;
    std::size_t max_outstanding = unlimited;

    [[nodiscard]] QueueLimits with(Count new_capacity, Count new_max_outstanding) const {
        const auto or_unlimited = [](std::size_t limit) { return limit == 0 ? unlimited : limit; };
        return {or_unlimited(new_capacity.checked("capacity", capacity)),
                or_unlimited(new_max_outstanding.checked("max_outstanding", max_outstanding))};
    }

    [[nodiscard]] bool bounded() const noexcept {
        return capacity != unlimited || max_outstanding != unlimited;
    }
};

/// Decides whether there is room for an item. Under the inbox's lock.
///
/// Counting the waiting items reads the workers' cache lines. Since workers only make room, one count issues
/// as many passes as there are free places, and a send that gets a pass checks nothing else.
class Admission {
public:
    enum class Verdict : unsigned char { room, at_capacity, at_max_outstanding };

    explicit Admission(const QueueLimits& limits) noexcept : limits_(limits) {}

    [[nodiscard]] const QueueLimits& limits() const noexcept { return limits_; }

    void set_limits(const QueueLimits& limits) noexcept {
        limits_ = limits;
        revoke_passes();
    }

    [[nodiscard]] std::size_t passes() const noexcept { return passes_; }

    void use_pass() noexcept { passes_ -= passes_ > 0 ? 1 : 0; }

    /// Call it when the queue closes, or an item comes to wait without being sent.
    void revoke_passes() noexcept { passes_ = 0; }

    template <class Waiting, class Outstanding>
    [[nodiscard]] Verdict recount(Waiting waiting, Outstanding outstanding) noexcept {
        const auto room = [](std::size_t limit, auto used) {
            return limit == QueueLimits::unlimited ? limit : limit - std::min<std::size_t>(limit, used());
        };
        const std::size_t overall = room(limits_.max_outstanding, outstanding);
        passes_ = std::min(overall, room(limits_.capacity, waiting));
        if (passes_ > 0) {
            return Verdict::room;
        }
        return overall == 0 ? Verdict::at_max_outstanding : Verdict::at_capacity;
    }

private:
    std::size_t passes_ = 0;
    QueueLimits limits_;
};

} // namespace queuemgr::detail
