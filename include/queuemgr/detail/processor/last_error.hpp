#pragma once

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/outcome.hpp>

#include <exception>
#include <stdexcept>
#include <string>

namespace queuemgr::detail {

/// Make it while the last attempt's error is being handled, which it then nests.
class NotProcessedAgain final : public NotProcessed, public std::nested_exception {
public:
    NotProcessedAgain(Outcome outcome, const char* last_message)
        : NotProcessed(outcome),
          text_(std::string(NotProcessed::what()) + " after a failed attempt: " + last_message) {}

    [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

private:
    std::runtime_error text_; ///< Unlike a string, it is copied without throwing.
};

/// The error of an item that has ended between two attempts.
[[nodiscard, gnu::noinline]] inline std::exception_ptr ended_after(const std::exception_ptr& last,
                                                                   Outcome outcome) noexcept {
    std::exception_ptr error = last; // Stands if memory runs out.
    static_cast<void>(attempt([&] {
        with_message(last, [&](const char* message) {
            error = std::make_exception_ptr(NotProcessedAgain(outcome, message));
        });
    }));
    return error;
}

} // namespace queuemgr::detail
