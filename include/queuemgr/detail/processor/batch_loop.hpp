#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/processor/attempt.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/processor/worker_state.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/concept.hpp>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// The same as `ItemLoop`, for a batch of entries at a time.
template <class Traits, class Exec>
class BatchLoop {
public:
    using Entry = typename Traits::Entry;

    BatchLoop(QueueState<Traits>& queue, Exec& exec, QueueSlot& slot) noexcept
        : queue_(queue), exec_(exec), slot_(slot) {}

    [[nodiscard]] bool run_next() noexcept {
        queue_.channel().take_batch(entries_);
        return !entries_.empty() && run_batch();
    }

    bool run(std::optional<Entry>& entry) noexcept {
        queue_.reporter().retry_forever(no_memory, [&] { entries_.push_back(std::move(*entry)); });
        entry.reset();
        return run_batch();
    }

    static void release_last() noexcept {}

private:
    using Item = typename Traits::Item;
    using Value = typename Traits::Value;
    using Values = std::vector<std::conditional_t<std::is_void_v<Value>, int, Value>>; ///< Unused if one-way.

    static constexpr const char* no_memory = "no memory for a batch";

    bool run_batch() noexcept {
        slot_.running.add();
        after_take(queue_, slot_);
        std::size_t settled = keep_if([&](Entry& entry) { return begin_attempt(queue_, entry, slot_); });
        while (!entries_.empty()) {
            settled += process();
            if (Traits::retries && !entries_.empty()) {
                wait_out(queue_, pause_, [&] {
                    return std::ranges::all_of(
                        entries_, [](const Entry& entry) { return entry.options().stop_requested(); });
                });
                settled += keep_if([&](Entry& entry) { return resume_attempts(queue_, entry, slot_); });
            }
        }
        state_.renew_if_asked(slot_);
        slot_.running.set(0);
        slot_.finished.add(settled);
        queue_.output().after_run(slot_);
        return !queue_.stalled();
    }

    /// Removes the entries that `begin` has handed back, and returns how many.
    template <class Begin>
    [[nodiscard]] std::size_t keep_if(Begin begin) noexcept {
        return std::erase_if(entries_, [&](Entry& entry) {
            if (begin(entry)) {
                return false;
            }
            queue_.channel().release(entry.stamp());
            const Entry handed_back = std::move(entry);
            return true;
        });
    }

    /// Returns how many entries are settled, and leaves those that are `kept`.
    [[nodiscard]] std::size_t process() noexcept {
        const std::size_t size = entries_.size();
        queue_.reporter().retry_forever(no_memory, [&] {
            items_.reserve(size);
            errors_.resize(size);
        });
        for (Entry& entry : entries_) {
            items_.push_back(std::move(entry.item()));
        }
        Values values;
        const std::exception_ptr common_error = attempt([&] { call(values); });
        std::size_t settled = 0;
        std::size_t kept = 0;
        for (std::size_t index = 0; index < size; ++index) {
            Entry& entry = entries_[index];
            if (const std::exception_ptr& error = errors_[index] ? errors_[index] : common_error) {
                EntryAccess::held(entry) = Held<Item>(std::move(items_[index]));
                const Fate fate = fail_attempt(queue_, entry, error, slot_, pause_);
                if (fate == Fate::kept && kept++ != index) {
                    std::swap(entries_[kept - 1], entry);
                }
                if (fate != Fate::settled) {
                    continue;
                }
            } else if constexpr (std::is_void_v<Value>) {
                succeed_attempt(queue_, entry, {}, slot_);
            } else {
                succeed_attempt(queue_, entry, Held<Value>(Value(std::move(values[index]))), slot_);
            }
            queue_.channel().release(entry.stamp());
            ++settled;
        }
        items_.clear();
        errors_.clear();
        entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(kept), entries_.end());
        return settled;
    }

    /// Null unless all entries have the same: one item's token must not stop the others.
    [[nodiscard]] const std::stop_token* common_stop_token() const noexcept {
        const std::stop_token* const first = entries_.front().options().stop_token();
        const auto has_first = [first](const Entry& entry) {
            const std::stop_token* const own = entry.options().stop_token();
            return own != nullptr && *own == *first;
        };
        return first != nullptr && std::ranges::all_of(entries_, has_first) ? first : nullptr;
    }

    void call([[maybe_unused]] Values& values) {
        BatchContext<Item> context(
            queue_.context_for(slot_, Traits::is_stage ? common_stop_token() : nullptr), errors_);
        const AtExit at_end([this] { slot_.notes.merged_stop.reset(); });
        BoundExec<Exec> bound{exec_, state_.get()};
        std::span<Item> items(items_);
        if constexpr (std::is_void_v<Value>) {
            call_with_item<false>(bound, items, context);
        } else {
            values = call_with_item<false>(bound, items, context);
            if (values.size() != items_.size()) {
                raise(std::length_error("queuemgr: a batch of " + std::to_string(items_.size()) +
                                        " items returned " + std::to_string(values.size()) + " results"));
            }
        }
    }

    QueueState<Traits>& queue_;
    Exec& exec_;
    QueueSlot& slot_;
    OwnedWorkerState<Exec> state_;
    // Empty between batches, and kept for their memory.
    std::vector<Entry> entries_;
    std::vector<Item> items_;
    std::vector<std::exception_ptr> errors_;
    Nanoseconds pause_{}; ///< Before the next attempt at the entries that were `kept`.
};

} // namespace queuemgr::detail
