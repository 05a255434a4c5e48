#pragma once

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/reporter.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace queuemgr::detail {

/// Counts the workers, and decides how many there should be: as the balancer asks, within the limits. Under
/// the scheduler's lock.
class Governor {
public:
    Governor(SchedulerSetup& setup, const ThreadLimits& limits) noexcept
        : setup_(setup), reporter_(*setup.reporter), limits_(limits) {}

    [[nodiscard]] const ThreadLimits& limits() const noexcept { return limits_; }

    void set_limits(const ThreadLimits& limits) noexcept {
        limits_ = limits;
        asked_to_retire_ = 0;
    }

    /// Workers from just before their start until their state is destroyed, less those that are blocked. This
    /// is what `max` bounds.
    [[nodiscard]] std::size_t threads() const noexcept { return threads_; }

    /// Those of them that have not begun to retire.
    [[nodiscard]] std::size_t active() const noexcept { return threads_ - retiring_; }

    [[nodiscard]] bool below_max() const noexcept { return threads_ < limits_.max; }
    [[nodiscard]] bool above_min() const noexcept { return active() > limits_.min; }
    [[nodiscard]] bool below_min() const noexcept { return active() < limits_.min && below_max(); }

    void add() noexcept { ++threads_; }
    void remove() noexcept { --threads_; }

    void begin_retiring() noexcept {
        ++retiring_;
        asked_to_retire_ -= std::min<std::size_t>(asked_to_retire_, 1);
    }

    void end_retiring() noexcept {
        --retiring_;
        --threads_;
    }

    /// How many workers the balancer wants to retire now, if `keep` must stay for the sake of waiting items.
    [[nodiscard]] std::size_t unwanted(std::size_t keep) const noexcept {
        return std::min(asked_to_retire_, above(std::max(limits_.min, keep)));
    }
    [[nodiscard]] std::size_t above(std::size_t level) const noexcept {
        return active() - std::min(active(), level);
    }

    [[nodiscard]] Load load(std::size_t pending, std::size_t idle) const noexcept {
        return {pending,     active(),    active() - std::min(idle, active()),
                limits_.min, limits_.max, std::nullopt};
    }

    /// Asks the balancer, and returns how many workers to start. A wish to shrink shows in `unwanted`.
    [[nodiscard, gnu::noinline]] std::size_t consult(const Load& load) noexcept {
        std::int64_t change = load.pending > 0 ? 1 : 0; // Stands if the balancer throws.
        if (load.threads > 0) {
            reporter_.guard(balancer_failed, [&] { change = setup_.load_balance(load); });
        }
        asked_to_retire_ = change < 0 ? static_cast<std::size_t>(-change) : 0;
        return change > 0 && below_max() ? std::min(static_cast<std::size_t>(change), limits_.max - threads_)
                                         : 0;
    }

    /// After it has declined to grow: how many more items are worth another look, or 0 if none are.
    [[nodiscard]] std::size_t items_until_next_look(const Load& load) noexcept {
        std::size_t threshold = 0;
        if (load.threads > 0) {
            reporter_.guard(balancer_failed, [&] { threshold = setup_.threshold(load); });
        }
        if (threshold == no_threshold) {
            return 0;
        }
        return threshold > load.pending ? threshold - load.pending : 1;
    }

    /// The time until the balancer's next tick, or zero if it wants none.
    [[nodiscard]] Nanoseconds period() noexcept {
        Nanoseconds time = recovery_pause; // Stands if the balancer throws.
        reporter_.guard(balancer_failed, [&] { time = setup_.period(); });
        return time;
    }

private:
    static constexpr Topic balancer_failed = under_lock("the balancer failed");

    SchedulerSetup& setup_;
    Reporter& reporter_;
    ThreadLimits limits_;
    std::size_t threads_ = 0;
    std::size_t retiring_ = 0;
    std::size_t asked_to_retire_ = 0; ///< The balancer's latest wish, less those that have gone since.
};

} // namespace queuemgr::detail
