#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>

#include <functional>
#include <type_traits>
#include <utility>

namespace queuemgr {

/// Processes items by calling an `F`, which the compiler can inline. `make_queue` wraps its function in this.
template <class F>
class Call {
public:
    Call()
        requires(std::is_default_constructible_v<F> && !detail::is_nullable<F>)
    = default;

    /// All workers share `function`. Throws `std::invalid_argument` if it is null.
    explicit Call(F function) : function_(std::move(function)) { detail::refuse_null(function_); }

    /// Forwards to the function.
    template <class... Args>
    std::invoke_result_t<F&, Args...>
    process(Args&&... args) noexcept(std::is_nothrow_invocable_v<F&, Args...>) {
        return std::invoke(function_, std::forward<Args>(args)...);
    }

private:
    [[no_unique_address]] F function_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
