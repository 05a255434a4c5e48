#pragma once

#include <queuemgr/detail/pool/roster.hpp>
#include <queuemgr/detail/pool/worker.hpp>
#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>

#include <array>
#include <cstddef>
#include <cstdint>

namespace queuemgr::detail {

/// Counts items in and out, with no shared atomic on an item's usual path: senders count under the inbox's
/// lock, and each worker in its own seat. Needs no lock.
class Ledger {
public:
    Ledger(const Roster& roster, const Counter& accepted) noexcept : roster_(roster), accepted_(accepted) {}

    [[nodiscard]] std::uint64_t accepted() const noexcept {
        return accepted_.get() + roster_.total(&Worker::sent);
    }

    [[nodiscard]] std::uint64_t finished() const noexcept {
        return finished_elsewhere_.load() + roster_.total(&Worker::finished);
    }

    /// Both sums only grow, and an item is accepted before the item that sent it finishes. So with those
    /// finished read first, there was a moment in between with no more than this many to do.
    [[nodiscard]] std::uint64_t unfinished() const noexcept {
        const std::uint64_t before = finished();
        return accepted() - before;
    }

    [[nodiscard]] bool all_finished() const noexcept { return unfinished() == 0; }

    /// For any outcome but `done`, which workers count themselves.
    void count(Outcome outcome, std::uint64_t items = 1) noexcept {
        outcomes_[static_cast<std::size_t>(outcome)].fetch_add(items);
    }

    /// For items that were finished by a thread without a seat.
    void count_finished(std::uint64_t items) noexcept { finished_elsewhere_.fetch_add(items); }

    void add_to(Stats& stats) const noexcept {
        const auto total = [this](Outcome outcome) {
            return outcomes_[static_cast<std::size_t>(outcome)].load();
        };
        stats.failed = total(Outcome::failed);
        stats.expired = total(Outcome::expired);
        stats.cancelled = total(Outcome::cancelled);
        stats.dropped = total(Outcome::dropped);
    }

private:
    const Roster& roster_;
    const Counter& accepted_;
    sync::Atomic<std::uint64_t> finished_elsewhere_{0};
    std::array<sync::Atomic<std::uint64_t>, static_cast<std::size_t>(Outcome::dropped) + 1> outcomes_{};
};

} // namespace queuemgr::detail
