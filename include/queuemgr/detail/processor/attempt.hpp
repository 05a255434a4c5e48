#pragma once

// The steps that an entry goes through on a worker, whether alone or in a batch. They do not depend on the
// Exec policy.

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/units.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// What has become of an entry after an attempt.
enum class Fate : std::uint8_t {
    settled,
    requeued, ///< It has gone back to wait for another attempt.
    kept,     ///< The worker is to `wait_out` the pause, and `resume_attempts`.
};

template <class Traits>
[[nodiscard, gnu::noinline]] bool meets_options(QueueState<Traits>& queue, typename Traits::Entry& entry,
                                                QueueSlot& slot) noexcept {
    ItemOptions& options = entry.options();
    // A batch shows its first item.
    if (!Traits::batched || slot.reservation.load(std::memory_order_relaxed) == nullptr) {
        queue.output().before_item(slot, options.mapped() ? nullptr : options.reservation());
    }
    if (const std::optional<Outcome> outcome = options.reason_to_refuse(now)) {
        queue.output().hand_back(entry, *outcome, nullptr, slot.index);
        return false;
    }
    options.set_deadline(never); // It has started in time, so a retry cannot expire.
    return true;
}

/// Returns false if it has handed the entry back instead.
template <class Traits>
[[nodiscard, gnu::always_inline]] inline bool
begin_attempt(QueueState<Traits>& queue, typename Traits::Entry& entry, QueueSlot& slot) noexcept {
    if (entry.options() && !meets_options(queue, entry, slot)) [[unlikely]] {
        return false;
    }
    if (Traits::is_stage && queue.channel().cancelled()) [[unlikely]] {
        queue.output().hand_back(entry, Outcome::cancelled, nullptr, slot.index);
        return false;
    }
    queue.setup().observers.tell(queue.reporter(), EntryAccess::stamps(entry), hook::Started{slot.index});
    return true;
}

template <class Traits>
[[gnu::always_inline]] inline void succeed_attempt(QueueState<Traits>& queue, typename Traits::Entry& entry,
                                                   Held<typename Traits::Value>&& value,
                                                   QueueSlot& slot) noexcept {
    queue.setup().observers.tell(queue.reporter(), EntryAccess::stamps(entry), hook::Finished{slot.index});
    if constexpr (Traits::may_have_places) {
        // Under `max_outstanding`, senders hear of the room only when this worker comes back.
        slot.passes_on = slot.is_place && queue.channel().allows_bypass();
    }
    queue.output().succeed(entry, std::move(value), slot);
}

/// If the entry is `kept`, `pause` is raised to its own.
template <class Traits>
[[nodiscard, gnu::noinline]] Fate
fail_attempt(QueueState<Traits>& queue, typename Traits::Entry& entry, std::exception_ptr error,
             QueueSlot& slot, [[maybe_unused]] Nanoseconds& pause, bool has_item = true) noexcept {
    auto& stamps = EntryAccess::stamps(entry);
    queue.setup().observers.tell(queue.reporter(), stamps, hook::Finished{slot.index});
    slot.threw.add();
    if constexpr (Traits::retries) {
        std::optional<Duration> asked;
        queue.setup().observers.tell(queue.reporter(), stamps, hook::RetryAfter{error, asked});
        // Moved, so that this thread keeps no share in it once the entry is back in the channel.
        stamps.last_error = std::exchange(error, nullptr);
        if (asked && queue.setup().retries_in_order && queue.max_threads() == 1) {
            pause = std::max(pause, asked->get());
            return Fate::kept;
        }
        if (asked && queue.channel().requeue(entry, deadline_in(asked->get()))) {
            return Fate::requeued;
        }
    }
    queue.output().hand_back(entry, Outcome::failed, std::move(error), slot.index, has_item);
    return Fate::settled;
}

/// Waits for the length of `pause`, which it resets, or until the queue is stopped or the entries are
/// `cancelled`.
inline void wait_out(QueueBase& queue, Nanoseconds& pause, FunctionRef<bool()> cancelled) noexcept {
    queue.wait_until(deadline_in(std::exchange(pause, {})),
                     [&] { return queue.stop_source().stop_requested() || cancelled(); });
}

/// As `begin_attempt`, for an entry that was `kept`.
template <class Traits>
[[nodiscard]] bool resume_attempts(QueueState<Traits>& queue, typename Traits::Entry& entry,
                                   QueueSlot& slot) noexcept {
    if (queue.stop_source().stop_requested() && !queue.channel().cancelled()) {
        queue.output().hand_back(entry, Outcome::failed, nullptr, slot.index);
        return false;
    }
    return begin_attempt(queue, entry, slot);
}

/// Called by a worker that has taken entries, before it runs them.
template <class Traits>
[[gnu::always_inline]] inline void after_take(QueueState<Traits>& queue, WorkerSlot& slot) noexcept {
    queue.scheduler().begin_item(queue, slot);
    queue.notify(queue.senders);
    queue.setup().observers.tell(queue.reporter(), hook::Took{});
}

} // namespace queuemgr::detail
