#pragma once

// What the primitives ask of the scheduler. Outside a run, a step returns at once.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <string_view>

namespace explore {

using Where = std::source_location;
using Time = std::chrono::nanoseconds;

/// The base of everything that threads meet at. It fails the run if it is used after its destruction.
class Primitive {
public:
    constexpr Primitive() noexcept = default;
    Primitive(const Primitive&) = delete;
    Primitive& operator=(const Primitive&) = delete;
    ~Primitive();

    [[nodiscard]] bool alive() const noexcept { return mark_ == alive_mark; }

private:
    static constexpr std::uint32_t alive_mark = 0xA11FE5ED;
    volatile std::uint32_t mark_ = alive_mark; // Volatile, or the destructor's store would be dropped.
};

/// The next thing that a thread does, and what it needs first.
struct Step {
    enum class Kind : std::uint8_t {
        plain,
        load,   ///< Changes nothing, so a loop of these is a poll.
        spin,   ///< Others go first.
        wait,   ///< On a condition variable, so it may end for no reason.
        sleep,  ///< Of the scenario: the clock may jump to its deadline.
        settle, ///< Taken only when no other step can be.
    };

    const char* name = "";
    Where where{};
    const Primitive* object = nullptr;
    Kind kind = Kind::plain;
    bool (*ready)(const void*) = nullptr; ///< Null if the step can always be taken.
    const void* argument = nullptr;
    Time deadline = Time::max(); ///< From then on it can be taken even if it is not ready.
};

/// Lets the scheduler run other threads, and returns when it is the caller's turn to take `step`.
void take(const Step& step);

/// Takes `step` once `condition()` holds.
template <class Condition>
void take_when(Step step, const Condition& condition) {
    step.ready = [](const void* erased) -> bool { return (*static_cast<const Condition*>(erased))(); };
    step.argument = &condition;
    take(step);
}

/// One step of a busy wait, which takes `time`.
void spin(Time time, Where where);

// A thread's store buffer, which holds one store. The scheduler chooses whether a store goes through it.
void begin_late_store(std::atomic<const void*>& target, const void* value);
[[nodiscard]] bool is_own_late_store(const void* target) noexcept;
void finish_late_store() noexcept;
void finish_all_late_stores() noexcept;

/// Ends the run. Its threads are abandoned where they stand.
[[noreturn]] void fail(std::string_view reason);

/// What a thread runs.
class Job {
public:
    Job() = default;
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    virtual ~Job() = default;
    virtual void run() = 0;
};

enum class Owner : std::uint8_t { scenario, library };

inline constexpr int no_thread = -1;

/// Returns the new thread's number. A start by the library may throw std::system_error.
[[nodiscard]] int start_thread(Owner owner, std::unique_ptr<Job> job);
void join_thread(int thread, Where where);
void detach_thread(int thread);
[[nodiscard]] int this_thread() noexcept;
/// A word of the calling thread's own for each `key`, which starts as zero.
[[nodiscard]] void* this_thread_word(const void* key) noexcept;
[[nodiscard]] std::uint64_t run_number() noexcept;
[[nodiscard]] bool bias_allowed() noexcept;
[[nodiscard]] bool fences_refused() noexcept;
[[nodiscard]] Time virtual_now() noexcept;

} // namespace explore
