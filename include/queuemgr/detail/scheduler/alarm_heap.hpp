#pragma once

#include <queuemgr/detail/sync/time.hpp>

#include <cstdint>
#include <utility>

namespace queuemgr::detail {

class Source;

/// Something that the timer has to do.
struct Alarm {
    enum class Kind : std::uint8_t {
        source,   ///< An expiry, a delay or a batch's age.
        tick,     ///< A source's tick, for its observers.
        balancer, ///< The balancer's tick.
        monitor,  ///< A shared scheduler looks for blocked workers.
        restart,  ///< A thread failed to start.
        // The rest is housekeeping, which keeps no timer thread waiting for more, and is left undone without
        // one.
        join, ///< A worker has exited.
        bias, ///< See `BiasSwitch`.
    };

    Kind kind;
    Source* source = nullptr;
    TimePoint due = never; ///< It is in the heap unless this is `never`.
    Alarm* first_child = nullptr;
    Alarm* next_sibling = nullptr;
    Alarm** link = nullptr; ///< The pointer that points here.
};

/// The alarms that are set, earliest first: a pairing heap, so that setting one allocates nothing.
class AlarmHeap {
public:
    [[nodiscard]] Alarm* first() const noexcept { return root_; }
    [[nodiscard]] TimePoint next_due() const noexcept { return root_ != nullptr ? root_->due : never; }

    /// `never` takes it out.
    [[gnu::noinline]] void set(Alarm& alarm, TimePoint due) noexcept {
        if (alarm.due != never) {
            attach(*alarm.link, std::exchange(alarm.next_sibling, nullptr));
            attach(root_, merge(root_, merge_siblings(std::exchange(alarm.first_child, nullptr))));
        }
        alarm.due = due;
        if (due != never) {
            attach(root_, merge(root_, &alarm));
        }
    }

private:
    static void attach(Alarm*& place, Alarm* alarm) noexcept {
        place = alarm;
        if (alarm != nullptr) {
            alarm->link = &place;
        }
    }

    /// Neither has a sibling.
    [[nodiscard, gnu::noinline]] static Alarm* merge(Alarm* one, Alarm* other) noexcept {
        if (one == nullptr || other == nullptr) {
            return one != nullptr ? one : other;
        }
        if (other->due < one->due) {
            std::swap(one, other);
        }
        attach(other->next_sibling, one->first_child);
        attach(one->first_child, other);
        return one;
    }

    /// In pairs from the first on, and then the pairs from the last back, which is what makes a removal
    /// logarithmic.
    [[nodiscard]] static Alarm* merge_siblings(Alarm* next) noexcept {
        const auto pop = [](Alarm*& list) {
            return list != nullptr ? std::exchange(list, std::exchange(list->next_sibling, nullptr))
                                   : nullptr;
        };
        Alarm* pairs = nullptr;
        while (Alarm* const one = pop(next)) {
            Alarm* const pair = merge(one, pop(next));
            pair->next_sibling = std::exchange(pairs, pair);
        }
        Alarm* merged = nullptr;
        while (Alarm* const pair = pop(pairs)) {
            merged = merge(merged, pair);
        }
        return merged;
    }

    Alarm* root_ = nullptr;
};

} // namespace queuemgr::detail
