#pragma once

// An optional hook with the wrong parameters would never be called, and nobody would notice. These checks
// refuse a function that has a hook's name but cannot be called as one. They cannot see templates or
// overloads.

#include <queuemgr/balance/concept.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>

#include <cstddef>
#include <exception>
#include <type_traits>

namespace queuemgr::detail {

/// Whether `Member`, the address of a member of `Policy`, is a function that cannot take `Args`.
template <class Member, class Policy, class... Args>
concept Misfit =
    (std::is_member_function_pointer_v<Member> && !std::is_invocable_v<Member, Policy&, Args...>) ||
    (std::is_function_v<std::remove_pointer_t<Member>> && !std::is_invocable_v<Member, Args...>);

template <class B>
void check_balancer_hooks() {
    static_assert(
        !requires { requires Misfit<decltype(&B::threshold), B, const Load&>; },
        "queuemgr: a balancer's hook must be `threshold(const qm::Load&)`");
    static_assert(
        !requires { requires Misfit<decltype(&B::min_threads), B, std::size_t>; },
        "queuemgr: a balancer's hook must be `min_threads(std::size_t max_threads)`");
}

template <class O, class Stamp = typename O::Stamp>
constexpr void check_observer_hooks() noexcept {
    static_assert(
        !requires { requires Misfit<decltype(&O::attached), O, const Options&>; },
        "queuemgr: an observer's hook must be `attached(const qm::Options&)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::accepted), O, Stamp&>; },
        "queuemgr: an observer's hook must be `accepted(Stamp&)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::started), O, Stamp&, std::size_t>; },
        "queuemgr: an observer's hook must be `started(Stamp&, std::size_t worker)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::finished), O, Stamp&, std::size_t>; },
        "queuemgr: an observer's hook must be `finished(Stamp&, std::size_t worker)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::retry_after), O, Stamp&, const std::exception_ptr&>; },
        "queuemgr: an observer's hook must be `retry_after(Stamp&, const std::exception_ptr&)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::settled), O, Stamp&, Outcome, std::size_t>; },
        "queuemgr: an observer's hook must be `settled(Stamp&, qm::Outcome, std::size_t worker)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::withdrawn), O, Stamp&>; },
        "queuemgr: an observer's hook must be `withdrawn(Stamp&)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::worker_started), O, std::size_t>; },
        "queuemgr: an observer's hook must be `worker_started(std::size_t worker)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::worker_stopped), O, std::size_t>; },
        "queuemgr: an observer's hook must be `worker_stopped(std::size_t worker)`");
    static_assert(
        !requires { requires Misfit<decltype(&O::tick), O, const Stats&>; },
        "queuemgr: an observer's hook must be `tick(const qm::Stats&)`");
}

} // namespace queuemgr::detail
