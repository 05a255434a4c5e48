#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/outcome.hpp>

#include <exception>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {
struct ResultAccess;
} // namespace detail

/// What became of one item of type `T`: a `Value`, or the item itself with the reason that there is none.
template <class T, class Value = T>
class Result {
public:
    /// A success.
    explicit Result(detail::Held<Value>&& value) noexcept : value_(std::move(value)) {}

    /// An item that is handed back. `error` may be null unless `outcome` is `failed`.
    Result(Outcome outcome, detail::Held<T>&& item, std::exception_ptr error, bool has_item = true) noexcept
        : failure_{std::move(item), std::move(error)},
          // It is never `done`. Unless GCC can see that, it warns that a move may read `value_`.
          outcome_(outcome == Outcome::done ? Outcome::failed : outcome),
          has_item_(has_item) {}

    Result(Result&& other) noexcept : outcome_(other.outcome_) { construct_from(std::move(other)); }

    Result(const Result& other)
        requires(std::is_copy_constructible_v<detail::Held<T>> &&
                 std::is_copy_constructible_v<detail::Held<Value>>)
        : outcome_(other.outcome_) {
        construct_from(other);
    }

    Result& operator=(Result other) noexcept {
        destroy();
        outcome_ = other.outcome_;
        has_item_ = false;
        construct_from(std::move(other));
        return *this;
    }

    ~Result() { destroy(); }

    /// Whether the outcome is `done`.
    [[nodiscard]] bool ok() const noexcept { return outcome_ == Outcome::done; }

    /// How the item ended.
    [[nodiscard]] Outcome outcome() const noexcept { return outcome_; }

    /// What `process` returned. Throws `error()` unless `ok()`.
    decltype(auto) value() & {
        rethrow_unless_ok();
        return value_.get();
    }

    decltype(auto) value() const& {
        rethrow_unless_ok();
        return value_.get();
    }

    decltype(auto) value() && {
        rethrow_unless_ok();
        if constexpr (!std::is_void_v<Value>) {
            return std::move(value_.get());
        }
    }

    /// Whether `item()` has the item. It has not if `ok()`, or if `process` consumed the item and then threw.
    [[nodiscard]] bool has_item() const noexcept { return has_item_; }

    /// The item that was handed back. Throws `std::logic_error` unless `has_item()`.
    [[nodiscard]] T& item() & {
        require_item();
        return failure_.item.get();
    }

    [[nodiscard]] const T& item() const& {
        require_item();
        return failure_.item.get();
    }

    [[nodiscard]] T&& item() && { return std::move(item()); }

    /// What `process` threw, or `NotProcessed` with the error of any earlier attempt nested. Null if `ok()`.
    [[nodiscard]] std::exception_ptr error() const noexcept {
        if (ok()) {
            return nullptr;
        }
        return failure_.error ? failure_.error : std::make_exception_ptr(NotProcessed(outcome_));
    }

private:
    friend detail::ResultAccess;

    struct HandedBack {
        detail::Held<T> item;
        std::exception_ptr error;
    };

    template <class Other>
    void construct_from(Other&& other) {
        if (ok()) {
            std::construct_at(std::addressof(value_), std::forward<Other>(other).value_);
        } else {
            std::construct_at(std::addressof(failure_), std::forward<Other>(other).failure_);
            has_item_ = other.has_item_; // NOLINT(bugprone-use-after-move): another member was moved
            if constexpr (!std::is_lvalue_reference_v<Other>) {
                other.has_item_ = false;
            }
        }
    }

    void destroy() noexcept {
        if (ok()) {
            std::destroy_at(std::addressof(value_));
        } else {
            std::destroy_at(std::addressof(failure_));
        }
    }

    void rethrow_unless_ok() const {
        if (ok()) {
            return;
        }
        if (failure_.error) {
            std::rethrow_exception(failure_.error);
        }
        detail::raise(NotProcessed(outcome_));
    }

    void require_item() const {
        if (ok()) {
            detail::raise(std::logic_error("queuemgr: a result that is ok() has a value(), not an item()"));
        }
        if (!has_item_) {
            detail::raise(std::logic_error("queuemgr: the item was consumed by the function that failed; "
                                           "take it by reference to get it back, or ask has_item() first"));
        }
    }

    union {
        detail::Held<Value> value_;
        HandedBack failure_;
    };
    Outcome outcome_ = Outcome::done;
    bool has_item_ = false;
};

namespace detail {

struct ResultAccess {
    /// A result that is not `ok()`, as one of a one-way queue.
    template <class T, class Value>
    [[nodiscard]] static Result<T, void> as_failure(Result<T, Value>&& result) noexcept {
        return {result.outcome_, std::move(result.failure_.item), std::move(result.failure_.error),
                result.has_item_};
    }
};

} // namespace detail

/// What `OnError` is given: the result of an item on a one-way queue.
template <class T>
using Failure = Result<T, void>;

/// Handles the items that a one-way queue could not process: `handler(Failure<T>&)`. It runs unlocked, on the
/// thread that settled the item, and on several at once.
template <class Handler>
struct OnError {
    Handler handler; ///< Takes a `Failure<T>` by reference or by value.
};

template <class Handler>
OnError(Handler) -> OnError<Handler>;

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
