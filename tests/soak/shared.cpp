#include "soak.hpp"

#include <queuemgr/queuemgr.hpp>

#include <support/gate.hpp>
#include <support/usage.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <random>
#include <thread>
#include <vector>

namespace {

namespace qm = queuemgr;
using namespace std::chrono_literals;

enum class Job : std::uint8_t { quick, sleeps, fills, spins };

/// Queues whose items also use one small queue, which is often full.
class Network {
public:
    explicit Network(const qm::Scheduler& workers)
        : workers_(workers),
          small_([](std::atomic<bool>* started) { started != nullptr ? started->store(true) : void(); },
                 {.max_threads = 1, .capacity = 2}, qm::Shared{workers}) {}

    /// Sends `jobs` with deadlines until `end`, and now and then replaces a queue. Returns the most threads
    /// that it has seen.
    std::ptrdiff_t run(std::chrono::steady_clock::time_point end, Job (*choose)(std::uint64_t)) {
        std::ptrdiff_t most_threads = 0;
        std::vector<std::optional<qm::Queue<Job, void, qm::Shared>>> queues(1000);
        for (std::uint64_t round = 0; round % 4096 != 0 || std::chrono::steady_clock::now() < end; ++round) {
            auto& queue = queues[random_() % queues.size()];
            if (queue && random_() % 200 == 0) {
                settled_ +=
                    queue->shutdown(random_() % 2 == 0 ? qm::Shutdown::drain : qm::Shutdown::discard).size();
                queue.reset();
            }
            if (!queue) {
                queue.emplace([this](Job job) { process(job); }, qm::Options{.capacity = 16},
                              qm::Shared{workers_}, qm::OnError{[this](auto& /*failure*/) { ++settled_; }});
            }
            queue->send(choose(random_()), {.start_within = 1us * (random_() % 20'000)});
            ++sent_;
            most_threads = round % 4096 == 0 ? std::max(most_threads, process_threads()) : most_threads;
        }
        queues.clear();
        require(settled_ == sent_, "each item of a shared queue has one outcome");
        return most_threads;
    }

    [[nodiscard]] std::uint64_t sent() const { return sent_; }

private:
    void process(Job job) {
        std::atomic<bool> started = job != Job::spins;
        if (job == Job::sleeps) {
            std::this_thread::sleep_for(200us);
        } else if (job != Job::quick) {
            small_.send(job == Job::spins ? &started : nullptr);
        }
        while (!started) {
        }
        ++settled_;
    }

    qm::Scheduler workers_;
    std::mt19937_64 random_{1};
    std::uint64_t sent_ = 0;
    std::atomic<std::uint64_t> settled_ = 0;
    qm::Queue<std::atomic<bool>*, void, qm::Shared> small_;
};

} // namespace

void check_shared_queues(Seconds time) {
    const auto before = process_threads();
    const qm::Scheduler workers({.idle_timeout = 50ms});
    Network network(workers);
    const auto half_later = [time] {
        return std::chrono::steady_clock::now() +
               std::chrono::duration_cast<std::chrono::nanoseconds>(time / 2);
    };
    const auto computing =
        network.run(half_later(), [](std::uint64_t /*random*/) { return Job::quick; }) - before;
    require(computing <= static_cast<std::ptrdiff_t>(workers.max_threads()) + 14,
            "busy shared queues need a handful of threads");
    const auto blocking = network.run(half_later(), [](std::uint64_t random) {
        return random % 10'000 == 0 ? Job::spins
                                    : (random % 8 < 3 ? static_cast<Job>(random % 8) : Job::quick);
    }) - before;
    require(eventually([&] { return process_threads() == before; }), "an idle scheduler has no thread");
    std::printf(
        "Shared: %ju items through 1000 queues, on %td threads at most, and on %td while items block\n",
        static_cast<std::uintmax_t>(network.sent()), computing, blocking);
}
