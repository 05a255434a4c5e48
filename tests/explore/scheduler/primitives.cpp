#include "primitives.hpp"

#include "../explore.hpp"

namespace explore {

using sanitizer::Unobserved;

void Mutex::lock(Where where) {
    take_when({.name = "lock", .where = where, .object = this}, [this] { return !locked_; });
    own();
}

bool Mutex::try_lock(Where where) {
    take({.name = "try_lock", .where = where, .object = this});
    const Unobserved unobserved;
    if (locked_) {
        return false;
    }
    own();
    return true;
}

void Mutex::own() {
    const Unobserved unobserved;
    locked_ = true;
    owner_ = this_thread();
    sanitizer::acquire(this);
}

void Mutex::unlock(Where where) {
    take({.name = "unlock", .where = where, .object = this});
    const Unobserved unobserved;
    require(locked_ && owner_ == this_thread(), "a mutex is unlocked by its owner", where);
    locked_ = false;
    sanitizer::release(this);
}

void ConditionVariable::notify_one(Where where) noexcept {
    take({.name = "notify_one", .where = where, .object = this});
    const Unobserved unobserved;
    std::size_t count = 0;
    for (const Waiter* waiter = waiters_; waiter != nullptr; waiter = waiter->next) {
        ++count;
    }
    std::size_t skip = choose(count);
    for (Waiter* waiter = waiters_; waiter != nullptr; waiter = waiter->next) {
        if (skip-- == 0) {
            wake(*waiter);
            return;
        }
    }
}

void ConditionVariable::notify_all(Where where) noexcept {
    take({.name = "notify_all", .where = where, .object = this});
    const Unobserved unobserved;
    while (waiters_ != nullptr) {
        wake(*waiters_);
    }
}

void ConditionVariable::enlist(Waiter& waiter, Where where) {
    take({.name = "begin wait", .where = where, .object = this});
    const Unobserved unobserved;
    waiter.next = std::exchange(waiters_, &waiter);
}

void ConditionVariable::block(Waiter& waiter, Time deadline, Where where) {
    const Unobserved unobserved;
    // The step names no object: once it has notified its waiters, a condition variable may be destroyed.
    take_when({.name = "wait", .where = where, .kind = Step::Kind::wait, .deadline = deadline},
              [&waiter] { return waiter.notified; });
    if (!waiter.notified) {
        require(alive(), "a condition variable outlives its waiters", where);
        wake(waiter);
    }
}

void ConditionVariable::wake(Waiter& waiter) noexcept {
    Waiter** link = &waiters_;
    while (*link != &waiter) {
        link = &(*link)->next;
    }
    *link = waiter.next;
    waiter.notified = true;
}

void Thread::join(Where where) {
    require(joinable(), "only a joinable thread is joined", where);
    require(id_ != this_thread(), "no thread joins itself", where);
    join_thread(std::exchange(id_, no_thread), where);
}

void Thread::detach() {
    require(joinable(), "only a joinable thread is detached");
    detach_thread(std::exchange(id_, no_thread));
}

} // namespace explore
