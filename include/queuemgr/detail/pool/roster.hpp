#pragma once

#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/detail/pool/thread.hpp>
#include <queuemgr/detail/pool/worker.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// The pool's seats and thread handles. Under the pool's lock, except where it says otherwise.
///
/// A thread that exits joins those that exited before it. So at most one is left unjoined, and whoever joins
/// the last has joined them all. The timer joins a worker that no other follows, and then releases itself.
class Roster {
public:
    using Threads = IntrusiveList<Thread>;

    explicit Roster(Reporter& reporter) noexcept : reporter_(reporter) {}
    Roster(const Roster&) = delete;
    Roster& operator=(const Roster&) = delete;

    /// Handles are left only after a detach, and then this may run on one of their threads.
    ~Roster() {
        detach(exited_);
        for (Worker* seat = first_seat_.load(); seat != nullptr;) {
            const std::unique_ptr<Worker> owned(std::exchange(seat, seat->next_seat.load()));
        }
    }

    /// The free seat with the lowest index. Clear its `occupied` to give it back.
    [[nodiscard]] Worker& claim_seat() {
        sync::Atomic<Worker*>* link = &first_seat_;
        for (std::size_t index = 0;; ++index) {
            Worker* seat = link->load(std::memory_order_relaxed);
            if (seat == nullptr) {
                seat = std::make_unique<Worker>(index).release();
                link->store(seat, std::memory_order_release);
            }
            if (!std::exchange(seat->occupied, true)) {
                seat->stack_limit = Worker::unknown_stack;
                return *seat;
            }
            link = &seat->next_seat;
        }
    }

    /// Needs no lock.
    template <class Test>
    [[nodiscard]] bool any_seat(Test test) const noexcept {
        for (const Worker* seat = first_seat_.load(std::memory_order_acquire); seat != nullptr;
             seat = seat->next_seat.load(std::memory_order_acquire)) {
            if (test(*seat)) {
                return true;
            }
        }
        return false;
    }

    /// One counter summed over all seats. Needs no lock.
    [[nodiscard]] std::uint64_t total(Counter Worker::* counter) const noexcept {
        std::uint64_t sum = 0;
        static_cast<void>(any_seat([&](const Worker& seat) {
            sum += (seat.*counter).get();
            return false;
        }));
        return sum;
    }

    /// Lists a thread that is about to be started. `started` or `failed_to_start` follows.
    Thread& add(std::unique_ptr<Thread> thread) noexcept {
        live_.push_back(*thread);
        return *thread.release();
    }

    void failed_to_start(Thread& thread) noexcept {
        const std::unique_ptr<Thread> owned(&thread);
        live_.remove(thread);
    }

    void started(Thread& thread) noexcept {
        thread.has_handle = true;
        move_if_joinable(thread);
    }

    /// Called by the thread itself, which must then `join` the threads returned.
    [[nodiscard]] Threads exiting(Thread& thread) noexcept {
        const Threads earlier = take_exited();
        exited_cpu_time_ += cpu_time_of(thread);
        thread.has_exited = true;
        move_if_joinable(thread);
        return earlier;
    }

    /// Whether the seat's thread is one of the pool's, and not a guest.
    [[nodiscard]] bool has_thread(const Worker& seat) const noexcept {
        const Thread* thread = live_.front();
        while (thread != nullptr && thread->worker != &seat) {
            thread = Threads::next(*thread);
        }
        return thread != nullptr;
    }

    /// The highest `Thread::priority_deficit` among the threads that have not exited.
    [[nodiscard]] int worst_handicap() const noexcept {
        int worst = 0;
        for (const Thread* thread = live_.front(); thread != nullptr; thread = Threads::next(*thread)) {
            worst = std::max(worst, thread->has_exited ? 0 : thread->priority_deficit);
        }
        return worst;
    }

    [[nodiscard]] bool all_exited() const noexcept { return live_.empty(); }

    [[nodiscard]] Threads take_exited() noexcept { return std::exchange(exited_, {}); }

    /// Call it unlocked.
    void join(Threads threads) noexcept {
        while (const std::unique_ptr<Thread> thread{threads.pop_front()}) {
            join(*thread);
        }
    }

    void join(Thread& thread) noexcept {
        if (!reporter_.guard("joining a thread failed", [&] { thread.join(); })) {
            detach(thread);
        }
    }

    /// Call it unlocked.
    void detach(Threads threads) noexcept {
        while (const std::unique_ptr<Thread> thread{threads.pop_front()}) {
            detach(*thread);
        }
    }

    /// Of all workers, past and present.
    [[nodiscard]] Nanoseconds cpu_time() noexcept {
        Nanoseconds sum = exited_cpu_time_;
        for (Thread* thread = live_.front(); thread != nullptr; thread = Threads::next(*thread)) {
            sum += cpu_time_of(*thread);
        }
        return sum;
    }

    /// See `Sample::runnable`. Each look takes microseconds, so the workers take turns.
    [[nodiscard]] double runnable_share() noexcept {
        constexpr int most_looks = 16;
        int looks = 0;
        int runnable = 0;
        const Thread* const last = live_.back();
        for (const Thread* seen = nullptr; seen != last && looks < most_looks;) {
            Thread& thread = *live_.pop_front();
            live_.push_back(thread);
            seen = &thread;
            if (thread.worker != nullptr) {
                ++looks;
                runnable += sync::is_runnable(thread.number.load(std::memory_order_relaxed)) ? 1 : 0;
            }
        }
        return looks > 0 ? static_cast<double>(runnable) / looks : 0;
    }

private:
    void move_if_joinable(Thread& thread) noexcept {
        if (thread.has_handle && thread.has_exited) {
            live_.remove(thread);
            exited_.push_back(thread);
            if (thread.releases) {
                thread.release();
            }
        }
    }

    void detach(Thread& thread) noexcept {
        reporter_.guard("detaching a thread failed", [&] { thread.detach(); });
    }

    [[nodiscard]] Nanoseconds cpu_time_of(Thread& thread) noexcept {
        Nanoseconds time{};
        if (thread.has_handle && thread.role == Thread::Role::worker) {
            reporter_.guard("reading a thread's CPU time failed", [&] { time = thread.cpu_time(); });
        }
        return time;
    }

    Reporter& reporter_;
    sync::Atomic<Worker*> first_seat_{nullptr};
    Threads live_;
    Threads exited_;
    Nanoseconds exited_cpu_time_{};
};

} // namespace queuemgr::detail
