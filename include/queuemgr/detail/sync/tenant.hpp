#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/seam.hpp>

#include <array>
#include <atomic>
#include <cstdint>

namespace queuemgr::detail {

/// What a thread that has locks on lease shows to those who want them back. See `LeasedLock`.
///
/// A lock may name its tenant long after that thread has ended, so tenants live in a table, for good. A
/// thread whose thread-local storage has an ended thread's address takes over that one's tenant and leases.
class alignas(cache_line) Tenant {
public:
    /// A barred tenant enters no lock on a lease. Once it is certain to have seen that, its heirs need no
    /// fence.
    enum class Standing : std::uint8_t { allowed, barred, barred_and_fenced };

    [[nodiscard]] static std::array<Tenant, seam::most_tenants>& all() noexcept {
        return seam::per_process<std::array<Tenant, seam::most_tenants>>();
    }

    /// The calling thread's, or null.
    [[nodiscard, gnu::always_inline]] static Tenant*& own() noexcept { return seam::per_thread<Tenant*>(); }

    /// Sets `own()`, unless the table is full.
    static void enrol() noexcept {
        for (Tenant& tenant : all()) {
            Tenant** thread = tenant.thread_.load();
            if (thread == &own() ||
                (thread == nullptr && tenant.thread_.compare_exchange_strong(thread, &own()))) {
                // This orders us after the ended thread. One that a fork left behind may have been inside.
                tenant.inside.exchange(nullptr);
                own() = &tenant;
                return;
            }
        }
    }

    /// If true, the caller sees what the tenant did before it went away, and it will see what the caller did.
    [[nodiscard]] bool meet_if_away() noexcept {
        const void* place = inside.load(std::memory_order_relaxed);
        // Pairs with the exchange in `~Away`.
        return place == this && inside.compare_exchange_strong(place, this);
    }

    /// The lock that it has entered on a lease; or `this` while it is `Away`; or null. It enters only from
    /// null. Only the tenant changes it, always with release order.
    seam::Atomic<const void*> inside{nullptr};
    seam::Atomic<Standing> standing{Standing::allowed}; ///< Read after `inside` is set. See `BiasSwitch`.

private:
    seam::Atomic<Tenant**> thread_{nullptr}; ///< The address of its thread's `own()`.
};

/// Marks a wait, during which the calling thread enters no lock on a lease, so that its leases are cheap to
/// end. Leaving one out costs only speed.
class Away {
public:
    Away() noexcept {
        if (Tenant* const own = Tenant::own();
            own != nullptr && own->inside.load(std::memory_order_relaxed) == nullptr) {
            own->inside.store(own, std::memory_order_release);
            tenant_ = own;
        }
    }

    Away(const Away&) = delete;
    Away& operator=(const Away&) = delete;

    ~Away() {
        if (tenant_ != nullptr) {
            tenant_->inside.exchange(nullptr);
        }
    }

private:
    Tenant* tenant_ = nullptr;
};

/// Lets another thread have this CPU.
inline void yield_cpu() noexcept {
    const Away away;
    seam::yield();
}

} // namespace queuemgr::detail
