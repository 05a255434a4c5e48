#pragma once

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/outcome.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <new>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

class Task;

/// A task's data, which a move copies as bytes.
class TaskBytes {
protected:
    static constexpr std::size_t room = 40;
    static constexpr std::size_t alignment =
        8; ///< That of a `double` or a time, also where pointers are smaller.

    struct Operations {
        void (*run)(Task&, std::size_t);
        void (*dispose)(Task&) noexcept;
        void (*relocate)(Task& from, Task& to) noexcept;
        void (*miss)(Join*, Outcome, std::exception_ptr) noexcept;
    };

    /// A task has often just been written, word by word, and a wider load would wait for those stores to
    /// finish.
    /// The fences keep the compiler from merging the copies.
    template <std::size_t... Index>
    [[gnu::always_inline]] void copy_words(const TaskBytes& from,
                                           std::index_sequence<Index...> /*words*/) noexcept {
        constexpr std::size_t word = sizeof(void*);
        auto* const target = reinterpret_cast<std::byte*>(this);
        const auto* const source = reinterpret_cast<const std::byte*>(&from);
        ((std::memcpy(target + Index * word, source + Index * word, word),
          std::atomic_signal_fence(std::memory_order_seq_cst)),
         ...);
    }

    const Operations* operations_; ///< Null if the task is empty.
    Join* join_;
    alignas(alignment) std::array<std::byte, room> storage_;
    int priority_;
    std::int16_t by_hand_; ///< Not zero if copying the bytes does not move the callable.
    std::int16_t indexed_;
};

/// A callable on its way through an executor, in one cache line. It is move-only, and tells its join how it
/// ended whether or not it ever runs.
///
/// A `Role` is what the task is for. It has these static members:
/// - `run(Join*, F&, dispose, worker_index)`, which calls `dispose()` once, before the join hears of the end;
/// - `miss(Join*, Outcome, std::exception_ptr)`, for a task that will not run, and whose callable is gone.
class Task : TaskBytes {
public:
    /// Whether an `F` is stored in the task itself.
    template <class F>
    static constexpr bool fits =
        sizeof(F) <= room && alignof(F) <= alignment && std::is_nothrow_move_constructible_v<F>;

    Task() noexcept : TaskBytes() {}

    /// `allocate(std::type_identity<F>)` gives a `Block`, and is called only if the callable does not fit.
    template <class Role, class Callable, class Allocate>
    Task(Role /*role*/, Join* join, Callable&& callable, [[maybe_unused]] Allocate allocate) : TaskBytes() {
        join_ = join;
        using F = std::decay_t<Callable>;
        if constexpr (fits<F>) {
            ::new (storage_.data()) F(std::forward<Callable>(callable));
            by_hand_ = std::is_trivially_copyable_v<F> ? 0 : 1;
        } else {
            const Block block = allocate(std::type_identity<F>());
            ::new (storage_.data()) Block{&block.emplace<F>(std::forward<Callable>(callable)), block.chunk};
        }
        operations_ = &operations_for<Role, F>;
    }

    [[gnu::always_inline]] Task(Task&& other) noexcept {
        copy_words(other, std::make_index_sequence<sizeof(TaskBytes) / sizeof(void*)>());
        other.operations_ = nullptr;
        if (by_hand_ != 0 && operations_ != nullptr) [[unlikely]] {
            operations_->relocate(other, *this);
        }
    }

    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;

    [[gnu::always_inline]] ~Task() {
        if (operations_ != nullptr) [[unlikely]] {
            discard();
        }
    }

    [[nodiscard]] bool empty() const noexcept { return operations_ == nullptr; }
    [[nodiscard]] Join* join() const noexcept { return join_; }
    [[nodiscard]] int priority() const noexcept { return priority_; }
    void set_priority(int priority) noexcept { priority_ = priority; }

    /// Whether it goes straight to the `TaskIndex`, since a worker may soon look for it.
    [[nodiscard]] bool indexed() const noexcept { return indexed_ != 0; }
    void set_indexed() noexcept { indexed_ = 1; }

    /// Leaves the task empty. It throws only if it has no other way to tell of a failure.
    void run(std::size_t worker) { std::exchange(operations_, nullptr)->run(*this, worker); }

    /// Destroys the callable, if it is still there, and tells the join why.
    [[gnu::noinline]] void miss(Outcome outcome, std::exception_ptr error) noexcept {
        if (const Operations* const operations = std::exchange(operations_, nullptr)) {
            operations->dispose(*this);
            operations->miss(join_, outcome, std::move(error));
        }
    }

    /// Destroys the callable of a task that was never accepted, and tells nobody.
    void withdraw() noexcept {
        if (operations_ != nullptr) [[unlikely]] {
            std::exchange(operations_, nullptr)->dispose(*this);
        }
    }

private:
    [[gnu::noinline]] void discard() noexcept { miss(Outcome::cancelled, nullptr); }

    template <class T>
    [[nodiscard]] T& stored() noexcept {
        return *std::launder(reinterpret_cast<T*>(storage_.data()));
    }

    template <class F>
    [[nodiscard]] F& callable() noexcept {
        if constexpr (fits<F>) {
            return stored<F>();
        } else {
            return *static_cast<F*>(stored<Block>().address);
        }
    }

    template <class Role, class F>
    static void run_as(Task& task, std::size_t worker) {
        Role::run(task.join_, task.callable<F>(), [&task]() noexcept { dispose<F>(task); }, worker);
    }

    template <class F>
    static void dispose(Task& task) noexcept {
        task.callable<F>().~F();
        if constexpr (!fits<F>) {
            task.stored<Block>().chunk->release();
        }
    }

    template <class F>
    static void relocate([[maybe_unused]] Task& from, [[maybe_unused]] Task& to) noexcept {
        if constexpr (fits<F>) {
            ::new (to.storage_.data()) F(std::move(from.stored<F>()));
            dispose<F>(from);
        }
    }

    template <class Role, class F>
    static constexpr Operations operations_for{run_as<Role, F>, dispose<F>, relocate<F>, Role::miss};
};

} // namespace queuemgr::detail
