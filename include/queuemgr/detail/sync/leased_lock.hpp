#pragma once

#include <queuemgr/detail/sync/bias_switch.hpp>
#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/seam.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/tenant.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace queuemgr::detail {

/// A lock that its busiest user can keep between sections, and then enters with no atomic exchange. That
/// halves the cost of an item. How to wait for it is left to `TurnLock`.
///
/// This is Dekker's protocol with all of its cost on one side. The tenant sets `inside` and then reads
/// `tenant_`; its heir clears `tenant_` and then reads `inside`. One must see the other, which takes a fence
/// on both sides. The tenant has none, so the heir finds it `Away`, or else imposes one with `process_fence`.
class LeasedLock {
public:
    /// Returns false unless the caller has the lease.
    [[nodiscard, gnu::always_inline]] bool enter_on_lease() noexcept {
        if (!seam::may_have_process_fence()) {
            return false;
        }
        Tenant* const own = Tenant::own();
        if (own == nullptr || tenant_.load(relaxed) != own || own->inside.load(relaxed) != nullptr)
            [[unlikely]] {
            return false;
        }
        seam::store_unfenced(own->inside, this);
        if (tenant_.load(relaxed) == own && own->standing.load(relaxed) == Tenant::Standing::allowed)
            [[likely]] {
            return true;
        }
        own->inside.store(nullptr, std::memory_order_release);
        return false;
    }

    /// It fails for as long as there is a lease.
    [[nodiscard, gnu::always_inline]] bool try_lock() noexcept {
        return locked_.exchange(this, std::memory_order_acquire) == nullptr;
    }

    [[gnu::always_inline]] void unlock() noexcept { held_->store(nullptr, std::memory_order_release); }

    /// Ends the lease, if there is one, and then returns true with the lock held. `wait(condition)` returns
    /// once that holds.
    template <class Wait>
    [[nodiscard]] bool inherit(Wait wait) noexcept {
        Tenant* const tenant = tenant_.load(relaxed) != nullptr ? tenant_.exchange(nullptr) : nullptr;
        if (tenant == nullptr) {
            return false;
        }
        const auto vacant = [&] { return tenant->inside.load(std::memory_order_acquire) != this; };
        const auto away = [tenant] { return tenant->meet_if_away(); };
        wait(vacant);
        const bool met = tenant == Tenant::own() || retry_briefly(away) || retry_briefly(away);
        if (!met) {
            BiasSwitch::fence_with(*tenant);
            wait(vacant);
        }
        held_ = &locked_;

        // A lease that did not repay its end puts the next one off. So one lock's fences are far apart.
        const std::uint32_t cost = met ? seam::uses_to_repay_meeting : seam::uses_to_repay_fence;
        const bool repaid = uses() - uses_at_last_look_ >= cost;
        penalty_ = repaid ? penalty_ / 4 : std::min(4 * penalty_ + cost, seam::uses_to_repay_fence);
        uses_until_lease_ = repaid ? 0 : penalty_;
        return true;
    }

    /// Needs the lock, taken without a lease. Returns whether the caller now has one.
    [[nodiscard]] bool lease_if_due() noexcept { return uses_until_lease_-- == 0 && lease(); }

    /// Needs the lock.
    [[gnu::always_inline]] void count_use() noexcept { uses_.store(uses() + 1, relaxed); }

    // These two need no lock, and are only hints.

    [[nodiscard, gnu::always_inline]] std::uint32_t uses() const noexcept { return uses_.load(relaxed); }

    [[nodiscard]] bool occupied() const noexcept {
        const Tenant* const tenant = tenant_.load(std::memory_order_acquire);
        return (tenant != nullptr ? tenant->inside : locked_).load(relaxed) == this;
    }

private:
    static constexpr std::memory_order relaxed = std::memory_order_relaxed;

    /// Returns whether use has been quick since the last look. If not, a lease would save nothing that
    /// matters, and its end would still delay someone.
    [[nodiscard]] bool look_at_pace() noexcept {
        const TimePoint time = now();
        const std::uint32_t count = uses() - std::exchange(uses_at_last_look_, uses());
        return time - std::exchange(last_look_, time) <= count * seam::slowest_use_for_lease;
    }

    [[nodiscard, gnu::noinline]] bool lease() noexcept {
        uses_until_lease_ = seam::uses_to_repay_meeting;
        if (BiasSwitch::is_off() || !look_at_pace() || !BiasSwitch::is_on_or_request()) {
            return false;
        }
        if (Tenant::own() == nullptr) {
            Tenant::enrol();
        }
        Tenant* const own = Tenant::own();
        if (own == nullptr || own->inside.load(relaxed) != nullptr) {
            uses_until_lease_ = seam::uses_to_repay_fence;
            return false;
        }
        own->inside.store(this, std::memory_order_release);
        held_ = &own->inside;
        tenant_.store(own, std::memory_order_release);
        return true;
    }

    // Read before each exchange, so it keeps out of the cache line that the exchange must own.
    seam::Atomic<Tenant*> tenant_{nullptr}; ///< Set under the lock, and cleared by the heir.
    [[maybe_unused]] std::array<std::byte, cache_line - sizeof(void*)> gap_;

    seam::Atomic<const void*> locked_{nullptr}; ///< `this` while locked or leased.

    // Written under the lock.
    seam::Atomic<const void*>* held_ = &locked_; ///< For `unlock`: `locked_`, or `Tenant::inside`.
    std::atomic<std::uint32_t> uses_{0};         ///< Only timing depends on it, so it bypasses the seam.
    std::uint32_t uses_until_lease_ = seam::uses_to_repay_meeting;
    std::uint32_t uses_at_last_look_ = 0; ///< A lease begins with a look.
    std::uint32_t penalty_ = 0;
    TimePoint last_look_{};
};

} // namespace queuemgr::detail
