#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/platform/module_reference.hpp>
#include <queuemgr/detail/platform/thread_cpu_time.hpp>
#include <queuemgr/detail/platform/thread_name.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/thread/concept.hpp>

#include <chrono>
#include <system_error>
#include <utility>

namespace queuemgr {

namespace detail {

/// A worker on a standard thread, or on a test's stand-in, which has neither a name nor a CPU clock.
template <class Thread>
class StandardThread {
public:
    explicit StandardThread(WorkerMain main) : thread_(Entry{std::move(main)}) {
        if constexpr (is_native) {
            module_ = platform::ModuleReference(thread_.native_handle());
        }
    }

    void join() {
        thread_.join();
        module_.release();
    }

    void detach() { thread_.detach(); }

    [[nodiscard]] std::chrono::nanoseconds cpu_time() noexcept {
        if constexpr (is_native) {
            if (thread_.joinable()) {
                return platform::thread_cpu_time(thread_.native_handle());
            }
        }
        return {};
    }

private:
    static constexpr bool is_native = requires(Thread thread) { thread.native_handle(); };

    struct Entry {
        WorkerMain main;

        void operator()() const noexcept {
            if constexpr (is_native) {
                platform::name_this_thread({main.name(), main.index()});
            }
            main();
        }
    };

    Thread thread_;
    platform::ModuleReference module_;
};

} // namespace detail

/// The default thread policy: each worker is a `std::jthread` named after its queue and index, as in
/// "resolver/3".
struct JThreads {
    /// Joins, detaches and tells the thread's CPU time.
    using Handle = detail::StandardThread<detail::sync::Thread>;

    /// Starts a worker, or throws `std::system_error`.
    [[nodiscard]] static Handle start(WorkerMain main) {
        if (detail::platform::UnloadGuard::refuses_threads()) {
            detail::raise(std::system_error(std::make_error_code(std::errc::resource_deadlock_would_occur),
                                            "queuemgr: no thread can start while a DLL is being unloaded"));
        }
        return Handle(std::move(main));
    }
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
