#pragma once

#include <queuemgr/detail/pool/bell.hpp>
#include <queuemgr/detail/pool/worker.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <cstddef>
#include <memory>

namespace queuemgr::detail {

/// What the engine serves. A source owns its engine, and each of the engine's threads owns the source.
///
/// The source has a lock of its own, which may be taken under the pool's lock but not the other way round.
class Source : public std::enable_shared_from_this<Source> {
public:
    Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    virtual ~Source() = default;

    /// A worker's life: takes and processes items, and calls `rest` whenever there are none or it may not
    /// `carry_on`, until that returns false.
    virtual void serve(Worker& worker, FunctionRef<bool()> rest) noexcept = 0;

    virtual void lock() noexcept = 0;
    virtual void unlock() noexcept = 0;

    /// Items that a worker could take now. Needs the source's lock.
    [[nodiscard]] virtual std::size_t pending() noexcept = 0;

    /// Needs the source's lock.
    [[nodiscard]] virtual Bell& bell() noexcept = 0;

    /// Whether it is certain that one item at most waits or runs. Needs the source's lock.
    [[nodiscard]] virtual bool has_lone_item() noexcept { return false; }

    /// A guess at `pending()` that takes no lock.
    [[nodiscard]] virtual std::size_t pending_guess() noexcept = 0;

    /// Whether nothing waits or runs. If so, all that items did is visible to the caller.
    [[nodiscard]] virtual bool finished() noexcept = 0;

    /// Called on the timekeeper, unlocked, at the time given to `Engine::call_source_by`. It runs none of the
    /// user's
    /// callbacks, but if `may_call_back` it may return true to have `run_callbacks` called.
    [[nodiscard]] virtual bool on_timer(bool /*may_call_back*/) noexcept { return false; }

    /// Called unlocked, on a thread that the timer can do without.
    virtual void run_callbacks() noexcept {}

    /// How often to call `on_tick` while any worker is busy, or zero.
    [[nodiscard]] virtual Nanoseconds tick_period() noexcept { return {}; }

    /// Called as `run_callbacks` is.
    virtual void on_tick() noexcept {}

    /// The pool has been idle for its timeout, so memory that is kept for speed should go. Called unlocked.
    virtual void trim() noexcept {}

    /// From now on, and while `Engine::screens_senders`, each send must call `Engine::before_send`. Needs the
    /// source's lock.
    virtual void screen_senders() noexcept {}
};

} // namespace queuemgr::detail
