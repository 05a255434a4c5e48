#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/container/stealing_container.hpp>
#include <queuemgr/detail/executor/task_fifo.hpp>

#include <algorithm>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// An executor's container policy: work stealing for tasks of priority 0, after those above and before those
/// below.
struct TaskContainer {
    template <class E>
    class Container : public StealingContainer<E, TaskFifo<E>> {
        using Base = StealingContainer<E, TaskFifo<E>>;

    public:
        using Base::shared;

        [[nodiscard, gnu::always_inline]] std::optional<E> try_pop(const Taker& taker) noexcept {
            if (shared().indexed() > 0) [[unlikely]] {
                return try_pop_by_priority(taker);
            }
            return Base::try_pop(taker);
        }

        /// Empty if all tasks are exempt.
        [[nodiscard]] std::optional<E> evict() noexcept {
            const auto victim = shared().index().victim();
            std::optional<E> entry =
                victim && victim->rank > 0 ? shared().remove(victim) : shared().remove_older(victim);
            if (!entry) {
                entry = this->pop_from_lanes();
            }
            return entry ? std::move(entry) : shared().remove(victim);
        }

        /// Whether `try_pop_if` sees every task in the lanes. It is a guess.
        [[nodiscard]] bool lanes_are_short() const noexcept {
            return std::ranges::none_of(this->lanes(), [](const auto* lane) { return is_long(*lane); });
        }

        /// Moves the oldest task of a lane that is too long for `try_pop_if` to the index. Returns false if
        /// there is none. Needs `lock()`.
        [[nodiscard]] bool index_from_long_lane() {
            for (auto* const lane : this->lanes()) {
                if (is_long(*lane)) {
                    shared().add_to_index([lane] { return *lane->template pop_at<E>(0); });
                    return true;
                }
            }
            return false;
        }

    private:
        [[nodiscard]] static bool is_long(const auto& lane) noexcept { return lane.size() > 2 * Base::reach; }

        [[nodiscard, gnu::noinline]] std::optional<E> try_pop_by_priority(const Taker& taker) noexcept {
            if (std::optional<E> entry = shared().try_pop_urgent(taker, false)) {
                return entry;
            }
            if (std::optional<E> entry = Base::try_pop(taker)) {
                return entry;
            }
            return shared().try_pop_urgent(taker, true);
        }
    };
};

} // namespace queuemgr::detail
