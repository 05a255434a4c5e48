#pragma once

#include <queuemgr/detail/scheduler/setup.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <atomic>
#include <cstddef>
#include <utility>

namespace queuemgr::detail {

/// The sources that want another worker and may have one, in the order in which they will get it. Under the
/// scheduler's lock.
class RunQueue {
public:
    /// A shared scheduler keeps each source within its own `max_threads`. A source that asks for more than
    /// `usual_limit`, or has fewer workers than its `min_threads`, is exempt from the budget of threads, and
    /// goes first.
    RunQueue(bool shared, ParkingMutex& mutex) noexcept : shared_(shared), mutex_(mutex) {}

    std::size_t usual_limit = 0;

    /// Needs no lock. Sequentially consistent, to pair with `WorkerPool::searching`.
    [[nodiscard]] std::size_t size() const noexcept { return size_.load(); }
    [[nodiscard]] std::size_t exempt() const noexcept { return exempt_; }

    [[nodiscard]] bool is_exempt(const Source& source, std::size_t workers) const noexcept {
        const ThreadLimits& limits = source.scheduling.limits;
        return shared_ && (limits.max > usual_limit || workers < limits.min);
    }

    /// The next source, or null. Those that have run dry since they asked are dropped.
    [[nodiscard, gnu::noinline]] Source* front() noexcept {
        while (!sources_.empty() && sources_.front()->threshold().idle()) {
            update(*sources_.front(), false);
        }
        return sources_.front();
    }

    /// Call it after any change to the source's workers or limits. `notified` is whether the scheduler is to
    /// have its token.
    [[gnu::noinline]] void update(Source& source, bool notified) noexcept {
        Source::Scheduling& state = source.scheduling;
        state.notified.set(notified);
        const bool wanted = notified && (!shared_ || source.running() < source.worker_limit());
        const bool exempt = wanted && is_exempt(source, source.running());
        const bool queued = state.queued.get();
        if (queued == wanted && state.exempt == exempt) {
            return;
        }
        if (queued) {
            sources_.remove(source);
        }
        if (wanted) {
            exempt ? sources_.push_front(source) : sources_.push_back(source);
        }
        exempt_ = exempt_ + (exempt ? 1 : 0) - (std::exchange(state.exempt, exempt) ? 1 : 0);
        size_.store(size_.load(std::memory_order_relaxed) + (wanted ? 1 : 0) - (queued ? 1 : 0));
        state.queued.set(wanted);
        if (sleeper_ != nullptr && sources_.empty()) [[unlikely]] {
            sleeper_->unpark(mutex_);
        }
    }

    void update(Source& source) noexcept { update(source, source.scheduling.notified.get()); }

    /// Parks the caller until it is empty, or the deadline, or for no reason; unless another does so already.
    void sleep_until_empty(Parker& parker, TimePoint deadline) noexcept {
        if (sleeper_ == nullptr && front() != nullptr) {
            sleeper_ = &parker;
            parker.park(mutex_, deadline);
            sleeper_ = nullptr;
        }
    }

private:
    bool shared_;
    ParkingMutex& mutex_;
    Parker* sleeper_ = nullptr;
    IntrusiveList<Source, &Source::run_links> sources_;
    std::size_t exempt_ = 0;
    alignas(cache_line) sync::Atomic<std::size_t> size_{0};
};

} // namespace queuemgr::detail
