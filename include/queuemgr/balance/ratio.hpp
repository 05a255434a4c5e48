#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace queuemgr {

/// The article's rule: grow while many items wait per worker, and shrink while few do.
class Ratio {
public:
    /// Grows above 3 waiting items per worker, and shrinks below 2.
    Ratio() = default;

    /// Throws `std::invalid_argument` unless `0 <= shrink_below <= grow_above`.
    Ratio(double grow_above, double shrink_below) : grow_above_(grow_above), shrink_below_(shrink_below) {
        const bool in_order = 0 <= shrink_below && shrink_below <= grow_above; // False for NaN too.
        if (!in_order) {
            detail::raise(std::invalid_argument(
                "queuemgr: Ratio needs 0 <= shrink_below <= grow_above, but grow_above is " +
                std::to_string(grow_above) + " and shrink_below is " + std::to_string(shrink_below)));
        }
    }

    /// One more or one fewer. The last worker is left to the idle timeout.
    [[nodiscard]] int load_balance(const Load& load) const noexcept {
        const auto pending = static_cast<double>(load.pending);
        const auto threads = static_cast<double>(load.threads);
        if (pending > grow_above_ * threads) {
            return 1;
        }
        const bool would_grow_back = pending > grow_above_ * (threads - 1);
        return load.threads > 1 && pending < shrink_below_ * threads && !would_grow_back ? -1 : 0;
    }

    /// The backlog at which it grows. At the limit only shrinking is left, which is not urgent.
    [[nodiscard]] std::size_t threshold(const Load& load) const noexcept {
        constexpr double largest = 1e9;
        constexpr std::size_t sends_between_looks = 1024;
        if (load.threads >= load.max_threads) {
            return load.pending + sends_between_looks;
        }
        return static_cast<std::size_t>(std::min(grow_above_ * static_cast<double>(load.threads), largest)) +
               1;
    }

private:
    double grow_above_ = 3;
    double shrink_below_ = 2;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
