#pragma once

#include <queuemgr/detail/channel/selection.hpp>
#include <queuemgr/detail/container/segmented_queue.hpp>
#include <queuemgr/detail/scheduler/waitable.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/first_failure.hpp>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// The results that wait to be received. It synchronises itself. Unlike a `Channel` it has no policy, no
/// capacity and no closing: the items' channel sees to those.
template <class Result>
class ResultChannel {
public:
    explicit ResultChannel(Waitable& waitable) noexcept : waitable_(waitable) {}
    ResultChannel(const ResultChannel&) = delete;
    ResultChannel& operator=(const ResultChannel&) = delete;
    [[gnu::cold, gnu::noinline]] ~ResultChannel() { report_unreceived(); }

    void push(Result&& result) noexcept {
        waitable_.reporter().retry_forever("no memory for a result", [&] {
            const auto guard = lock_guard_with_backoff(tail_lock_);
            queue_.push(std::move(result));
        });
        waitable_.notify(waitable_.receivers);
    }

    [[nodiscard, gnu::flatten]] bool try_pop(std::optional<Result>& result) noexcept {
        {
            const auto head_lock = lock_guard_with_backoff(queue_);
            if (!queue_.can_pop()) {
                return false;
            }
            result.emplace(queue_.pop());
        }
        waitable_.notify(waitable_.senders);
        return true;
    }

    /// A guess that takes no lock.
    [[nodiscard]] std::size_t size_guess() const noexcept { return queue_.size(); }

    /// Takes the lock of `push`, so a receiver that finds none is seen to be waiting by the next `push`.
    [[nodiscard]] std::size_t size() noexcept {
        const std::lock_guard guard(tail_lock_);
        return queue_.size();
    }

    [[nodiscard]] std::uint64_t departed() const noexcept { return queue_.departed(); }

    /// Takes the lock of `try_pop`, likewise for a sender that waits for a result to be received.
    void synchronise_with_receivers() noexcept { const std::lock_guard head_lock(queue_); }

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
        waitable_.notify(waitable_.senders);
        return discarded.size();
    }

private:
    void report_unreceived() noexcept {
        if (!queue_.empty()) {
            discard_unreceived<Result>(waitable_.reporter(), [this](std::optional<Result>& result) {
                return !queue_.empty() && (result.emplace(queue_.pop()), true);
            });
        }
    }

    Waitable& waitable_;
    alignas(cache_line) BackoffLock tail_lock_;
    SegmentedQueue<Result> queue_;
};

/// Stands in on a queue that keeps no results.
struct NoResults {
    explicit NoResults(Waitable& /*waitable*/) noexcept {}
    [[nodiscard]] static std::size_t size() noexcept { return 0; }
    static void synchronise_with_receivers() noexcept {}
    static void shrink_to_fit() noexcept {}
};

} // namespace queuemgr::detail
