#pragma once

#include <queuemgr/detail/processor/batch_loop.hpp>
#include <queuemgr/detail/processor/item_loop.hpp>
#include <queuemgr/detail/processor/observers.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/processor/queue_setup.hpp>
#include <queuemgr/detail/processor/queue_state.hpp>
#include <queuemgr/detail/scheduler/scheduler.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/exec/concept.hpp>

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>

namespace queuemgr::detail {

/// A layer's Exec policy may keep more in each worker's slot, and its items may `help_with` others.
template <class Exec>
concept HasOwnSlot = std::derived_from<typename Exec::Slot, QueueSlot>;

template <class Traits, class Exec>
class StagePlace final : public PlaceFor<typename Traits::Entry> {
public:
    StagePlace(QueueState<Traits>& queue, Exec& exec) noexcept
        : PlaceFor<typename Traits::Entry>(*queue.places(), queue),
          queue_(queue),
          loop_(queue, exec, *this) {}

private:
    bool run(WorkerSlot* own_slot) noexcept override {
        if (!this->entry && !take(own_slot)) {
            return false;
        }
        if (Traits::only_links && !this->entry->options() && queue_.passes_straight_on()) [[likely]] {
            loop_.run_and_pass_on(this->entry, *this);
        } else {
            run_in_full();
        }
        this->passes_on = false;
        return own_slot != nullptr || !queue_.channel().container().empty();
    }

    [[nodiscard, gnu::noinline, gnu::flatten]] bool take(WorkerSlot* own_slot) noexcept {
        std::optional<typename Traits::Channel::Stamp> no_last;
        if (!queue_.stalled()) {
            std::construct_at(&this->entry, queue_.channel().take(*this, no_last));
        }
        if (!this->entry) {
            return false;
        }
        after_take(queue_, own_slot != nullptr ? *own_slot : *this);
        return true;
    }

    [[gnu::noinline]] void run_in_full() noexcept {
        loop_.run(this->entry);
        queue_.output().after_run(*this);
    }

    QueueState<Traits>& queue_;
    ItemLoop<Traits, Exec> loop_;
};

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
            bool dry = queue.stalled();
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

    std::unique_ptr<WorkerSlot> new_place([[maybe_unused]] QueueState<Traits>& queue) override {
        if constexpr (Traits::may_have_places && !HasWorkerState<Exec>) {
            return std::make_unique<StagePlace<Traits, Exec>>(queue, exec_);
        } else {
            return nullptr;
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
