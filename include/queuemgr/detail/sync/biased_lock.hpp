#pragma once

#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace queuemgr::detail {

/// A thread's record as the owner of biased locks. See `BiasedLock`.
///
/// A lock may name its owner long after that thread has ended, so the records are never freed. A thread whose
/// thread-local storage has an ended thread's address takes over that one's record and biases.
class alignas(cache_line) BiasOwner {
public:
    /// A barred owner uses no bias. Once it is certain to have seen that, revoking needs no fence.
    enum class Permission : std::uint8_t { allowed, barred, barred_and_fenced };

    [[nodiscard]] static std::array<BiasOwner, sync::most_bias_owners>& all() noexcept {
        return sync::per_process<std::array<BiasOwner, sync::most_bias_owners>>();
    }

    /// The calling thread's, or null.
    [[nodiscard, gnu::always_inline]] static BiasOwner*& own() noexcept {
        return sync::per_thread<BiasOwner*>();
    }

    /// Sets `own()`, unless the table is full.
    static void register_this_thread() noexcept {
        for (BiasOwner& owner : all()) {
            BiasOwner** thread = owner.thread_.load();
            if (thread == &own() ||
                (thread == nullptr && owner.thread_.compare_exchange_strong(thread, &own()))) {
                // This orders us after the ended thread. One that a fork left behind may have been inside.
                owner.inside.exchange(nullptr);
                own() = &owner;
                return;
            }
        }
    }

    /// If true, the caller sees what the owner did before its safepoint, and it will see what the caller did.
    [[nodiscard]] bool handshake_at_safepoint() noexcept {
        const void* place = inside.load(std::memory_order_relaxed);
        // Pairs with the exchange in `~Safepoint`.
        return place == this && inside.compare_exchange_strong(place, this);
    }

    /// The biased lock that it is in; or `this` at a `Safepoint`; or null. It enters a lock only from null.
    /// Only the owner changes it, always with release order.
    sync::Atomic<const void*> inside{nullptr};
    sync::Atomic<Permission> permission{
        Permission::allowed}; ///< Read after `inside` is set. See `BiasSwitch`.

private:
    sync::Atomic<BiasOwner**> thread_{nullptr}; ///< The address of its thread's `own()`.
};

/// Marks a wait, during which the calling thread enters no biased lock, so that its biases can be revoked
/// without a fence. Leaving one out costs only speed.
class Safepoint {
public:
    Safepoint() noexcept {
        if (BiasOwner* const own = BiasOwner::own();
            own != nullptr && own->inside.load(std::memory_order_relaxed) == nullptr) {
            own->inside.store(own, std::memory_order_release);
            owner_ = own;
        }
    }

    Safepoint(const Safepoint&) = delete;
    Safepoint& operator=(const Safepoint&) = delete;

    ~Safepoint() {
        if (owner_ != nullptr) {
            owner_->inside.exchange(nullptr);
        }
    }

private:
    BiasOwner* owner_ = nullptr;
};

/// Lets another thread have this CPU.
inline void yield_cpu() noexcept {
    const Safepoint safepoint;
    sync::yield();
}

/// Whether this process's locks may be biased, which takes a `process_fence` that works and is quick.
///
/// No system call is made until a lock is hot. That lock only notes the wish, and a scheduler has its timer
/// thread call `enable`, which may take milliseconds. One slow or failed fence turns biasing off for good.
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

/// A lock that can be biased towards its busiest user, which then enters it with no atomic exchange. That
/// halves the cost of an item. How to wait for it is left to `BackoffLock`.
///
/// This is Dekker's protocol with all of its cost on one side. The owner sets `inside` and then reads
/// `owner_`; a revoker clears `owner_` and then reads `inside`. One must see the other, which takes a fence
/// on both sides. The owner has none, so the revoker finds it at a `Safepoint`, or else calls
/// `process_fence`.
class BiasedLock {
public:
    /// Returns false unless the lock is biased towards the caller.
    [[nodiscard, gnu::always_inline]] bool try_enter_biased() noexcept {
        if (!sync::may_have_process_fence()) {
            return false;
        }
        BiasOwner* const own = BiasOwner::own();
        if (own == nullptr || owner_.load(relaxed) != own || own->inside.load(relaxed) != nullptr)
            [[unlikely]] {
            return false;
        }
        sync::store_unfenced(own->inside, this);
        if (owner_.load(relaxed) == own && own->permission.load(relaxed) == BiasOwner::Permission::allowed)
            [[likely]] {
            return true;
        }
        own->inside.store(nullptr, std::memory_order_release);
        return false;
    }

    /// It fails for as long as the lock is biased.
    [[nodiscard, gnu::always_inline]] bool try_lock() noexcept {
        return locked_.exchange(this, std::memory_order_acquire) == nullptr;
    }

    [[gnu::always_inline]] void unlock() noexcept { held_->store(nullptr, std::memory_order_release); }

    /// Revokes the bias, if there is one, and then returns true with the lock held. `wait(condition)` returns
    /// once that holds.
    template <class Wait>
    [[nodiscard]] bool revoke(Wait wait) noexcept {
        BiasOwner* const owner = owner_.load(relaxed) != nullptr ? owner_.exchange(nullptr) : nullptr;
        if (owner == nullptr) {
            return false;
        }
        const auto vacant = [&] { return owner->inside.load(std::memory_order_acquire) != this; };
        const auto at_safepoint = [owner] { return owner->handshake_at_safepoint(); };
        wait(vacant);
        const bool met =
            owner == BiasOwner::own() || retry_briefly(at_safepoint) || retry_briefly(at_safepoint);
        if (!met) {
            BiasSwitch::fence_with(*owner);
            wait(vacant);
        }
        held_ = &locked_;

        // If the bias was revoked before it saved the cost of revoking it, wait longer before biasing again.
        const std::uint32_t cost = met ? sync::uses_to_repay_handshake : sync::uses_to_repay_fence;
        const bool repaid = uses() - uses_at_last_look_ >= cost;
        penalty_ = repaid ? penalty_ / 4 : std::min(4 * penalty_ + cost, sync::uses_to_repay_fence);
        uses_until_bias_ = repaid ? 0 : penalty_;
        return true;
    }

    /// Needs the lock, taken without bias. Returns whether it is now biased towards the caller.
    [[nodiscard]] bool bias_if_due() noexcept { return uses_until_bias_-- == 0 && bias(); }

    /// Needs the lock.
    [[gnu::always_inline]] void count_use() noexcept { uses_.store(uses() + 1, relaxed); }

    // These two need no lock, and are only hints.

    [[nodiscard, gnu::always_inline]] std::uint32_t uses() const noexcept { return uses_.load(relaxed); }

    [[nodiscard]] bool occupied() const noexcept {
        const BiasOwner* const owner = owner_.load(std::memory_order_acquire);
        return (owner != nullptr ? owner->inside : locked_).load(relaxed) == this;
    }

private:
    static constexpr std::memory_order relaxed = std::memory_order_relaxed;

    /// Whether the lock has been in heavy use since the last call. If not, a bias would save nothing that
    /// matters, and revoking it would still delay someone.
    [[nodiscard]] bool is_hot() noexcept {
        const TimePoint time = now();
        const std::uint32_t count = uses() - std::exchange(uses_at_last_look_, uses());
        return time - std::exchange(last_look_, time) <= count * sync::slowest_use_for_bias;
    }

    [[nodiscard, gnu::noinline]] bool bias() noexcept {
        uses_until_bias_ = sync::uses_to_repay_handshake;
        if (BiasSwitch::is_off() || !is_hot() || !BiasSwitch::is_on_or_request()) {
            return false;
        }
        if (BiasOwner::own() == nullptr) {
            BiasOwner::register_this_thread();
        }
        BiasOwner* const own = BiasOwner::own();
        if (own == nullptr || own->inside.load(relaxed) != nullptr) {
            uses_until_bias_ = sync::uses_to_repay_fence;
            return false;
        }
        own->inside.store(this, std::memory_order_release);
        held_ = &own->inside;
        owner_.store(own, std::memory_order_release);
        return true;
    }

    // Read before each exchange, so it keeps out of the cache line that the exchange must own.
    sync::Atomic<BiasOwner*> owner_{nullptr}; ///< Set under the lock, and cleared by the revoker.
    [[maybe_unused]] std::array<std::byte, cache_line - sizeof(void*)> gap_;

    sync::Atomic<const void*> locked_{nullptr}; ///< `this` while locked or biased.

    // Written under the lock.
    sync::Atomic<const void*>* held_ = &locked_; ///< For `unlock`: `locked_`, or `BiasOwner::inside`.
    std::atomic<std::uint32_t> uses_{0};         ///< Only timing depends on it, so it is a plain atomic.
    std::uint32_t uses_until_bias_ = sync::uses_to_repay_handshake;
    std::uint32_t uses_at_last_look_ = 0; ///< Each bias begins with `is_hot`.
    std::uint32_t penalty_ = 0;
    TimePoint last_look_{};
};

} // namespace queuemgr::detail
