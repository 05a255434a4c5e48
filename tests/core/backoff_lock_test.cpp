// On real threads, which unlike the explorer's can see stores late.

#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <support/catch.hpp>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

using queuemgr::detail::BackoffLock;
using queuemgr::detail::lock_guard_with_backoff;

TEST_CASE("busy and occasional users of a BackoffLock lose no increment", "[lock]") {
    constexpr std::uint64_t busy_threads = 3;
    constexpr std::uint64_t each = 200'000;
    BackoffLock lock;
    std::uint64_t total = 0;
    std::uint64_t occasional = 0;
    std::atomic<std::uint64_t> finished{0};
    {
        std::vector<std::jthread> threads;
        threads.reserve(busy_threads);
        while (threads.size() < busy_threads) {
            threads.emplace_back([&] {
                for (std::uint64_t count = 0; count < each; ++count) {
                    const auto guard = lock_guard_with_backoff(lock);
                    ++total;
                }
                ++finished;
            });
        }
        for (; finished < busy_threads; ++occasional) {
            std::this_thread::yield();
            const std::lock_guard guard(lock);
            ++total;
        }
    }
    CHECK(total == busy_threads * each + occasional);
}
