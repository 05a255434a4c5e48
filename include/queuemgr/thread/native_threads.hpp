#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/platform/module_reference.hpp>
#include <queuemgr/detail/platform/native_thread.hpp>
#include <queuemgr/detail/platform/thread_name.hpp>
#include <queuemgr/detail/platform/thread_settings.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/thread/concept.hpp>

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace queuemgr {

/// A worker's share of the CPU: a nice value on Linux (19, 10, 0, -10, -20; raising it takes a privilege), a
/// thread priority on Windows, a quality of service on macOS. Up to `normal`, a worker that may not raise
/// its priority keeps the lower one that it has.
enum class ThreadPriority : signed char { lowest = -2, low, normal, high, highest };

/// A thread policy with the settings that `std::jthread` lacks: `NativeThreads{.stack_size = 1 << 20}`.
///
/// A setting that the system refuses makes the start fail with a `std::system_error` that names it, so no
/// worker ever runs without its settings.
struct NativeThreads {
    /// Joins, detaches and tells the thread's CPU time.
    using Handle = detail::platform::NativeThread;

    /// Bytes of stack for each worker; 0 is the system's default.
    std::size_t stack_size = 0;
    /// The CPUs on which workers may run; empty keeps those of the queue's creator. macOS has no affinity.
    /// Windows confines each worker to those in one processor group, and shares the workers among the groups.
    std::vector<std::size_t> affinity{};
    /// Unset leaves the priority as the system gives it.
    std::optional<ThreadPriority> priority{};
    /// The signals that workers block, and no others; empty keeps the mask of the queue's creator. POSIX
    /// only.
    std::vector<int> signal_mask{};

    /// Starts a worker, and returns once it has applied the settings.
    [[nodiscard]] Handle start(WorkerMain main) const {
        if (detail::platform::holds_loader_lock()) { // The new thread would wait for it, and we for the
                                                     // thread.
            fail(std::make_error_code(std::errc::resource_deadlock_would_occur),
                 "start a thread while a DLL is being loaded or unloaded");
        }
        Launch launch(*this, std::move(main));
        Handle thread;
        const auto create = [&] { return thread.start(launch, stack_size); };
        if (const std::error_code error =
                signal_mask.empty() ? create() : detail::platform::with_signals_blocked(create)) {
            fail(error, "start a thread with stack_size " + std::to_string(stack_size));
        }
        if (const Verdict verdict = launch.await(); verdict.error) {
            fail(verdict.error, std::string("set ") + verdict.setting);
        }
        return thread;
    }

private:
    /// How applying the settings went, and which one failed.
    struct Verdict {
        std::error_code error;
        const char* setting = "";
    };

    /// The meeting of the starter, on whose stack it lives, and the new thread. That is always a real thread,
    /// so they use the standard primitives rather than those of `sync`.
    class Launch {
    public:
        Launch(const NativeThreads& settings, WorkerMain main)
            : settings_(&settings), main_(std::move(main)) {}

        void run() noexcept {
            const WorkerMain main = std::move(main_);
            const Verdict verdict = settings_->apply(main.index());
            {
                const std::lock_guard lock(mutex_);
                verdict_ = verdict;
                decided_.notify_one(); // Under the lock: once it is released, `*this` may be gone.
            }
            if (!verdict.error) {
                detail::platform::name_this_thread({main.name(), main.index()});
                main();
            }
        }

        [[nodiscard]] Verdict await() {
            std::unique_lock lock(mutex_);
            while (!verdict_) {
                decided_.wait(lock);
            }
            return *verdict_;
        }

    private:
        const NativeThreads* settings_;
        WorkerMain main_;
        std::mutex mutex_;
        std::condition_variable decided_;
        std::optional<Verdict> verdict_; ///< Under `mutex_`.
    };

    [[nodiscard]] Verdict apply(std::size_t worker) const noexcept {
        Verdict verdict;
        if (!affinity.empty()) {
            verdict = {detail::platform::set_affinity(affinity, worker), "affinity"};
        }
        if (!verdict.error && priority) {
            const bool valid = ThreadPriority::lowest <= *priority && *priority <= ThreadPriority::highest;
            verdict = {valid ? detail::platform::set_priority(static_cast<int>(*priority))
                             : std::make_error_code(std::errc::invalid_argument),
                       "priority"};
        }
        if (!verdict.error && !signal_mask.empty()) {
            verdict = {detail::platform::set_signal_mask(signal_mask), "signal_mask"};
        }
        return verdict;
    }

    [[noreturn]] static void fail(std::error_code error, const std::string& action) {
        detail::raise(std::system_error(error, "queuemgr: NativeThreads cannot " + action));
    }
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
