// Biases are revoked at full speed on real CPUs, where a store can be seen late, as it cannot in the
// explorer.

#include "soak.hpp"

#include <queuemgr/detail/sync/biased_lock.hpp>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <thread>

namespace {

using queuemgr::detail::BiasedLock;
using queuemgr::detail::BiasSwitch;

constexpr auto spin_until = [](auto condition) {
    while (!condition()) {
        std::this_thread::yield();
    }
};

} // namespace

void check_biased_lock() {
    static_cast<void>(BiasSwitch::is_on_or_request());
    BiasSwitch::enable();
    if (BiasSwitch::is_off()) {
        std::puts("Biased locks: none on this system");
        return;
    }
    constexpr std::uint64_t wanted = 20'000;
    BiasedLock lock;
    std::atomic<std::uint64_t> total{0}; // Not incremented in one step, so that an overlap loses a count.
    const auto increment = [&total] {
        total.store(total.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    };
    std::uint64_t by_owner = 0;
    std::uint64_t revoked = 0;
    {
        const std::jthread owner([&](const std::stop_token& stop) {
            for (; !stop.stop_requested(); ++by_owner) {
                if (!lock.try_enter_biased()) {
                    spin_until([&lock] {
                        return lock.try_lock() || (BiasSwitch::is_off() && lock.revoke(spin_until));
                    });
                    static_cast<void>(lock.bias_if_due());
                }
                lock.count_use();
                increment();
                lock.unlock();
            }
        });
        // A fence that is preempted may be slow enough to turn biasing off.
        for (; revoked < wanted && !BiasSwitch::is_off(); ++revoked) {
            spin_until([&lock] { return lock.revoke(spin_until); });
            increment();
            lock.unlock();
        }
    }
    require(total == by_owner + revoked, "an owner and its revoker never overlap");
    std::printf("Biased locks: %ju taken from a busy owner\n", static_cast<std::uintmax_t>(revoked));
}
