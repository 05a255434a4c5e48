#pragma once

#include <queuemgr/detail/processor/queue_base.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/stage.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Ends a pipeline early, for `cancel` or at a failure. It synchronises itself; call it unlocked.
///
/// Under `stop_on_failure`, each stage of an ordered pipeline passes its outcomes on in order. So when one
/// passes a failure on, the later stages hold only earlier items, and go on. It and those before it hold only
/// later items, and are cancelled.
class Stopper {
public:
    static constexpr std::size_t all_stages = std::numeric_limits<std::size_t>::max();

    /// From front to back, before any item is sent.
    void add(QueueBase& stage) {
        stages_.emplace_back(std::static_pointer_cast<QueueBase>(stage.shared_from_this()));
    }

    void set_reader(Source& reader) noexcept { reader_ = reader.weak_from_this(); }

    /// Lets it see that the pipeline is closed, though the first stage is full.
    void wake_reader() noexcept {
        if (const std::shared_ptr<Source> reader = reader_.lock()) {
            reader->scheduler().release_for_good(*reader);
        }
    }

    void close() noexcept {
        for_first(all_stages, [](QueueBase& stage) { stage.close(); });
    }

    /// Cancels the first `count` stages.
    void cancel(std::size_t count) noexcept {
        // In two steps, so that no stage takes what a stopped item has left half done.
        for_first(count, [](QueueBase& stage) { stage.cancel_waiting(); });
        for_first(count, [](QueueBase& stage) { stage.request_stop(); });
    }

    /// Whether all that this stage passes on from now comes after the failure.
    [[nodiscard]] bool is_past_failure(std::size_t stage) const noexcept {
        return stage < stopped_stages_.get();
    }

    /// The first `count` stages are past a failure that has yet to be recorded, for more stages.
    void cut_off(std::size_t count) noexcept {
        const SpinGuard guard(lock_);
        stopped_stages_.set(std::max<std::uint64_t>(stopped_stages_.get(), count));
    }

    /// Records a failure that stops the first `count` stages, unless they have stopped already. Returns
    /// whether it has. `stage` is null if somebody else is given the failure too.
    [[nodiscard]] bool record(const std::exception_ptr& error, std::size_t count,
                              const char* stage) noexcept {
        std::exception_ptr later = error; // Destroyed unlocked.
        const SpinGuard guard(lock_);
        if (count <= stopped_stages_.get()) {
            return false;
        }
        stopped_stages_.set(count);
        std::swap(failure_, later);
        uncollected_at_ = stage;
        return true;
    }

    /// Notes that one is on its way to `record`. Returns whether that is news.
    [[nodiscard]] bool expect_failure() noexcept { return !expects_failure_.exchange(true); }
    [[nodiscard]] bool has_or_expects_failure() const noexcept {
        return is_past_failure(0) || expects_failure_.load();
    }

    void rethrow_failure() {
        if (is_past_failure(0)) {
            std::exception_ptr error;
            {
                const SpinGuard guard(lock_);
                uncollected_at_ = nullptr;
                error = failure_;
            }
            error ? std::rethrow_exception(error) : void();
        }
    }

    /// For the pipeline's end.
    void report_uncollected(const Reporter& reporter) noexcept {
        if (uncollected_at_ != nullptr) {
            reporter.report_uncollected(1, failure_, uncollected_at_);
        }
    }

private:
    /// From back to front: once an item is cancelled, no later one must get past it into a sink.
    void for_first(std::size_t count, FunctionRef<void(QueueBase&)> action) noexcept {
        for (std::size_t index = std::min(count, stages_.size()); index-- > 0;) {
            if (const std::shared_ptr<QueueBase> stage = stages_[index].lock()) {
                action(*stage);
            }
        }
    }

    std::vector<std::weak_ptr<QueueBase>> stages_; ///< After a detach, the first ones may be gone.
    std::weak_ptr<Source> reader_;
    sync::Atomic<bool> expects_failure_{false};
    SpinLock lock_;          ///< Guards the rest.
    Counter stopped_stages_; ///< By a failure. It may be read unlocked.
    std::exception_ptr failure_;
    const char* uncollected_at_ = nullptr; ///< The name of the failure's stage, until somebody has seen it.
};

} // namespace queuemgr::detail
