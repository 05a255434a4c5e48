#pragma once

#include <queuemgr/detail/util/held.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

template <class Function>
struct FirstParameter {
    using Type = void;
};

template <class Return, class First, class... Rest>
struct FirstParameter<std::function<Return(First, Rest...)>> {
    using Type = First;
};

/// The first parameter of a function, or `void` if it is a template or overloaded.
template <class F>
struct ItemParameter {
    using Type = void;
};

template <class F>
    requires requires(F function) { std::function(std::move(function)); }
struct ItemParameter<F> : FirstParameter<decltype(std::function(std::declval<F>()))> {};

/// Tells, after a function has thrown, whether it has moved from the item that it was offered as an rvalue.
///
/// The signature settles that for `T` and `const T&`. Anything else, such as `auto&&`, `T&&` or the result of
/// `std::bind`, may or may not move. Then the item counts as consumed if its bytes have changed.
class Consumption {
public:
    /// A move of such an item leaves it as it was.
    template <class T>
    static constexpr bool impossible = std::is_trivially_copyable_v<T>;

    void reset() noexcept { state_ = State::kept; }

    template <class F, class T>
    [[gnu::always_inline]] void before_call(const T& item) noexcept {
        using Parameter = typename ItemParameter<F>::Type;
        if constexpr (std::is_same_v<Parameter, T> && !std::is_constructible_v<T, CopyOrMove<T>>) {
            state_ = State::consumed;
        } else if constexpr (!std::is_same_v<Parameter, const T&>) {
            state_ = State::consumed_if_changed;
            fingerprint_ = fingerprint_of(item);
        }
    }

    template <class T>
    [[nodiscard]] bool consumed(const T& item) const noexcept {
        return state_ == State::consumed ||
               (state_ == State::consumed_if_changed && fingerprint_ != fingerprint_of(item));
    }

private:
    enum class State : std::uint8_t { kept, consumed, consumed_if_changed };

    template <class T>
    [[nodiscard]] static std::uint64_t fingerprint_of(const T& item) noexcept {
        constexpr std::uint64_t odd_mixer = 0x9E3779B97F4A7C15;
        const auto* const bytes = reinterpret_cast<const std::byte*>(std::addressof(item));
        std::uint64_t sum = 0;
        for (std::size_t offset = 0; offset < size_of<T>; offset += sizeof(sum)) {
            std::uint64_t word = 0;
            std::memcpy(&word, bytes + offset, std::min(sizeof(word), size_of<T> - offset));
            sum = (sum ^ (sum >> 29U) ^ word) * odd_mixer;
        }
        return sum;
    }

    State state_ = State::kept;
    std::uint64_t fingerprint_ = 0;
};

/// What a call of `process` leaves for its worker to act on.
struct CallNotes {
    bool renew_state = false; ///< It has asked for fresh per-worker state.
    Consumption consumption;
    std::shared_ptr<const std::stop_source>
        merged_stop; ///< If it has asked for the stop token of an item that has its own.
};

} // namespace queuemgr::detail
