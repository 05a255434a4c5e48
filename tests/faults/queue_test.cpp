// Whatever fails, each item has one outcome or stays with its sender, and the queue works afterwards.

#include "flaky.hpp"

#include <support/catch.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <ranges>
#include <span>
#include <stop_token>
#include <type_traits>
#include <utility>

using namespace faults;
using namespace std::chrono_literals;
using explore::require;

namespace {

/// Takes a queue through its calls.
template <class Queue>
class Tour {
public:
    Tour(Queue& queue, Audit& audit) : queue_(queue), audit_(audit) {}

    void run() {
        std::stop_source stop;
        send(0);
        send(1, {.delay = 5ms});
        queue_.pause();
        send(2, {.start_within = 5ms});
        send(3, {.stop_token = stop.get_token()});
        send(4);
        succeeds([&] { audit_.withdrawn(queue_.cancel_if(flaky_test_for(4))); });
        stop.request_stop();
        explore::sleep(20ms);
        queue_.resume();
        send_three(5);
        succeeds([&] { queue_.resize({.max_threads = 3}); });
        collect();

        queue_.pause();
        send(8);
        send(9, {.delay = 1h});
        succeeds([&] { audit_.withdrawn(queue_.cancel_if(flaky_test_for(9))); });
        queue_.resume();
        heal();
        audit_.withdrawn(queue_.cancel_if(flaky_test_for(9)));
        require(send(10), "the queue accepts items after a fault");
        collect();
        audit_.require_finished(10);
    }

    /// Ends the queue while faults still strike.
    void end(qm::Shutdown mode) {
        send_three(0);
        send(3, {.delay = 1h});
        if (!succeeds([&] { audit_.withdrawn(queue_.shutdown(mode)); })) {
            queue_.shutdown();
        }
        collect();
    }

private:
    using T = typename Queue::Item;

    static auto flaky_test_for(int id) {
        return [id](const Item& item) {
            may_fail();
            return item.id() == id;
        };
    }

    bool send(int id, const qm::SendOptions& options = {}) {
        T item(audit_.make(id));
        const bool accepted = succeeds([&] { queue_.send(std::move(item), options); });
        if (!accepted) {
            audit_.refused(item);
        }
        return accepted;
    }

    void send_three(int first) {
        std::array items{T(audit_.make(first)), T(audit_.make(first + 1)), T(audit_.make(first + 2))};
        succeeds([&] { queue_.send_all(std::move(items)); });
        for (const Item& item : items) {
            if (item.intact()) {
                audit_.refused(item);
            }
        }
    }

    void collect() {
        if constexpr (std::is_void_v<typename Queue::Value>) {
            try {
                succeeds([&] { queue_.wait(); });
            } catch (const qm::NotProcessed&) { // NOLINT(bugprone-empty-catch): OnError has thrown
            }
        } else {
            for (const auto& result : queue_.collect()) {
                audit_.received(result);
            }
        }
        const qm::Stats stats = queue_.stats();
        require(stats.pending == 0 && stats.busy == 0, "nothing is left after a wait");
        require(std::cmp_equal(stats.done, audit_.count(qm::Outcome::done)), "the counts are right");
    }

    Queue& queue_;
    Audit& audit_;
};

/// `make(audit)` returns a queue.
void tour(auto make) {
    const auto visit = [&](auto action) {
        for_every_fault([&] {
            Audit audit;
            succeeds([&] {
                auto queue = make(audit);
                action(Tour(queue, audit));
            });
        });
    };
    visit([](auto calls) { calls.run(); });
    visit([](auto calls) { calls.end(qm::Shutdown::drain); });
    visit([](auto calls) { calls.end(qm::Shutdown::discard); });
}

auto flaky_work(Audit& audit) {
    return [&audit](const Item& item) {
        may_fail();
        audit.process(item);
    };
}

auto flaky_handler(Audit& audit) {
    return qm::OnError{[&audit](qm::Failure<Item>& failure) {
        audit.handed_back(failure.item(), failure.outcome());
        may_fail();
    }};
}

int flaky_parity(const Item& item) {
    may_fail();
    return item.id() % 2;
}

} // namespace

TEST_CASE("faults in the default queue", "[faults]") {
    const bool ordered = GENERATE(false, true);
    tour([ordered](Audit& audit) {
        return explore::TwoWay(
            flaky_work(audit),
            {.min_threads = 1, .max_threads = 2, .ordered = ordered, .on_ready = may_fail});
    });
}

TEST_CASE("faults at capacity", "[faults]") {
    tour([](Audit& audit) {
        return explore::OneWay(flaky_work(audit),
                               {.max_threads = 1, .capacity = 2, .overflow = qm::Overflow::drop_oldest},
                               flaky_handler(audit));
    });
}

TEST_CASE("faults in an item's move", "[faults]") {
    tour([](Audit& audit) { return qm::QueueMgr<Fragile>(flaky_work(audit), {.max_threads = 2}); });
}

TEST_CASE("faults in each of the user's policies", "[faults]") {
    tour([](Audit& audit) {
        return qm::make_queue<Item>(flaky_work(audit), {.max_threads = 2}, FlakyContainer(), FlakyThreads(),
                                    FlakyBalancer(), FlakyObserver(), flaky_handler(audit));
    });
}

TEST_CASE("faults on a shared scheduler, and in on_report", "[faults]") {
    tour([](Audit& audit) {
        const qm::Scheduler workers({.max_threads = 1}, FlakyThreads());
        return qm::Queue<Item, void, qm::Shared>(
            flaky_work(audit),
            {.max_threads = 1, .on_report = [](const qm::Report& /*report*/) { may_fail(); }},
            qm::Shared{workers}, flaky_handler(audit));
    });
}

TEST_CASE("faults in a priority", "[faults]") {
    tour([](Audit& audit) {
        return qm::make_queue<Item>(flaky_work(audit),
                                    {.max_threads = 1, .capacity = 3, .overflow = qm::Overflow::drop_oldest},
                                    qm::Priority{flaky_parity}, flaky_handler(audit));
    });
}

TEST_CASE("faults in keys, retries, batches and per-worker state", "[faults]") {
    tour([](Audit& audit) {
        const auto connect = [] { return (may_fail(), 0); };
        const auto work = [&audit](int /*connection*/, std::span<Item> batch) {
            may_fail();
            std::ranges::for_each(batch, audit.work());
        };
        const auto retry_if = [](const std::exception_ptr& /*error*/) { return (may_fail(), true); };
        return qm::make_queue<Item>(qm::Batch{qm::PerWorker{connect, work}, {.max_size = 2}},
                                    {.max_threads = 2}, qm::Keyed{flaky_parity},
                                    qm::Retry{.retry_if = retry_if}, flaky_handler(audit));
    });
}

TEST_CASE("faults in a map", "[faults]") {
    for_every_fault([] {
        succeeds([] {
            qm::QueueMgr<int> queue([](int& /*item*/) { may_fail(); }, {.max_threads = 2});
            const auto input =
                std::views::iota(0) | std::views::transform([](int id) { return (may_fail(), id); });
            succeeds([&] {
                int next = 0;
                for (const auto& result : queue.map(input, 3) | std::views::take(4)) {
                    require((result.ok() ? result.value() : result.item()) == next++, "no result is skipped");
                }
            });
            heal();
            require(queue.stats().pending == 0, "the map's items have ended");
            queue.send(7);
            require(queue.receive()->value() == 7, "the queue works after a fault");
        });
    });
}
