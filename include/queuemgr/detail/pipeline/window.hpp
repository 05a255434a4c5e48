#pragma once

#include <queuemgr/detail/sync/counter.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

template <class Result>
class Window;

/// The place that is kept for an item's result. The item carries a pointer to it from stage to stage, so
/// workers keep order without meeting. It is filled once: with a result, with parts, or with nothing.
template <class Result>
struct Slot {
    /// The places of the items that this one has turned into.
    struct Parts {
        explicit Parts(std::size_t count) : slots(count) {}
        std::vector<Slot> slots;
        std::size_t next = 0; ///< Those before it are spent.
    };

    enum class State : std::uint8_t { empty, awaited, filled };

    /// Publishes the rest, which the reader may then free. Returns whether the reader has stopped here, and
    /// so may have to be woken.
    [[nodiscard]] bool fill() noexcept { return state.exchange(State::filled) == State::awaited; }

    /// For the reader.
    [[nodiscard]] bool filled_or_await() noexcept {
        State seen = state.load();
        return seen == State::filled ||
               (seen == State::empty && !state.compare_exchange_strong(seen, State::awaited));
    }

    sync::Atomic<State> state{
        State::empty}; ///< Sequentially consistent, to pair with `WaitQueue::listening`.
    const Window<Result>* window = nullptr;
    std::optional<Result> result;
    std::unique_ptr<Parts> parts;
};

/// Slots in the order of their sends. One thread at a time appends, and one at a time reads.
template <class Result>
class Window {
public:
    Window() : head_(std::make_unique<Segment>()), tail_(head_.get()) {}

    [[nodiscard]] Slot<Result>& append() {
        const std::size_t index = appended_.get() % segment_size;
        Slot<Result>& slot = tail_->slots[index];
        // The next segment exists before this one's last slot is filled, so the reader needs no count.
        if (index + 1 == segment_size) {
            tail_->next = std::make_unique<Segment>();
            tail_ = tail_->next.get();
        }
        slot.window = this;
        appended_.add();
        return slot;
    }

    /// The result whose turn it is, or null if that has not come. Empty it to take it.
    [[nodiscard]] std::optional<Result>* front() noexcept {
        std::optional<Result>* found = nullptr;
        while (is_spent(head_->slots[passed_.get() % segment_size], found)) {
            passed_.add();
            if (passed_.get() % segment_size == 0) {
                head_ = std::exchange(head_->next, nullptr);
            }
        }
        return found;
    }

    /// Returns whether there was a result to put into `result`.
    [[nodiscard]] bool try_pop(std::optional<Result>& result) noexcept {
        std::optional<Result>* const found = front();
        if (found != nullptr) {
            result.emplace(std::move(**found));
            found->reset();
        }
        return found != nullptr;
    }

    /// The sends from the one at which `front` last stopped. Any thread may ask.
    [[nodiscard]] std::size_t size() const noexcept {
        const std::uint64_t passed = passed_.get();
        return static_cast<std::size_t>(appended_.get() - passed);
    }

    /// The results in it, whether or not their turn has come. For the reader.
    [[nodiscard]] std::size_t results() const noexcept {
        std::size_t count = 0;
        const Segment* segment = head_.get();
        for (std::uint64_t position = passed_.get(), end = appended_.get(); position < end;) {
            count += results_in(segment->slots[position % segment_size]);
            if (++position % segment_size == 0) {
                segment = segment->next.get();
            }
        }
        return count;
    }

private:
    static constexpr std::size_t segment_size = 64;

    struct Segment {
        std::array<Slot<Result>, segment_size> slots;
        std::unique_ptr<Segment> next;
    };

    [[nodiscard]] static std::size_t results_in(const Slot<Result>& slot) noexcept {
        if (slot.state.load() != Slot<Result>::State::filled) {
            return 0;
        }
        std::size_t count = slot.result ? 1 : 0;
        if (slot.parts) {
            for (const Slot<Result>& part : slot.parts->slots) {
                count += results_in(part);
            }
        }
        return count;
    }

    /// Whether `slot` has nothing more to give. If it has, and that is there, `found` points to it.
    [[nodiscard]] static bool is_spent(Slot<Result>& slot, std::optional<Result>*& found) noexcept {
        if (!slot.filled_or_await()) {
            return false;
        }
        if (slot.result) {
            found = &slot.result;
            return false;
        }
        if (auto* const parts = slot.parts.get()) [[unlikely]] {
            for (; parts->next < parts->slots.size(); ++parts->next) {
                if (!is_spent(parts->slots[parts->next], found)) {
                    return false;
                }
            }
            slot.parts.reset();
        }
        return true;
    }

    // The reader's.
    alignas(cache_line) std::unique_ptr<Segment> head_;
    Counter passed_;

    // The appender's.
    alignas(cache_line) Segment* tail_;
    Counter appended_;
};

} // namespace queuemgr::detail
