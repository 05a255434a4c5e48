#include <queuemgr/detail/platform/sleep.hpp>

#include <support/catch.hpp>

#include <chrono>

namespace platform = queuemgr::detail::platform;
using namespace std::chrono_literals;

// A bound from below holds however busy the machine is.
TEST_CASE("A sleep of under a millisecond does not return at once") {
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < 20; ++round) {
        platform::sleep_for(900us);
    }
    CHECK(std::chrono::steady_clock::now() - start >= 9ms);
}
