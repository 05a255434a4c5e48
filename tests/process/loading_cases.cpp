// loading_cases CASE LIBRARY: each case loads a library at run time. It passes by exiting with 0.
// A case needs a process of its own, in which no queue has been made yet.

#include "child.hpp"
#include "item_types.hpp"
#include "library.hpp"
#include "queue_library.hpp"

#include <queuemgr/detail/platform/fork_watch.hpp>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string>
#include <string_view>
#include <thread>

namespace {

void check(bool condition, std::source_location where = std::source_location::current()) {
    if (!condition) {
        std::fprintf(stderr, "Failed: line %u\n", static_cast<unsigned>(where.line()));
        std::_Exit(1);
    }
}

/// What `matches` gives for an item of the type at `index`.
std::string only(std::size_t index, std::size_t size) {
    return std::string(size, '0').replace(index, 1, "1");
}

void read_items(const char* path) {
    const Library library(path);
    const auto shared = library.get<MakeItems>("shared_items")();
    for (std::size_t index = 0; index < shared.size(); ++index) {
        check(SharedTypes::matches(shared[index]) == only(index, shared.size()));
        check(PrivateTypes::matches(shared[index]).find('1') == std::string::npos);
    }
    const auto theirs = library.get<MakeItems>("private_items")();
    const auto ours = PrivateTypes::items();
    for (std::size_t index = 0; index < ours.size(); ++index) {
        check(PrivateTypes::matches(ours[index]) == only(index, ours.size()));
        check(PrivateTypes::matches(theirs[index]) == std::string(ours.size(), '0'));
        check(SharedTypes::matches(theirs[index]) == std::string(shared.size(), '0'));
    }
}

/// The library makes the first queue, and is gone before the host forks.
void fork_after_unloading([[maybe_unused]] const char* path) {
#ifdef CAN_FORK
    static Progress progress;
    Library(path).get<Send>("send_items")(progress, 1, Leave::shut_down, false);
    check(progress.unloaded);
    bool told = false;
    const queuemgr::detail::platform::ForkWatch watch(
        [](void* flag) noexcept { *static_cast<bool*>(flag) = true; }, &told);
    check(holds_in_child([&] { return told; }));
#else
    std::exit(77); // Meson reads this as a skip.
#endif
}

void unload_in_state(const char* path, Leave state, bool native_threads) {
    constexpr int count = 100;
    Progress progress;
    {
        const Library library(path);
#ifdef _WIN32
        progress.may_work = state != Leave::running; // `FreeLibrary` does not wait for the workers.
#endif
        library.get<Send>("send_items")(progress, count, state, native_threads);
    }
    check(progress.unloaded || state != Leave::shut_down);
    progress.may_work = true;
    while (!progress.unloaded) {
        std::this_thread::yield();
    }
    check(progress.processed == count);
}

template <Leave State, bool NativeThreads>
void unload(const char* path) {
    unload_in_state(path, State, NativeThreads);
}

} // namespace

int main(int argc, char** argv) {
    const std::map<std::string_view, void (*)(const char*)> cases{
        {"items", read_items},
        {"fork", fork_after_unloading},
        {"running", unload<Leave::running, false>},
        {"paused", unload<Leave::paused, false>},
        {"shut_down", unload<Leave::shut_down, false>},
        {"native_running", unload<Leave::running, true>},
        {"native_paused", unload<Leave::paused, true>},
        {"native_shut_down", unload<Leave::shut_down, true>}};
    check(argc == 3);
    cases.at(argv[1])(argv[2]);
}
