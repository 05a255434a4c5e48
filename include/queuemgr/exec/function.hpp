#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/context.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/exec/concept.hpp>

#include <concepts>
#include <type_traits>
#include <utility>

namespace queuemgr {

/// Processes items by calling a function whose type is erased: the Exec policy of `Queue<In, Out>`. With
/// `Keep`, as under `Retry`, the function is never allowed to move from the item.
template <class In, class Out = void, bool Keep = false>
class Function {
public:
    /// All workers share `function`. Throws `std::invalid_argument` if it is null.
    template <class F>
        requires(!std::same_as<F, Function>)
    explicit Function(F function) : function_(adapt(std::move(function))) {}

    /// Whether an `F` is called without the context. Then the queue compiles no sends for that.
    template <class F>
    static constexpr bool ignores_context = detail::IgnoresContext<F, In, Context<In>, Keep>;

    /// Calls the function.
    Out process(In& item, Context<In>& context) const { return function_(item, context); }

private:
    using Erased = detail::UniqueFunction<Out(In&, Context<In>&)>;

    template <class Returned>
    static constexpr bool returns_out = std::is_same_v<Returned, Out> || std::is_convertible_v<Returned, Out>;

    template <class F>
    [[nodiscard]] static Erased adapt(F function) {
        if constexpr (!detail::CanProcess<F, In, Context<In>, Keep>) {
            static_assert(detail::CanProcess<F, In, Context<In>, Keep>,
                          "queuemgr: the function must take the queue's item, and optionally a Context<In>&; "
                          "under Retry it must not consume the item. For a Batch or a PerWorker, add "
                          "qm::Batch<> or qm::PerWorker<> to the policies of the Queue");
            return {};
        } else if constexpr (!returns_out<detail::ReturnOf<F, In, Context<In>, Keep>>) {
            static_assert(returns_out<detail::ReturnOf<F, In, Context<In>, Keep>>,
                          "queuemgr: the function of a Queue<In, Out> must return Out; on a Queue<In>, "
                          "nothing. Policies come after Out, which may be void");
            return {};
        } else {
            detail::refuse_null(function);
            return Erased([call = std::move(function)](In& item, Context<In>& context) mutable -> Out {
                return detail::call_with_item<Keep>(call, item, context);
            });
        }
    }

    Erased function_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
