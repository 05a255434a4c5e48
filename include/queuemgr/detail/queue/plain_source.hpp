#pragma once

#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/shutdown.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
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

/// Turns curl's kind of source, which has no lock and cannot tell its size, into the scheduler's kind.
///
/// Each `signal` adds credits, which stand in for the backlog. A worker needs one to begin taking, and then
/// goes on until the source is empty, which voids the rest.
template <class Plain>
class PlainSource final : public OwnedSource {
public:
    struct Setup : SourceSetup {
        Setup(const Options& options, Plain&& source)
            : SourceSetup{{options.name, options.on_report}}, plain(std::forward<Plain>(source)) {}

        Plain plain; ///< The user's source, or a reference to it.
    };

    explicit PlainSource(Placement&& placement)
        : OwnedSource(std::move(placement)), plain_(static_cast<Setup&>(*source_setup()).plain) {}
    ~PlainSource() override { failures_.report_uncollected(reporter()); }

    void signal(std::size_t items) noexcept {
        scheduler().before_send();
        lock_.lock_with_backoff();
        const auto credits = static_cast<std::size_t>(credits_.get());
        items = stopped_ ? 0 : std::min(items, std::numeric_limits<std::size_t>::max() - credits);
        credits_.set(credits + items);
        // Once the lock is free, the item may run, and destroy the pool.
        const std::shared_ptr<void> alive = threshold_.reached_by(items) && take_token() ? pin() : nullptr;
        unlock();
        if (alive) {
            scheduler().notify(*this);
        }
    }

    template <class Change>
    decltype(auto) update(Change& change) {
        const auto guard = lock_guard_with_backoff(lock_);
        return change(plain_);
    }

    bool wait_until_finished(TimePoint deadline) {
        refuse_inside("wait");
        const bool in_time = wait_until(deadline, [this] { return finished(); });
        reporter().flush();
        if (in_time) {
            failures_.rethrow_if_any();
        }
        return in_time;
    }

    /// A starting worker takes, as in curl.
    void resize(const Limits& changes) {
        const std::size_t before = stats().threads;
        call_unseen([&] { scheduler().resize(*this, changes); });
        if (changes.min_threads > before) {
            signal(changes.min_threads - before);
        }
    }

    [[nodiscard]] Stats stats() noexcept {
        Stats figures = scheduler().stats(*this);
        figures.pending = static_cast<std::size_t>(credits_.get());
        figures.failed = total(&WorkerSlot::threw);
        return figures;
    }

    void shutdown(Shutdown mode) {
        if (mode != Shutdown::detach) {
            refuse_inside("shutdown");
        }
        const std::shared_ptr<void> alive = pin(); // An item may destroy the owner.
        if (mode != Shutdown::drain) {
            stop_accepting();
        }
        end(mode);
    }

    /// For the child of a fork. The source is the user's, and stays as it was.
    [[nodiscard]] std::shared_ptr<PlainSource> renewed() {
        auto state = std::make_shared<PlainSource>(scheduler().renewed(*this));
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

    void serve(WorkerSlot& slot) noexcept override {
        for (bool stays = scheduler().first_run(slot); stays;) {
            bool more = begin_taking();
            if (more) {
                std::uint64_t count = 0;
                do {
                    more = run_next(slot, count == 0);
                } while (more && ((++count % Scheduler::run_length != 0 && !slot.interrupted.get()) ||
                                  scheduler().may_continue(*this, slot)));
                end_taking(more);
            }
            stays = scheduler().next_run(*this, slot, !more);
        }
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

    /// A worker that stops before the source is empty puts its credit back. It comes for that itself, or else
    /// tells the scheduler.
    void end_taking(bool more) noexcept {
        if (!abandoned()) {
            const std::lock_guard guard(lock_);
            credits_.set(more && !stopped_ ? std::max<std::uint64_t>(credits_.get(), 1) : credits_.get());
            takers_.set(takers_.get() - 1);
        }
    }

    /// `paid` tells that the worker has already spent a credit on this item.
    [[nodiscard]] bool run_next(WorkerSlot& worker, bool paid) noexcept {
        {
            std::optional<Taken> taken;
            if (!take(taken, paid)) {
                return false;
            }
            auto& item = *taken->item;
            worker.running.set(1);
            scheduler().begin_item(*this, worker);
            const std::exception_ptr error = attempt([&] { plain_.process(item); });
            const auto guard = lock_guard_with_backoff(lock_);
            (error ? worker.threw : worker.done).add();
            note(error);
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
            if (const std::exception_ptr error = attempt([&] { taken.emplace(plain_); })) [[unlikely]] {
                note(error);
                return false;
            }
        }
        if (!taken || !taken->item.has_value()) {
            credits_.set(0);
            return false;
        }
        // The last few credits are kept for the workers that have yet to wake.
        if (const std::uint64_t credits = credits_.get(); !paid && credits >= max_threads()) {
            credits_.set(credits - 1);
        }
        return true;
    }

    template <class Item>
    void give_back(Item& item) {
        if constexpr (!std::is_nothrow_move_constructible_v<Item> && requires(Mover<Item> mover) {
                          &std::remove_reference_t<Plain>::give_back; // Neither a template nor overloaded.
                          plain_.give_back(mover);
                      }) {
            // If the move into the parameter throws, the source has not seen the item, so it is offered
            // again.
            bool moved = false;
            std::exception_ptr from_source;
            const std::exception_ptr from_move =
                reporter().retry_a_few_times(under_lock("an item could not go back to its source"), [&] {
                    from_source = attempt([&] { plain_.give_back(Mover<Item>{item, moved}); });
                    if (from_source && !moved) {
                        std::rethrow_exception(from_source);
                    }
                });
            note(from_move ? from_move : from_source);

        } else if constexpr (requires { plain_.give_back(std::move(item)); }) {
            plain_.give_back(std::move(item));
        } else {
            plain_.give_back(item);
        }
    }

    void note(const std::exception_ptr& error) noexcept {
        if (error) [[unlikely]] {
            failures_.keep_or_report(error, reporter(), under_lock("an item failed"));
        }
    }

    void stop_accepting() noexcept override {
        {
            const std::lock_guard guard(lock_);
            stopped_ = true;
            credits_.set(0);
        }
        notify_all();
    }

    void on_detach() noexcept override {
        if constexpr (requires { plain_.detached(); }) {
            const std::lock_guard guard(lock_);
            if (!std::exchange(told_detached_, true)) {
                note(attempt([this] { plain_.detached(); }));
            }
        }
    }

    std::unique_ptr<WorkerSlot> new_slot() override { return std::make_unique<WorkerSlot>(); }
    void lock() noexcept override { lock_.lock(); }
    void unlock() noexcept override { lock_.unlock(); }
    std::size_t pending() noexcept override { return static_cast<std::size_t>(credits_.get()); }
    WakeThreshold& threshold() noexcept override { return threshold_; }
    std::size_t pending_guess() noexcept override { return pending(); }

    bool finished() noexcept override {
        const std::lock_guard guard(lock_);
        return credits_.get() == 0 && takers_.get() == 0;
    }

    Plain& plain_;
    FirstFailure failures_;

    // `lock_` guards the user's source, and writes to these.
    alignas(cache_line) BackoffLock lock_;
    WakeThreshold threshold_;
    bool stopped_ = false;
    bool told_detached_ = false;
    Counter credits_;
    Counter takers_; ///< Workers between `begin_taking` and `end_taking`.
};

} // namespace queuemgr::detail
