#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/pool/failure_log.hpp>
#include <queuemgr/detail/pool/source.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// Turns curl's kind of source, which has no lock and cannot tell its size, into the engine's kind.
///
/// Each `signal` adds credits, which stand in for the backlog. A worker needs one to begin taking, and then
/// goes on until the source is empty, which voids the rest.
template <class Plain>
class PlainSource final : public Source {
public:
    /// The user's source, or a reference to it.
    struct Holder {
        Plain plain;
    };

    PlainSource(std::shared_ptr<Holder> holder, std::shared_ptr<PoolSetup> pool, const ThreadLimits& limits)
        : holder_(std::move(holder)),
          engine_(*this, std::move(pool), limits),
          failures_(engine_.reporter()) {}

    [[nodiscard]] Engine& engine() noexcept { return engine_; }

    void signal(std::size_t items) noexcept {
        engine_.before_send();
        lock_.lock_with_backoff();
        const auto credits = static_cast<std::size_t>(credits_.get());
        items = stopped_ ? 0 : std::min(items, std::numeric_limits<std::size_t>::max() - credits);
        credits_.set(credits + items);
        // Once the lock is free, the item may run, and destroy the pool.
        const std::shared_ptr<void> alive = bell_.rings_for(items) ? engine_.pin() : nullptr;
        unlock();
        if (alive) {
            engine_.wake();
        }
    }

    template <class Change>
    decltype(auto) update(Change& change) {
        const auto guard = lock_guard_with_backoff(lock_);
        return change(holder_->plain);
    }

    bool wait(TimePoint deadline) {
        engine_.refuse_inside("wait");
        if (!engine_.block(engine_.waiters, deadline, [this] { return finished(); })) {
            return false;
        }
        failures_.rethrow_first();
        return true;
    }

    /// A starting worker takes, as in curl.
    void resize(const Limits& changes) {
        const std::size_t before = engine_.stats().threads;
        engine_.resize(changes);
        if (changes.min_threads > before) {
            signal(changes.min_threads - before);
        }
    }

    [[nodiscard]] Stats stats() noexcept {
        engine_.retry_starts();
        Stats figures = engine_.stats();
        figures.pending = static_cast<std::size_t>(credits_.get());
        figures.failed = engine_.roster().total(&Worker::threw);
        return figures;
    }

    void shutdown(Shutdown mode) {
        if (mode != Shutdown::detach) {
            engine_.refuse_inside("shutdown");
        }
        end(mode);
    }

    /// The facade's destructor. On a worker, the drain goes on detached.
    void finish() noexcept {
        if (!engine_.inside()) {
            end(Shutdown::drain);
            return;
        }
        lose_owner();
        engine_.detach();
        engine_.wind_down();
    }

    /// For the child of a fork. The source is the user's, and stays as it was.
    [[nodiscard]] std::shared_ptr<PlainSource> renewed() {
        auto state = std::make_shared<PlainSource>(holder_, engine_.setup(), engine_.last_limits());
        state->stopped_ = stopped_;
        return state;
    }

private:
    /// What `take` returns, made in place: a move that threw would lose the item.
    struct Taken {
        explicit Taken(Plain& plain) : item(plain.take()) {}

        decltype(std::declval<Plain&>().take()) item;
    };

    /// Moves an item straight into a parameter, and tells whether that has succeeded.
    template <class Item>
    struct Mover {
        Item& item;
        bool& moved;

        operator Item() const {
            const int exceptions = std::uncaught_exceptions();
            const AtExit note([&] { moved = std::uncaught_exceptions() == exceptions; });
            return std::move(item);
        }
    };

    void serve(Worker& worker, FunctionRef<bool()> rest) noexcept override {
        do {
            if (begin_taking()) {
                bool more = true;
                for (bool paid = true; more && engine_.carry_on(worker); paid = false) {
                    more = run_next(worker, paid);
                }
                end_taking(more);
            }
        } while (rest());
    }

    [[nodiscard]] bool begin_taking() noexcept {
        const std::lock_guard guard(lock_);
        if (credits_.get() == 0) {
            return false;
        }
        credits_.set(credits_.get() - 1);
        takers_.add();
        return true;
    }

    /// A worker that stops before the source is empty passes its credit on.
    void end_taking(bool more) noexcept {
        if (more) {
            signal(1);
        }
        const std::lock_guard guard(lock_);
        takers_.set(takers_.get() - 1);
    }

    /// `paid` tells that the worker has already spent a credit on this item.
    [[nodiscard]] bool run_next(Worker& worker, bool paid) noexcept {
        {
            std::optional<Taken> taken;
            if (!take(taken, paid)) {
                return false;
            }
            auto& item = *taken->item;
            worker.running.set(1);
            engine_.begin_item(worker);
            std::exception_ptr error = attempt([&] { holder_->plain.process(item); });
            const auto guard = lock_guard_with_backoff(lock_);
            (error ? worker.threw : worker.done).add();
            note(std::move(error));
            note(attempt([&] { give_back(item); }));
        }
        worker.running.set(0);
        worker.finished.add();
        return true;
    }

    /// Returns whether there was an item.
    [[nodiscard]] bool take(std::optional<Taken>& taken, bool paid) noexcept {
        const auto guard = lock_guard_with_backoff(lock_);
        if (!stopped_) {
            if (std::exception_ptr error = attempt([&] { taken.emplace(holder_->plain); })) [[unlikely]] {
                note(std::move(error));
                return false;
            }
        }
        if (!taken || !taken->item.has_value()) {
            credits_.set(0);
            return false;
        }
        // The last few credits are kept for the workers that have yet to wake.
        if (const std::uint64_t credits = credits_.get(); !paid && credits >= engine_.max_threads()) {
            credits_.set(credits - 1);
        }
        return true;
    }

    template <class Item>
    void give_back(Item& item) {
        if constexpr (!std::is_nothrow_move_constructible_v<Item> && requires(Mover<Item> mover) {
                          &std::remove_reference_t<Plain>::give_back; // Neither a template nor overloaded.
                          holder_->plain.give_back(mover);
                      }) {
            // If the move into the parameter throws, the source has not seen the item, so it is offered
            // again.
            bool moved = false;
            std::exception_ptr from_source;
            const std::exception_ptr from_move =
                engine_.reporter().retry_a_few_times("an item could not go back to its source", [&] {
                    from_source = attempt([&] { holder_->plain.give_back(Mover<Item>{item, moved}); });
                    if (from_source && !moved) {
                        std::rethrow_exception(from_source);
                    }
                });
            note(from_move ? from_move : from_source);

        } else if constexpr (requires { holder_->plain.give_back(std::move(item)); }) {
            holder_->plain.give_back(std::move(item));
        } else {
            holder_->plain.give_back(item);
        }
    }

    void note(std::exception_ptr error) noexcept {
        if (error) [[unlikely]] {
            failures_.add(std::move(error));
        }
    }

    void stop() noexcept {
        const std::lock_guard guard(lock_);
        stopped_ = true;
        credits_.set(0);
    }

    void lose_owner() noexcept {
        const std::lock_guard guard(lock_);
        if (!detached_.exchange(true)) {
            if constexpr (requires { holder_->plain.detached(); }) {
                note(attempt([this] { holder_->plain.detached(); }));
            }
        }
    }

    void end(Shutdown mode) noexcept {
        if (mode == Shutdown::drain && !detached_.load()) {
            engine_.finish_work();
        }
        if (mode != Shutdown::drain || !detached_.load()) {
            stop();
        }
        if (mode == Shutdown::detach) {
            lose_owner();
            engine_.detach();
        }
        engine_.wind_down();
        engine_.notify_all();
        if (!detached_.load()) {
            engine_.join();
        }
    }

    void lock() noexcept override { lock_.lock(); }
    void unlock() noexcept override { lock_.unlock(); }
    std::size_t pending() noexcept override { return static_cast<std::size_t>(credits_.get()); }
    Bell& bell() noexcept override { return bell_; }
    std::size_t pending_guess() noexcept override { return pending(); }

    bool finished() noexcept override {
        const std::lock_guard guard(lock_);
        return credits_.get() == 0 && takers_.get() == 0;
    }

    std::shared_ptr<Holder> holder_;
    sync::Atomic<bool> detached_{false};
    Engine engine_;
    FailureLog failures_;

    // `lock_` guards the user's source, and writes to these.
    alignas(cache_line) BackoffLock lock_;
    Bell bell_;
    bool stopped_ = false;
    Counter credits_;
    Counter takers_; ///< Workers between `begin_taking` and `end_taking`.
};

} // namespace queuemgr::detail
