#pragma once

// What the library in queue_library.cpp, which is loaded at run time, offers its host.

#include <atomic>

/// Lives in the host, and so outlasts the library.
struct Progress {
    std::atomic<bool> may_work{true};
    std::atomic<int> processed{0};
    std::atomic<bool> unloaded{false}; ///< Set once the static queue has been destroyed.
};

enum class Leave { running, paused, shut_down };

/// Sends `count` items to a static queue, and leaves it in that state.
using Send = void (*)(Progress& progress, int count, Leave state, bool native_threads);
