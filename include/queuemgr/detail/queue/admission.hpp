#pragma once

#include <queuemgr/detail/sync/sender_line.hpp>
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

    [[nodiscard]] SenderLine& line() noexcept { return line_; }

    /// Whether the last count found the limit on outstanding items reached.
    [[nodiscard]] bool at_max_outstanding() const noexcept { return at_max_outstanding_; }

    /// The free places under `limit`. `used` is called only if there is a limit.
    template <class Used>
    [[nodiscard]] static std::size_t room(std::size_t limit, Used used) noexcept {
        return limit == QueueLimits::unlimited ? limit : limit - std::min<std::size_t>(limit, used());
    }

    /// Judges for `sender`, which may be null, given the free places of each kind.
    [[nodiscard]] Verdict recount(std::size_t for_outstanding, std::size_t for_waiting,
                                  const SenderLine::Sender* sender) noexcept {
        const std::size_t places = std::min(for_outstanding, for_waiting);
        const std::size_t ahead = line_.ahead_of(sender);
        passes_ = places - std::min(places, line_.size());
        at_max_outstanding_ = for_outstanding == 0;
        if (places > ahead) {
            return Verdict::room;
        }
        return for_outstanding <= ahead ? Verdict::at_max_outstanding : Verdict::at_capacity;
    }

    /// Makes the senders come back for a count within so many sends.
    void limit_passes(std::size_t most) noexcept { passes_ = std::min(passes_, most); }

private:
    std::size_t passes_ = 0;
    QueueLimits limits_;
    SenderLine line_;
    bool at_max_outstanding_ = false;
};

} // namespace queuemgr::detail
