#pragma once

#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace queuemgr::detail {

/// The source whose workers read a pipeline's input for `send_from`. It has one place, so they read one at a
/// time, and each may carry what it has read into the first stage.
class Reader final : public Source {
public:
    /// What has come of one attempt to read.
    enum class Step : std::uint8_t {
        sent,
        held_back, ///< It goes on by itself when that ends.
        stalled,   ///< It goes on when `read_until_stalled` is called again.
        ended,
    };
    using Read = FunctionRef<Step(Place& from)>;

    explicit Reader(Placement&& placement) noexcept
        : Source(std::move(placement)),
          places_(*this, [this] { return std::make_unique<OwnPlace>(*this); }, [] {}) {}

    [[nodiscard]] Places& places() noexcept { return places_; }

    /// What its workers carry items to. It must outlive them.
    std::shared_ptr<void> stages;

    // For the caller of `send_from`.

    /// Returns false if another call has begun. Else the source is unfinished until the input has ended, or
    /// `end`.
    [[nodiscard]] bool try_begin(const Read& read) noexcept {
        State expected = State::idle;
        return state_.compare_exchange_strong(expected, State::stalled) && (read_ = &read, true);
    }

    /// Returns false if the input has ended instead.
    [[nodiscard]] bool read_until_stalled() noexcept {
        state_.store(State::reading);
        scheduler().wake(*this);
        const auto paused = [this] { return state_.load() != State::reading; };
        while (!paused()) { // Spinning would keep a CPU from the workers.
            scheduler().retry_starts();
            static_cast<void>(sleep_until(never, paused));
        }
        return state_.load() == State::stalled;
    }

    void end() noexcept {
        state_.store(State::idle);
        tell_waiters();
    }

    /// For a call that reads on its own thread. The source is unfinished while there is one.
    void count_caller(int change) noexcept {
        callers_.fetch_add(change);
        tell_waiters();
    }

    [[nodiscard]] bool finished() noexcept override {
        const State state = state_.load();
        return (state == State::idle || state == State::ended) && callers_.load() == 0;
    }

private:
    /// Only a worker ends `reading`, and only the caller the others.
    enum class State : std::uint8_t { idle, reading, stalled, ended };

    struct OwnPlace final : Place {
        explicit OwnPlace(Reader& owner) noexcept : Place(owner.places_, owner), reader(owner) {}

        bool run(WorkerSlot* own_slot) noexcept override {
            if (reader.inputs() == 0) {
                return false;
            }
            reader.scheduler().begin_item(reader, *own_slot);
            const Step step = (*reader.read_)(*this);
            passes_on = false;
            finished.add();
            if (step >= Step::stalled && !reader.abandoned()) [[unlikely]] {
                reader.state_.store(step == Step::stalled ? State::stalled : State::ended);
                reader.notify_all();
            }
            return step == Step::sent;
        }

        Reader& reader;
    };

    void tell_waiters() noexcept {
        notify_all();
        scheduler().after_finishing_elsewhere(*this);
    }

    [[nodiscard]] std::size_t inputs() const noexcept {
        return state_.load() == State::reading && !held_back() ? 1 : 0;
    }

    void serve(WorkerSlot& slot) noexcept override { places_.serve(slot); }
    std::unique_ptr<WorkerSlot> new_slot() override { return std::make_unique<WorkerSlot>(); }
    void lock() noexcept override { lock_.lock(); }
    void unlock() noexcept override { lock_.unlock(); }
    WakeThreshold& threshold() noexcept override { return threshold_; }
    std::size_t pending() noexcept override { return places_.startable(inputs()); }
    std::size_t pending_guess() noexcept override { return places_.startable_guess(inputs()); }
    void stop_accepting() noexcept override {}
    void on_detach() noexcept override {}

    Places places_;
    sync::Atomic<State> state_{
        State::idle};              ///< Sequentially consistent, to pair with the pipeline's closing.
    sync::Atomic<int> callers_{0}; ///< The same.
    const Read* read_ = nullptr;   ///< Published by `state_`.
    alignas(cache_line) SpinLock lock_;
    WakeThreshold threshold_; ///< Under `lock_`.
};

} // namespace queuemgr::detail
