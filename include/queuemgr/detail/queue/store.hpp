#pragma once

#include <queuemgr/container/concept.hpp>
#include <queuemgr/detail/function.hpp>
#include <queuemgr/detail/pool/reporter.hpp>
#include <queuemgr/detail/queue/selection.hpp>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// A queue's container with its optional hooks filled in, and what it throws dealt with. Under the inbox's
/// lock.
template <class Setup>
class Store {
public:
    using Entry = typename Setup::Entry;
    using Container = ContainerOf<typename Setup::ContainerPolicy, Entry>;

    /// Workers take from it without the inbox's lock. A batch has to be counted and taken in one step.
    static constexpr bool concurrent = SelfSynchronising<Container, Entry> && !Setup::batched;
    /// A worker's own sends bypass the inbox's lock too.
    static constexpr bool has_lanes = concurrent && requires(Container& c) { c.lane(std::size_t{}); };
    /// It holds back some entries until others have finished.
    static constexpr bool tracks_running =
        requires(Container& c, const typename Setup::Stamp& stamp) { c.finished(stamp); };

    Store(const typename Setup::ContainerPolicy& policy, Reporter& reporter)
        : container_(make_container<Entry>(policy)), reporter_(reporter) {}

    [[nodiscard]] Container& container() noexcept { return container_; }

    /// Keeps out the workers that do not take the inbox's lock.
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
        container_.push(std::move(entry));
        count(1);
    }

    /// Needs a ready entry. Empty if the container throws.
    [[nodiscard, gnu::always_inline, gnu::flatten]] std::optional<Entry> pop() noexcept {
        return remove([this] { return container_.pop(); });
    }

    /// The entry that overflow pushes out, if any. Needs `lock()`.
    [[nodiscard]] std::optional<Entry> evict() noexcept {
        if constexpr (requires { container_.evict(); }) {
            return size() > 0 ? remove([this] { return container_.evict(); }) : std::nullopt;
        } else {
            return ready() > 0 ? pop() : std::nullopt;
        }
    }

    [[nodiscard]] std::size_t size() noexcept {
        if constexpr (concurrent) {
            return container_.size();
        } else {
            return size_;
        }
    }

    /// The entries that could be popped now.
    [[nodiscard]] std::size_t ready() noexcept {
        std::size_t entries = size();
        if constexpr (requires { container_.ready(); }) {
            reporter_.insist(failed, [&] { entries = container_.ready(); });
        } else if constexpr (!concurrent) {
            reporter_.insist(failed, [&] { entries = container_.empty() ? 0 : entries; });
        }
        return entries;
    }

    void finished([[maybe_unused]] const typename Setup::Stamp& stamp) noexcept {
        if constexpr (tracks_running) {
            reporter_.insist(failed, [&] { container_.finished(stamp); });
        }
    }

    /// Calls `use` with a function that walks the entries, in the same order each time. Needs `lock()`.
    void open_up(FunctionRef<void(ExtractIf<Entry>)> use) {
        const auto counting = [this](Take<Entry> take) {
            return [this, take](Entry& entry) noexcept {
                const bool taken = take(entry);
                count(taken ? -1 : 0);
                return taken;
            };
        };
        if constexpr (requires(Take<Entry> take) { container_.extract_if(counting(take)); }) {
            use([&](Take<Entry> take) { container_.extract_if(counting(take)); });
        } else {
            static_assert(!tracks_running,
                          "queuemgr: a container with finished() also needs extract_if(take)");
            std::vector<Entry> poured;
            poured.reserve(size());
            pour_out(poured);
            // Pouring a stack out and back reverses it, so it is done twice.
            const AtExit restore([&] {
                pour_back(poured);
                pour_out(poured);
                pour_back(poured);
            });
            use([&](Take<Entry> take) { std::erase_if(poured, counting(take)); });
        }
    }

private:
    static constexpr const char* failed = "the container failed";

    void count([[maybe_unused]] std::ptrdiff_t change) noexcept {
        if constexpr (!concurrent) {
            size_ += static_cast<std::size_t>(change);
        }
    }

    template <class Remove>
    [[nodiscard]] std::optional<Entry> remove(Remove remove_one) noexcept {
        std::optional<Entry> entry;
        if (reporter_.guard(failed, [&] { entry.emplace(remove_one()); })) {
            count(-1);
        }
        return entry;
    }

    void pour_out(std::vector<Entry>& poured) noexcept {
        reporter_.insist(failed, [&] {
            while (!container_.empty()) {
                poured.push_back(container_.pop());
            }
        });
    }

    void pour_back(std::vector<Entry>& poured) noexcept {
        for (Entry& entry : poured) {
            reporter_.insist(failed, [&] { container_.push(std::move(entry)); });
        }
        poured.clear();
    }

    Container container_;
    Reporter& reporter_;
    std::size_t size_ = 0; ///< Unused if `concurrent`.
};

} // namespace queuemgr::detail
