#include "queue_library.hpp"
#include "library.hpp"

#include <queuemgr/queuemgr.hpp>
#include <queuemgr/thread/native_threads.hpp>

#include <chrono>
#include <thread>

namespace qm = queuemgr;

namespace {

struct Reporter {
    Progress* progress;
    ~Reporter() { progress->unloaded = true; }
};

void process(Progress* progress) {
    while (!progress->may_work) {
        std::this_thread::yield();
    }
    ++progress->processed;
}

template <class Threads>
void send_with(Progress& progress, int count, Leave state) {
    static const Reporter reporter{&progress};
    static auto queue = qm::make_queue<Progress*>(
        process, {.max_threads = 2, .idle_timeout = std::chrono::milliseconds(1)}, Threads{});
    if (state == Leave::paused) {
        queue.pause();
    }
    for (int sent = 0; sent < count; ++sent) {
        queue.send(&progress);
    }
    if (state == Leave::shut_down) {
        queue.shutdown();
    }
}

void send(Progress& progress, int count, Leave state, bool native_threads) {
    (native_threads ? send_with<qm::NativeThreads> : send_with<qm::JThreads>)(progress, count, state);
}

} // namespace

EXPORTED Send send_items = send;
