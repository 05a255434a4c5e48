#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <memory>
#include <vector>

namespace queuemgr::detail {

/// While someone waits for a pipeline, flushes the batches of each stage once the stages before it are empty.
/// Until then more items are on their way, and a batch may as well wait for them.
class Flusher {
public:
    struct Stage {
        virtual ~Stage() = default;
        [[nodiscard]] virtual bool empty() const noexcept = 0;
        [[nodiscard]] virtual bool has_batches() const noexcept = 0;
        virtual void flush_once() noexcept = 0;
    };

    /// From front to back, before any item is sent.
    void add(const std::shared_ptr<Stage>& stage) {
        stages_.push_back(stage);
        has_batches_ = has_batches_ || stage->has_batches();
    }

    void count_waiters(int change) noexcept {
        if (has_batches_ && change != 0 && waiters_.fetch_add(change) + change > 0) {
            flush_first();
        }
    }

    /// Call it, unlocked, whenever a stage may have become empty.
    void look() noexcept {
        // Of two threads that each change something and then come here, the second must see both changes.
        if (has_batches_ && waiters_.fetch_add(0) > 0) {
            flush_first();
        }
    }

private:
    void flush_first() noexcept {
        for (const std::weak_ptr<Stage>& each : stages_) {
            if (const std::shared_ptr<Stage> stage = each.lock(); stage && !stage->empty()) {
                stage->flush_once();
                return;
            }
        }
    }

    std::vector<std::weak_ptr<Stage>> stages_; ///< After a detach, the first ones may be gone.
    bool has_batches_ = false;
    sync::Atomic<int> waiters_{0};
};

} // namespace queuemgr::detail
