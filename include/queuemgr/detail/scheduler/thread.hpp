#pragma once

#include <queuemgr/detail/platform/thread_origin.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>
#include <queuemgr/thread/concept.hpp>
#include <queuemgr/thread/jthreads.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace queuemgr::detail {

class ThreadRegistry;
struct Worker;

/// One thread of a scheduler, whatever policy starts it. It is allocated before the thread is started, so
/// that nothing can fail afterwards.
struct Thread {
    enum class Role : std::uint8_t {
        worker,
        timer,   ///< See `Timer`.
        starter, ///< See `ThreadRegistry`.
    };

    virtual ~Thread() = default;
    virtual void start(WorkerMain main) = 0;
    virtual void join() = 0;
    virtual void detach() = 0;
    [[nodiscard]] virtual Nanoseconds cpu_time() = 0;

    /// Lets the system free the thread's stack as it ends, if `join` can still wait for that.
    virtual void release() noexcept {}

    // Set before the thread starts.
    ThreadRegistry* registry = nullptr;
    Role role = Role::worker;
    Worker* worker = nullptr; ///< Null in any other role, and once it has retired.
    platform::ThreadOrigin::Inherited inherited{};
    int priority_deficit = 0; ///< See `ThreadOrigin::Starting`. Under the scheduler's lock.

    // Only figures depend on these, so they are plain atomics.
    std::atomic<long> number{0}; ///< For `sync::is_runnable`. Set by the thread, if the balancer has ticks.
    std::atomic<bool> counted{
        false}; ///< In `threads_started`: by the thread or its starter, whichever is first.

    // Under the scheduler's lock. A quick thread exits before its starter has come back with the handle.
    bool has_handle = false;
    bool has_exited = false;
    bool releases = false; ///< It has exited with nobody about to join it.
    Links<Thread> links;
};

/// A worker.
template <ThreadPolicy Policy>
class PolicyThread final : public Thread {
public:
    explicit PolicyThread(Policy& policy) noexcept : policy_(policy) {}

    void start(WorkerMain main) override { handle_.emplace(policy_.start(std::move(main))); }
    void join() override { handle_->join(); }
    void detach() override { handle_->detach(); }

    [[nodiscard]] Nanoseconds cpu_time() override {
        if constexpr (CpuTimedHandle<Handle>) {
            return handle_->cpu_time();
        } else {
            return {};
        }
    }

private:
    using Handle = decltype(std::declval<Policy&>().start(std::declval<WorkerMain>()));

    Policy& policy_;
    std::optional<Handle> handle_;
};

/// A thread in any other role. It joins the workers, but nobody may be left to join it, so it can be
/// released.
class ServiceThread final : public Thread {
public:
    void start(WorkerMain main) override {
        const std::string_view name = main.name();
        auto life = std::make_shared<Life>(std::move(main), ended_);
        Life* const argument = life.get();
        handle_.emplace(JThreads::start(WorkerMain(std::move(life), Life::run, argument, name, 0)));
    }

    void join() override {
        if (handle_) {
            handle_->join();
        }
        while (!ended_->load(std::memory_order_acquire)) {
            sync::sleep_for(std::chrono::microseconds(50));
        }
    }

    void detach() override { release(); }

    void release() noexcept override {
        if (handle_) {
            handle_->detach();
            handle_.reset();
        }
    }

    [[nodiscard]] Nanoseconds cpu_time() override { return {}; }

private:
    using Ended = std::shared_ptr<sync::Atomic<bool>>;

    struct Life {
        Life(WorkerMain work, Ended flag) noexcept : main(std::move(work)), ended(std::move(flag)) {}

        static void run(void* argument) noexcept {
            Life& life = *static_cast<Life*>(argument);
            (*life.main)();
            life.main.reset(); // The scheduler's owner must be the last to hold its state.
            life.ended->store(true, std::memory_order_release);
        }

        std::optional<WorkerMain> main;
        Ended ended;
    };

    Ended ended_ = std::make_shared<sync::Atomic<bool>>(false);
    std::optional<JThreads::Handle> handle_;
};

} // namespace queuemgr::detail
