#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/counter.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Puts the results of an ordered queue back into the order of their sends.
///
/// A result that is early is held. Whoever brings the next one emits it and all that follow it, unlocked;
/// `next_` moves on only afterwards, so one thread emits at a time.
template <class Result>
class Sequencer {
public:
    explicit Sequencer(Engine& engine) noexcept : engine_(engine) { next_.set(1); }

    /// An empty `result` gives up its place.
    template <class Emit>
    void put(std::uint64_t sequence, std::optional<Result> result, Emit emit) noexcept {
        // If it is our turn, nobody else can move `next_`.
        if (sequence != next_.get()) {
            const std::lock_guard guard(lock_);
            if (sequence != next_.get()) {
                hold(sequence, std::move(result));
                return;
            }
        }
        bool more = false;
        do {
            if (result) {
                emit(*result);
                result.reset();
            }
            more = advance(result);
            engine_.notify(engine_.senders);
        } while (more);
    }

    /// The results that wait for their turn. It takes the lock of `advance`, so a sender that finds too many
    /// is seen to be listening.
    [[nodiscard]] std::size_t held() noexcept {
        const std::lock_guard guard(lock_);
        return static_cast<std::size_t>(held_count_.get());
    }

    void shrink_to_fit() noexcept {
        const std::lock_guard guard(lock_);
        if (held_count_.get() == 0) {
            held_ = std::vector<Slot>();
        }
    }

    /// Called by a worker after its items. While too many results are held, it waits for the item that holds
    /// them up, but only while that runs: if it is delayed, or behind others, it needs a free worker.
    void leave(Worker& worker) noexcept {
        if (worker.sequence.get() < next_.get()) {
            worker.sequence.set(0); // Nobody waits for a place that has passed.
        } else {
            const auto guard = lock_guard_with_backoff(
                lock_); // That of `may_go_on`, or a waiter could go unseen by the notify below.
            worker.sequence.set(0);
        }
        const auto may_go_on = [this] {
            const std::lock_guard guard(lock_);
            const std::uint64_t next = next_.get();
            return held_count_.get() < window || !engine_.roster().any_seat([next](const Worker& seat) {
                return seat.sequence.get() == next;
            });
        };
        engine_.notify(engine_.waiters);
        if (held_count_.get() >= window) [[unlikely]] {
            engine_.block(engine_.waiters, never, may_go_on);
        }
    }

private:
    static constexpr std::size_t window = 1024;

    struct Slot {
        std::optional<Result> result;
        bool filled = false;
    };

    [[nodiscard]] Slot& slot(std::uint64_t sequence) noexcept { return held_[sequence & (held_.size() - 1)]; }

    void hold(std::uint64_t sequence, std::optional<Result> result) noexcept {
        const std::uint64_t next = next_.get();
        if (sequence - next >= held_.size()) {
            std::vector<Slot> larger;
            engine_.reporter().retry_forever("no memory to keep results in order", [&] {
                larger.resize(
                    std::bit_ceil(std::max<std::size_t>(static_cast<std::size_t>(sequence - next + 1), 64)));
            });
            for (std::uint64_t place = next; place < next + held_.size(); ++place) {
                larger[place & (larger.size() - 1)] = std::move(slot(place));
            }
            held_ = std::move(larger);
        }
        slot(sequence) = {std::move(result), true};
        held_count_.add();
    }

    /// Moves on one place. Returns whether that has arrived, and if so moves it to `result`.
    [[nodiscard]] bool advance(std::optional<Result>& result) noexcept {
        const auto guard = lock_guard_with_backoff(lock_);
        next_.add();
        if (held_count_.get() == 0) {
            if (held_.size() > 2 * window) {
                held_ = std::vector<Slot>();
            }
            return false;
        }
        Slot& next = slot(next_.get());
        if (!next.filled) {
            return false;
        }
        result = std::exchange(next, {}).result;
        held_count_.set(held_count_.get() - 1);
        return true;
    }

    Engine& engine_;
    alignas(cache_line) BackoffLock lock_;
    // Written under `lock_`.
    Counter next_;
    Counter held_count_;
    std::vector<Slot> held_; ///< A ring, whose size is a power of two.
};

} // namespace queuemgr::detail
