#pragma once

#include <queuemgr/detail/container/segmented_queue.hpp>
#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/selection.hpp>
#include <queuemgr/detail/queue/unseen_failures.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// The results that wait to be received. It synchronises itself.
template <class Result>
class Results {
public:
    explicit Results(Engine& engine) noexcept : engine_(engine) {}
    Results(const Results&) = delete;
    Results& operator=(const Results&) = delete;

    ~Results() {
        UnseenFailures unseen(engine_.reporter());
        while (!queue_.empty()) {
            unseen.add(queue_.pop());
        }
    }

    void push(Result&& result) noexcept {
        engine_.reporter().retry_forever("no memory for a result", [&] {
            const auto guard = lock_guard_with_backoff(tail_lock_);
            queue_.push(std::move(result));
        });
        engine_.notify(engine_.receivers);
    }

    [[nodiscard, gnu::flatten]] bool try_pop(std::optional<Result>& result) noexcept {
        {
            const auto head_lock = lock_guard_with_backoff(queue_);
            if (!queue_.can_pop()) {
                return false;
            }
            result.emplace(queue_.pop());
        }
        engine_.notify(engine_.senders);
        return true;
    }

    /// A guess that takes no lock.
    [[nodiscard]] std::size_t size_guess() const noexcept { return queue_.size(); }

    /// Takes the lock of `push`, so a receiver that finds none is seen to be listening by the next `push`.
    [[nodiscard]] std::size_t size() noexcept {
        const std::lock_guard guard(tail_lock_);
        return queue_.size();
    }

    [[nodiscard]] std::uint64_t departed() const noexcept { return queue_.departed(); }

    /// Takes the lock of `try_pop`, likewise for a sender that waits for a result to be received.
    void meet_receivers() noexcept { const std::lock_guard head_lock(queue_); }

    void shrink_to_fit() noexcept {
        const std::lock_guard guard(tail_lock_);
        const std::lock_guard head_lock(queue_);
        queue_.shrink_to_fit();
    }

    /// If `matches` throws, nothing is discarded.
    std::size_t discard_if(FunctionRef<bool(Result&)> matches) {
        std::vector<Result> discarded; // Destroyed unlocked.
        {
            const std::lock_guard guard(tail_lock_);
            const std::lock_guard head_lock(queue_);
            discarded = extract_matching<Result>(
                queue_.size(), [this](Take<Result> take) { queue_.extract_if(take); }, matches,
                [](std::size_t /*count*/) {});
        }
        engine_.notify(engine_.senders);
        return discarded.size();
    }

private:
    Engine& engine_;
    alignas(cache_line) BackoffLock tail_lock_;
    SegmentedQueue<Result> queue_;
};

/// Stands in on a queue that keeps no results.
struct NoResults {
    explicit NoResults(Engine& /*engine*/) noexcept {}
    [[nodiscard]] static std::size_t size() noexcept { return 0; }
    static void meet_receivers() noexcept {}
    static void shrink_to_fit() noexcept {}
};

} // namespace queuemgr::detail
