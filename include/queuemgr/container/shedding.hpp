#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/container/concept.hpp>
#include <queuemgr/container/sequence.hpp>
#include <queuemgr/detail/container/entry_sequence.hpp>
#include <queuemgr/detail/sizing/shed_law.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/units.hpp>

#include <chrono>
#include <cstddef>
#include <deque>
#include <exception>
#include <stdexcept>
#include <utility>

namespace queuemgr {

/// Keeps the queue's delay near a target under overload, by handing back as `dropped` what the workers cannot
/// serve in time. A burst that drains within `interval` loses nothing.
///
/// It wraps another container policy, and drops the items that `Overflow::drop_oldest` would.
template <class Inner = Sequence<>>
struct Shedding {
    /// How long an item may wait under overload. It must be above zero.
    Duration target = std::chrono::milliseconds(50);
    /// How long the delay may stay above the target while the backlog is not growing.
    Duration interval = std::chrono::seconds(1);
    /// The container that holds the items and orders them.
    [[no_unique_address]] Inner inner{};

    /// That of the inner container.
    using Stamp = StampOf<Inner>;

    /// An `EntryContainer`, with those hooks that the inner one has.
    template <class E>
    class Container {
        using Entries = ContainerOf<Inner, E>;

    public:
        /// Throws `std::invalid_argument` if a setting makes no sense.
        explicit Container(const Shedding& policy)
            : entries_(make_container<E>(policy.inner)), law_(policy.target.get(), policy.interval.get()) {
            if (policy.target.get() == detail::Nanoseconds::zero()) {
                detail::raise(std::invalid_argument("queuemgr: Shedding's target must be above zero"));
            }
            if (policy.interval.negative()) {
                detail::raise(std::invalid_argument("queuemgr: Shedding's interval must not be negative"));
            }
        }

        void push(E&& entry) {
            arrivals_.push(detail::now());
            if (const std::exception_ptr error = detail::attempt([&] { entries_.push(std::move(entry)); })) {
                static_cast<void>(arrivals_.pop_back());
                std::rethrow_exception(error);
            }
        }

        [[nodiscard]] E pop() {
            const detail::TimePoint now = detail::now();
            if (!law_.should_drop(now.time_since_epoch(), now - arrivals_.front(), size())) {
                return departing(entries_.pop());
            }
            E entry = remove_victim();
            entry.drop();
            return entry;
        }

        [[nodiscard]] E evict() { return remove_victim(); }

        [[nodiscard]] bool empty() { return entries_.empty(); }

        [[nodiscard]] std::size_t size() const noexcept { return arrivals_.size(); }

        template <class Take>
        void extract_if(Take take)
            requires requires(Entries& entries) { entries.extract_if(take); }
        {
            entries_.extract_if([&](E& entry) noexcept {
                const bool taken = take(entry);
                if (taken) {
                    static_cast<void>(arrivals_.pop_front());
                }
                return taken;
            });
        }

        [[nodiscard]] std::size_t ready()
            requires requires(Entries& entries) { entries.ready(); }
        {
            return entries_.ready();
        }

        void finished(const Stamp& stamp)
            requires requires(Entries& entries) { entries.finished(stamp); }
        {
            entries_.finished(stamp);
        }

    private:
        E remove_victim() {
            if constexpr (requires { entries_.evict(); }) {
                return departing(entries_.evict());
            } else {
                return departing(entries_.pop());
            }
        }

        E departing(E entry) noexcept {
            static_cast<void>(arrivals_.pop_front());
            return entry;
        }

        Entries entries_;
        // One time per entry. The oldest goes whichever entry leaves, so the front gives the delay of the
        // queue as a whole, even if urgent items overtake the rest.
        detail::EntrySequence<std::deque<detail::TimePoint>> arrivals_;
        detail::ShedLaw law_;
    };
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
