#pragma once

#include <queuemgr/detail/sync/bias_owner.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace queuemgr::detail {

/// Whether this process's locks may be biased, which takes a `process_fence` that works and is quick.
///
/// No system call is made until a lock is hot. That lock only notes the wish, and a pool has its timer thread
/// call `enable`, which may take milliseconds. One slow or failed fence turns biasing off for good.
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
        return sync::may_have_process_fence() && state().load(std::memory_order_relaxed) <= State::requested;
    }

    [[nodiscard]] static bool is_off() noexcept {
        return !sync::may_have_process_fence() || state().load(std::memory_order_relaxed) == State::off;
    }

    /// Acts on a request. It tries the fence, so that no item waits for one that is always slow.
    static void enable() noexcept {
        if (change(State::requested, State::enabling)) {
            const bool usable = sync::register_process_fence() && try_fence() == Fence::quick;
            static_cast<void>(change(State::enabling, usable ? State::on : State::off));
        }
    }

    /// Makes what `owner` has stored visible to the caller, and what the caller has stored visible to it.
    static void fence_with(const BiasOwner& owner) noexcept {
        if (owner.permission.load(std::memory_order_acquire) == BiasOwner::Permission::barred_and_fenced) {
            return;
        }
        if (try_fence() != Fence::quick) [[unlikely]] {
            turn_off();
        }
    }

private:
    enum class State : std::uint8_t { unused, requested, enabling, on, off };
    enum class Fence : std::uint8_t { quick, slow, failed };

    /// It decides only whether a lock is biased, which is safe either way. So it is a plain atomic.
    struct Shared {
        std::atomic<State> state{State::unused};
    };

    [[nodiscard]] static std::atomic<State>& state() noexcept { return sync::per_process<Shared>().state; }

    [[nodiscard]] static bool change(State from, State to) noexcept {
        return state().load(std::memory_order_relaxed) == from && state().compare_exchange_strong(from, to);
    }

    [[nodiscard]] static Fence try_fence() noexcept {
        const TimePoint start = now();
        if (!sync::process_fence()) {
            return Fence::failed;
        }
        return now() - start < sync::slowest_fence ? Fence::quick : Fence::slow;
    }

    /// Bars all owners at once, so that the biases which still stand cost one wait in all, and not one each.
    [[gnu::noinline]] static void turn_off() noexcept {
        state().store(State::off);
        for (BiasOwner& owner : BiasOwner::all()) {
            BiasOwner::Permission expected = BiasOwner::Permission::allowed;
            owner.permission.compare_exchange_strong(expected, BiasOwner::Permission::barred);
        }
        sync::outwait_stores();
        for (BiasOwner& owner : BiasOwner::all()) {
            owner.permission.store(BiasOwner::Permission::barred_and_fenced, std::memory_order_release);
        }
    }
};

} // namespace queuemgr::detail
