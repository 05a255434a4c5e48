#pragma once

#include <queuemgr/detail/sync/seam.hpp>
#include <queuemgr/detail/sync/tenant.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace queuemgr::detail {

/// Whether this process's locks may be leased, which takes a `process_fence` that works and is quick.
///
/// No system call is made until a lock is hot. That lock only notes the wish, and a pool has its timer thread
/// call `enable`, which may take milliseconds. One slow or failed fence turns leases off for good.
class BiasSwitch {
public:
    /// For a hot lock.
    [[nodiscard]] static bool is_on_or_request() noexcept {
        return state().load(std::memory_order_acquire) == State::on ||
               (static_cast<void>(change(State::unused, State::requested)), false);
    }

    [[nodiscard]] static bool requested() noexcept {
        return state().load(std::memory_order_relaxed) == State::requested;
    }

    /// Whether there may yet be a request to look out for.
    [[nodiscard]] static bool undecided() noexcept {
        return seam::may_have_process_fence() && state().load(std::memory_order_relaxed) <= State::requested;
    }

    [[nodiscard]] static bool is_off() noexcept {
        return !seam::may_have_process_fence() || state().load(std::memory_order_relaxed) == State::off;
    }

    /// Acts on a request. It tries the fence, so that no item waits for one that is always slow.
    static void enable() noexcept {
        if (change(State::requested, State::enabling)) {
            const bool usable = seam::register_process_fence() && try_fence() == Fence::quick;
            static_cast<void>(change(State::enabling, usable ? State::on : State::off));
        }
    }

    /// Makes what `tenant` has stored visible to the caller, and what the caller has stored visible to it.
    static void fence_with(const Tenant& tenant) noexcept {
        if (tenant.standing.load(std::memory_order_acquire) == Tenant::Standing::barred_and_fenced) {
            return;
        }
        if (try_fence() != Fence::quick) [[unlikely]] {
            turn_off();
        }
    }

private:
    enum class State : std::uint8_t { unused, requested, enabling, on, off };
    enum class Fence : std::uint8_t { quick, slow, failed };

    /// It decides only whether a lease is granted, which is safe either way. So it bypasses the seam.
    struct Shared {
        std::atomic<State> state{State::unused};
    };

    [[nodiscard]] static std::atomic<State>& state() noexcept { return seam::per_process<Shared>().state; }

    [[nodiscard]] static bool change(State from, State to) noexcept {
        return state().load(std::memory_order_relaxed) == from && state().compare_exchange_strong(from, to);
    }

    [[nodiscard]] static Fence try_fence() noexcept {
        const TimePoint start = now();
        if (!seam::process_fence()) {
            return Fence::failed;
        }
        return now() - start < seam::slowest_fence ? Fence::quick : Fence::slow;
    }

    /// Bars all tenants at once, so that the leases which still stand cost one wait in all, and not one each.
    [[gnu::noinline]] static void turn_off() noexcept {
        state().store(State::off);
        for (Tenant& tenant : Tenant::all()) {
            Tenant::Standing expected = Tenant::Standing::allowed;
            tenant.standing.compare_exchange_strong(expected, Tenant::Standing::barred);
        }
        seam::outwait_stores();
        for (Tenant& tenant : Tenant::all()) {
            tenant.standing.store(Tenant::Standing::barred_and_fenced, std::memory_order_release);
        }
    }
};

} // namespace queuemgr::detail
