// Leases end at full speed on real CPUs, where a store can be seen late, as it cannot in the explorer.

#include "soak.hpp"

#include <queuemgr/detail/sync/leased_lock.hpp>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <thread>

namespace {

using queuemgr::detail::BiasSwitch;
using queuemgr::detail::LeasedLock;

constexpr auto spin_until = [](auto condition) {
    while (!condition()) {
        std::this_thread::yield();
    }
};

} // namespace

void check_leases() {
    static_cast<void>(BiasSwitch::is_on_or_request());
    BiasSwitch::enable();
    if (BiasSwitch::is_off()) {
        std::puts("Leases: none on this system");
        return;
    }
    constexpr std::uint64_t wanted = 20'000;
    LeasedLock lock;
    std::atomic<std::uint64_t> total{0}; // Not incremented in one step, so that an overlap loses a count.
    const auto increment = [&total] {
        total.store(total.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    };
    std::uint64_t by_tenant = 0;
    std::uint64_t inherited = 0;
    {
        const std::jthread tenant([&](const std::stop_token& stop) {
            for (; !stop.stop_requested(); ++by_tenant) {
                if (!lock.enter_on_lease()) {
                    spin_until([&lock] {
                        return lock.try_lock() || (BiasSwitch::is_off() && lock.inherit(spin_until));
                    });
                    static_cast<void>(lock.lease_if_due());
                }
                lock.count_use();
                increment();
                lock.unlock();
            }
        });
        // A fence that is preempted may be slow enough to turn leases off.
        for (; inherited < wanted && !BiasSwitch::is_off(); ++inherited) {
            spin_until([&lock] { return lock.inherit(spin_until); });
            increment();
            lock.unlock();
        }
    }
    require(total == by_tenant + inherited, "a tenant and its heir never overlap");
    std::printf("Leases: %ju taken from a busy tenant\n", static_cast<std::uintmax_t>(inherited));
}
