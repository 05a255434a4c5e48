#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

namespace queuemgr {

/// The whole life of one worker, which a thread policy calls once on a new thread. It keeps the pool's state
/// alive.
class WorkerMain {
public:
    /// `owner` must keep both `argument` and the text of `name` alive.
    WorkerMain(std::shared_ptr<void> owner, void (*run)(void*) noexcept, void* argument,
               std::string_view name, std::size_t index) noexcept
        : owner_(std::move(owner)), run_(run), argument_(argument), name_(name), index_(index) {}

    /// Runs the worker until it retires.
    void operator()() const noexcept { run_(argument_); }

    /// The name of the queue or pool.
    [[nodiscard]] std::string_view name() const noexcept { return name_; }

    /// The worker's index, unique among live workers.
    [[nodiscard]] std::size_t index() const noexcept { return index_; }

private:
    std::shared_ptr<void> owner_;
    void (*run_)(void*) noexcept;
    void* argument_;
    std::string_view name_;
    std::size_t index_;
};

/// A started thread, such as `std::thread`. The pool calls one of `join` and `detach`, once, with no lock
/// held.
template <class Handle>
concept ThreadHandle = std::move_constructible<Handle> && requires(Handle handle) {
    handle.join();
    handle.detach();
};

/// A handle with the optional hook `cpu_time()`: the CPU time its thread has used so far.
template <class Handle>
concept CpuTimedHandle = ThreadHandle<Handle> && requires(Handle handle) {
    { handle.cpu_time() } -> std::convertible_to<std::chrono::nanoseconds>;
};

struct Shared;

namespace detail {

struct PipelineThreads;

template <class Policy>
concept StartsThreads = requires(Policy policy, WorkerMain main) {
    { policy.start(std::move(main)) } -> ThreadHandle;
};

} // namespace detail

/// Starts workers: `start(main)` runs `main()` on a new thread and returns its handle, or throws if it
/// started none. `return std::thread(main);` is a whole policy. Any thread may call it, with no lock held.
/// `Shared` uses a scheduler's workers instead.
template <class Policy>
concept ThreadPolicy = std::same_as<Policy, Shared> || std::same_as<Policy, detail::PipelineThreads> ||
                       detail::StartsThreads<Policy>;

} // namespace queuemgr
