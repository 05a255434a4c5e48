#pragma once

#include <queuemgr/detail/platform/module_reference.hpp>
#include <queuemgr/detail/platform/thread_cpu_time.hpp>
#include <queuemgr/detail/platform/win32.hpp>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstddef>
#include <system_error>
#include <utility>

#ifdef _WIN32
#include <process.h>
#else
#include <pthread.h>
#endif

namespace queuemgr::detail::platform {

/// A thread of the operating system. Like `std::jthread`, it joins when destroyed or assigned to.
class NativeThread {
public:
    NativeThread() = default;
    NativeThread(NativeThread&& other) noexcept
        : handle_(other.handle_),
          joinable_(std::exchange(other.joinable_, false)),
          module_(std::move(other.module_)) {}
    NativeThread& operator=(NativeThread&& other) noexcept {
        if (this != &other) {
            join();
            handle_ = other.handle_;
            joinable_ = std::exchange(other.joinable_, false);
            module_ = std::move(other.module_);
        }
        return *this;
    }
    ~NativeThread() { join(); }

    /// Calls `task.run()` on a new thread. A `stack_size` of 0 asks for the system's default.
    template <class Task>
    [[nodiscard]] std::error_code start(Task& task, std::size_t stack_size) noexcept {
        const int error = create(enter<Task>, &task, stack_size);
        joinable_ = error == 0;
        if (joinable_) {
            module_ = ModuleReference(handle_);
        }
        return {error, std::generic_category()};
    }

    void join() noexcept {
        if (std::exchange(joinable_, false)) {
            wait_and_release();
            module_.release();
        }
    }

    void detach() noexcept {
        if (std::exchange(joinable_, false)) {
            release();
        }
    }

    [[nodiscard]] std::chrono::nanoseconds cpu_time() const noexcept {
        return joinable_ ? thread_cpu_time(handle_) : std::chrono::nanoseconds::zero();
    }

private:
#ifdef _WIN32
    template <class Task>
    static unsigned __stdcall enter(void* task) noexcept {
        static_cast<Task*>(task)->run();
        return 0;
    }

    int create(unsigned(__stdcall* entry)(void*), void* argument, std::size_t stack_size) noexcept {
        constexpr unsigned reserve_stack = 0x10000; // Without this flag the whole stack is committed at once.
        if (!std::in_range<unsigned>(stack_size)) {
            return EINVAL;
        }
        handle_ = reinterpret_cast<void*>(::_beginthreadex(nullptr, static_cast<unsigned>(stack_size), entry,
                                                           argument, reserve_stack, nullptr));
        return handle_ != nullptr ? 0 : EAGAIN;
    }

    void wait_and_release() noexcept {
        win32::WaitForSingleObject(handle_, ULONG_MAX);
        release();
    }

    void release() noexcept { win32::CloseHandle(handle_); }

    void* handle_ = nullptr;
#else
    template <class Task>
    static void* enter(void* task) noexcept {
        static_cast<Task*>(task)->run();
        return nullptr;
    }

    int create(void* (*entry)(void*), void* argument, std::size_t stack_size) noexcept {
        pthread_attr_t attributes;
        int error = ::pthread_attr_init(&attributes);
        if (error != 0) {
            return error;
        }
        if (stack_size != 0) {
            constexpr std::size_t page = 16384; // macOS takes whole pages only, and this is its largest.
            const std::size_t rounded = (stack_size + page - 1) / page * page;
            error = rounded < stack_size ? EINVAL : ::pthread_attr_setstacksize(&attributes, rounded);
        }
        if (error == 0) {
            error = ::pthread_create(&handle_, &attributes, entry, argument);
        }
        ::pthread_attr_destroy(&attributes);
        return error;
    }

    void wait_and_release() const noexcept { ::pthread_join(handle_, nullptr); }

    void release() const noexcept { ::pthread_detach(handle_); }

    pthread_t handle_{};
#endif
    bool joinable_ = false;
    ModuleReference module_;
};

} // namespace queuemgr::detail::platform
