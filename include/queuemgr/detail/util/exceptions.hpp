#pragma once

// The only place that throws or catches, so that the library also builds with -fno-exceptions.

#include <queuemgr/detail/util/function.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// Throws `error`. Without exceptions, prints it and aborts.
template <class Error>
[[noreturn]] void raise(Error error) {
#ifdef __cpp_exceptions
    throw error;
#else
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    std::abort();
#endif
}

/// The exception in hand. One from another language cannot be held, and must not pass for a success.
[[nodiscard, gnu::noinline]] inline std::exception_ptr caught() noexcept {
    const std::exception_ptr error = std::current_exception();
    return error ? error : std::make_exception_ptr(std::bad_exception());
}

/// Calls `action` and returns what it threw, or null. A noexcept action runs with no handler above it.
template <class Action>
[[nodiscard, gnu::always_inline]] inline std::exception_ptr attempt(Action&& action) noexcept {
#ifdef __cpp_exceptions
    if constexpr (!noexcept(std::forward<Action>(action)())) {
        try {
            std::forward<Action>(action)();
        } catch (...) {
            return caught();
        }
    } else
#endif
    {
        std::forward<Action>(action)();
    }
    return nullptr;
}

/// Whether `action` returned. If it throws, `handle` runs with that exception in hand.
template <class Action, class Handle>
[[nodiscard, gnu::always_inline]] inline bool succeeds(Action&& action,
                                                       [[maybe_unused]] Handle handle) noexcept {
#ifdef __cpp_exceptions
    try {
        std::forward<Action>(action)();
    } catch (...) {
        handle();
        return false;
    }
#else
    std::forward<Action>(action)();
#endif
    return true;
}

using Words = std::initializer_list<std::string_view>;

[[gnu::cold, gnu::noinline]] inline void append(std::string& text, Words words) {
    for (const std::string_view word : words) {
        text += word;
    }
}

/// The library's name, and then these words.
[[nodiscard, gnu::cold, gnu::noinline]] inline std::string message_of(Words words) {
    std::string text;
    append(text, {"queuemgr: "});
    append(text, words);
    return text;
}

/// A number among those words. `std::to_string` would be ten times the code.
class Decimal {
public:
    [[gnu::cold, gnu::noinline]] explicit Decimal(std::uint64_t number) noexcept {
        do {
            digits_[--first_] = static_cast<char>('0' + (number % 10));
        } while ((number /= 10) > 0);
    }

    operator std::string_view() const noexcept { return {digits_.data() + first_, digits_.size() - first_}; }

private:
    std::array<char, 20> digits_{};
    std::size_t first_ = digits_.size();
};
[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_argument(Words words) {
    raise(std::invalid_argument(message_of(words)));
}

template <class Callable>
inline constexpr bool is_nullable = std::is_pointer_v<Callable> || std::is_member_pointer_v<Callable>;

template <class Signature>
inline constexpr bool is_nullable<std::function<Signature>> = true;

/// Better an error now than a crash on a worker.
template <class Callable>
void refuse_null([[maybe_unused]] const Callable& callable,
                 [[maybe_unused]] const char* name = "the function") {
    if constexpr (is_nullable<Callable>) {
        if (!callable) {
            refuse_argument({name, " is null"});
        }
    }
}

/// Calls `use` with the text of `error`, which is valid only during that call.
[[gnu::cold, gnu::noinline]] inline void with_message(const std::exception_ptr& error,
                                                      FunctionRef<void(const char*)> use) {
    if (!error) {
        return use("see the earlier reports");
    }
#ifdef __cpp_exceptions
    try {
        std::rethrow_exception(error);
    } catch (const std::exception& known) {
        use(known.what());
    } catch (...) {
        use("an exception that is not a std::exception");
    }
#else
    use("an error");
#endif
}

} // namespace queuemgr::detail
