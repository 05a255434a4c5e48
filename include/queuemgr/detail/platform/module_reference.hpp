#pragma once

// Windows runs a DLL's static destructors under the loader lock, which every thread needs to start and to
// end. So a static queue in a DLL can neither join a worker nor start one while `FreeLibrary` unloads it.
//
// Each thread therefore keeps the DLL loaded, as those of Microsoft's own runtime do, and the queue is
// destroyed only after the last has ended. If items are left then, starts are refused, and the destructor
// runs them itself. Other systems let a thread end during `dlclose`, and need none of this.

#include <queuemgr/detail/platform/win32.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <thread>
#include <utility>

namespace queuemgr::detail::platform {

#ifdef _WIN32

/// Whether the calling thread is inside `DllMain`, or a DLL's static constructors or destructors.
[[nodiscard]] inline bool holds_loader_lock() noexcept {
    // No documented call tells. The lock's place in the process block has been the same since Windows NT 4.
    constexpr std::size_t place = sizeof(void*) == 8 ? 0x110 : 0xA0;
    const auto block = win32::find_function<void**(__stdcall*)()>(L"ntdll.dll", "RtlGetCurrentPeb");
    const auto holds =
        win32::find_function<int(__stdcall*)(void*)>(L"ntdll.dll", "RtlIsCriticalSectionLockedByThread");
    return block != nullptr && holds != nullptr && holds(block()[place / sizeof(void*)]) != 0;
}

/// Held while a queue is destroyed. Under the loader lock it makes the shipped thread policies refuse to
/// start.
class UnloadGuard {
public:
    UnloadGuard() noexcept { active += counted_ ? 1 : 0; }
    UnloadGuard(const UnloadGuard&) = delete;
    UnloadGuard& operator=(const UnloadGuard&) = delete;
    ~UnloadGuard() { active -= counted_ ? 1 : 0; }

    [[nodiscard]] static bool refuses_threads() noexcept { return active > 0 && holds_loader_lock(); }

private:
    static inline std::atomic<int> active{0};
    bool counted_ = holds_loader_lock();
};

/// Keeps the DLL that holds this code loaded until a thread has ended. It may be destroyed before that.
class ModuleReference {
public:
    ModuleReference() = default;

    explicit ModuleReference(void* thread) noexcept {
        constexpr unsigned long from_address = 4;
        constexpr unsigned long same_access = 2;
        HINSTANCE__* dll = nullptr;
        win32::call_kernel<int>("GetModuleHandleExW", from_address, &on_thread_end, &dll);
        if (dll == nullptr || dll == win32::GetModuleHandleW(nullptr)) {
            return;
        }
        // If a step fails the reference is never released, which is safe.
        std::unique_ptr<Watch> watch(new (std::nothrow) Watch{dll});
        void* const process = win32::GetCurrentProcess();
        if (watch == nullptr || win32::call_kernel<int>("DuplicateHandle", process, thread, process,
                                                        &watch->thread, 0UL, 0, same_access) == 0) {
            return;
        }
        watch->wait = win32::call_kernel<void*>("CreateThreadpoolWait", &on_thread_end, watch.get(), nullptr);
        if (watch->wait != nullptr) {
            win32::call_kernel<void>("SetThreadpoolWait", watch->wait, watch->thread, nullptr);
            watch_.reset(watch.release());
        }
    }

#ifdef WIN_PTHREADS_H
    explicit ModuleReference(pthread_t thread) noexcept : ModuleReference(::pthread_gethandle(thread)) {}
#endif

    /// Call it after joining the thread, so that a `FreeLibrary` that follows unloads the DLL at once.
    void release() noexcept {
        // Under the loader lock the callback cannot finish, and may even be the caller.
        if (watch_ != nullptr && !holds_loader_lock()) {
            win32::call_kernel<void>("SetThreadpoolWait", watch_->wait, nullptr, nullptr);
            win32::call_kernel<void>("WaitForThreadpoolWaitCallbacks", watch_->wait, /*cancel*/ 1);
            if (HINSTANCE__* const dll = watch_->dll.exchange(nullptr)) {
                Disown()(watch_.get()); // In the callback's place.
                win32::call_kernel<int>("FreeLibrary", dll);
            }
        }
        watch_.reset();
    }

private:
    /// A thread cannot free the code that it runs, so the system's thread pool waits for its end.
    struct Watch {
        std::atomic<HINSTANCE__*> dll; ///< Whoever takes it, `release` or the callback, frees it.
        std::atomic<int> owners{2};    ///< The `ModuleReference`, and whoever takes `dll`.
        void* thread = nullptr;
        void* wait = nullptr;

        ~Watch() {
            if (wait != nullptr) {
                win32::call_kernel<void>("CloseThreadpoolWait", wait);
            }
            if (thread != nullptr) {
                win32::CloseHandle(thread);
            }
        }
    };

    struct Disown {
        void operator()(Watch* watch) const noexcept {
            if (--watch->owners == 0) {
                delete watch;
            }
        }
    };

    static void __stdcall on_thread_end(void* call, void* argument, void* /*wait*/,
                                        unsigned long /*result*/) noexcept {
        auto* const watch = static_cast<Watch*>(argument);
        if (HINSTANCE__* const dll = watch->dll.exchange(nullptr)) {
            win32::call_kernel<void>("FreeLibraryWhenCallbackReturns", call, dll);
            Disown()(watch);
        }
    }

    std::unique_ptr<Watch, Disown> watch_;
};

#else

[[nodiscard]] constexpr bool holds_loader_lock() noexcept { return false; }

struct UnloadGuard {
    [[nodiscard]] static constexpr bool refuses_threads() noexcept { return false; }
};

struct ModuleReference {
    ModuleReference() = default;
    explicit ModuleReference(std::thread::native_handle_type /*thread*/) noexcept {}
    void release() noexcept {}
};

#endif

} // namespace queuemgr::detail::platform
