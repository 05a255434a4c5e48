#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace queuemgr {

/// Gives each worker state of its own, such as a connection. A worker calls `make()` for its first item,
/// passes the state to `process(state, item)`, and destroys it when it retires, so there are never more than
/// `max_threads`. If `make` throws, that item fails and the next one tries again. `Context::renew_state` asks
/// for a fresh state.
template <class Make = void, class Process = void>
class PerWorker {
    static_assert(std::invocable<Make&>, "queuemgr: PerWorker takes first a function of no arguments that "
                                         "makes the state, and then one that processes an item");

public:
    /// What `make` returns. It need not be movable.
    using State = std::invoke_result_t<Make&>;
    /// Null until the worker's first item.
    using WorkerState = std::unique_ptr<State>;

    /// All workers share both functions.
    PerWorker(Make make, Process function) : make_(std::move(make)), process_(std::move(function)) {
        detail::refuse_null(make_);
        detail::refuse_null(process_);
    }

    /// Makes the state if there is none, and forwards to the function.
    template <class... Args>
    std::invoke_result_t<Process&, State&, Args...> process(WorkerState& state, Args&&... args) {
        if (!state) {
            state.reset(
                new State(std::invoke(make_))); // NOLINT(*-make-unique, *-owning-memory): would move it
        }
        return std::invoke(process_, *state, std::forward<Args>(args)...);
    }

private:
    [[no_unique_address]] Make make_;
    [[no_unique_address]] Process process_;
};

/// Among the policies of a `Queue`, says that its function is a `PerWorker`.
template <>
class PerWorker<void, void> {};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
