#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <array>
#include <atomic>
#include <cstdint>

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

} // namespace queuemgr::detail
