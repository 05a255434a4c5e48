#pragma once

#include <queuemgr/detail/sync/bias_owner.hpp>
#include <queuemgr/detail/sync/bias_switch.hpp>
#include <queuemgr/detail/sync/counter.hpp>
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
