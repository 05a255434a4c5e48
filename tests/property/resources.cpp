#include "resources.hpp"

#include <support/usage.hpp>

#ifdef __GLIBC__

#include <filesystem>
#include <fstream>
#include <string>

#include <unistd.h>

namespace property {

Resources::Resources(Trial& trial) : trial_(trial), threads_(process_threads()), heap_(heap_bytes()) {}

void Resources::check_threads(int bound, std::string_view property) const {
    std::ptrdiff_t added = 0;
    static_cast<void>(eventually([&] { return (added = process_threads() - threads_) <= bound; }));
    trial_.check_at_most(added, bound, property);
}

void Resources::check_heap(int items, std::string_view property) const {
    // Covers the first segment of each container, and the allocator's caches.
    constexpr std::ptrdiff_t fixed_bytes = 128 * 1024;
    constexpr std::ptrdiff_t bytes_per_item = 1024;
    const std::ptrdiff_t bound = fixed_bytes + items * bytes_per_item;
    std::ptrdiff_t added = 0;
    static_cast<void>(eventually([&] { return (added = heap_bytes() - heap_) <= bound; }));
    trial_.check_at_most(added, bound, property);
}

namespace {

/// The context switches of each other thread, or nothing if one is awake.
std::string switches_of_sleepers() {
    const std::string own_id = std::to_string(gettid());
    std::string switches;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
        if (thread.path().filename() == own_id) {
            continue;
        }
        std::ifstream status(thread.path() / "status");
        bool sleeps = false;
        for (std::string line; std::getline(status, line);) {
            sleeps = sleeps || line.starts_with("State:\tS");
            if (line.find("ctxt_switches") != std::string::npos) {
                switches += line;
            }
        }
        if (!sleeps) {
            return {};
        }
        switches += thread.path().string();
    }
    return switches;
}

} // namespace

bool other_threads_sleep() {
    // One pass could miss a thread that is woken by another, which then sleeps.
    const std::string switches = switches_of_sleepers();
    return !switches.empty() && switches == switches_of_sleepers();
}

} // namespace property

#else

namespace property {

Resources::Resources(Trial& trial) : trial_(trial) {}
void Resources::check_threads(int /*bound*/, std::string_view /*property*/) const {}
void Resources::check_heap(int /*items*/, std::string_view /*property*/) const {}

} // namespace property

#endif
