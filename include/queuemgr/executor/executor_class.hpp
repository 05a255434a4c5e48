#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/container/fifo.hpp>
#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/future_state.hpp>
#include <queuemgr/detail/executor/resumption.hpp>
#include <queuemgr/detail/executor/submitter.hpp>
#include <queuemgr/detail/executor/task.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/executor/task_value.hpp>
#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/scheduler/owner.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/executor/future.hpp>
#include <queuemgr/make_queue.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/queue_mgr.hpp>
#include <queuemgr/result.hpp>
#include <queuemgr/stats.hpp>
#include <queuemgr/units.hpp>

#include <concepts>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr {

/// The settings of one task: a priority, and the `SendOptions`.
struct TaskOptions {
    /// Waiting tasks of a higher priority start first.
    int priority = 0;
    /// See `SendOptions::start_within`.
    Duration start_within = Duration::forever();
    /// See `SendOptions::stop_token`.
    std::stop_token stop_token{};
    /// See `SendOptions::delay`.
    Duration delay{};
};

namespace detail {

/// A callable that a task can own and call once with `Args`, which it owns too.
template <class F, class... Args>
concept TaskFunction =
    std::constructible_from<std::decay_t<F>, F> && std::invocable<std::decay_t<F>, std::decay_t<Args>...>;

template <class F, class... Args>
using FutureOf = Future<TaskValue<std::invoke_result_t<std::decay_t<F>, std::decay_t<Args>...>,
                                  std::decay_t<F>, std::decay_t<Args>...>>;

template <class Queue>
struct TaskAssemblyOf;

template <class Container, class Threads, class Balancer, class Exec>
struct TaskAssemblyOf<QueueMgr<Task, Container, Threads, Balancer, Exec>> : TaskAssembly<Threads, Balancer> {
    static_assert(std::is_same_v<Container, Fifo> && std::is_same_v<Exec, RunTask>,
                  "queuemgr: an Executor takes a thread policy, a balancer and OnError; for a container or "
                  "an observer, use a typed queue");
};

struct ExecutorAccess;

} // namespace detail

/// Runs closures on an elastic pool of threads: a work-stealing queue whose items are tasks. It makes the
/// promises of `QueueMgr`, and the calls that they share mean the same.
///
/// Any thread may make any call. The destructor finishes all accepted tasks, and those that they add.
class Executor {
public:
    /// What `OnError` is given for a posted task: its `outcome()` and `error()`.
    using Failure = queuemgr::Failure<detail::Task>;

    /// `policies` are a thread policy, a balancer and `OnError`, each optional, in any order. Throws as the
    /// constructor of `QueueMgr` does.
    template <class... Policies>
    explicit Executor(Options options, Policies&&... policies)
        : queue_(detail::TaskAssemblyOf<typename detail::Sort<Policies...>::template Queue<
                     detail::Task, detail::RunTask>>::make(std::move(options),
                                                           std::forward<Policies>(policies)...)) {}

    /// The same with default options.
    template <class... Policies>
        requires(sizeof...(Policies) > 0 && !detail::OneOf<Options, Policies...> &&
                 !detail::OneOf<Executor, Policies...>)
    explicit Executor(Policies&&... policies) : Executor(Options(), std::forward<Policies>(policies)...) {}

    /// With default options and policies.
    Executor() : Executor(Options()) {}

    Executor(const Executor&) = delete;
    Executor& operator=(const Executor&) = delete;
    ~Executor() = default;

    /// Has `function()` run, waiting while the executor is full. Throws `Closed` once it is closed. What the
    /// function throws goes to `OnError`, or else to `wait`.
    template <detail::TaskFunction F>
    void post(F&& function) {
        const detail::Submitter submitter = enter();
        detail::Task task = submitter.make_task<detail::Posted>(nullptr, std::forward<F>(function));
        submitter.send(task);
    }

    /// The same with options.
    template <detail::TaskFunction F>
    void post(const TaskOptions& options, F&& function) {
        const detail::Submitter submitter = enter();
        detail::Task task = submitter.make_task<detail::Posted>(nullptr, std::forward<F>(function));
        send(submitter, task, options);
    }

    /// Posts the function if there is room now. Pass an lvalue to keep one that is refused.
    template <detail::TaskFunction F>
    [[nodiscard]] SendStatus try_post(F&& function) {
        const detail::Submitter submitter = enter();
        detail::Task task = submitter.make_task<detail::Posted>(nullptr, std::forward<F>(function));
        return submitter.queue.send_as(submitter.worker, task, detail::at_once);
    }

    /// As `post`, but the result or failure of `function(args...)` goes to the future. The arguments are
    /// copied or moved into the task; `std::ref` passes a reference.
    template <class F, class... Args>
        requires detail::TaskFunction<F, Args...>
    detail::FutureOf<F, Args...> submit(F&& function, Args&&... args) {
        return submit_with<typename detail::FutureOf<F, Args...>::Value>(
            NoOptions(), std::forward<F>(function), std::forward<Args>(args)...);
    }

    /// The same with options.
    template <class F, class... Args>
        requires detail::TaskFunction<F, Args...>
    detail::FutureOf<F, Args...> submit(const TaskOptions& options, F&& function, Args&&... args) {
        return submit_with<typename detail::FutureOf<F, Args...>::Value>(options, std::forward<F>(function),
                                                                         std::forward<Args>(args)...);
    }

    /// `co_await executor.schedule()` moves a coroutine onto a worker. It throws `Closed` if the executor is
    /// closed, and `NotProcessed`, on the thread that found out, if the move is given up.
    [[nodiscard]] detail::ScheduleAwaiter schedule() { return {*queue_, 0, std::nullopt}; }

    /// The same with options.
    [[nodiscard]] detail::ScheduleAwaiter schedule(const TaskOptions& options) {
        return {*queue_, options.priority, send_options(options)};
    }

    /// Waits until no task waits or runs, then rethrows the first failure of a posted task since the last
    /// call. Throws `Deadlock` in a task, which can wait for a `TaskGroup` instead.
    void wait() { queue_->wait_until_finished(detail::never); }

    /// The same, but returns false if that takes longer than `time`.
    [[nodiscard]] bool wait_for(Duration time) {
        return queue_->wait_until_finished(detail::deadline_in(time.get()));
    }

    /// No task starts until `resume`.
    void pause() { queue_->set_paused(true); }

    /// Undoes `pause`.
    void resume() { queue_->set_paused(false); }

    /// Changes the limits that are named, at once.
    void resize(const Limits& limits) { queue_->resize(limits); }

    /// Refuses further tasks from outside. Accepted ones go on, and may add more.
    void close() { queue_->close(); }

    /// Ends the executor. Unless it drains, the waiting tasks end as `cancelled`, and it returns how many.
    std::size_t shutdown(Shutdown mode = Shutdown::drain) {
        std::size_t discarded = 0;
        // The tasks are destroyed before the workers are joined, since a worker may be waiting for one.
        static_cast<void>(queue_->shutdown(mode, [&](std::vector<detail::Task>& waiting) {
            discarded = std::exchange(waiting, {}).size();
        }));
        return discarded;
    }

    /// Stop is requested by `Shutdown::discard` and `Shutdown::detach`.
    [[nodiscard]] std::stop_token stop_token() const { return queue_->stop_source().get_token(); }

    /// Whether the calling thread is one of this executor's workers.
    [[nodiscard]] bool on_worker() const { return detail::own_slot(*queue_) != nullptr; }

    /// The executor's figures. A task whose exception went to a future or a group counts as `done`.
    [[nodiscard]] Stats stats() const { return queue_->stats(); }

    /// The present limit on workers.
    [[nodiscard]] std::size_t max_threads() const { return queue_->max_threads(); }

private:
    friend detail::ExecutorAccess;

    [[nodiscard]] detail::Submitter enter() { return detail::Submitter(*queue_); }

    [[nodiscard]] static SendOptions send_options(const TaskOptions& options) noexcept {
        return {options.start_within, options.stop_token, options.delay};
    }

    struct NoOptions {};

    static void send(const detail::Submitter& submitter, detail::Task& task, NoOptions /*options*/) {
        submitter.send(task);
    }

    static void send(const detail::Submitter& submitter, detail::Task& task, const TaskOptions& options) {
        task.set_priority(options.priority);
        detail::send_task(submitter.queue, task, send_options(options));
    }

    template <class R, class MaybeOptions, class F>
    Future<R> submit_with(const MaybeOptions& options, F&& function) {
        using State = detail::FutureState<R>;
        const detail::Submitter submitter = enter();
        const detail::Block block = submitter.allocate<State>();
        detail::NewState<State> state(&block.emplace<State>(*block.chunk, &submitter.queue));
        detail::Task task = submitter.make_task<detail::Submitted<R>>(state.get(), std::forward<F>(function));
        // A worker is likely to wait for its own task, and a delayed one would come in behind a backlog.
        if constexpr (std::is_same_v<MaybeOptions, TaskOptions>) {
            if (submitter.worker != nullptr || options.priority != 0 || options.delay != Duration()) {
                task.set_indexed();
                state->mark_found();
            }
        }
        send(submitter, task, options);
        return detail::FutureAccess::make(*state.release());
    }

    template <class R, class MaybeOptions, class F, class First, class... Rest>
    Future<R> submit_with(const MaybeOptions& options, F&& function, First&& first, Rest&&... rest) {

        using Arguments = std::tuple<std::decay_t<First>, std::decay_t<Rest>...>;
        detail::refuse_null(function);
        return submit_with<R>(
            options,
            [bound = std::forward<F>(function),
             arguments = Arguments(std::forward<First>(first), std::forward<Rest>(rest)...)]() mutable -> R {
                return std::apply(std::move(bound), std::move(arguments));
            });
    }

    detail::Owner<detail::TaskQueue> queue_;
};

namespace detail {

/// For groups and loops.
struct ExecutorAccess {
    [[nodiscard]] static Submitter enter(Executor& executor) { return executor.enter(); }
};

} // namespace detail

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
