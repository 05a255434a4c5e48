#include "run_worker.hpp"

#include <queuemgr/thread/jthreads.hpp>
#include <queuemgr/thread/native_threads.hpp>

#include <support/catch.hpp>
#include <support/thread_state.hpp>

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <system_error>
#include <thread>

#ifdef __linux__
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace qm = queuemgr;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;
using qm::detail::platform::ThreadName;

namespace {

struct ReturnsNoHandle {
    static void start(const qm::WorkerMain& /*main*/) {}
};

static_assert(qm::ThreadPolicy<StdThreads> && qm::ThreadPolicy<qm::JThreads> &&
              qm::ThreadPolicy<qm::NativeThreads>);
static_assert(!qm::ThreadPolicy<ReturnsNoHandle> && !qm::ThreadPolicy<int>);
static_assert(qm::CpuTimedHandle<qm::JThreads::Handle> && !qm::CpuTimedHandle<std::thread>);

void check_refused(const qm::NativeThreads& policy, const std::string& setting) {
    bool ran = false;
    CHECK_THROWS_WITH(run_worker(policy, [&] { ran = true; }), ContainsSubstring(setting));
    CHECK_FALSE(ran);
}

} // namespace

TEMPLATE_TEST_CASE("A joined worker ran on another thread and let go of its owner", "", qm::JThreads,
                   qm::NativeThreads) {
    const auto owner = std::make_shared<std::thread::id>(std::this_thread::get_id());
    const auto run = [](void* id) noexcept {
        *static_cast<std::thread::id*>(id) = std::this_thread::get_id();
    };
    auto handle = TestType{}.start(qm::WorkerMain(owner, run, owner.get(), "test", 0));
    handle.join();
    CHECK(*owner != std::this_thread::get_id());
    CHECK(owner.use_count() == 1);
}

TEMPLATE_TEST_CASE("A detached worker outlives its handle", "", qm::JThreads, qm::NativeThreads) {
    std::promise<void> go;
    std::promise<void> done;
    const std::future<void> finished = done.get_future();
    TestType{}
        .start(worker_main([gate = go.get_future(), done = std::move(done)]() mutable {
            gate.wait();
            done.set_value();
        }))
        .detach();
    go.set_value();
    CHECK(finished.wait_for(1min) == std::future_status::ready);
}

TEMPLATE_TEST_CASE("A handle tells the CPU time of its own thread", "", qm::JThreads, qm::NativeThreads) {
    std::promise<void> release;
    std::atomic<bool> stop{false};
    auto sleeper = TestType{}.start(worker_main([gate = release.get_future()] { gate.wait(); }));
    auto spinner = TestType{}.start(worker_main([&stop] {
        while (!stop) {
        }
    }));
    const auto limit = std::chrono::steady_clock::now() + 1min;
    const auto spinner_leads = [&] { return spinner.cpu_time() > sleeper.cpu_time() + 20ms; };
    bool led = false;
    while (!led && std::chrono::steady_clock::now() < limit) {
        std::this_thread::sleep_for(1ms);
        led = spinner_leads();
    }
    stop = true;
    release.set_value();
    sleeper.join();
    spinner.join();
    CHECK(led);
    CHECK(spinner.cpu_time() == 0ns);
}

TEST_CASE("A thread's name keeps its index and whole characters") {
    CHECK(ThreadName("resolver", 3).text == std::string("resolver/3"));
    CHECK(ThreadName("", 0).text == std::string("queuemgr/0"));
    CHECK(ThreadName("exactly-fills", 1, 15).text == std::string("exactly-fills/1"));
    CHECK(ThreadName("12345\xC3\xA9-middle-\xC3\xA9uvwxyz", 1, 15).text == std::string("12345~uvwxyz/1"));
    CHECK(ThreadName(std::string(99, '\x80'), 1, 15).text == std::string("~/1"));
    CHECK(ThreadName("%s%n", 1).text == std::string("%s%n/1"));
}

TEST_CASE("A long name keeps its start and its end") {
    CHECK(ThreadName("image-pipeline-decode", 3, 15).text == std::string("image-~decode/3"));
    CHECK(ThreadName("image-pipeline-encode", 3, 15).text == std::string("image-~encode/3"));
    CHECK(ThreadName("queuemgr-timer", 0, 15).text == std::string("queuem~-timer/0"));
    CHECK(ThreadName("a-very-long-queue-name", 127, 15).text == std::string("a-ver~-name/127"));
    CHECK(ThreadName("a-very-long-queue-name", UINT32_MAX, 15).text == std::string("a~me/4294967295"));
    CHECK(std::string(ThreadName(std::string(99, 'x'), 1).text).size() == ThreadName::system_limit);
}

TEST_CASE("NativeThreads gives a worker the stack it asks for") {
    constexpr std::size_t mebibyte = 1 << 20;
    int touched = 0;
    run_worker(qm::NativeThreads{.stack_size = 32 * mebibyte + 1}, [&] {
        volatile char beyond_any_default[16 * mebibyte];
        for (std::size_t at = sizeof(beyond_any_default); at != 0; at -= 4096) {
            beyond_any_default[at - 1] = 1;
            touched += beyond_any_default[at - 1];
        }
    });
    CHECK(touched == 4096);
}

TEST_CASE("NativeThreads names a setting that is refused, and runs no worker") {
    check_refused({.stack_size = SIZE_MAX / 2}, "stack_size");
    check_refused({.stack_size = SIZE_MAX}, "stack_size");
    check_refused({.affinity = {100'000}}, "affinity");
    check_refused({.priority = qm::ThreadPriority{7}}, "priority");
#ifndef _WIN32
    check_refused({.signal_mask = {SIGINT, -1}}, "signal_mask");
#endif
}

#ifdef __linux__

TEMPLATE_TEST_CASE("Workers are named after their queue and index", "", qm::JThreads, qm::NativeThreads) {
    char name[16]{};
    run_worker(TestType{}, [&] { pthread_getname_np(pthread_self(), name, sizeof(name)); });
    CHECK(name == std::string("test/7"));
}

TEST_CASE("NativeThreads applies its settings to the worker alone") {
    const ThreadState before;
    const int nice_before = getpriority(PRIO_PROCESS, 0);
    ThreadState worker;
    int worker_nice = 0;
    const qm::NativeThreads policy{.affinity = {before.cpus.back()},
                                   .priority = qm::ThreadPriority::lowest,
                                   .signal_mask = {SIGINT, SIGTERM}};
    run_worker(policy, [&] {
        worker = {};
        worker_nice = getpriority(PRIO_PROCESS, 0);
    });
    CHECK(worker.cpus == policy.affinity);
    CHECK(worker.blocked == policy.signal_mask);
    CHECK(worker_nice == 19);
    CHECK(ThreadState{} == before);
    CHECK(getpriority(PRIO_PROCESS, 0) == nice_before);
}

TEST_CASE("A worker that may not raise its priority keeps the lower one, unless it asked for a high one") {
    constexpr int refused = 100;
    const auto priority =
        GENERATE(qm::ThreadPriority::low, qm::ThreadPriority::normal, qm::ThreadPriority::high);
    int starter_nice = 0;
    int worker_nice = refused;
    bool unprivileged = false;
    std::thread([&] {
        // Unlike the C library's call, this one changes the user of the calling thread alone.
        constexpr long nobody = 65534;
        syscall(SYS_setresuid, nobody, nobody, nobody);
        setpriority(PRIO_PROCESS, 0, 15);
        starter_nice = getpriority(PRIO_PROCESS, 0);
        unprivileged = setpriority(PRIO_PROCESS, 0, 10) != 0;
        try {
            run_worker(qm::NativeThreads{.priority = priority},
                       [&] { worker_nice = getpriority(PRIO_PROCESS, 0); });
        } catch (const std::system_error&) {
            worker_nice = refused;
        }
    }).join();
    if (unprivileged) {
        CHECK(worker_nice == (priority == qm::ThreadPriority::high ? refused : starter_nice));
    } else if (priority == qm::ThreadPriority::low) { // RLIMIT_NICE allows it.
        CHECK(worker_nice == 10);
    }
}

#endif

#ifdef _WIN32

#include <windows.h> // After the library's headers: its declarations must agree with theirs.

TEST_CASE("NativeThreads applies its settings to the worker alone") {
    int priority = 0;
    DWORD_PTR affinity = 0;
    run_worker(qm::NativeThreads{.affinity = {0}, .priority = qm::ThreadPriority::low}, [&] {
        priority = GetThreadPriority(GetCurrentThread());
        affinity = SetThreadAffinityMask(GetCurrentThread(), 1);
    });
    CHECK(priority == THREAD_PRIORITY_BELOW_NORMAL);
    CHECK(affinity == 1);
    CHECK(GetThreadPriority(GetCurrentThread()) == THREAD_PRIORITY_NORMAL);
}

#endif
