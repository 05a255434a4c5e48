#pragma once

#include <queuemgr/detail/queue/map_input.hpp>
#include <queuemgr/detail/queue/place.hpp>
#include <queuemgr/detail/queue/queue_state.hpp>
#include <queuemgr/detail/queue/unseen_failures.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// One call of `map`. Its results go to a ring of its own, so they mix with no other sender's.
template <class Setup, class Range>
class Mapping {
public:
    using Result = typename Setup::Result;

    Mapping(QueueState<Setup>& state, Range&& input, Count window)
        : alive_(state.engine().pin()),
          state_(state),
          input_(std::forward<Range>(input)),
          ring_(checked(window)) {}
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    /// Cancels the items that wait, and waits for those that run: they may refer to the input.
    ~Mapping() {
        // In the child of a fork, they are the parent's.
        if (in_flight_ == 0 || state_.engine().abandoned()) {
            return;
        }
        const auto is_ours = [this](typename Setup::Entry& entry) {
            const void* const place = entry.terms.place();
            return !std::less<>()(place, &ring_.front()) && !std::less<>()(&ring_.back(), place);
        };
        // Without the memory to cancel them, they are merely waited for.
        static_cast<void>(attempt([&] { static_cast<void>(state_.sweeper().cancel_if(is_ours)); }));
        UnseenFailures unseen(state_.engine().reporter());
        while (in_flight_ > 0) {
            if (const std::optional<Result> result = take_oldest()) {
                unseen.add(*result);
            }
        }
    }

    /// Sends at least one item for each result, and more while the next result is not ready. So the window
    /// fills when workers are the bottleneck, and a slow input does not hold back finished results.
    void next(std::optional<Result>& result) {
        state_.engine().refuse_inside("map");
        state_.engine().refuse_after_fork("map");
        while (!result) {
            while (in_flight_ < ring_.size() && send_next() && !ring_[oldest_].filled.load()) {
            }
            if (in_flight_ == 0) {
                input_.rethrow_error();
                return;
            }
            result = take_oldest();
            if (!result && state_.outlet().has_written_off()) [[unlikely]] {
                raise(NotProcessed(Outcome::dropped));
            }
        }
    }

private:
    [[nodiscard]] std::size_t checked(Count window) const {
        constexpr std::size_t least = 256;
        constexpr std::size_t most_threads = 4096;
        std::size_t usual = std::max(least, 2 * std::min(state_.engine().max_threads(), most_threads));
        {
            const std::lock_guard guard(state_.inbox());
            usual = std::min(usual, state_.inbox().admission().limits().max_outstanding);
        }
        return checked_window(window, usual);
    }

    [[nodiscard]] bool send_next() noexcept {
        Place<Result>& place = ring_[wrap(oldest_ + in_flight_)];
        const bool sent = input_.send_next(
            [&](typename Setup::Item& item) { return state_.intake().send_to(&place, item); });
        in_flight_ += sent ? 1 : 0;
        return sent;
    }

    [[nodiscard]] std::optional<Result> take_oldest() noexcept {
        Place<Result>& place = ring_[oldest_];
        const auto filled = [&] {
            return place.filled.load() ||
                   (state_.outlet().has_written_off() && state_.ledger().all_finished());
        };
        if (!filled()) {
            const auto flushing = state_.inbox().flushing();
            state_.engine().block(state_.engine().waiters, never, filled);
        }
        place.filled.store(false, std::memory_order_relaxed); // The next send publishes it.
        oldest_ = wrap(oldest_ + 1);
        --in_flight_;
        return std::exchange(place.result, std::nullopt);
    }

    [[nodiscard]] std::size_t wrap(std::size_t index) const noexcept {
        return index < ring_.size() ? index : index - ring_.size();
    }

    std::shared_ptr<void> alive_;
    QueueState<Setup>& state_;
    MapInput<typename Setup::Item, Range> input_;
    std::vector<Place<Result>> ring_;
    std::size_t oldest_ = 0;
    std::size_t in_flight_ = 0;
};

} // namespace queuemgr::detail
