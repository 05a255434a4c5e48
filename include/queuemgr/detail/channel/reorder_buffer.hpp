#pragma once

#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// What a reader leaves on a reservation that is not filled. Leaving nothing is for one that will look again
/// by itself, and keeps the cache line from going back and forth.
enum class Marks : std::uint8_t { awaited, nothing };

/// The one way to restore order. Each item reserves a place as it is sent, and carries a pointer to that, so
/// workers keep order without meeting. One thread at a time reserves, and one at a time reads.
///
/// With `Splittable`, an item may turn into several. Each reservation has an `Extra` for its user.
template <class Value, bool Splittable = false, class Extra = std::in_place_t>
class ReorderBuffer {
public:
    struct Reservation;

    /// The places of the items that one has turned into.
    struct Parts {
        explicit Parts(std::size_t count) : reservations(count) {}

        std::vector<Reservation> reservations;
        std::size_t next = 0; ///< Those before it are spent.
    };

    /// It is filled once: with a value, with parts, or with nothing.
    struct alignas(std::max(ItemOptions::reservation_alignment, alignof(std::optional<Value>))) Reservation {
        enum class State : std::uint8_t { empty, awaited, filled };

        /// Publishes the rest, which the reader may then free. Returns whether the reader has stopped here.
        [[nodiscard]] bool fill() noexcept { return state.exchange(State::filled) == State::awaited; }

        /// The same if the reader is known to have stopped here, and else nothing. Returns which.
        [[nodiscard]] bool fill_if_awaited() noexcept {
            return state.load() == State::awaited &&
                   (state.store(State::filled, std::memory_order_relaxed), true);
        }

        /// Returns the first of `count` consecutive reservations that take its place once it is filled.
        [[nodiscard]] Reservation* split(std::size_t count)
            requires Splittable
        {
            parts = std::make_unique<Parts>(count);
            for (Reservation& part : parts->reservations) {
                part.buffer = buffer;
            }
            return parts->reservations.data();
        }

        /// Sequentially consistent, to pair with `WaitQueue::has_waiters`.
        sync::Atomic<State> state{State::empty};
        ReorderBuffer* buffer = nullptr;
        std::optional<Value> value;
        [[no_unique_address]] std::conditional_t<Splittable, std::unique_ptr<Parts>, std::in_place_t> parts{};
        [[no_unique_address]] Extra extra{};
    };

    [[gnu::cold, gnu::noinline]] ReorderBuffer() : head_(new Segment), tail_(head_) {
        static_cast<void>(front());
    }
    ReorderBuffer(const ReorderBuffer&) = delete;
    ReorderBuffer& operator=(const ReorderBuffer&) = delete;
    [[gnu::cold, gnu::noinline]] ~ReorderBuffer() {
        while (head_ != nullptr) {
            free_head();
        }
    }

    [[nodiscard]] Reservation& reserve() {
        const std::size_t index = reserved_.get() % segment_size;
        Reservation& reservation = tail_->reservations[index];
        // The next segment exists before this one's last place is filled, so the reader needs no count.
        if (index + 1 == segment_size) [[unlikely]] {
            tail_ = tail_->next = new Segment;
        }
        reservation.buffer = this;
        reserved_.add();
        return reservation;
    }

    /// The value whose turn it is, which the reader empties to take it. If that has not come, this returns
    /// null, and its last step is to mark the reservation `awaited`. So whoever fills that may take over as
    /// the reader.
    [[nodiscard, gnu::noinline]] std::optional<Value>* front(Marks marks = Marks::awaited) noexcept {
        std::optional<Value>* found = nullptr;
        while (is_spent(oldest(), found, marks)) {
            passed_.add();
            if (passed_.get() % segment_size == 0) {
                free_head();
            }
            oldest_address_.store(&oldest(), std::memory_order_release);
        }
        return found;
    }

    /// Returns whether there was a value to put into `value`.
    [[nodiscard]] bool try_pop(std::optional<Value>& value, Marks marks = Marks::awaited) noexcept {
        std::optional<Value>* const found = front(marks);
        if (found != nullptr) {
            value.emplace(std::move(**found));
            found->reset();
        }
        return found != nullptr;
    }

    /// The one at which `front` last stopped. For the reader.
    [[nodiscard]] Reservation& oldest() const noexcept {
        return head_->reservations[passed_.get() % segment_size];
    }
    /// The same for any thread, to compare with.
    [[nodiscard]] const void* oldest_address() const noexcept {
        return oldest_address_.load(std::memory_order_acquire);
    }

    /// The reservations from the oldest on. Any thread may ask.
    [[nodiscard]] std::size_t size() const noexcept {
        const std::uint64_t passed = passed_.get();
        return static_cast<std::size_t>(reserved_.get() - passed);
    }

    /// The values in it, whether or not their turn has come. For the reader.
    [[nodiscard]] std::size_t values() const noexcept {
        std::size_t count = 0;
        const Segment* segment = head_;
        for (std::uint64_t position = passed_.get(), end = reserved_.get(); position < end;) {
            count += values_in(segment->reservations[position % segment_size]);
            if (++position % segment_size == 0) {
                segment = segment->next;
            }
        }
        return count;
    }

private:
    using State = typename Reservation::State;

    static constexpr std::size_t segment_size = 64;

    struct Segment {
        std::array<Reservation, segment_size> reservations;
        Segment* next = nullptr;
    };

    [[gnu::noinline]] void free_head() noexcept {
        const std::unique_ptr<Segment> spent(std::exchange(head_, head_->next));
    }

    [[nodiscard]] static std::size_t values_in(const Reservation& reservation) noexcept {
        if (reservation.state.load() != State::filled) {
            return 0;
        }
        std::size_t count = reservation.value ? 1 : 0;
        if constexpr (Splittable) {
            for (std::size_t part = 0; reservation.parts && part < reservation.parts->reservations.size();
                 ++part) {
                count += values_in(reservation.parts->reservations[part]);
            }
        }
        return count;
    }

    /// Whether `reservation` has nothing more to give. If it has, and that is there, `found` points to it.
    [[nodiscard]] static bool is_spent(Reservation& reservation, std::optional<Value>*& found,
                                       Marks marks) noexcept {
        State seen = reservation.state.load();
        if (seen == State::awaited ||
            (seen == State::empty &&
             (marks == Marks::nothing || reservation.state.compare_exchange_strong(seen, State::awaited)))) {
            return false;
        }
        if (reservation.value) {
            found = &reservation.value;
            return false;
        }
        if constexpr (Splittable) {
            if (Parts* const parts = reservation.parts.get()) [[unlikely]] {
                for (; parts->next < parts->reservations.size(); ++parts->next) {
                    if (!is_spent(parts->reservations[parts->next], found, marks)) {
                        return false;
                    }
                }
                reservation.parts.reset();
            }
        }
        return true;
    }

    // The reader's.
    alignas(cache_line) Segment* head_; ///< It owns the chain.
    Counter passed_;
    sync::Atomic<const void*> oldest_address_{head_->reservations.data()};

    // The reserver's.
    alignas(cache_line) Segment* tail_;
    Counter reserved_;
};

} // namespace queuemgr::detail
