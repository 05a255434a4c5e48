#include <queuemgr/detail/platform/signal_mask.hpp>

#include <support/catch.hpp>

#include <atomic>
#include <csignal>
#include <thread>

#ifndef _WIN32

namespace platform = queuemgr::detail::platform;
using platform::WideSignals;

TEST_CASE("A wide set tells 128 signals apart") {
    std::atomic<WideSignals> seen{0};
    for (int number = 1; number <= 128; ++number) {
        const auto bit = platform::signal_bit<WideSignals>(number);
        CHECK((seen.fetch_or(bit) & bit) == 0);
        CHECK((seen.load() & bit) == bit);
        CHECK((bit | ~bit) == ~WideSignals{0});
    }
    CHECK(~seen.load() == 0);
}

#ifdef SIGRTMAX

#ifdef __FreeBSD__
static_assert(platform::last_signal >= SIGRTMAX);
#endif

TEST_CASE("A real-time signal is blocked and read back") {
    const platform::Signals wanted = platform::signal_bit(SIGINT) | platform::signal_bit(SIGRTMIN + 1);
    platform::Signals found = 0;
    sigset_t mask;
    std::thread([&] {
        platform::set_blocked_signals(wanted);
        found = platform::blocked_signals();
        pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    }).join();
    CHECK(found == wanted);
    CHECK(sigismember(&mask, SIGRTMIN + 1) == 1);
}

#endif

#endif
