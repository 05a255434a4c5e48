#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

namespace queuemgr {

/// An `Observer` that processes a failed item again, after a pause that grows exponentially and holds no
/// worker. The item keeps its key and its place in the order. `process` is given it by reference or as a
/// copy, never moved. The last attempt's error is the one that comes back.
struct Retry {
    Count max_attempts = 3;                           ///< The first one included.
    Duration backoff = std::chrono::milliseconds(10); ///< The pause before the second attempt.
    double multiplier = 2;                            ///< Each further pause is this much longer.
    std::optional<Duration>
        max_backoff{};   ///< But no longer than this. Default: 30 s, or `backoff` if that is more.
    double jitter = 0.5; ///< Up to this share of a pause is left out, at random.
    /// Which errors are worth another attempt. Default: all.
    std::function<bool(const std::exception_ptr&)> retry_if{};

    /// Counts an item's attempts.
    struct Stamp {
        std::uint32_t failures = 0;
    };

    /// Throws `std::invalid_argument` for a field that makes no sense.
    void attached(const Options& /*options*/) const {
        require(max_attempts.checked("max_attempts", 0) >= 1, "max_attempts", 0, "at least 1");
        require(multiplier >= 1, "multiplier", multiplier, "at least 1");
        require(jitter >= 0 && jitter <= 1, "jitter", jitter, "from 0 to 1");
    }

    /// The pause before the next attempt, if there is to be one.
    [[nodiscard]] std::optional<Duration> retry_after(Stamp& stamp, const std::exception_ptr& error) const {
        if (std::size_t{++stamp.failures} >= max_attempts || (retry_if && !retry_if(error))) {
            return std::nullopt;
        }
        constexpr std::chrono::nanoseconds usual_ceiling = std::chrono::seconds(30);
        const auto ceiling = static_cast<double>(
            (max_backoff ? max_backoff->get() : std::max(usual_ceiling, backoff.get())).count());
        const double growth = std::min(std::pow(multiplier, stamp.failures - 1), ceiling);
        const double pause = std::min(static_cast<double>(backoff.get().count()) * growth, ceiling);
        return std::chrono::duration<double, std::nano>(pause * (1 - jitter * random_share()));
    }

private:
    static void require(bool holds, const char* field, double value, const char* rule) {
        if (!holds) {
            detail::raise(std::invalid_argument(std::string("queuemgr: ") + field + " is " +
                                                std::to_string(value) + ", but must be " + rule));
        }
    }

    /// From 0 to 1. Scrambling the clock needs no shared state, and spreads retries well enough.
    [[nodiscard]] static double random_share() noexcept {
        constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
        auto bits = static_cast<std::uint64_t>(detail::now().time_since_epoch().count()) * golden_ratio;
        bits = (bits ^ (bits >> 32U)) * golden_ratio;
        return std::ldexp(static_cast<double>(bits >> 32U), -32);
    }
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
