#pragma once

#include <queuemgr/detail/executor/join.hpp>
#include <queuemgr/detail/util/node_pool.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace queuemgr::detail {

/// Waiting tasks by priority and turn, and also by the join that they hold up. So a worker that waits for a
/// join can take its task from anywhere in a backlog. Under its owner's lock.
template <class E>
class TaskIndex {
public:
    /// Where a task stands. The least is the next to run.
    struct Place {
        std::int64_t rank = 0; ///< The priority, negated.
        std::uint64_t turn =
            0; ///< How many tasks outside the index are ahead of it, counting those that have left.
        std::uint64_t serial = 0;

        // NOLINTNEXTLINE(modernize-use-nullptr)
        auto operator<=>(const Place&) const = default;
    };

    static constexpr std::int64_t first_rank = std::numeric_limits<std::int64_t>::min();

    [[nodiscard]] std::size_t size() const noexcept { return usual_.size() + exempt_.size(); }

    /// Allocates what the next `add` needs.
    void reserve() {
        if (spare_task_.empty()) {
            Tasks one(usual_.get_allocator());
            spare_task_ = one.extract(one.try_emplace({}).first);
        }
        if (spare_link_.empty()) {
            Links one(by_join_.get_allocator());
            spare_link_ = one.extract(one.emplace().first);
        }
    }

    void add(E&& entry, std::uint64_t turn) noexcept {
        const Place place{-std::int64_t{entry.item().priority()}, turn, ++serial_};
        Listed& listed = spare_task_.mapped();
        listed.awaited = awaited_by(entry);
        if (listed.awaited != 0) {
            spare_link_.value() = {listed.awaited, place};
            by_join_.insert(std::exchange(spare_link_, {}));
        }
        Tasks& tasks = entry.options().exempt() ? exempt_ : usual_;
        listed.entry.emplace(std::move(entry));
        spare_task_.key() = place;
        tasks.insert(tasks.end(), std::exchange(spare_task_, {}));
    }

    /// The first place from `rank` on.
    [[nodiscard]] std::optional<Place> first(std::int64_t rank) const noexcept {
        const std::optional<Place> usual = first_in(usual_, rank);
        const std::optional<Place> exempt = first_in(exempt_, rank);
        return !usual || (exempt && *exempt < *usual) ? exempt : usual;
    }

    /// The oldest of the least urgent tasks that are not exempt.
    [[nodiscard]] std::optional<Place> victim() const noexcept {
        return usual_.empty() ? std::nullopt : first_in(usual_, usual_.rbegin()->first.rank);
    }

    /// The first of the tasks that are filed under `join`.
    [[nodiscard]] std::optional<Place> find(const void* join) const noexcept {
        const auto found = first_link(join);
        return found != by_join_.end() ? std::optional(found->second) : std::nullopt;
    }

    [[nodiscard]] E remove(const Place& place) noexcept {
        const auto [tasks, found] = locate(place);
        E entry = std::move(*found->second.entry);
        erase(*tasks, found);
        return entry;
    }

    /// A task is filed under the last join of its chain. If `join` has been followed since, this files its
    /// tasks anew.
    void refile(const void* join) noexcept {
        for (auto next = first_link(join); next != by_join_.end() && next->first == address_of(join);) {
            Listed& listed = locate(next->second).second->second;
            listed.awaited = awaited_by(*listed.entry);
            if (listed.awaited == next->first) {
                ++next;
            } else {
                auto link = by_join_.extract(next++);
                link.value().first = listed.awaited;
                by_join_.insert(std::move(link));
            }
        }
    }

    template <class Take>
    void extract_if(Take take) noexcept {
        for (Tasks* const tasks : {&usual_, &exempt_}) {
            for (auto next = tasks->begin(); next != tasks->end();) {
                if (const auto task = next++; take(*task->second.entry)) {
                    erase(*tasks, task);
                }
            }
        }
    }

private:
    struct Listed {
        std::optional<E> entry;
        std::uintptr_t awaited = 0; ///< Its key in `by_join_`, or 0.
    };

    using Link = std::pair<std::uintptr_t, Place>;
    using TaskAllocator = NodeAllocator<std::pair<const Place, Listed>>;
    using Tasks = std::map<Place, Listed, std::less<>, TaskAllocator>;
    using Links = std::set<Link, std::less<>, NodeAllocator<Link>>;

    [[nodiscard]] static std::uintptr_t address_of(const void* join) noexcept {
        return reinterpret_cast<std::uintptr_t>(join);
    }

    [[nodiscard]] static std::uintptr_t awaited_by(const E& entry) noexcept {
        const Join* const join = entry.item().join();
        return join != nullptr ? address_of(&join->last()) : 0;
    }

    [[nodiscard]] static std::optional<Place> first_in(const Tasks& tasks, std::int64_t rank) noexcept {
        const auto found = tasks.empty() || tasks.begin()->first.rank >= rank
                               ? tasks.begin()
                               : tasks.lower_bound(Place{.rank = rank});
        return found != tasks.end() ? std::optional(found->first) : std::nullopt;
    }

    [[nodiscard]] typename Links::const_iterator first_link(const void* join) const noexcept {
        const auto found = by_join_.lower_bound(Link{address_of(join), {.rank = first_rank}});
        return found != by_join_.end() && found->first == address_of(join) ? found : by_join_.end();
    }

    [[nodiscard]] std::pair<Tasks*, typename Tasks::iterator> locate(const Place& place) noexcept {
        const auto usual =
            !usual_.empty() && usual_.begin()->first == place ? usual_.begin() : usual_.find(place);
        return usual != usual_.end() ? std::pair(&usual_, usual) : std::pair(&exempt_, exempt_.find(place));
    }

    void erase(Tasks& tasks, typename Tasks::iterator task) noexcept {
        if (task->second.awaited != 0) {
            by_join_.erase(Link{task->second.awaited, task->first});
        }
        tasks.erase(task);
    }

    NodePool task_memory_;
    NodePool link_memory_;
    Tasks usual_{TaskAllocator(task_memory_)};
    Tasks exempt_{TaskAllocator(task_memory_)}; ///< Apart, so that overflow need not search past them.
    Links by_join_{NodeAllocator<Link>(link_memory_)};
    typename Tasks::node_type spare_task_;
    typename Links::node_type spare_link_;
    std::uint64_t serial_ = 0;
};

} // namespace queuemgr::detail
