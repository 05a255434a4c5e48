// The scheduler must find the known bug in each toy program, and none in its correct twin.

#include "explore.hpp"
#include "scheduler/search.hpp"

#include <support/catch.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <system_error>

namespace {

using namespace explore;
using namespace std::chrono_literals;
using Lock = std::unique_lock<Mutex>;
using Toy = std::function<void(bool buggy)>;

/// Both searches find the bug, each seed replays it step for step, and the twin passes.
void finds(const std::string& reason, const Toy& toy, const Settings& settings = {}) {
    const auto buggy = [&] { toy(true); };
    for (const Budget budget : {Budget{.exhaustive = 5000}, Budget{.total = 5000}}) {
        const Failure found = search(settings, budget, buggy).failure.value_or(Failure{});
        INFO(found.reason);
        REQUIRE(found.reason.starts_with(reason));
        const Failure again = search_one(settings, found.seed, buggy).value_or(Failure{});
        CHECK(again.reason == found.reason);
        CHECK(describe(again.trace, again.trace.size()) == describe(found.trace, found.trace.size()));
    }
    const Report twin = search(settings, {.exhaustive = 100, .total = 300}, [&] { toy(false); });
    CHECK(twin.failure.value_or(Failure{}).reason.empty());
}

} // namespace

TEST_CASE("the scheduler finds a lost update", "[scheduler]") {
    finds("broken promise", [](bool buggy) {
        Atomic<int> count;
        const auto add = [&] {
            buggy ? count.store(count.load() + 1) : static_cast<void>(count.fetch_add(1));
        };
        Task other(add);
        add();
        other.join();
        require(count.load() == 2, "both additions count");
    });
}

TEST_CASE("the scheduler finds locks taken in opposite orders", "[scheduler]") {
    finds("deadlock:", [](bool buggy) {
        Mutex first;
        Mutex second;
        const Task other([&] {
            const Lock outer(buggy ? second : first);
            const Lock inner(buggy ? first : second);
        });
        const Lock outer(first);
        const Lock inner(second);
    });
}

TEST_CASE("a timeout does not hide a lost wake-up", "[scheduler]") {
    finds("deadlock until a timeout", [](bool buggy) {
        Mutex mutex;
        ConditionVariable changed;
        Atomic<bool> ready;
        const Task other([&] {
            const Lock lock = buggy ? Lock() : Lock(mutex);
            ready.store(true);
            changed.notify_one();
        });
        Lock lock(mutex);
        changed.wait_until(lock, Clock::now() + 2s, [&] { return ready.load(); });
    });
}

TEST_CASE("the scheduler wakes waiters spuriously and times them out early", "[scheduler]") {
    const bool timed = GENERATE(false, true);
    finds("broken promise", [timed](bool buggy) {
        Mutex mutex;
        ConditionVariable changed;
        bool ready = false;
        Lock lock(mutex);
        const Task other([&] {
            const Lock held(mutex);
            ready = true;
            changed.notify_one();
        });
        if (!buggy) {
            changed.wait(lock, [&] { return ready; });
        } else if (timed) {
            changed.wait_until(lock, Clock::now() + 1h, [&] { return ready; });
        } else {
            changed.wait(lock);
        }
        require(ready, "the wait ends when the flag is set");
    });
}

TEST_CASE("the scheduler finds a notification of a destroyed condition variable", "[scheduler]") {
    finds("use after destruction", [](bool buggy) {
        Mutex mutex;
        bool ready = false;
        auto changed = std::make_unique<ConditionVariable>();
        const Task other([&, target = changed.get()] {
            Lock lock(mutex);
            ready = true;
            if (buggy) {
                lock.unlock();
            }
            target->notify_one();
        });
        Lock lock(mutex);
        changed->wait(lock, [&] { return ready; });
        changed.reset();
    });
}

TEST_CASE("the scheduler finds a mutex destroyed before its unlock", "[scheduler]") {
    finds("use after destruction", [](bool buggy) {
        std::optional<Mutex> mutex(std::in_place);
        Latch done;
        const Task other([&, &target = *mutex] {
            Lock lock(target);
            if (!buggy) {
                lock.unlock();
            }
            done.arrive();
        });
        done.wait();
        mutex.reset();
    });
}

TEST_CASE("the scheduler tells a livelock from a spin that ends", "[scheduler]") {
    finds("livelock", [](bool buggy) {
        Atomic<int> turn;
        const auto back_off = [&](int mine) {
            while (buggy ? turn.load() != mine : turn.load() < mine) {
                queuemgr::detail::sync::relax();
            }
        };
        const Task other([&] { back_off(1); });
        turn.store(1);
        turn.store(2);
    });
}

TEST_CASE("the scheduler fails thread starts", "[scheduler]") {
    const auto toy = [](bool buggy) {
        try {
            const Thread first([] {});
            const Thread second([] {});
        } catch (const std::system_error&) {
            if (buggy) {
                throw;
            }
        }
    };
    finds("an exception left a thread", toy, {.failed_starts = 1});
}

TEST_CASE("a stop callback's destructor waits for the callback", "[scheduler]") {
    finds("deadlock:", [](bool buggy) {
        std::stop_source source;
        Mutex mutex;
        const auto callback = [&] { const Lock lock(mutex); };
        std::optional<StopCallback<decltype(callback)>> registered(std::in_place, source.get_token(),
                                                                   callback);
        const Task other([&] { source.request_stop(); });
        point();
        const Lock lock = buggy ? Lock(mutex) : Lock();
        registered.reset();
    });
}

TEST_CASE("each fiber has its own current exception", "[scheduler]") {
    check([] {
        const auto handle = [](const std::string& text) {
            try {
                throw std::runtime_error(text);
            } catch (...) {
                point();
                try {
                    throw;
                } catch (const std::runtime_error& error) {
                    require(error.what() == text, "a handler rethrows its own exception");
                }
            }
        };
        const Task other([&] { handle("other"); });
        handle("main");
    });
}

TEST_CASE("the exhaustive search visits every interleaving", "[scheduler]") {
    std::set<std::string> orders;
    const Report report = search({}, {.exhaustive = 2000}, [&] {
        std::string order;
        const auto write = [&](char letter) {
            for (int count = 0; count < 3; ++count) {
                point();
                const sanitizer::Unobserved unobserved;
                order += letter;
            }
        };
        Task other([&] { write('b'); });
        write('a');
        other.join();
        orders.insert(order);
    });
    CHECK(report.bound >= 5);
    CHECK(orders.size() == 20); // 6 choose 3
}

TEST_CASE("text that is no seed is refused", "[scheduler]") {
    CHECK_THROWS_AS(replay("path,1"), std::invalid_argument);
    CHECK_THROWS_AS(replay("random"), std::invalid_argument);
}
