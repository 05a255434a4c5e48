#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/exec/concept.hpp>
#include <queuemgr/exec/function.hpp>

#include <concepts>
#include <type_traits>
#include <utility>

namespace queuemgr {

namespace detail {

template <class F, class... Args>
concept HasSignature = std::is_convertible_v<F, void (*)(Args...)> || requires {
    static_cast<void (F::*)(Args...) const>(&F::operator());
} || requires { static_cast<void (F::*)(Args...)>(&F::operator()); };

template <class F, class T>
concept TakesByValue = HasSignature<F, T> || HasSignature<F, T, Context<T>&> ||
                       HasSignature<F, T, const Context<T>&> || HasSignature<F, T, Context<T>>;

} // namespace detail

/// The default Exec policy, curl's: a function changes the item in place, and the item comes back.
template <class T>
class RoundTrip {
public:
    /// `function` takes a `T&`, and optionally a `Context<T>&`. All workers share it.
    template <class F>
        requires(!std::same_as<F, RoundTrip>)
    explicit RoundTrip(F function) : function_(checked(std::move(function))) {}

    /// See `Function`.
    template <class F>
    static constexpr bool ignores_context = Function<T, void, true>::template ignores_context<F>;

    /// Returning the very item spares it a move.
    T&& process(T& item, Context<T>& context) const {
        function_.process(item, context);
        return std::move(item);
    }

private:
    template <class F>
    [[nodiscard]] static auto checked([[maybe_unused]] F function) {
        constexpr auto stand_in = [](T& /*item*/) {};
        if constexpr (!detail::CanProcess<F, T, Context<T>, true> || detail::TakesByValue<F, T>) {
            static_assert(sizeof(F) == 0,
                          "queuemgr: a RoundTrip function must take its item by reference, as T&; taken by "
                          "value, its changes would be lost. To consume the item, use make_queue");
            return stand_in;
        } else if constexpr (!std::is_void_v<detail::ReturnOf<F, T, Context<T>, true>>) {
            static_assert(sizeof(F) == 0,
                          "queuemgr: a RoundTrip function must not return a value, since the item "
                          "is what comes back. To get the value back, use make_queue");
            return stand_in;
        } else {
            return function;
        }
    }

    Function<T, void, true> function_;
};

} // namespace queuemgr
