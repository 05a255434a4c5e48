#pragma once

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Entries that are not yet due, soonest first. Under the channel's lock.
template <class Entry>
class Delays {
public:
    /// If it throws, `entry` is untouched.
    [[gnu::noinline]] void push(Entry&& entry, TimePoint due) {
        heap_.emplace_back(due, pushes_++, std::move(entry));
        std::push_heap(heap_.begin(), heap_.end());
    }

    [[nodiscard]] Entry pop() noexcept {
        std::pop_heap(heap_.begin(), heap_.end());
        Entry entry = std::move(heap_.back().entry);
        heap_.pop_back();
        shrink();
        return entry;
    }

    [[nodiscard]] std::size_t size() const noexcept { return heap_.size(); }

    [[nodiscard]] TimePoint next_due() const noexcept { return heap_.empty() ? never : heap_.front().due; }

    /// The entry that `pop` would give.
    [[nodiscard]] const Entry& front() const noexcept { return heap_.front().entry; }

    /// Makes the entries due by `time` for which `choose`, given those that are not, returns true.
    template <class Choose>
    void bring_forward(TimePoint time, Choose choose) noexcept {
        for (Delayed& delayed : heap_) {
            if (delayed.due > time && choose(delayed.entry)) {
                delayed.due = time;
            }
        }
        std::make_heap(heap_.begin(), heap_.end());
    }

    template <class Take>
    void extract_if(Take take) noexcept {
        if (std::erase_if(heap_, [&](Delayed& delayed) { return take(delayed.entry); }) > 0) {
            std::make_heap(heap_.begin(), heap_.end());
            shrink();
        }
    }

private:
    struct Delayed {
        Delayed(TimePoint time, std::uint64_t number, Entry&& delayed) noexcept
            : due(time), order(number), entry(std::move(delayed)) {}

        /// Less urgent, that is.
        bool operator<(const Delayed& other) const noexcept {
            return due != other.due ? due > other.due : order > other.order;
        }

        TimePoint due;
        std::uint64_t order;
        Entry entry;
    };

    /// One distant entry must not keep the memory of a burst.
    void shrink() noexcept {
        constexpr std::size_t small = 64;
        if (heap_.capacity() > small + (16 * heap_.size())) {
            static_cast<void>(attempt([this] {
                heap_ =
                    std::vector<Delayed>(std::move_iterator(heap_.begin()), std::move_iterator(heap_.end()));
            }));
        }
    }

    std::vector<Delayed> heap_;
    std::uint64_t pushes_ = 0;
};

} // namespace queuemgr::detail
