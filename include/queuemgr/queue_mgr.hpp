#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/policy/send_calls.hpp>
#include <queuemgr/detail/queue/assembly.hpp>
#include <queuemgr/detail/queue/mapping.hpp>
#include <queuemgr/detail/queue/receive_calls.hpp>
#include <queuemgr/detail/queue/send_all.hpp>
#include <queuemgr/detail/scheduler/owner.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/exec/round_trip.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/thread/jthreads.hpp>
#include <queuemgr/units.hpp>

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr {

/// A typed work queue that owns an elastic pool of threads. With all defaults, an item goes out, is processed
/// in place, and comes back.
///
/// Any thread may make any call, `process` and callbacks included. `send` happens before `process`, which
/// happens before `receive` or `wait` returns. The destructor finishes all accepted work, so declare a queue
/// after the members that it uses; no other outside call may overlap it.
///
/// It inherits `send`, `try_send` and `send_for`; and `receive`, `try_receive`, `receive_for`, `results`,
/// `collect` and `map`, whose window is by default 256, or twice `max_threads` if that is more, but within
/// `max_outstanding`.
template <class T, class Container = Fifo, class Threads = JThreads, class Balancer = OnDemand,
          class Exec = RoundTrip<T>>
class QueueMgr : public detail::SendCalls<QueueMgr<T, Container, Threads, Balancer, Exec>, T>,
                 public detail::ReceiveCalls<QueueMgr<T, Container, Threads, Balancer, Exec>, T> {
    using Assembly = detail::Assembly<T, Container, Threads, Balancer, Exec>;
    using Traits = typename Assembly::Traits;
    using State = typename Assembly::State;

public:
    /// What is sent.
    using Item = T;
    /// What `process` returns; `void` on a one-way queue.
    using Value = typename Traits::Value;
    /// What is received.
    using Result = queuemgr::Result<T, Value>;

    /// `policies` are policy objects and `OnError`, in any order; a policy that is left out is made by
    /// default. Throws `std::invalid_argument` for a bad option, and what the thread policy throws if one of
    /// `min_threads` fails to start.
    template <class Function, class... Policies>
    QueueMgr(Function&& function, Options options, Policies&&... policies)
        : state_(Assembly::make(std::move(options), std::forward<Function>(function),
                                std::forward<Policies>(policies)...)) {}

    /// The same with default options.
    template <class Function, class... Policies>
        requires(!detail::OneOf<Options, Function, Policies...> && !detail::OneOf<QueueMgr, Function>)
    explicit QueueMgr(Function&& function, Policies&&... policies) // NOLINT(*-forwarding-reference-overload)
        : QueueMgr(std::forward<Function>(function), Options(), std::forward<Policies>(policies)...) {}

    /// For an Exec policy that needs no function.
    template <class... Policies>
    explicit QueueMgr(Options options, Policies&&... policies)
        : state_(Assembly::make(std::move(options), std::forward<Policies>(policies)...)) {}

    /// The same with default options.
    QueueMgr() : QueueMgr(Options()) {}

    QueueMgr(const QueueMgr&) = delete;
    QueueMgr& operator=(const QueueMgr&) = delete;
    ~QueueMgr() = default;

    /// Sends each element in order, and returns how many. It moves from an rvalue container, and copies from
    /// anything that is still the caller's. Throws `Closed`, which tells how many were accepted.
    template <detail::RangeOf<T> Range = std::initializer_list<T>>
    std::size_t send_all(Range&& range) {
        return detail::send_all<Range>(*state_, range);
    }

    /// The same, with options for each item.
    template <detail::RangeOf<T> Range = std::initializer_list<T>>
    std::size_t send_all(Range&& range, const SendOptions& options) {
        return detail::send_all<Range>(*state_, range, options);
    }

    /// Waits until nothing waits or runs; the queue stays usable. On a one-way queue without `OnError` it
    /// then rethrows the first failure since the last call. Throws `Deadlock` on the queue's own worker.
    void wait() { state_->wait_until_finished(detail::never); }

    /// The same, but returns false if that takes longer than `time`.
    [[nodiscard]] bool wait_for(Duration time) {
        return state_->wait_until_finished(detail::deadline_in(time.get()));
    }

    /// Whether the calling thread is one of this queue's workers.
    [[nodiscard]] bool on_worker() const { return state_->own_slot() != nullptr; }

    /// Removes the waiting items that match, and returns them; they have no result. `matches` runs locked,
    /// and if it throws, nothing is removed.
    template <std::predicate<const T&> Predicate>
    std::vector<T> cancel_if(Predicate matches) {
        const auto entry_matches = [&](const typename Traits::Entry& entry) -> bool {
            return matches(entry.item());
        };
        return state_->cancel_if(entry_matches);
    }

    /// Destroys the unreceived results that match, and returns how many. `matches` runs as in `cancel_if`.
    template <class Predicate>
    std::size_t discard_results_if(Predicate matches) {
        require_results();
        static_assert(std::predicate<Predicate&, Result&>,
                      "queuemgr: the predicate must take a const Result&");
        if constexpr (Traits::two_way) {
            return state_->output().results().discard_if(
                [&](Result& result) -> bool { return matches(result); });
        } else {
            return 0;
        }
    }

    /// Workers take nothing until `resume`. Running items finish, and waiting ones still expire.
    void pause() { state_->set_paused(true); }

    /// Undoes `pause`.
    void resume() { state_->set_paused(false); }

    /// Changes the limits that are named, at once: a surplus worker retires after its item. Throws
    /// `std::invalid_argument`, and changes nothing, if they make no sense.
    void resize(const Limits& limits) { state_->resize(limits); }

    /// Refuses further sends from outside, blocked ones included. Accepted work goes on, and may send more.
    void close() { state_->close(); }

    /// Ends the queue, and returns the items that were still waiting: none for `drain`. Results stay
    /// receivable. It may be repeated. Unless it detaches, it throws `Deadlock` on the queue's own worker.
    std::vector<T> shutdown(Shutdown mode = Shutdown::drain) {
        return state_->shutdown(mode, [](std::vector<T>& /*waiting*/) {});
    }

    /// The queue's figures.
    [[nodiscard]] Stats stats() const { return state_->stats(); }

    /// The present limit on workers.
    [[nodiscard]] std::size_t max_threads() const { return state_->max_threads(); }

private:
    friend detail::SendCalls<QueueMgr, T>;
    friend detail::ReceiveCalls<QueueMgr, T>;

    static constexpr void require_results() noexcept {
        static_assert(Traits::two_way,
                      "queuemgr: this queue is one-way: its function returns void, so there is nothing "
                      "to receive. Return a value, or use wait() and OnError");
    }

    void receive_into([[maybe_unused]] std::optional<Result>& result,
                      [[maybe_unused]] detail::TimePoint deadline, [[maybe_unused]] bool until_idle) {
        require_results();
        if constexpr (Traits::two_way) {
            state_->receive(result, deadline, until_idle);
        }
    }

    template <class Range>
    [[nodiscard]] auto start_mapping(Range&& input, Count window) {
        require_results();
        return std::make_unique<detail::Mapping<State, Range>>(*state_, std::forward<Range>(input), window);
    }

    [[nodiscard]] SendStatus offer_item(T& item, detail::TimePoint deadline,
                                        const std::same_as<SendOptions> auto&... options) const {
        return state_->send(item, deadline, options...);
    }

    detail::Owner<State> state_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
