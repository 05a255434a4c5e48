#pragma once

#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Holds back whoever feeds a full stage, so that no thread has to wait there. It synchronises itself; call
/// it unlocked.
///
/// The feeder engages it and then looks for room. Whoever makes room then looks at the throttle. So one of
/// them releases it.
class Throttle {
public:
    /// `hold` is called with 1 as it is engaged, and with -1 as it is released; perhaps in the other order.
    /// Add all before any item is sent.
    void add(std::function<void(int)> hold) { holds_.push_back(std::move(hold)); }

    /// After a detach, a feeder may be gone before the stage.
    void add_feeder(Source& feeder) {
        add([weak = feeder.weak_from_this()](int change) {
            if (const std::shared_ptr<Source> source = weak.lock()) {
                source->scheduler().hold_back(*source, change);
            }
        });
    }

    [[nodiscard]] bool engaged() const noexcept { return engaged_.load(); }

    [[gnu::noinline]] void engage_unless(FunctionRef<bool()> has_room) noexcept {
        set(true);
        release_if(has_room);
    }

    template <class Test>
    [[gnu::always_inline]] void release_if(Test has_room) noexcept {
        if (engaged() && has_room()) [[unlikely]] {
            set(false);
        }
    }

private:
    [[gnu::noinline]] void set(bool engaged) noexcept {
        if (engaged_.exchange(engaged) != engaged) {
            for (const auto& hold : holds_) {
                hold(engaged ? 1 : -1);
            }
        }
    }

    sync::Atomic<bool> engaged_{false};
    std::vector<std::function<void(int)>> holds_;
};

} // namespace queuemgr::detail
