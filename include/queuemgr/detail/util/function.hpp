#pragma once

#include <concepts>
#include <memory>
#include <utility>

namespace queuemgr::detail {

template <class Signature>
class FunctionRef;

/// Borrows a callable for the length of a call.
template <class Return, class... Args>
class FunctionRef<Return(Args...)> {
public:
    template <class Callable>
        requires(!std::same_as<Callable, FunctionRef>)
    FunctionRef(const Callable& callable) noexcept
        : target_(std::addressof(callable)), call_([](const void* target, Args... args) -> Return {
              return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
          }) {}

    Return operator()(Args... args) const { return call_(target_, std::forward<Args>(args)...); }

private:
    const void* target_;
    Return (*call_)(const void*, Args...);
};

template <class Signature>
class UniqueFunction;

/// Owns a callable that need not be copyable.
template <class Return, class... Args>
class UniqueFunction<Return(Args...)> {
public:
    UniqueFunction() noexcept = default;

    template <class Callable>
        requires(!std::same_as<Callable, UniqueFunction>)
    explicit UniqueFunction(Callable callable) : target_(new Model<Callable>(std::move(callable))) {}

    explicit operator bool() const noexcept { return target_ != nullptr; }

    Return operator()(Args... args) const { return target_->call(std::forward<Args>(args)...); }

private:
    struct Target {
        virtual ~Target() = default;
        virtual Return call(Args... args) = 0;
    };

    template <class Callable>
    struct Model final : Target {
        explicit Model(Callable&& from) : callable(std::move(from)) {}
        Return call(Args... args) override { return callable(std::forward<Args>(args)...); }
        Callable callable;
    };

    std::unique_ptr<Target> target_;
};

/// A lambda on the path of an item. Clang's `flatten` reaches only one call deep, so it would be left a call.
template <class Action>
struct Inlined {
    Action action;

    [[gnu::always_inline, gnu::flatten]] decltype(auto) operator()() { return action(); }
};

template <class Action>
Inlined(Action) -> Inlined<Action>;

/// Calls `action` where the compiler cannot see it. The library marks its set-up and shutdown `cold`, to have
/// them compiled for size; and a user's function that is seen to call such code always would be compiled for
/// size too.
inline void call_unseen(FunctionRef<void()> action) {
    void (*const volatile call)(FunctionRef<void()>) = [](FunctionRef<void()> unseen) { unseen(); };
    call(action);
}

/// Runs an action when its scope ends.
template <class Action>
class AtExit {
public:
    explicit AtExit(Action action) noexcept : action_(std::move(action)) {}
    AtExit(const AtExit&) = delete;
    AtExit& operator=(const AtExit&) = delete;
    ~AtExit() { action_(); }

private:
    Action action_;
};

} // namespace queuemgr::detail
