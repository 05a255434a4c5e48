#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/container/entry.hpp>
#include <queuemgr/detail/channel/batcher.hpp>
#include <queuemgr/detail/channel/selection.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/concept.hpp>

#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A channel's container with its optional hooks filled in, and what it throws dealt with. Under the
/// channel's lock.
///
/// A call that throws is repeated a few times. After that the store has a `failure`, and gives workers
/// nothing until the timer has taken out its entries, to fail them, and called `recover`.
template <class Entry, class Policy, bool Batched>
class Store {
public:
    using Container = ContainerOf<Policy, Entry>;
    using Stamp = StampOf<Policy>;

    /// Workers take from it without the channel's lock. A batch has to be counted and taken in one step.
    static constexpr bool concurrent = SelfSynchronising<Container, Entry> && !Batched;
    /// A worker's own sends bypass the channel's lock too.
    static constexpr bool has_lanes = concurrent && requires(Container& c) { c.lane(std::size_t{}); };
    /// It holds back some entries until others have finished.
    static constexpr bool tracks_running = requires(Container& c, const Stamp& stamp) { c.finished(stamp); };
    static constexpr bool extracts = requires(Container& c, Take<Entry> take) { c.extract_if(take); };
    /// Whether it can ever have a `failure`.
    static constexpr bool may_fail = !concurrent || !extracts;

    static_assert(extracts || !tracks_running,
                  "queuemgr: a container with finished() also needs extract_if(take)");

    Store(const Policy& policy, Reporter& reporter, const BatchLimits& limits)
        : container_(make_container<Entry>(policy)), reporter_(reporter), batcher_(limits) {}

    [[nodiscard]] Container& container() noexcept { return container_; }
    [[nodiscard]] auto& batcher() noexcept { return batcher_; }

    /// Keeps out the workers that do not take the channel's lock.
    void lock() noexcept {
        if constexpr (concurrent) {
            container_.lock();
        }
    }

    void unlock() noexcept {
        if constexpr (concurrent) {
            container_.unlock();
        }
    }

    [[gnu::always_inline, gnu::flatten]] void push(Entry&& entry) {
        if constexpr (may_fail) {
            if (broken_) [[unlikely]] {
                std::rethrow_exception(failure_);
            }
        }
        if constexpr (Batched) {
            Batcher::Group* group = &batcher_.arrive();
            if constexpr (stamps_arrivals) {
                EntryAccess::stamps(entry).arrival = group;
            }
            const AtExit unless_pushed([&] { group != nullptr ? batcher_.depart(*group) : void(); });
            container_.push(std::move(entry));
            group = nullptr;
        } else {
            container_.push(std::move(entry));
        }
        if constexpr (!concurrent) {
            ++size_;
        }
    }

    /// Needs a ready entry. Empty if the container throws.
    [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<Entry> pop() noexcept {
        std::optional<Entry> entry;
        if (call([&] { entry.emplace(container_.pop()); })) [[likely]] {
            count_out(*entry);
        }
        return entry;
    }

    /// The entry that overflow pushes out, if any. Needs `lock()`.
    [[nodiscard]] std::optional<Entry> evict() noexcept {
        std::optional<Entry> entry;
        if constexpr (requires { container_.evict(); }) {
            if (size() > 0 && !failure_) {
                reporter_.guard(failed, [&] { entry = container_.evict(); });
            }
        } else if (ready() > 0) {
            reporter_.guard(failed, [&] { entry.emplace(container_.pop()); });
        }
        if (entry) {
            count_out(*entry);
        }
        return entry;
    }

    [[nodiscard]] std::size_t size() noexcept {
        if constexpr (!concurrent) {
            return size_;
        } else if constexpr (extracts) {
            return container_.size();
        } else {
            return broken_ ? 0 : container_.size() + poured_.size();
        }
    }

    /// The entries that could be popped now.
    [[nodiscard]] std::size_t ready() noexcept {
        if (may_fail && failure_) [[unlikely]] {
            return 0;
        }
        std::size_t entries = size();
        if constexpr (requires { container_.ready(); }) {
            const auto ask = [&] { entries = container_.ready(); };
            // It is safe to try to take from a container that synchronises itself.
            return (concurrent ? (reporter_.guard(failed, ask), true) : call(ask)) ? entries : 0;
        } else if constexpr (!concurrent) {
            return entries > 0 && call([&] { entries = container_.empty() ? 0 : entries; }) ? entries : 0;
        } else {
            return entries;
        }
    }

    void finished([[maybe_unused]] const Stamp& stamp) noexcept {
        if constexpr (tracks_running) {
            // It would hold back that entry's followers for ever.
            broken_ = broken_ || !call([&] { container_.finished(stamp); });
        }
    }

    /// Needs `lock()`.
    void shrink_to_fit() noexcept {
        if constexpr (requires { container_.shrink_to_fit(); }) {
            reporter_.guard(failed, [&] { container_.shrink_to_fit(); });
        }
    }

    /// Calls `use` with a function that walks the entries, in the same order each time. Needs `lock()`.
    void open_up(FunctionRef<void(ExtractIf<Entry>)> use) {
        const auto counting = [this](Take<Entry> take) {
            return [this, take](Entry& entry) noexcept {
                const bool taken = take(entry);
                if (taken) {
                    count_out(entry, false);
                }
                return taken;
            };
        };
        if constexpr (extracts) {
            use([&](Take<Entry> take) { container_.extract_if(counting(take)); });
        } else {
            poured_.reserve(size());
            pour_out();
            // Pouring a stack out and back reverses it, so it is done twice.
            const AtExit restore([&] {
                pour_back();
                pour_out();
                pour_back();
                if (poured_.empty()) {
                    poured_ = std::vector<Entry>();
                }
            });
            use([&](Take<Entry> take) { std::erase_if(poured_, counting(take)); });
        }
    }

    /// What the container has kept throwing, if anything.
    [[nodiscard]] const std::exception_ptr& failure() const noexcept { return failure_; }

    /// Call it once all entries that can be had are out. Returns how many the container would not give up. If
    /// there are any it is of no more use, and each push throws its failure.
    [[nodiscard]] std::size_t recover() noexcept {
        const std::size_t lost = size();
        size_ = 0;
        broken_ = broken_ || lost > 0;
        if (!broken_) {
            failure_ = nullptr;
        }
        return lost;
    }

private:
    using Batches = std::conditional_t<Batched, Batcher, NoBatcher>;

    static constexpr Topic failed = under_lock("the container failed");

    static constexpr bool stamps_arrivals = requires(Entry& entry) { EntryAccess::stamps(entry).arrival; };

    /// `entry` may have been moved from.
    [[gnu::always_inline]] void count_out([[maybe_unused]] const Entry& entry,
                                          [[maybe_unused]] bool was_next = true) noexcept {
        if constexpr (!concurrent) {
            --size_;
        }
        if constexpr (stamps_arrivals) {
            batcher_.depart(*EntryAccess::stamps(entry).arrival);
        } else if constexpr (Batched) {
            // Taking any other for the newest can make a batch early, but never late.
            batcher_.depart(was_next ? batcher_.oldest() : batcher_.newest());
        }
    }

    /// Returns whether the call succeeded in the end.
    template <class Action>
    [[nodiscard, gnu::always_inline]] bool call(Action action) noexcept {
        if (std::exception_ptr error = reporter_.retry_a_few_times(failed, action)) [[unlikely]] {
            failure_ = std::move(error);
            return false;
        }
        return true;
    }

    /// After a failure, `empty` is not relied on.
    void pour_out() noexcept {
        for (bool none = false; poured_.size() < size();) {
            if ((!failure_ && call([&] { none = container_.empty(); }) && none) ||
                !call([&] { poured_.push_back(container_.pop()); })) {
                return;
            }
        }
    }

    void pour_back() noexcept {
        auto next = poured_.begin();
        while (next != poured_.end() && !failure_ && call([&] { container_.push(std::move(*next)); })) {
            ++next;
        }
        poured_.erase(poured_.begin(), next);
    }

    Container container_;
    Reporter& reporter_;
    std::size_t size_ = 0; ///< Unused if `concurrent`.
    std::exception_ptr failure_;
    bool broken_ = false;
    Batches batcher_;
    std::vector<Entry>
        poured_; ///< Entries out of a container without `extract_if`. They stay here after a failure.
};

} // namespace queuemgr::detail
