#pragma once

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>
#include <queuemgr/exec/batch.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// Tells how many batches a number of ready items make: the full ones, and the rest once the oldest waiting
/// item is old enough or someone flushes. Under the channel's lock.
///
/// Items may leave in any order, so each is counted in a group that knows when it came. To save reading the
/// clock, up to a batch of them share the time of the first.
class Batcher {
public:
    /// Items that came one after another.
    struct Group {
        TimePoint due;
        std::uint64_t number = 0;
        std::size_t waiting = 0;
        bool open = true; ///< None has left, so more may join.
        Links<Group> links;
    };

    explicit Batcher(const BatchLimits& limits)
        : max_size_(limits.max_size.checked("max_size", 0)), max_age_(limits.max_age.get()) {
        if (max_size_ == 0) {
            refuse_argument({"max_size is 0, but must be at least 1"});
        }
    }

    Batcher(const Batcher&) = delete;
    Batcher& operator=(const Batcher&) = delete;

    ~Batcher() {
        while (const std::unique_ptr<Group> group{groups_.pop_front()}) {
        }
    }

    [[nodiscard]] std::size_t max_size() const noexcept { return max_size_; }

    /// Counts an item in, and returns what `depart` needs.
    [[nodiscard]] Group& arrive() {
        Group* group = groups_.back();
        if (group == nullptr || !group->open || group->waiting == max_size_ || group->number <= flushed_) {
            group = (spare_ ? std::move(spare_) : std::make_unique<Group>()).release();
            *group = {.due = deadline_in(max_age_), .number = ++made_, .links = {}};
            groups_.push_back(*group);
        }
        ++group->waiting;
        return *group;
    }

    [[nodiscard]] Group& oldest() const noexcept { return *groups_.front(); }
    [[nodiscard]] Group& newest() const noexcept { return *groups_.back(); }

    void depart(Group& group) noexcept {
        group.open = false;
        if (--group.waiting == 0) {
            groups_.remove(group);
            spare_.reset(&group);
        }
    }

    [[nodiscard]] std::size_t batches_in(std::size_t items, bool flush) const noexcept {
        const std::size_t full = items / max_size_;
        return full + (items != full * max_size_ && (flush || next_due() == at_once) ? 1 : 0);
    }

    /// How many more items would neither begin a batch nor fill one.
    [[nodiscard]] std::size_t room_in_last(std::size_t items) const noexcept {
        const std::size_t rest = items % max_size_;
        return rest > 0 ? max_size_ - 1 - rest : 0;
    }

    /// When the oldest item is old enough; `at_once` if it is known to be.
    [[nodiscard]] TimePoint next_due() const noexcept {
        const Group* const oldest = groups_.front();
        if (oldest == nullptr) {
            return never;
        }
        return oldest->due <= time_ || oldest->number <= flushed_ ? at_once : oldest->due;
    }

    // These two touch no group.

    void advance(TimePoint time) noexcept { time_ = time; }

    /// Makes the items that wait now old enough.
    void flush_once() noexcept { flushed_ = made_; }

private:
    std::size_t max_size_;
    Nanoseconds max_age_;
    IntrusiveList<Group> groups_; ///< Oldest first. None is empty.
    std::unique_ptr<Group> spare_;
    std::uint64_t made_ = 0;
    std::uint64_t flushed_ = 0; ///< The groups up to this number count as old.
    TimePoint time_ = at_once;  ///< The clock, as the timer last read it.
};

/// Stands in on a queue without batches.
struct NoBatcher {
    explicit NoBatcher(const BatchLimits& /*limits*/) noexcept {}
};

} // namespace queuemgr::detail
