#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/seam.hpp>

#include <array>
#include <atomic>

namespace queuemgr::detail {

/// What a thread that has locks on lease shows to those who want them back. See `LeasedLock`.
///
/// A lock may name its tenant long after that thread has ended, so tenants live in a table, for good. A
/// thread whose thread-local storage has an ended thread's address takes over that one's tenant and leases.
class alignas(cache_line) Tenant {
public:
    using Table = std::array<Tenant, seam::most_tenants>;

    /// The calling thread's, or null.
    [[nodiscard, gnu::always_inline]] static Tenant*& own() noexcept { return seam::per_thread<Tenant*>(); }

    /// Under hidden visibility each shared library has its own.
    [[nodiscard]] static Table& table() noexcept { return seam::per_process<Table>(); }

    /// Sets `own()`, unless the table is full.
    static void enrol() noexcept {
        for (Tenant& tenant : table()) {
            const void* thread = tenant.thread_.load();
            if (thread == &own() ||
                (thread == nullptr && tenant.thread_.compare_exchange_strong(thread, &own()))) {
                // These order us after the ended thread. One that a fork left behind may have set either.
                tenant.inside.exchange(nullptr);
                tenant.away_.exchange(false);
                own() = &tenant;
                return;
            }
        }
    }

    /// If true, the caller sees what the tenant did before it went away, and it will see what the caller did.
    [[nodiscard]] bool meet_if_away() noexcept {
        bool away = away_.load(std::memory_order_relaxed);
        return away && away_.compare_exchange_strong(away, true); // Pairs with the exchange in `~Away`.
    }

    /// The lock that it has entered on a lease, or null. Only the tenant writes it, always with release
    /// order.
    seam::Atomic<const void*> inside{nullptr};

private:
    friend class Away;

    seam::Atomic<bool> away_{false};
    seam::Atomic<const void*> thread_{nullptr};
};

/// Marks a wait during which the calling thread takes no lock, so that its leases are cheap to end. Leaving
/// one out costs only speed. They do not nest.
class Away {
public:
    Away() noexcept {
        if (tenant_ != nullptr) {
            tenant_->away_.store(true, std::memory_order_release);
        }
    }

    Away(const Away&) = delete;
    Away& operator=(const Away&) = delete;

    ~Away() {
        if (tenant_ != nullptr) {
            tenant_->away_.exchange(false);
        }
    }

private:
    Tenant* tenant_ = Tenant::own();
};

/// Lets another thread have this CPU.
inline void yield_cpu() noexcept {
    const Away away;
    seam::yield();
}

} // namespace queuemgr::detail
