#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string_view>

namespace queuemgr {

/// A count in an option. It takes any integer without narrowing, so that a negative one can be refused by
/// name.
class Count {
public:
    /// Not given: the option keeps its default, or in `resize` its present value.
    constexpr Count() noexcept = default;

    template <std::integral Integer>
        requires(!std::same_as<Integer, bool>)
    constexpr Count(Integer value) noexcept : bits_(static_cast<std::uint64_t>(value)), given_(true) {
        if constexpr (std::is_signed_v<Integer>) {
            negative_ = value < 0;
        }
    }

    /// The count, or 0 if none was given.
    constexpr operator std::size_t() const noexcept {
        constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
        return bits_ < most ? static_cast<std::size_t>(bits_) : most;
    }

    /// Whether a value was given.
    [[nodiscard]] constexpr bool given() const noexcept { return given_; }

    /// The count, or `fallback` if none was given. Throws `std::invalid_argument`, naming `field`, if
    /// negative.
    [[nodiscard, gnu::noinline]] std::size_t checked(std::string_view field, std::size_t fallback) const {
        if (negative_) {
            detail::refuse_argument(
                {field, " is -", detail::Decimal(0 - bits_), ", but must not be negative"});
        }
        return given_ ? static_cast<std::size_t>(*this) : fallback;
    }

private:
    std::uint64_t bits_ = 0;
    bool given_ = false;
    bool negative_ = false;
};

/// Any `std::chrono` duration, without overflow: a century or more means for ever, and a negative one means
/// now.
class Duration {
public:
    /// Zero.
    constexpr Duration() noexcept = default;

    /// Rounds up to whole nanoseconds. Throws `std::invalid_argument` if `time` is not a number.
    template <class Rep, class Period>
    constexpr Duration(std::chrono::duration<Rep, Period> time) {
        constexpr double century = 100 * 365.25 * 86400;
        const double seconds = std::chrono::duration<double>(time).count();
        if (seconds >= century) {
            time_ = std::chrono::nanoseconds::max();
        } else if (seconds >= 0) {
            time_ = std::chrono::ceil<std::chrono::nanoseconds>(time);
        } else if (seconds < 0) {
            negative_ = true;
        } else {
            detail::raise(std::invalid_argument("queuemgr: a duration is NaN"));
        }
    }

    /// The duration that never ends.
    [[nodiscard]] static constexpr Duration forever() noexcept {
        Duration endless;
        endless.time_ = std::chrono::nanoseconds::max();
        return endless;
    }

    /// Zero if negative, and `nanoseconds::max()` if for ever.
    [[nodiscard]] constexpr std::chrono::nanoseconds get() const noexcept { return time_; }

    /// Whether it was made from less than zero.
    [[nodiscard]] constexpr bool negative() const noexcept { return negative_; }

    friend constexpr bool operator==(Duration, Duration) noexcept = default;

private:
    std::chrono::nanoseconds time_{};
    bool negative_ = false;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
