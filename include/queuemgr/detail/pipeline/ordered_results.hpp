#pragma once

#include <queuemgr/detail/channel/reorder_buffer.hpp>
#include <queuemgr/detail/container/segmented_queue.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/reporter.hpp>

#include <cstddef>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// The results of an ordered pipeline; on a one-way one, only the places of its items. It synchronises
/// itself, and may be called in the condition of a wait.
///
/// Receivers read the window directly. A sender that finds it full sets aside the results at its front, so a
/// receiver that is late holds nobody up. If `counted`, a result is receivable only once it is set aside,
/// which lets its worker announce it.
template <class Result>
class OrderedResults {
public:
    OrderedResults(Reporter& reporter, bool counted) : reporter_(reporter), counted_(counted) {}
    OrderedResults(const OrderedResults&) = delete;
    OrderedResults& operator=(const OrderedResults&) = delete;

    ~OrderedResults() {
        discard_unreceived<Result>(reporter_,
                                   [this](std::optional<Result>& result) { return try_pop(result); });
    }

    /// Reserving needs the lock of the first stage's channel.
    [[nodiscard]] ReorderBuffer<Result, true>& window() noexcept { return window_; }

    [[nodiscard]] bool counted() const noexcept { return counted_; }

    /// Returns how many results it has set aside.
    std::size_t set_aside() noexcept {
        const SpinGuard guard(lock_);
        std::size_t count = 0;
        for (std::optional<Result> result; window_.try_pop(result); ++count) {
            reporter_.retry_forever(under_lock("no memory for a result"),
                                    [&] { aside_.push(std::move(*result)); });
        }
        return count;
    }

    [[nodiscard]] bool try_pop(std::optional<Result>& result) noexcept {
        const SpinGuard guard(lock_);
        if (aside_.can_pop()) {
            result.emplace(aside_.pop());
            return true;
        }
        return !counted_ && window_.try_pop(result);
    }

    [[nodiscard]] bool has_result() noexcept {
        const SpinGuard guard(lock_);
        return !aside_.empty() || (!counted_ && window_.front() != nullptr);
    }

    /// The results that can be received.
    [[nodiscard]] std::size_t size() noexcept {
        if (!counted_) {
            set_aside();
        }
        const SpinGuard guard(lock_);
        return aside_.size();
    }

    /// The results that wait behind an unfinished item. Call `size` first.
    [[nodiscard]] std::size_t early() noexcept {
        const SpinGuard guard(lock_);
        return window_.values();
    }

    void shrink_to_fit() noexcept {
        const SpinGuard guard(lock_);
        static_cast<void>(window_.front()); // Frees the reservations that are spent.
        aside_.shrink_to_fit();
    }

    /// Whether fewer than `limit` sends are at or behind the oldest that is unfinished, counting `others` to
    /// come.
    [[nodiscard]] bool has_room(std::size_t limit, std::size_t others) noexcept {
        if (window_.size() + others < limit) [[likely]] {
            return true;
        }
        static_cast<void>(size()); // Also takes the lock, under which others have made room.
        return window_.size() + others < limit;
    }

private:
    Reporter& reporter_;
    bool counted_;
    alignas(cache_line) SpinLock lock_; ///< Guards `aside_`, and reading `window_`.
    ReorderBuffer<Result, true> window_;
    SegmentedQueue<Result> aside_;
};

} // namespace queuemgr::detail
