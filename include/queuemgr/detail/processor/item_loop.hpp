#pragma once

#include <queuemgr/container/entry.hpp>
#include <queuemgr/context.hpp>
#include <queuemgr/detail/processor/attempt.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/processor/worker_state.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/consumption.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/concept.hpp>

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// One worker's time in a queue, in which it takes and processes one entry at a time. It lives on that
/// worker's stack.
template <class Traits, class Exec>
class ItemLoop {
public:
    using Entry = typename Traits::Entry;

    ItemLoop(QueueState<Traits>& queue, Exec& exec, QueueSlot& slot) noexcept
        : queue_(queue), exec_(exec), slot_(slot) {}

    /// Returns false if there was nothing to take, or is no room for more results.
    [[nodiscard, gnu::always_inline]] bool run_next() noexcept {
        std::optional<Entry> entry = queue_.channel().take(slot_, last_);
        if (!entry) [[unlikely]] {
            return false;
        }
        return run(entry);
    }

    /// Leaves `entry` empty. Returns false if there is no room for more results.
    [[gnu::always_inline]] bool run(std::optional<Entry>& entry) noexcept {
        slot_.running.add();
        after_take(queue_, slot_);
        const bool has_options = static_cast<bool>(entry->options());
        Fate fate = begin_attempt(queue_, *entry, slot_) ? process(*entry) : Fate::settled;
        if constexpr (Traits::retries) {
            while (fate == Fate::kept) {
                wait_out(queue_, pause_, [&] { return entry->options().stop_requested(); });
                fate = resume_attempts(queue_, *entry, slot_) ? process(*entry) : Fate::settled;
            }
        }
        const bool settled = fate == Fate::settled;
        if constexpr (Traits::Channel::tracks_running) {
            if (settled) {
                release_last();
                last_ = entry->stamp();
            }
        }
        if (Traits::is_stage && has_options) [[unlikely]] {
            slot_.notes.merged_stop.reset();
        }
        destroy(entry);
        state_.renew_if_asked(slot_);
        slot_.running.set(slot_.running.get() - 1);
        slot_.finished.add(settled ? 1 : 0);
        return (!has_options || queue_.output().after_item(slot_)) &&
               !(Traits::is_stage && queue_.held_back());
    }

    /// What is left of `run` for an entry with no options, in a stage that `passes_straight_on`.
    [[gnu::always_inline]] void run_and_pass_on([[maybe_unused]] std::optional<Entry>& entry,
                                                [[maybe_unused]] Place& place) noexcept {
        if constexpr (Traits::only_links) {
            QueueSlot& slot = slot_;
            slot.running.set(1);
            static_cast<void>(process(*entry, nullptr, [&](Held<Value>& value) {
                slot.done.add();
                slot.passes_on = true;
                queue_.setup().observers.tell(queue_.reporter(), EntryAccess::stamps(*entry),
                                              hook::PassOn<Value>{value, place});
            }));
            destroy(entry);
            slot.running.set(0);
            slot.finished.add();
        }
    }

    /// Call it if the worker will not take again at once.
    void release_last() noexcept {
        if (Traits::Channel::tracks_running && last_) {
            queue_.channel().release(*std::exchange(last_, std::nullopt));
        }
    }

private:
    using Item = typename Traits::Item;
    using Value = typename Traits::Value;

    [[gnu::always_inline, gnu::flatten]] static void destroy(std::optional<Entry>& entry) noexcept {
        entry.reset();
    }

    [[nodiscard, gnu::always_inline]] Fate process(Entry& entry) noexcept {
        return process(entry, entry.options().stop_token(),
                       [&](Held<Value>& value) { succeed_attempt(queue_, entry, std::move(value), slot_); });
    }

    template <class Succeed>
    [[nodiscard, gnu::always_inline]] Fate process(Entry& entry, const std::stop_token* item_stop,
                                                   Succeed succeed) noexcept {
        using Process = BoundExec<Exec>;
        constexpr bool may_consume = !Traits::retries && !Consumption::impossible<Item>;
        Context<Item> context = queue_.context_for(slot_, item_stop);
        Item& item = entry.item();
        constexpr bool cannot_throw =
            noexcept(call_with_item<Traits::retries>(std::declval<Process&>(), item, context)) &&
            !is_boxed<Value>;
        const auto call = [&]() -> decltype(auto) {
            Process bound{exec_, state_.get()};
            return call_with_item<Traits::retries>(bound, item, context);
        };
        if constexpr (may_consume) {
            slot_.notes.consumption.reset();
        }

        std::optional<Held<Value>> value;
        const auto make_value = [&]() noexcept(cannot_throw&& !std::is_reference_v<decltype(call())>) {
            if constexpr (is_boxed<Item> && std::is_same_v<decltype(call()), Item&&>) {
                // The item itself comes back in its box, with no move that could throw.
                Item&& returned = call();
                std::addressof(returned) == std::addressof(item)
                    ? value.emplace(std::move(EntryAccess::held(entry)))
                    : value.emplace(std::move(returned));
            } else {
                value.emplace(FromCall{}, call);
            }
        };
        // The compiler cannot see that a throw always gives an error, and would warn of the value.
        if (std::exception_ptr error = attempt(make_value); error || !value) [[unlikely]] {
            const bool consumed = may_consume && slot_.notes.consumption.consumed(item);
            return fail_attempt(queue_, entry, std::move(error), slot_, pause_, !consumed);
        }
        succeed(*value);
        return Fate::settled;
    }

    QueueState<Traits>& queue_;
    Exec& exec_;
    QueueSlot& slot_;
    OwnedWorkerState<Exec> state_;
    std::optional<typename Traits::Channel::Stamp>
        last_;            ///< Of the last entry, until the container has been told.
    Nanoseconds pause_{}; ///< Before the next attempt at an entry that was `kept`.
};

} // namespace queuemgr::detail
