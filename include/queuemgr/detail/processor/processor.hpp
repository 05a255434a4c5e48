#pragma once

#include <queuemgr/detail/processor/batch_loop.hpp>
#include <queuemgr/detail/processor/item_loop.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/source.hpp>

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>

namespace queuemgr::detail {

/// A layer's Exec policy may keep more in each worker's slot, and its items may `help_with` others.
template <class Exec>
concept HasOwnSlot = std::derived_from<typename Exec::Slot, QueueSlot>;

/// Takes from a queue's channel, calls its Exec policy, and settles the outcome. It is the only part that
/// depends on the user's function.
template <class Traits, class Exec>
class Processor final : public AnyProcessor<Traits> {
public:
    using Entry = typename Traits::Entry;

    /// `make()` gives the policy, which so need not be movable.
    template <class Make>
    explicit Processor(Make make) : exec_(make()) {}

    [[nodiscard]] Exec& exec() noexcept { return exec_; }

    /// Runs an entry, which the worker in `slot` has taken itself, from inside another.
    [[gnu::always_inline]] static void help_with(QueueSlot& slot, std::optional<Entry>& entry) noexcept {
        Loop& loop = *static_cast<Loop*>(slot.loop);
        loop.run(entry);
        loop.release_last();
    }

private:
    using Loop = std::conditional_t<Traits::batched, BatchLoop<Traits, Exec>, ItemLoop<Traits, Exec>>;

    void serve(QueueState<Traits>& queue, QueueSlot& slot, std::optional<Entry>* only) noexcept override {
        Scheduler& scheduler = queue.scheduler();
        Loop loop(queue, exec_, slot);
        if constexpr (HasOwnSlot<Exec>) {
            slot.loop = &loop;
        }
        queue.setup().observers.tell(queue.reporter(), hook::WorkerStarted{slot.index});
        if (only != nullptr) [[unlikely]] {
            loop.run(*only);
            loop.release_last();
            queue.output().after_run(slot);
            queue.tell_ran_dry();
        }
        for (bool stays = only == nullptr && scheduler.first_run(slot); stays;) {
            bool dry = queue.output().throttled();
            for (unsigned left = Scheduler::run_length; !dry;) {
                dry = !loop.run_next();
                if (--left == 0 || slot.interrupted.get()) [[unlikely]] {
                    if (!scheduler.may_continue(queue, slot)) {
                        break;
                    }
                    left = Scheduler::run_length;
                }
            }
            loop.release_last();
            queue.output().after_run(slot);
            queue.tell_ran_dry();
            stays = scheduler.next_run(queue, slot, dry);
        }
        if constexpr (Traits::Observers::hears_worker_stop) {
            scheduler.before_callback(queue, slot);
            queue.setup().observers.tell(queue.reporter(), hook::WorkerStopped{slot.index});
        }
    }

    std::unique_ptr<WorkerSlot> new_slot() override {
        if constexpr (HasOwnSlot<Exec>) {
            return std::make_unique<typename Exec::Slot>();
        } else {
            return std::make_unique<QueueSlot>();
        }
    }

    bool reclaim([[maybe_unused]] typename Traits::Result& failure) noexcept override {
        if constexpr (Traits::one_way && requires { exec_.reclaim(failure); }) {
            return exec_.reclaim(failure);
        } else {
            return false;
        }
    }

    void trim([[maybe_unused]] hook::Trim why) noexcept override {
        if constexpr (requires { why(exec_); }) {
            why(exec_);
        }
    }

    Exec exec_;
};

} // namespace queuemgr::detail
