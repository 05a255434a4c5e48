#pragma once

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/awaiting.hpp>
#include <queuemgr/detail/executor/helping.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/executor/task_value.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/outcome.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// The futures that a `then` or a `when_all` waits for. A worker may look at them until they are sealed.
class FutureInputs {
public:
    /// Call it before they are taken or released.
    void seal() noexcept {
        const SpinGuard guard(lock_);
        sealed_ = true;
    }

    /// If it returns true, they stay until `unlock`.
    [[nodiscard]] bool lock_unless_sealed() noexcept {
        lock_.lock();
        return !sealed_ || (unlock(), false);
    }

    void unlock() noexcept { lock_.unlock(); }

    virtual void each_input(FunctionRef<void(FutureCore&)> use) = 0;

protected:
    ~FutureInputs() = default;

private:
    SpinLock lock_;
    bool sealed_ = false; ///< Under `lock_`.
};

/// What a future shares with its producer, whatever the value. There is no count of owners: the consumer
/// destroys it if it is ready, and else leaves that to the producer. So each side needs one atomic step at
/// most.
class FutureCore : public Join {
public:
    /// `chunk` holds this object, and keeps `queue` alive. A state without a queue is ready from the start.
    FutureCore(Chunk& chunk, TaskQueue* queue) noexcept : chunk_(&chunk), queue_(queue) {}
    virtual ~FutureCore() = default;

    [[nodiscard]] TaskQueue* queue() const noexcept { return queue_; }

    /// Whether it waits for tasks of more than one executor.
    [[nodiscard]] bool spans_executors() const noexcept { return spans_executors_; }

    /// Its task has started, or is in the index, so a waiting worker need not search for it.
    void mark_found() noexcept { found_.store(true, std::memory_order_relaxed); }

    // For the producer.

    /// `error` is set if and only if `outcome` is `failed`.
    void set_failure(Outcome outcome, std::exception_ptr error) noexcept {
        outcome_ = outcome;
        error_ = std::move(error);
    }

    /// Takes over the failure of `source`, which then counts as collected.
    void inherit_failure(FutureCore& source) noexcept {
        set_failure(std::exchange(source.outcome_, Outcome::cancelled),
                    std::exchange(source.error_, nullptr));
    }

    /// Makes the outcome visible. The producer must not touch the state afterwards.
    void publish() noexcept {
        if (Status expected = Status::pending; !status_.compare_exchange_strong(expected, Status::ready)) {
            for (FutureCore* next = this; next != nullptr;) {
                next = next->publish_and_tell();
            }
        }
    }

    /// For a state that nobody else has seen.
    void destroy() noexcept {
        Chunk* const chunk = chunk_;
        if (outcome_ != Outcome::done && outcome_ != Outcome::cancelled) [[unlikely]] {
            report_on(queue_, "a future's failure was never collected", take_error());
        }
        this->~FutureCore();
        chunk->release();
    }

    // For the consumer.

    [[nodiscard]] bool ready() const noexcept { return status_.load() == Status::ready; }

    /// Needs `ready()`.
    [[nodiscard]] bool ok() const noexcept { return outcome_ == Outcome::done; }

    /// Needs `ready()`, and not `ok()`. The failure then counts as collected.
    [[nodiscard]] std::exception_ptr take_error() noexcept {
        const Outcome outcome = std::exchange(outcome_, Outcome::cancelled);
        return error_ ? std::exchange(error_, nullptr) : std::make_exception_ptr(NotProcessed(outcome));
    }

    [[nodiscard]] bool wait(TimePoint deadline) { return ready() || wait_longer(deadline); }

    /// Has `next.proceed()` called once this is ready. Returns false, instead, if it is ready now.
    [[nodiscard]] bool follow(Join& next) noexcept {
        set_successor(next);
        return change_unless_ready(Status::followed);
    }

    /// The consumer must not touch the state afterwards.
    void release() noexcept {
        if (!change_unless_ready(Status::abandoned)) {
            destroy();
        }
    }

protected:
    void set_done() noexcept { outcome_ = Outcome::done; }
    void set_spans_executors(bool spans) noexcept { spans_executors_ = spans; }

    /// Null for the future of a plain task.
    [[nodiscard]] virtual FutureInputs* inputs() noexcept { return nullptr; }

private:
    /// All but `ready` are set by the consumer, and tell the producer what else to do.
    enum class Status : std::uint8_t { pending, watched, followed, abandoned, ready };

    [[nodiscard]] bool change_unless_ready(Status next) noexcept {
        Status seen = status_.load();
        while (seen != Status::ready && !status_.compare_exchange_weak(seen, next)) {
        }
        return seen != Status::ready;
    }

    /// What a future with inputs waits for, as the calling thread sees it.
    struct Upstream {
        std::vector<const Join*>
            joins; ///< Those that are not ready. They may end at any time, so only their addresses count.
        TaskQueue* own_queue =
            nullptr; ///< An executor that has a task among them, and this thread as a worker.
        bool all_found = true;
    };

    [[nodiscard, gnu::noinline]] bool wait_longer(TimePoint deadline) {
        refuse_own_task(*queue_, *this);
        const auto done = [this] { return ready(); };
        const auto watch = [this] { return !change_unless_ready(Status::watched); };
        const auto where = [this] {
            return found_.load(std::memory_order_relaxed) ? Search::nowhere : Search::everywhere;
        };
        const Awaited awaited{*this, *queue_, done, watch, where};

        const bool may_help_inputs = inputs() != nullptr && deadline != at_once && !queue_->abandoned() &&
                                     (spans_executors_ || queue_->own_slot() != nullptr);
        const bool in_time =
            may_help_inputs ? wait_for_inputs(awaited, deadline) : await_join(awaited, deadline);
        if (!in_time && queue_->abandoned()) {
            raise(NotProcessed(Outcome::dropped));
        }
        return in_time;
    }

    [[nodiscard, gnu::noinline]] bool wait_for_inputs(Awaited awaited, TimePoint deadline) noexcept {
        TaskQueue* queue = queue_;
        TaskSlot* worker = own_slot(*queue);
        if (worker != nullptr && deadline == never) {
            // Usually they are all in its own lane.
            for (Helper helper(*queue, *worker, *this); Helper::has_stack() && helper.run_own();) {
                if (ready()) {
                    return true;
                }
            }
        }
        Upstream upstream;
        queue_->reporter().retry_forever("no memory to wait with", [&] { upstream = find_upstream(); });
        if (worker == nullptr && upstream.own_queue != nullptr) {
            queue = upstream.own_queue;
            worker = own_slot(*queue);
        }
        if (worker == nullptr) {
            return await_join(awaited, deadline);
        }
        Helper(*queue, *worker, *this).refile(std::exchange(upstream.joins, {}));
        const auto where = [&] { return upstream.all_found ? Search::in_lanes : Search::everywhere; };
        awaited.where = where;
        return WorkerWait(*queue, *worker, awaited, deadline).run();
    }

    [[nodiscard]] Upstream find_upstream() {
        Upstream upstream;
        std::vector<FutureCore*> states{this};
        std::vector<FutureInputs*> locked;
        const AtExit unlock(
            [&] { std::ranges::for_each(locked.rbegin(), locked.rend(), &FutureInputs::unlock); });
        while (!states.empty()) {
            FutureCore& state = *states.back();
            states.pop_back();
            if (state.ready()) {
                continue;
            }
            upstream.joins.push_back(&state);
            const bool is_own = state.queue_ != nullptr && own_slot(*state.queue_) != nullptr;
            upstream.own_queue = is_own ? state.queue_ : upstream.own_queue;
            if (locked.size() == locked.capacity()) {
                locked.reserve((2 * locked.size()) + 8);
            }
            if (FutureInputs* const more = state.inputs(); more != nullptr && more->lock_unless_sealed()) {
                locked.push_back(more);
                more->each_input([&](FutureCore& input) { states.push_back(&input); });
            } else if (is_own && !state.found_.load(std::memory_order_relaxed)) {
                upstream.all_found = false;
            }
        }
        return upstream;
    }

    [[nodiscard, gnu::noinline]] FutureCore* publish_and_tell() noexcept {
        TaskQueue* const queue = queue_;
        const std::shared_ptr<void> alive = queue != nullptr ? queue->pin() : nullptr;
        switch (status_.exchange(Status::ready)) {
        case Status::watched:
            if (queue != nullptr) {
                wake_waiters(*queue);
            }
            return nullptr;
        case Status::followed: return successor()->proceed();
        case Status::abandoned: destroy(); return nullptr;
        default: return nullptr;
        }
    }

    Chunk* chunk_;
    TaskQueue* queue_;
    std::exception_ptr error_;
    sync::Atomic<Status> status_{
        Status::pending}; ///< Sequentially consistent, to pair with `WaitQueue::has_waiters`.
    Outcome outcome_ = Outcome::cancelled; ///< Published by `status_`, with the value or error.
    std::atomic<bool> found_{false};       ///< A hint, so it is a plain atomic.
    bool spans_executors_ = false;
};

/// How a result of type `R` is stored.
template <class R>
struct Stored {
    template <class Make>
    explicit Stored(Make& make) : value(make()) {}
    [[nodiscard]] R take() { return static_cast<R&&>(value); }
    R value;
};

template <>
struct Stored<void> {
    template <class Make>
    explicit Stored(Make& make) {
        make();
    }
    static void take() noexcept {}
};

/// The state of a `Future<R>`.
template <class R>
class FutureState : public FutureCore {
public:
    FutureState(Chunk& chunk, TaskQueue* queue) noexcept : FutureCore(chunk, queue) {}

    /// Stores what `make()` returns or throws.
    template <class Make>
    void set_from(Make make) noexcept {
        if (std::exception_ptr error = attempt([&]() noexcept(noexcept(make())) {
                ::new (static_cast<void*>(&stored_)) Stored<R>(make);
                set_done();
            })) [[unlikely]] {
            set_failure(Outcome::failed, std::move(error));
        }
    }

    /// Needs `ready()`. Throws the failure, if it is one.
    [[nodiscard]] R take() {
        if (!ok()) [[unlikely]] {
            std::rethrow_exception(take_error());
        }
        return stored_.take();
    }

    /// Needs `ready()` and `ok()`. Unlike `take`, it leaves the value in the state.
    [[nodiscard]] decltype(auto) value() noexcept
        requires(!std::is_void_v<R>)
    {
        return static_cast<R&&>(stored_.value);
    }

    ~FutureState() override {
        if (ok()) {
            stored_.~Stored();
        }
    }

private:
    union {
        Stored<R> stored_; ///< Alive if `ok()`.
    };
};

/// The consumer's hold on a state.
struct ReleaseState {
    void operator()(FutureCore* state) const noexcept { state->release(); }
};

template <class R>
using StateHandle = std::unique_ptr<FutureState<R>, ReleaseState>;

/// The hold on a state that is still being set up.
struct DestroyState {
    void operator()(FutureCore* state) const noexcept { state->destroy(); }
};

template <class State>
using NewState = std::unique_ptr<State, DestroyState>;

/// Makes a state outside any arena.
template <class State, class... Args>
[[nodiscard]] NewState<State> make_state(TaskQueue* queue, Args&&... args) {
    const Block block =
        Block::alone(sizeof(State), alignof(State), queue != nullptr ? queue->pin() : nullptr);
    return NewState<State>(&block.emplace<State>(*block.chunk, queue, std::forward<Args>(args)...));
}

/// The role of a task whose result goes to a `FutureState<R>`.
template <class R>
struct Submitted {
    template <class F, class Dispose>
    static void run(Join* join, F& function, Dispose dispose, std::size_t /*worker*/) noexcept {
        auto& state = static_cast<FutureState<R>&>(*join);
        state.mark_found();
        {
            const Serving serving(*state.queue(), state);
            state.set_from(
                [&]() noexcept(std::is_nothrow_invocable_r_v<R, F>&& !std::is_reference_v<R>) -> R {
                    if constexpr (std::is_reference_v<R>) {
                        const F* const owner = std::addressof(function);
                        return *unless_part_of(*owner, std::addressof(std::invoke(std::move(function))));
                    } else {
                        return std::invoke(std::move(function));
                    }
                });
        }
        dispose();
        state.publish();
    }

    static void miss(Join* join, Outcome outcome, std::exception_ptr error) noexcept {
        auto& state = static_cast<FutureCore&>(*join);
        state.set_failure(outcome, std::move(error));
        state.publish();
    }
};

} // namespace queuemgr::detail
