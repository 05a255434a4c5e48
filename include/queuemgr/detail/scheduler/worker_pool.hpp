#pragma once

#include <queuemgr/detail/scheduler/governor.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/scheduler/thread.hpp>
#include <queuemgr/detail/sync/parker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// What a scheduler knows of one of its worker threads. The records are reused and never freed, since a
/// parker must outlive its notification. Under the scheduler's lock; the thread itself may read what only it
/// writes.
struct Worker {
    /// Why a worker on a shared scheduler does not count against the budget of threads.
    enum class Uncounted : std::uint8_t { none, exempt, blocked, long_item };

    std::size_t index = 0;
    Thread* thread = nullptr;
    Source* source = nullptr; ///< That of `slot`.
    WorkerSlot* slot = nullptr;
    bool in_use = false;
    bool starting = false;   ///< It has yet to look at the run queue.
    bool searching = false;  ///< It will look at the run queue before it parks or runs an item.
    bool active = false;     ///< It serves `source`, and is not parked.
    bool trimmed = false;    ///< Since it was last active.
    bool counted = true;     ///< By the governor: `uncounted` is `none`, and it has no `waits`.
    bool was_called = false; ///< It has been woken, or has left its source, for a source in the run queue.
    Uncounted uncounted = Uncounted::none;
    int waits = 0; ///< Inside the library.
    TimePoint slice_end;
    TimePoint interrupted_at = never; ///< By the monitor, if it has not come back to the scheduler since.
    Nanoseconds cpu_time_when_interrupted{};
    std::uint64_t lone_item = 0; ///< `WorkerSlot::finished` after the first item that follows a long sleep.

    /// What the monitor of a shared scheduler saw last.
    struct Seen {
        TimePoint time = never; ///< `never` if it has not looked since the worker was last parked.
        Nanoseconds cpu_time{};
        bool runnable = false;
    } seen;

    Parker parker;
    Links<Worker> links; ///< Among the parked.
    Links<Worker> pool_links;
};

/// A scheduler's workers, and how many are in each state. Under the scheduler's lock.
class WorkerPool {
public:
    using List = IntrusiveList<Worker, &Worker::pool_links>;

    WorkerPool(Governor& governor, ParkingMutex& mutex) noexcept : governor_(governor), mutex_(mutex) {}
    WorkerPool(const WorkerPool&) = delete;
    WorkerPool& operator=(const WorkerPool&) = delete;
    ~WorkerPool() {
        while (const std::unique_ptr<Worker> worker{all_.pop_front()}) {
        }
    }

    /// Including the records that are not in use.
    [[nodiscard]] const List& all() const noexcept { return all_; }
    [[nodiscard]] std::size_t parked() const noexcept { return parked_count_; }
    /// Those that were started for a source that still waits, and have yet to look at the run queue.
    [[nodiscard]] std::size_t starting() const noexcept { return starting_; }
    /// Those that are counted, and not parked.
    [[nodiscard]] std::size_t awake() const noexcept { return governor_.active() - parked_count_; }
    /// Those that are counted and active.
    [[nodiscard]] std::size_t busy() const noexcept { return busy_; }
    /// Needs no lock. Sequentially consistent, to pair with `RunQueue::size`.
    [[nodiscard]] std::size_t searching() const noexcept { return searching_.load(); }

    /// The record of a worker that is about to be started.
    [[nodiscard]] Worker& add() {
        Worker* worker = all_.front();
        while (worker != nullptr && worker->in_use) {
            worker = List::next(*worker);
        }
        if (worker == nullptr) {
            worker = std::make_unique<Worker>().release();
            worker->index = all_.empty() ? 0 : all_.back()->index + 1;
            all_.push_back(*worker);
        }
        worker->in_use = worker->starting = true;
        ++starting_;
        governor_.add();
        return *worker;
    }

    void end_starting(Worker& worker) noexcept {
        starting_ -= std::exchange(worker.starting, false) && starting_ > 0 ? 1U : 0U;
    }

    /// A start may take any time, so no source that comes later must count on one.
    void limit_starting(std::size_t waiting_sources) noexcept {
        starting_ = std::min(starting_, waiting_sources);
    }

    // The worker's own thread may call these two without the lock. Then it must look at the run queue after
    // `end_search`.
    void begin_search(Worker& worker) noexcept {
        if (!std::exchange(worker.searching, true)) {
            searching_.fetch_add(1);
        }
    }
    void end_search(Worker& worker) noexcept {
        if (std::exchange(worker.searching, false)) {
            searching_.fetch_sub(1);
        }
    }

    /// Call it after a change to the worker's `uncounted` or `waits`.
    void recount(Worker& worker) noexcept { update(worker, worker.active); }

    [[gnu::noinline]] void update(Worker& worker, bool active) noexcept {
        const bool counted = worker.waits == 0 && worker.uncounted == Worker::Uncounted::none;
        busy_ = busy_ + (active && counted ? 1 : 0) - (worker.active && worker.counted ? 1 : 0);
        worker.active = active;
        if (std::exchange(worker.counted, counted) != counted) {
            counted ? governor_.add() : governor_.remove();
        }
    }

    void add_parked(Worker& worker) noexcept {
        parked_.push_back(worker);
        ++parked_count_;
        worker.seen.time = never;
    }

    void remove_parked(Worker& worker) noexcept {
        parked_.remove(worker);
        --parked_count_;
    }

    /// The newest has a warm cache, and the others can then time out.
    void unpark_newest() noexcept {
        Worker& worker = *parked_.back();
        remove_parked(worker);
        begin_search(worker);
        worker.parker.unpark(mutex_);
    }

    /// Has that many parked workers, oldest first, reconsider how long to sleep.
    [[gnu::noinline]] void interrupt_parked(std::size_t count) noexcept {
        for (Worker* worker = parked_.front(); worker != nullptr && count-- > 0;
             worker = decltype(parked_)::next(*worker)) {
            worker->parker.interrupt();
        }
    }

    /// Has the active workers come back to the scheduler after their items.
    [[gnu::noinline]] void interrupt_active() noexcept {
        for (const Worker& worker : all_) {
            if (worker.active) {
                worker.slot->interrupted.set(true);
            }
        }
    }

private:
    Governor& governor_;
    ParkingMutex& mutex_;
    List all_;
    IntrusiveList<Worker> parked_; ///< Newest last.
    std::size_t parked_count_ = 0;
    std::size_t starting_ = 0;
    std::size_t busy_ = 0;
    alignas(cache_line) sync::Atomic<std::size_t> searching_{0};
};

} // namespace queuemgr::detail
