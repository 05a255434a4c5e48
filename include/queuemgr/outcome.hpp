#pragma once

#include <cstdint>
#include <iosfwd>

namespace queuemgr {

/// How an accepted item ended. Each has exactly one outcome.
enum class Outcome : std::uint8_t {
    done,      ///< `process` returned.
    failed,    ///< `process` threw.
    expired,   ///< It did not start within `start_within`.
    cancelled, ///< Its stop token, `cancel_if` or a discarding shutdown removed it.
    dropped,   ///< Overflow or shedding pushed it out, or its delay had not passed at shutdown.
};

/// The enumerator's name.
[[nodiscard]] constexpr const char* to_string(Outcome outcome) noexcept {
    switch (outcome) {
    case Outcome::done: return "done";
    case Outcome::failed: return "failed";
    case Outcome::expired: return "expired";
    case Outcome::cancelled: return "cancelled";
    case Outcome::dropped: return "dropped";
    }
    return "unknown";
}

/// Prints that name.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, Outcome outcome) {
    return stream << to_string(outcome);
}

} // namespace queuemgr
