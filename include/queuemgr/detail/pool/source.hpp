#pragma once

#include <queuemgr/detail/function.hpp>
#include <queuemgr/detail/pool/bell.hpp>
#include <queuemgr/detail/pool/worker.hpp>
#include <queuemgr/detail/sync/time.hpp>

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

    /// A worker's life: takes and processes items, and calls `rest` whenever there are none or the engine is
    /// `interrupted`, until that returns false.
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

    /// Called on the timekeeper, unlocked, at the time given to `Engine::call_source_by`.
    virtual void on_timer() noexcept {}

    /// How often to call `on_tick` while any worker is busy, or zero.
    [[nodiscard]] virtual Nanoseconds tick_period() noexcept { return {}; }

    /// Called on the timekeeper, unlocked.
    virtual void on_tick() noexcept {}
};

} // namespace queuemgr::detail
