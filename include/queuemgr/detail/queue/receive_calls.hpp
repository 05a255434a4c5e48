#pragma once

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/lazy_range.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/units.hpp>

#include <optional>
#include <utility>

namespace queuemgr::detail {

/// The ways to get results, written once for everything that has a `receive_into(result, deadline,
/// until_idle)` and a `start_mapping(input, window)`. A single result is a `std::optional<Self::Result>`.
template <class Self, class T>
class ReceiveCalls {
public:
    /// Waits for the next result. Empty once the queue is closed and nothing is left.
    [[nodiscard]] auto receive() { return receive_by(never); }

    /// The next result, if there is one now.
    [[nodiscard]] auto try_receive() { return receive_by(at_once); }

    /// The next result, if there is one within `time`.
    [[nodiscard]] auto receive_for(Duration time) {
        // Reading the clock costs more than receiving, so it is read only if there is no result.
        auto result = receive_by(at_once);
        if (!result) {
            self().receive_into(result, deadline_in(time.get()), false);
        }
        return result;
    }

    /// An input range of results, which ends once the queue is closed and nothing is left.
    [[nodiscard]] auto results() {
        return LazyRange<typename Self::Result, Receiver>(Receiver{&self(), false});
    }

    /// An input range of results, which ends once nothing waits or runs.
    [[nodiscard]] auto collect() {
        return LazyRange<typename Self::Result, Receiver>(Receiver{&self(), true});
    }

    /// A lazy input range with the results of `input`, in order, and at most `window` elements in flight.
    /// Leaving the loop early cancels the items that wait, and waits for the others.
    template <RangeOf<T> Range>
    [[nodiscard]] auto map(Range&& input, Count window = {}) {
        auto mapping = self().start_mapping(std::forward<Range>(input), window);
        return LazyRange<typename Self::Result, Mapped<decltype(mapping)>>({std::move(mapping)});
    }

private:
    friend Self;

    struct Receiver {
        Self* queue;
        bool until_idle;

        void operator()(auto& result) const { queue->receive_into(result, never, until_idle); }
    };

    /// Unlike a lambda it can be assigned, which a view needs.
    template <class Mapping>
    struct Mapped {
        Mapping mapping;

        void operator()(auto& result) const { mapping->next(result); }
    };

    ReceiveCalls() = default;

    [[nodiscard]] Self& self() noexcept { return static_cast<Self&>(*this); }

    [[nodiscard]] auto receive_by(TimePoint deadline) {
        std::optional<typename Self::Result> result;
        self().receive_into(result, deadline, false);
        return result;
    }
};

} // namespace queuemgr::detail
