#pragma once

// How sources end: one, or the stages of a pipeline from front to back.

#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/options.hpp>

#include <span>

namespace queuemgr::detail {

using Sources = std::span<Source* const>;

/// Finishes all work, and then ends the threads. `all_finished` is for stages, of which a later one may send
/// to the first.
[[gnu::cold, gnu::noinline]] inline void drain(Sources sources, FunctionRef<bool()> all_finished) noexcept {
    if (sources.front()->detached()) {
        return;
    }
    // 1. Refuse outside sends, and let the workers finish, with what they send meanwhile.
    for (Source* const source : sources) {
        source->begin_draining();
    }
    while (!all_finished()) {
        for (Source* const source : sources) {
            source->scheduler().finish_work(*source);
        }
    }
    for (Source* const source : sources) {
        // 2. Refuse all sends. One may have come from a thread with no item, such as a retiring worker.
        source->stop_accepting();
        source->scheduler().finish_work(*source);
        // 3. End the threads.
        source->scheduler().close(*source);
        source->reporter().flush();
    }
}

/// Leaves the work that is left to the threads.
[[gnu::cold, gnu::noinline]] inline void detach(Sources sources) noexcept {
    for (Source* const source : sources) {
        source->scheduler().detach(*source);
        source->on_detach();
    }
}

/// The owner's destructor. From `inside`, the drain goes on detached.
[[gnu::cold, gnu::noinline]] inline void end_with_owner(Sources sources, bool inside,
                                                        FunctionRef<bool()> all_finished) noexcept {
    if (inside) {
        for (Source* const source : sources) {
            source->begin_draining();
        }
        detach(sources);
    } else {
        drain(sources, all_finished);
    }
    for (Source* const source : sources) {
        source->on_owner_gone();
        source->reporter().report_withheld();
        source->source_setup()->shared.reset();
    }
}

/// A source that an `Owner` holds alone.
class OwnedSource : public Source {
public:
    using Source::Source;

    void start() { scheduler().start(*this); }
    void abandon() noexcept { scheduler().abandon(*this); }

    void finish() noexcept {
        Source* const self = this;
        end_with_owner({&self, 1}, inside(), [this] { return finished(); });
    }

protected:
    /// What is left of `shutdown` once the waiting items are dealt with.
    void end(Shutdown mode) noexcept {
        Source* const self = this;
        call_unseen([&] {
            mode == Shutdown::detach ? detach({&self, 1}) : drain({&self, 1}, [this] { return finished(); });
        });
    }
};

} // namespace queuemgr::detail
