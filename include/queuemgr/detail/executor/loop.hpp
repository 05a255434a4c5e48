#pragma once

// How the indices of a parallel loop are shared out.
//
// The caller invites one helper and starts at once; each helper that joins invites two more. All claim pieces
// from one cursor. The caller never waits for a helper that has not joined, so a loop ends however busy the
// workers are, and one that is over before sharing would pay stays in its caller's cache.
//
// A piece may turn out far slower than those before it. So a thread that runs out of pieces says that it is
// hungry, and the next thread to notice makes the rest of its own piece a loop of its own, with the free
// permits.

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/awaiting.hpp>
#include <queuemgr/detail/executor/grain.hpp>
#include <queuemgr/detail/executor/helping.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/submitter.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>

namespace queuemgr::detail {

/// Indices that one thread has claimed.
struct Piece {
    std::uint64_t begin;
    std::uint64_t end;
    std::uint64_t stride;             ///< After so many indices, the thread looks at `hungry`,
    const sync::Atomic<bool>* hungry; ///< and stops if that is set. It may be null.
};

/// Processes a piece, or at least its first index, and returns where it stopped. It is called on several
/// threads at once.
using LoopBody = FunctionRef<std::uint64_t(const Piece&)>;

/// One run of a loop. Invitations may outlast it, so it lives in an arena.
class Loop final : Join {
public:
    /// Calls `body` for pieces that cover 0 up to `total`, and rethrows the first exception.
    static void run(const Submitter& submitter, std::uint64_t total, LoopBody body) {
        run(submitter, 0, total, submitter.queue.max_threads(), body);
    }

private:
    /// Sharing a loop costs about this much in cache misses.
    static constexpr Nanoseconds head_start = std::chrono::microseconds(2);

    struct Release {
        void operator()(Loop* loop) const noexcept {
            if (loop->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
                Chunk& chunk = loop->chunk_;
                loop->~Loop();
                chunk.release();
            }
        }
    };
    using Reference = std::unique_ptr<Loop, Release>;

    /// The callable of a task that asks a worker to help.
    struct Invitation {
        Reference loop;
        TimePoint due; ///< Until then the helper leaves the loop's cache lines alone: it may soon be over.
    };

    /// Nothing is lost if an invitation never runs.
    struct Role {
        template <class Dispose>
        static void run(Join* /*join*/, Invitation& invitation, Dispose dispose,
                        std::size_t /*worker*/) noexcept {
            if (const TimePoint time = now(); time < invitation.due) {
                relax_for(invitation.due - time);
            }
            invitation.loop->help();
            dispose();
        }

        static void miss(Join* /*join*/, Outcome /*outcome*/, std::exception_ptr /*error*/) noexcept {}
    };

    Loop(const Submitter& submitter, Chunk& chunk, std::uint64_t begin, std::uint64_t end,
         std::uint64_t permits, LoopBody body) noexcept
        : Join(submitter.worker != nullptr ? submitter.worker->serving : nullptr),
          queue_(submitter.queue),

          chunk_(chunk),
          body_(body),
          total_(end - begin),
          end_(end),
          permits_(permits),
          cursor_(begin) {}

    ~Loop() = default;

    static void run(const Submitter& submitter, std::uint64_t begin, std::uint64_t end, std::uint64_t threads,
                    LoopBody body) {
        if (const std::uint64_t permits = std::min(end - begin, threads); permits > 1) {
            const Block block = submitter.allocate<Loop>();
            const Reference loop(::new (block.address)
                                     Loop(submitter, *block.chunk, begin, end, permits, body));
            loop->lead(submitter.worker);
        } else if (begin < end) {
            body({begin, end, end - begin, nullptr});
        }
    }

    void lead(TaskSlot* worker) {
        bool invited = false;
        work([&] { invited = invited || invite(worker, now() + head_start); });
        led_.store(true, std::memory_order_relaxed);
        if (worker != nullptr && !queue_.abandoned()) {
            // Takes back the invitation, or a long task's loops would fill its lane with them.
            static_cast<void>(Helper(queue_, *worker, *this).run_own());
        }
        const auto done = [this] { return taken_.load() == 0; };
        const auto watch = [&] {
            watched_.store(true);
            return done();
        };
        if (!leave(1) && !await_join({*this, queue_, done, watch, [] { return Search::nowhere; }}, never)) {
            raise(NotProcessed(Outcome::dropped));
        }
        failure_.rethrow_if_any();
    }

    void help() noexcept {
        if (led_.load(std::memory_order_relaxed)) {
            return;
        }
        const std::uint64_t place = 1 + joined_.fetch_add(1, std::memory_order_relaxed);
        // Either the caller sees this count, or this thread sees the cursor at its end and leaves the body
        // alone.
        taken_.fetch_add(1);
        for (std::uint64_t next = 2 * place; next <= 2 * place + 1 && next < permits_ && !exhausted();
             ++next) {
            static_cast<void>(invite(own_slot(queue_), at_once));
        }
        {
            const Serving serving(queue_, *this);
            work([] {});
        }
        if (leave(1) && watched_.load()) {
            wake_waiters(queue_);
        }
    }

    /// Frees permits. Returns whether they were the last.
    bool leave(std::uint64_t permits) noexcept {
        const bool last = taken_.fetch_sub(permits) == permits;
        hungry_.store(!last, std::memory_order_relaxed);
        return last;
    }

    [[nodiscard]] bool shared() const noexcept { return joined_.load(std::memory_order_relaxed) > 0; }

    [[nodiscard]] bool exhausted() const noexcept { return cursor_.load(std::memory_order_relaxed) == end_; }

    template <class BeforePiece>
    void work(BeforePiece before_piece) noexcept {
        Grain grain(total_);
        const std::exception_ptr error = attempt([&] {
            for (std::uint64_t begin = cursor_.load(); begin < end_; begin = cursor_.load()) {
                std::uint64_t size =
                    shared() ? grain.next_shared(end_ - begin, permits_) : grain.next_alone();
                size -= size > loop_block ? size % loop_block : 0;
                if (const std::uint64_t end = claim(begin, size); begin < end) {
                    before_piece();
                    if (const std::uint64_t stop = body_({begin, end, grain.stride(), &hungry_});
                        stop < end) {
                        share(stop, end);
                    }
                }
            }
        });
        if (error) [[unlikely]] {
            cursor_.store(end_);
            failure_.keep_or_report(error, queue_.reporter(), later_failure);
        }
    }

    [[gnu::noinline]] void share(std::uint64_t begin, std::uint64_t end) {
        if (failure_.any()) {
            return;
        }
        hungry_.store(false, std::memory_order_relaxed);
        std::uint64_t taken = taken_.load();
        while (taken < permits_ && !taken_.compare_exchange_weak(taken, permits_)) {
        }
        const std::uint64_t lent = permits_ - std::min(taken, permits_);
        const AtExit give_back([&] { leave(lent); });
        run(Submitter(queue_), begin, end, 1 + lent, body_);
    }

    /// Returns the end of a piece of up to `size` indices, and moves `begin` to its start.
    [[nodiscard]] std::uint64_t claim(std::uint64_t& begin, std::uint64_t size) noexcept {
        for (;;) {
            const std::uint64_t end = begin + std::min(size, end_ - begin);
            if (cursor_.compare_exchange_weak(begin, end)) {
                return end;
            }
        }
    }

    /// Never waits, and never pushes out another task. Returns false if it is worth trying again later.
    [[nodiscard]] bool invite(TaskSlot* sender, TimePoint due) noexcept {
        if (sender == nullptr && crowded()) {
            return false;
        }
        references_.fetch_add(1, std::memory_order_relaxed);
        Task task(Role(), this, Invitation{Reference(this), due}, nullptr);
        SendStatus status = SendStatus::full;
        if (queue_.overflow() != Overflow::drop_oldest || queue_.channel().has_room()) {
            static_cast<void>(attempt([&] { status = queue_.send_as(sender, task, at_once); }));
        }
        return status != SendStatus::full;
    }

    /// While no worker is free, an outside thread's invitations pile up. Looking costs a cache miss, so it is
    /// done for one task in many; and when it refuses, the next call looks again.
    [[nodiscard]] bool crowded() const noexcept {
        constexpr std::uint64_t many = 256;
        return queue_.channel().accepted() % many == 0 && queue_.channel().container().size() > many;
    }

    TaskQueue& queue_;

    Chunk& chunk_;
    LoopBody body_; ///< Called only for a claimed piece, which the caller waits for.
    std::uint64_t total_;
    std::uint64_t end_;
    std::uint64_t permits_;              ///< How many threads may work at once.
    sync::Atomic<std::uint64_t> cursor_; ///< The first unclaimed index. Pairs with `taken_`.
    sync::Atomic<std::uint64_t> taken_{
        1}; ///< Permits in use. Pairs with `watched_` and `WaitQueue::has_waiters`.
    sync::Atomic<std::uint32_t> joined_{0};     ///< Helpers that have ever had a permit.
    sync::Atomic<std::uint32_t> references_{1}; ///< The caller and the invitations.
    sync::Atomic<bool> watched_{false};
    sync::Atomic<bool> led_{false};                ///< The caller has run out of pieces.
    alignas(64) sync::Atomic<bool> hungry_{false}; ///< A hint. It is polled, so it keeps away from `cursor_`.
    FirstFailure failure_;
};

} // namespace queuemgr::detail
