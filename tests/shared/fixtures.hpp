#pragma once

#include <queuemgr/queuemgr.hpp>

#include <support/queues.hpp>

#include <atomic>
#include <deque>
#include <thread>

using SharedOneWay = qm::Queue<int, void, qm::Shared>;
using SharedTwoWay = qm::Queue<int, int, qm::Shared>;

/// Keeps its CPU, so that only time can tell it from work.
inline void spin_until(const std::atomic<bool>& flag) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!flag && std::chrono::steady_clock::now() < deadline) {
    }
}

/// The most threads that have been in `pass` at once.
class Overlap {
public:
    void pass() {
        const int now = ++inside_;
        for (int seen = most_; seen < now && !most_.compare_exchange_weak(seen, now);) {
        }
        std::this_thread::sleep_for(200us);
        --inside_;
    }

    [[nodiscard]] int most() const { return most_; }

private:
    std::atomic<int> inside_ = 0;
    std::atomic<int> most_ = 0;
};
