// The long stress test, meant to be built optimised.
//
//     soak [SECONDS]

#include "soak.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>

int main(int argc, char** argv) {
    std::optional<Seconds> time;
    if (argc > 1) {
        char* end = nullptr;
        time = Seconds(std::strtod(argv[1], &end));
        const bool valid = argc == 2 && *end == '\0' && time->count() > 0;
        if (!valid) {
            std::fputs("Usage: soak [SECONDS]\nWithout SECONDS the flood lasts for a billion items.\n",
                       stderr);
            return 2;
        }
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        check_idle_queues();
        check_biased_lock();
        check_shared_queues(time.value_or(Seconds(100)) / 5);
        check_flood(time);
        check_linearity();
        check_million_delays();
    } catch (const std::exception& error) {
        std::printf("FAILED: %s\n", error.what());
        return 1;
    }
    std::puts("Passed");
}
