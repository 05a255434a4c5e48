#pragma once

// The only place that throws or catches, so that the library also builds with -fno-exceptions.

#include <cstdio>
#include <cstdlib>
#include <exception>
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

/// Calls `use` with the text of `error`, which is valid only during that call.
template <class Use>
void with_message([[maybe_unused]] const std::exception_ptr& error, Use use) {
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
