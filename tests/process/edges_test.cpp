// The library at the edges of the process: stop tokens after a fork, senders of other priorities, a sandbox,
// and what an idle queue keeps.

#include "child.hpp"

#if defined(CAN_FORK) && defined(__GLIBC__)

#include <support/queues.hpp>
#include <support/usage.hpp>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cfenv>
#include <fstream>
#include <memory>
#include <optional>
#include <stop_token>
#include <thread>

namespace {

int own_nice(int /*item*/) { return getpriority(PRIO_PROCESS, 0); }

/// Raising a priority again takes a privilege, which root has.
bool drop_privileges() {
    const rlimit none{0, 0};
    return setrlimit(RLIMIT_NICE, &none) == 0 && (geteuid() != 0 || setuid(65534) == 0);
}

std::ptrdiff_t mapped_bytes() {
    std::ptrdiff_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * sysconf(_SC_PAGESIZE);
}

/// From now on, this thread and those that it starts get `action` for the call.
bool filter_membarrier(unsigned action) {
    std::array<sock_filter, 4> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
                                      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_membarrier},
                                      {BPF_RET | BPF_K, 0, 0, action},
                                      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
    const sock_fprog program{rules.size(), rules.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

} // namespace

TEST_CASE("A stop request in a child leaves the parent's items alone, whatever the parent was doing") {
    std::stop_source stop;
    std::atomic<int> handed_back = 0;
    OneWay queue([](int /*item*/) {}, {.capacity = 100},
                 qm::OnError{[&](auto& /*failure*/) { ++handed_back; }});
    queue.send(0, {.stop_token = stop.get_token(), .delay = 1h});
    const std::jthread flood([&](const std::stop_token& own) {
        while (!own.stop_requested()) {
            queue.send(1, {.stop_token = stop.get_token()});
            queue.send(1, {.stop_token = own});
        }
    });
    for (int round = 0; round < 20; ++round) {
        REQUIRE(holds_in_child([&] {
            stop.request_stop();
            give_it_time();
            return handed_back == 0;
        }));
    }
}

TEST_CASE("A map that was begun before a fork is refused in the child, and ends there at once") {
    Gate gate;
    TwoWay queue(echo_holding(1, gate), {.max_threads = 2});
    queue.pause();
    const std::jthread resumer([&] {
        static_cast<void>(eventually([&] { return queue.stats().pending == 3; }));
        queue.resume();
    });
    std::optional results(queue.map(first(3)));
    const Gate::Guard guard(gate);
    auto position = results->begin();
    CHECK(position->value() == 0);
    const bool refused_in_child = holds_in_child([&] {
        ++position;
        const bool refused = throws<std::logic_error>([&] { static_cast<void>(*position); });
        results.reset();
        return refused;
    });
    CHECK(refused_in_child);
}

TEST_CASE("A worker that a sender of low priority has started serves no other sender at that priority") {
    const bool privileged = GENERATE(true, false);
    const int threads = GENERATE(1, 2);
    CHECK(holds_in_child([&] {
        if (!privileged && !drop_privileges()) {
            return false;
        }
        TwoWay queue(own_nice, {.max_threads = threads});
        std::jthread([&] {
            setpriority(PRIO_PROCESS, 0, 19);
            queue.send(0);
            queue.send(0, {.delay = 1ms});
            queue.wait();
        }).join();
        queue.discard_results_if([](const auto& /*result*/) { return true; });
        queue.send(0);
        queue.send(0, {.delay = 1ms});
        return values(queue.collect()) == Ints{own_nice(0), own_nice(0)};
    }));
}

TEST_CASE("A worker takes neither class, timer slack nor rounding from the sender that starts it") {
    const auto settings = [](int /*item*/) {
        return sched_getscheduler(0) + std::fegetround() + prctl(PR_GET_TIMERSLACK, 0, 0, 0, 0);
    };
    TwoWay queue(settings);
    int kept_by_sender = 0;
    int set_by_sender = 0;
    std::jthread([&] {
        const sched_param none{};
        sched_setscheduler(0, SCHED_BATCH, &none);
        std::fesetround(FE_UPWARD);
        prctl(PR_SET_TIMERSLACK, 7'000'000, 0, 0, 0);
        set_by_sender = settings(0);
        queue.send(0);
        kept_by_sender = settings(0);
    }).join();
    CHECK(queue.receive()->value() == settings(0));
    CHECK(kept_by_sender == set_by_sender);
}

TEST_CASE("An idle queue keeps neither a stack nor the memory of a burst") {
    constexpr std::ptrdiff_t stack = std::ptrdiff_t{1} << 29; // Too large for the C library to cache.
    qm::Queue<int, int, qm::NativeThreads> queue(echo, {.max_threads = 1, .idle_timeout = 20ms},
                                                 qm::NativeThreads{.stack_size = stack});
    const auto heap_before = heap_bytes();
    const std::stop_source unused;
    queue.pause();
    queue.send_all(first(20'000), {.start_within = 1h, .stop_token = unused.get_token()});
    queue.resize({.min_threads = 1});
    const auto mapped = mapped_bytes();
    queue.resume();
    CHECK(values(queue.collect()).size() == 20'000);
    queue.resize({.min_threads = 0});
    CHECK(eventually([&] { return mapped_bytes() < mapped - (stack / 2); }));
    CHECK(eventually([&] { return heap_bytes() - heap_before < 24'000; }));
}

TEST_CASE("A quiet queue never calls membarrier") {
    CHECK(holds_in_child([] {
        TwoWay queue(echo);
        if (!filter_membarrier(SECCOMP_RET_KILL_PROCESS)) {
            return false;
        }
        queue.send_all(first(10));
        return values(queue.collect()).size() == 10;
    }));
}

TEST_CASE("One failed fence turns biasing off for good") {
    using qm::detail::BiasSwitch;
    CHECK(holds_in_child([] {
        static_cast<void>(BiasSwitch::is_on_or_request());
        BiasSwitch::enable();
        if (!filter_membarrier(SECCOMP_RET_ERRNO | EPERM)) {
            return false;
        }
        const qm::detail::BiasOwner& owner = qm::detail::BiasOwner::all().back();
        BiasSwitch::fence_with(owner);
        // Any further fence would be fatal.
        if (!BiasSwitch::is_off() || !filter_membarrier(SECCOMP_RET_KILL_PROCESS)) {
            return false;
        }
        BiasSwitch::fence_with(qm::detail::BiasOwner::all().front());
        TwoWay queue(echo);
        for (const int item : first(50'000)) {
            queue.send(item);
        }
        return values(queue.collect()).size() == 50'000;
    }));
}

#endif
