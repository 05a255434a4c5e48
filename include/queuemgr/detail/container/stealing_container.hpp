#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/container/lane.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// The container of `WorkStealing`. `Shared` is a `SelfSynchronising` container for the entries from outside.
template <class E, class Shared>
class StealingContainer {
    using Body = typename E::Body;

    /// Only entries without options are sent to a lane, so it stores their bodies alone.
    struct Lane : detail::Lane<Body> {
        void push(E&& entry) { detail::Lane<Body>::push(std::move(entry.body())); }
    };

public:
    /// Adds to the shared queue.
    [[gnu::always_inline]] void push(E&& entry) { shared_.push(std::move(entry)); }

    /// The lane of a worker, made on first use. It outlives the worker, and stays open to thieves.
    [[nodiscard]] Lane& lane(std::size_t worker) {
        const std::span<Lane* const> all = lanes();
        return worker < all.size() ? *all[worker] : add_lanes(worker);
    }

    /// The taker's newest entry; else the oldest from outside; else the oldest of another lane.
    [[nodiscard, gnu::always_inline]] std::optional<E> try_pop(const Taker& taker) noexcept {
        const std::span<Lane* const> all = lanes();
        if (taker.index < all.size()) {
            Lane& own = *all[taker.index];
            if (const std::size_t turn = own.next_turn(); turn % outside_period == 0) [[unlikely]] {
                return pop_fairly(taker, turn);
            }
            if (own.size() > 0) {
                const std::lock_guard guard(own);
                if (!taker.paused && own.size() > 0) [[likely]] {
                    return own.template pop_newest<E>();
                }
            }
        } else if (!all.empty()) [[unlikely]] {
            try_add_lanes(taker.index);
        }
        return pop_elsewhere(taker);
    }

    /// An entry whose item matches, from near either end of the lane of worker `from`. It runs as
    /// `try_pop` does.
    template <class Matches>
    [[nodiscard, gnu::always_inline]] std::optional<E> try_pop_if(const Taker& taker, std::size_t from,
                                                                  Matches matches) noexcept {
        const std::span<Lane* const> all = lanes();
        if (from >= all.size() || all[from]->size() == 0) {
            return std::nullopt;
        }
        Lane& source = *all[from];
        from == taker.index ? source.lock() : source.lock_as_visitor();
        const std::lock_guard guard(source, std::adopt_lock);
        const std::size_t count = taker.paused ? 0 : source.size();
        if (count > 0 && from == taker.index && matches(source.at(count - 1).item())) [[likely]] {
            return source.template pop_newest<E>();
        }
        return search(source, count, matches);
    }

    /// One more than the highest worker index that has a lane.
    [[nodiscard]] std::size_t lane_count() const noexcept { return lanes().size(); }

    /// The oldest entry from outside, or else the oldest of some lane.
    [[nodiscard]] E pop() noexcept {
        if (!shared_.empty()) {
            return shared_.pop();
        }
        return *pop_from_lanes();
    }

    [[nodiscard]] bool empty() const noexcept {
        return shared_.empty() && std::ranges::all_of(lanes(), [](Lane* one) { return one->size() == 0; });
    }

    [[nodiscard]] std::size_t size() const noexcept {
        std::size_t sum = shared_.size();
        for (const Lane* const one : lanes()) {
            sum += one->size();
        }
        return sum;
    }

    template <class Take>
    void extract_if(Take take) noexcept {
        shared_.extract_if(take);
        for (Lane* const one : lanes()) {
            one->extract_if([&](Body& body) noexcept {
                E entry(std::move(body));
                const bool taken = take(entry);
                if (!taken) {
                    body = std::move(entry.body());
                }
                return taken;
            });
        }
    }

    /// Locks every lane, and keeps new ones from being added.
    void lock() noexcept {
        shared_.lock();
        std::ranges::for_each(lanes(), &Lane::lock_as_visitor);
    }

    void unlock() noexcept {
        std::ranges::for_each(lanes(), &Lane::unlock);
        shared_.unlock();
    }

    void shrink_to_fit() noexcept {
        shared_.shrink_to_fit();
        std::ranges::for_each(lanes(), &Lane::shrink_to_fit);
    }

protected:
    /// How far from either end of a lane `try_pop_if` looks.
    static constexpr std::size_t reach = 32;

    [[nodiscard]] Shared& shared() noexcept { return shared_; }

    [[nodiscard]] std::span<Lane* const> lanes() const noexcept {
        return table_.load(std::memory_order_acquire)->lanes;
    }

    /// The oldest entry of the longest lane, if any. Needs `lock()`.
    [[nodiscard]] std::optional<E> pop_from_lanes() noexcept {
        const std::span<Lane* const> all = lanes();
        const auto longest = std::ranges::max_element(all, {}, &Lane::size);
        return longest != all.end() && (*longest)->size() > 0 ? (*longest)->template pop_at<E>(0)
                                                              : std::nullopt;
    }

private:
    /// On one turn in so many, items from outside go first.
    static constexpr std::size_t outside_period = 32;
    /// On one in so many, the oldest item of a lane does. This is rare because in a tree of items it
    /// opens another branch, which takes memory.
    static constexpr std::size_t oldest_period = 1024;
    /// Never changes. Its successor lists the same lanes and more, and keeps it for late readers.
    struct Table {
        std::vector<Lane*> lanes;
        std::vector<Lane> added;
        std::unique_ptr<Table> earlier;
    };

    [[gnu::noinline]] Lane& add_lanes(std::size_t worker) {
        const std::lock_guard guard(shared_);
        if (const std::size_t known = lanes().size(); worker >= known) {
            auto table = std::make_unique<Table>(
                Table{newest_->lanes, std::vector<Lane>(std::bit_ceil(worker + 1) - known), nullptr});
            for (Lane& added : table->added) {
                table->lanes.push_back(&added);
            }
            table->earlier = std::move(newest_);
            newest_ = std::move(table);
            table_.store(newest_.get(), std::memory_order_release);
        }
        return *lanes()[worker];
    }

    /// A taker needs a lane to count its turns in. Without memory for one, it is merely less fair.
    [[gnu::noinline]] void try_add_lanes(std::size_t worker) noexcept {
        static_cast<void>(attempt([&] { add_lanes(worker); }));
    }

    [[nodiscard, gnu::always_inline]] std::optional<E> pop_elsewhere(const Taker& taker) noexcept {
        std::optional<E> entry = shared_.try_pop(taker);
        if (!entry) {
            steal(entry, taker, taker.index + 1);
        }
        return entry;
    }

    [[nodiscard, gnu::noinline]] std::optional<E> pop_fairly(const Taker& taker, std::size_t turn) noexcept {
        std::optional<E> entry;
        if (turn % oldest_period == 0) {
            steal(entry, taker, taker.index + turn / oldest_period);
        }
        if (!entry && !shared_.empty()) {
            entry = shared_.try_pop(taker);
        }
        if (!entry) {
            entry = try_pop_if(taker, taker.index, [](const auto& /*newest*/) { return true; });
        }
        if (!entry) {
            steal(entry, taker, taker.index + 1);
        }
        return entry;
    }

    [[gnu::noinline]] void steal(std::optional<E>& entry, const Taker& taker, std::size_t start) noexcept {
        const std::span<Lane* const> all = lanes();
        for (std::size_t step = 0; step < all.size() && !entry; ++step) {
            if (Lane& victim = *all[(start + step) & (all.size() - 1)]; victim.size() > 0) {
                victim.lock_as_visitor();
                const std::lock_guard guard(victim, std::adopt_lock);
                if (!taker.paused && victim.size() > 0) {
                    entry = victim.template pop_at<E>(0);
                }
            }
        }
    }

    template <class Matches>
    [[nodiscard, gnu::noinline]] static std::optional<E> search(Lane& source, std::size_t count,
                                                                Matches matches) noexcept {
        for (std::size_t depth = 0; depth < std::min(reach, (count + 1) / 2); ++depth) {
            for (const std::size_t position : {depth, count - 1 - depth}) {
                if (matches(source.at(position).item())) {
                    return source.template pop_at<E>(position);
                }
            }
        }
        return std::nullopt;
    }

    std::unique_ptr<Table> newest_ = std::make_unique<Table>(); ///< Under `shared_.lock()`.
    sync::Atomic<const Table*> table_{newest_.get()};           ///< Publishes `newest_`.
    Shared shared_;
};

} // namespace queuemgr::detail
