#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

inline constexpr std::size_t largest_inline_item = 1024;

/// Suits a copy constructor and a move constructor equally, so it makes a `T` only if `T` lacks one of them.
template <class T>
struct CopyOrMove {
    operator const T&() const;
    operator T&&() const;
};

/// A class that declares a destructor and no move. Each move would leave a whole item behind, to be destroyed
/// under a lock.
template <class T>
concept MovesByCopying = !std::is_trivially_destructible_v<T> && std::is_nothrow_copy_constructible_v<T> &&
                         std::is_constructible_v<T, CopyOrMove<T>>;

template <class T>
inline constexpr std::size_t size_of =
    sizeof(T); // NOLINT(bugprone-sizeof-expression): an item may be a pointer

/// Items that are too large for a stack, or whose move may throw or is a copy, travel in a box.
template <class T>
inline constexpr bool is_boxed =
    size_of<T> > largest_inline_item || !std::is_nothrow_move_constructible_v<T> || MovesByCopying<T>;

/// Tags a constructor that takes its value from a call, with no move in between.
struct FromCall {};

/// A user's value, made cheap and safe to move: its moves never throw, and it is assignable even if `T` is
/// not.
template <class T, bool Boxed = is_boxed<T>>
class Held {
public:
    explicit Held(T&& value) noexcept : value_(std::move(value)) {}
    explicit Held(const T& value) : value_(value) {}
    template <class Make>
    Held(FromCall /*tag*/, Make make) : value_(make()) {}

    Held(Held&&) noexcept = default;
    Held(const Held&) = default;
    Held& operator=(const Held&) = delete;
    ~Held() = default;

    Held& operator=(Held&& other) noexcept {
        if (this != &other) {
            std::destroy_at(std::addressof(value_));
            std::construct_at(std::addressof(value_), std::move(other.value_));
        }
        return *this;
    }

    [[nodiscard]] T& get() noexcept { return value_; }
    [[nodiscard]] const T& get() const noexcept { return value_; }

private:
    T value_;
};

template <class T>
class Held<T, true> {
public:
    explicit Held(T&& value) : box_(new T(std::move(value))) {}
    explicit Held(const T& value) : box_(new T(value)) {}
    template <class Make>
    Held(FromCall /*tag*/, Make make) : box_(new T(make())) {}

    Held(Held&&) noexcept = default;
    Held(const Held& other)
        requires std::is_copy_constructible_v<T>
        : Held(other.get()) {}
    Held& operator=(Held&&) noexcept = default;
    Held& operator=(const Held&) = delete;
    ~Held() = default;

    [[nodiscard]] T& get() noexcept { return *box_; }
    [[nodiscard]] const T& get() const noexcept { return *box_; }

private:
    std::unique_ptr<T> box_;
};

/// What a function that returns `void` yields.
template <>
class Held<void, false> {
public:
    Held() = default;
    template <class Make>
    Held(FromCall /*tag*/, Make make) {
        make();
    }

    static void get() noexcept {}
};

template <>
inline constexpr bool is_boxed<void> = false;

} // namespace queuemgr::detail
