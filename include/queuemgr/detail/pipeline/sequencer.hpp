#pragma once

#include <queuemgr/detail/channel/reorder_buffer.hpp>
#include <queuemgr/detail/pipeline/throttle.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/reporter.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// Puts the items that come to one point of a pipeline back in the order of their sends. Stages before that
/// point need keep no order. It synchronises itself; call it unlocked.
///
/// An item takes its turn as it is sent, or as it leaves the sequencer before. Whoever brings the item whose
/// turn it is passes that on, and all that follow it. So one thread passes items on at a time.
class Sequencer {
public:
    /// An item that has come early.
    struct Parcel {
        virtual ~Parcel() = default;
        virtual void pass_on(Place* from) noexcept = 0;
    };

    struct Extra;
    using Order = ReorderBuffer<std::unique_ptr<Parcel>, true, Extra>;
    struct Extra {
        Sequencer* sequencer;
        void* outer; ///< Inside a branch, the item's turn at the sequencer after the branches have merged.
    };
    using Turn = Order::Reservation;

    [[nodiscard]] static Sequencer& of(const Turn& turn) noexcept { return *turn.extra.sequencer; }
    [[nodiscard]] static Turn* outer_of(const Turn& turn) noexcept {
        return static_cast<Turn*>(turn.extra.outer);
    }

    /// Makes `turn` one at `next`, unless that is null, or it is already. One thread at a time calls it for
    /// each sequencer, in the order of the items. If it throws, nothing has changed.
    static void take_turn(Sequencer* next, Turn*& turn) {
        if (next != nullptr && (turn == nullptr || &of(*turn) != next)) {
            Turn& taken = next->order_.reserve();
            taken.extra = {next, std::exchange(turn, &taken)};
        }
    }

    /// For an item that will not come. `turn` may be null.
    static void skip(Turn* turn) noexcept {
        while (turn != nullptr) {
            Turn* const outer = outer_of(*turn);
            of(*turn).fill(*turn, nullptr);
            turn = outer;
        }
    }

    /// For an item that has turned into `count`, which is 2 or more. Returns the first of their consecutive
    /// turns.
    [[nodiscard]] static Turn* split(Turn* turn, std::size_t count, Reporter& reporter) noexcept {
        if (turn == nullptr) {
            return nullptr;
        }
        Turn* const outer = split(outer_of(*turn), count, reporter);
        Turn* first = nullptr;
        reporter.retry_forever("no memory to keep items in order", [&] { first = turn->split(count); });
        for (std::size_t part = 0; part < count; ++part) {
            first[part].extra = {&of(*turn), outer != nullptr ? outer + part : nullptr};
        }
        of(*turn).fill(*turn, nullptr);
        return first;
    }

    /// Calls `pass_on()` if the turn has come. Else it keeps what `wrap()` returns, which may be null.
    template <class PassOn, class Wrap>
    [[gnu::always_inline]] void arrive(Turn& turn, Place* from, PassOn pass_on, Wrap wrap) noexcept {
        if (turn.fill_if_awaited()) [[likely]] {
            pass_on();
            pass_on_those_due(from);
        } else {
            keep(turn, wrap(), from);
        }
    }

    /// The items that wait for their turn.
    [[nodiscard]] std::size_t early() const noexcept { return early_.load(); }

    /// While this many wait, the throttle is engaged. It must hold back only later items than the one
    /// awaited.
    void set_limit(std::size_t limit) noexcept {
        limit_.store(limit);
        throttle_.release_if([this] { return has_room(); });
    }

    [[nodiscard]] Throttle& throttle() noexcept { return throttle_; }

private:
    [[nodiscard]] bool has_room() const noexcept { return early() < limit_.load(); }

    [[gnu::noinline]] void keep(Turn& turn, std::unique_ptr<Parcel> parcel, Place* from) noexcept {
        if (parcel) {
            turn.value.emplace(std::move(parcel));
            if (early_.fetch_add(1) + 1 >= limit_.load()) {
                throttle_.engage_unless([this] { return has_room(); });
            }
        }
        fill(turn, from);
    }

    void fill(Turn& turn, Place* from) noexcept { turn.fill() ? pass_on_those_due(from) : void(); }

    void pass_on_those_due(Place* from) noexcept {
        for (std::optional<std::unique_ptr<Parcel>> due; order_.try_pop(due); due.reset()) {
            early_.fetch_sub(1);
            (*due)->pass_on(from);
            throttle_.release_if([this] { return has_room(); });
        }
    }

    Order order_;
    alignas(cache_line) sync::Atomic<std::size_t> early_{
        0}; ///< Sequentially consistent, to pair with the throttle.
    sync::Atomic<std::size_t> limit_{SIZE_MAX};
    Throttle throttle_;
};

} // namespace queuemgr::detail
