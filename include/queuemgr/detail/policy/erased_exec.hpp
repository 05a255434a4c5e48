#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/concept.hpp>

#include <concepts>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Hides the type of a `PerWorker`, or with `Batches` of a `Batch`, as `Function` does that of a function.
template <class In, class Out, bool Keep, bool Batches>
class ErasedExec {
    using Argument = std::conditional_t<Batches, std::span<In>, In>;
    using Surroundings = std::conditional_t<Batches, BatchContext<In>, Context<In>>;
    using Returned = std::conditional_t<Batches && !std::is_void_v<Out>, std::vector<Out>, Out>;
    static constexpr bool keeps = Keep && !Batches;

    template <class Exec, class Actual = ReturnOf<BoundExec<Exec>, Argument, Surroundings, keeps>>
    using Returns = std::is_convertible<Actual, Returned>;

public:
    /// That of the hidden policy. Null until the worker's first item.
    using WorkerState = std::shared_ptr<void>;

    template <class Exec>
    static constexpr bool keeps_state = HasWorkerState<Exec>;

    template <class Exec>
        requires(!std::same_as<Exec, ErasedExec>)
    explicit ErasedExec(Exec exec) {
        constexpr bool fits = Batched<Exec> == Batches && requires { requires Returns<Exec>::value; };
        static_assert(fits || Batches, "queuemgr: a Queue<In, Out, PerWorker<>> needs a PerWorker whose "
                                       "function takes the state and then an In, and returns Out");
        static_assert(fits || !Batches,
                      "queuemgr: a Queue<In, Out, Batch<>> needs a Batch whose function takes a "
                      "std::span<In>, and returns a std::vector<Out>, or nothing if Out is void");
        if constexpr (fits) {
            if constexpr (Batches) {
                limits_ = exec.batch_limits();
            }
            function_ = Erased(Hidden<Exec>{std::move(exec)});
        }
    }

    Returned process(WorkerState& state, Argument& argument, Surroundings& context) const {
        return function_(state, argument, context);
    }

    [[nodiscard]] BatchLimits batch_limits() const noexcept
        requires Batches
    {
        return limits_;
    }

private:
    using Erased = UniqueFunction<Returned(WorkerState&, Argument&, Surroundings&)>;

    template <class Exec>
    struct Hidden {
        Exec exec;

        Returned operator()([[maybe_unused]] WorkerState& state, Argument& argument, Surroundings& context) {
            using State = typename WorkerStateOf<Exec>::Type;
            State* own = nullptr;
            [[maybe_unused]] std::conditional_t<HasWorkerState<Exec>, int, State> none{};
            if constexpr (HasWorkerState<Exec>) {
                state = state ? std::move(state) : std::make_shared<State>();
                own = static_cast<State*>(state.get());
            } else {
                own = &none;
            }
            BoundExec<Exec> bound{exec, *own};
            return call_with_item<keeps>(bound, argument, context);
        }
    };

    Erased function_;
    BatchLimits limits_;
};

} // namespace queuemgr::detail
