#pragma once

// The library's primitives (QUEUEMGR_SYNC_HEADER), with every operation a step of the controlled scheduler.

#include "sanitizer.hpp"
#include "steps.hpp"

#include <atomic>
#include <chrono>
#include <concepts>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <type_traits>
#include <utility>

namespace explore {

/// Every load sees the latest store, except one from `store_late`. The memory orders matter only to
/// ThreadSanitizer.
template <class T>
class Atomic : Primitive {
    using Order = std::memory_order;
    static constexpr Order strongest = std::memory_order_seq_cst;

public:
    constexpr Atomic() noexcept = default;
    constexpr Atomic(T value) noexcept : value_(value) {}

    T load(Order order = strongest, Where where = Where::current()) const noexcept {
        take({.name = "load", .where = where, .object = this, .kind = Step::Kind::load});
        if (is_own_late_store(&value_)) {
            finish_late_store();
        }
        return value_.load(order);
    }
    void store(T value, Order order = strongest, Where where = Where::current()) noexcept {
        step("store", where);
        value_.store(value, order);
    }
    T exchange(T value, Order order = strongest, Where where = Where::current()) noexcept {
        step("exchange", where);
        return value_.exchange(value, order);
    }
    T fetch_add(T amount, Order order = strongest, Where where = Where::current()) noexcept {
        step("fetch_add", where);
        return value_.fetch_add(amount, order);
    }
    T fetch_sub(T amount, Order order = strongest, Where where = Where::current()) noexcept {
        step("fetch_sub", where);
        return value_.fetch_sub(amount, order);
    }
    bool compare_exchange_strong(T& expected, T value, std::same_as<Order> auto... orders) noexcept {
        step("compare_exchange", Where::current());
        return value_.compare_exchange_strong(expected, value, orders...);
    }
    bool compare_exchange_weak(T& expected, T value, std::same_as<Order> auto... orders) noexcept {
        return compare_exchange_strong(expected, value, orders...);
    }

    /// As in a store buffer, the value may stay unseen until this thread next writes, or reads it back.
    void store_late(T value, Where where) noexcept {
        step("store, which may be late", where);
        begin_late_store(value_, value);
    }

    /// The value, without a step.
    [[nodiscard]] T peek() const noexcept { return value_.load(std::memory_order_relaxed); }

private:
    void step(const char* name, Where where) const noexcept {
        take({.name = name, .where = where, .object = this});
        finish_late_store();
    }

    std::atomic<T> value_{};
};

class Mutex : Primitive {
public:
    void lock(Where where = Where::current());
    bool try_lock(Where where = Where::current());
    void unlock(Where where = Where::current());

private:
    void own();

    bool locked_ = false;
    int owner_ = no_thread;
};

struct Clock {
    using duration = Time;
    using rep = duration::rep;
    using period = duration::period;
    using time_point = std::chrono::time_point<Clock>;
    static constexpr bool is_steady = true;

    static time_point now() noexcept { return time_point(virtual_now()); }
};

class ConditionVariable : Primitive {
public:
    void notify_one(Where where = Where::current()) noexcept;
    void notify_all(Where where = Where::current()) noexcept;

    template <class Lock>
    void wait(Lock& lock, Where where = Where::current()) {
        wait_until(lock, Clock::time_point::max(), where);
    }

    template <class Lock, std::predicate Done>
    void wait(Lock& lock, Done done, Where where = Where::current()) {
        wait_until(lock, Clock::time_point::max(), std::move(done), where);
    }

    template <class Lock>
    std::cv_status wait_until(Lock& lock, Clock::time_point deadline, Where where = Where::current()) {
        Waiter waiter;
        enlist(waiter, where);
        lock.unlock();
        block(waiter, deadline.time_since_epoch(), where);
        const bool late = Clock::now() >= deadline;
        lock.lock();
        return late ? std::cv_status::timeout : std::cv_status::no_timeout;
    }

    template <class Lock, std::predicate Done>
    bool wait_until(Lock& lock, Clock::time_point deadline, Done done, Where where = Where::current()) {
        while (!done()) {
            if (wait_until(lock, deadline, where) == std::cv_status::timeout) {
                return done();
            }
        }
        return true;
    }

private:
    struct Waiter {
        Waiter* next = nullptr;
        bool notified = false;
    };

    void enlist(Waiter& waiter, Where where);
    void block(Waiter& waiter, Time deadline, Where where);
    void wake(Waiter& waiter) noexcept;

    Waiter* waiters_ = nullptr; // Those not yet notified.
    /// Making a std::condition_variable_any allocates, and so can fail.
    std::unique_ptr<char> allocation_ = std::make_unique<char>();
};

/// Joins when it is destroyed or assigned to, as std::jthread does.
class Thread {
public:
    Thread() = default;
    template <std::invocable Body>
    explicit Thread(Body body) : Thread(Owner::library, std::move(body)) {}
    Thread(Thread&& other) noexcept : id_(std::exchange(other.id_, no_thread)) {}
    Thread& operator=(Thread&& other) noexcept {
        Thread taken(std::move(other));
        std::swap(id_, taken.id_);
        return *this;
    }
    ~Thread() {
        if (joinable()) {
            join();
        }
    }

    [[nodiscard]] bool joinable() const noexcept { return id_ != no_thread; }
    void join(Where where = Where::current());
    void detach();

protected:
    template <class Body>
    Thread(Owner owner, Body body)
        : id_(start_thread(owner, std::make_unique<JobOf<Body>>(std::move(body)))) {}

private:
    template <class Body>
    class JobOf final : public Job {
    public:
        explicit JobOf(Body body) : body_(std::move(body)) {}
        void run() override { body_(); }

    private:
        Body body_;
    };

    int id_ = no_thread;
};

/// std::stop_callback takes all fibers for one thread, so the wait for a running callback is done here.
template <class Callback>
class StopCallback {
public:
    StopCallback(const std::stop_token& token, Callback callback) : callback_(std::move(callback)) {
        take({.name = "add stop callback", .where = Where::current()});
        sanitizer::release(this);
        {
            const sanitizer::Unobserved unobserved;
            runner_ = std::make_shared<std::atomic<int>>(no_thread);
            if (!token.stop_requested()) {
                registration_ = std::make_unique<std::stop_callback<Relay>>(token, Relay{this, runner_});
                return;
            }
        }
        callback_();
    }
    StopCallback(const StopCallback&) = delete;
    StopCallback& operator=(const StopCallback&) = delete;
    ~StopCallback() {
        take_when({.name = "remove stop callback", .where = Where::current()},
                  [this, self = this_thread()] { return *runner_ == no_thread || *runner_ == self; });
        sanitizer::acquire(runner_.get());
        const sanitizer::Unobserved unobserved;
        registration_.reset();
    }

private:
    struct Relay {
        StopCallback* owner;
        std::shared_ptr<std::atomic<int>> runner;

        void operator()() const {
            const auto kept = runner; // The callback may destroy its owner, and this relay with it.
            sanitizer::acquire(owner);
            *kept = this_thread();
            owner->callback_();
            take({.name = "end stop callback", .where = Where::current()});
            *kept = no_thread;
        }
    };

    Callback callback_;
    std::shared_ptr<std::atomic<int>> runner_;
    std::unique_ptr<std::stop_callback<Relay>> registration_;
};

} // namespace explore

namespace queuemgr::detail::sync {

using explore::Atomic;
using explore::Clock;
using explore::ConditionVariable;
using explore::Mutex;
using explore::StopCallback;
using explore::Thread;

/// Takes far longer than a real pause, so that a spin bounded by time soon ends.
inline void relax(explore::Where where = explore::Where::current()) noexcept {
    explore::spin(std::chrono::microseconds(2), where);
}

inline void yield(explore::Where where = explore::Where::current()) noexcept {
    explore::spin(std::chrono::microseconds(20), where);
}

inline void sleep_for(std::chrono::nanoseconds time,
                      explore::Where where = explore::Where::current()) noexcept {
    explore::spin(time, where);
}

struct ShortSleeps {
    static void take(std::chrono::nanoseconds time,
                     explore::Where where = explore::Where::current()) noexcept {
        explore::spin(time, where);
    }
    static bool any() noexcept { return false; }
    static void end_all() noexcept {}
};

/// The system knows nothing of a fiber.
inline long this_thread_number() noexcept { return 0; }
inline bool is_runnable(long /*thread*/) noexcept { return false; }

inline bool may_have_process_fence() noexcept { return explore::bias_allowed(); }
inline bool register_process_fence() noexcept { return true; }

inline void store_unfenced(Atomic<const void*>& target, const void* value,
                           explore::Where where = explore::Where::current()) noexcept {
    target.store_late(value, where);
}

inline void outwait_stores(explore::Where where = explore::Where::current()) noexcept {
    explore::take({.name = "process_fence", .where = where});
    explore::finish_all_late_stores();
}

inline bool process_fence(explore::Where where = explore::Where::current()) noexcept {
    return !explore::fences_refused() && (outwait_stores(where), true);
}

inline constexpr std::uint32_t uses_of_a_busy_thread = 1;
inline constexpr std::uint32_t uses_to_repay_handshake = 0;
inline constexpr std::uint32_t uses_to_repay_fence = 2;
inline constexpr std::chrono::hours slowest_use_for_bias(2);
inline constexpr std::size_t most_bias_owners = 3;
inline constexpr std::chrono::hours slowest_fence(2);
inline constexpr std::size_t longest_locked_scan = 1;

template <class T>
T& per_thread() noexcept {
    static_assert(std::is_trivially_copyable_v<T>);
    static_assert(sizeof(T) <= sizeof(void*)); // NOLINT(bugprone-sizeof-expression): it may be a pointer
    static constinit char key = 0;
    return *static_cast<T*>(explore::this_thread_word(&key));
}

/// Each run gets a fresh one.
template <class T>
T& per_process() noexcept {
    const explore::sanitizer::Unobserved unobserved;
    static T value;
    static std::uint64_t run = 0;
    if (std::exchange(run, explore::run_number()) != explore::run_number()) {
        std::destroy_at(&value);
        std::construct_at(&value);
    }
    return value;
}

} // namespace queuemgr::detail::sync
