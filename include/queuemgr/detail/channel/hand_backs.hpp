#pragma once

#include <queuemgr/detail/sync/spin_lock.hpp>
#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/reporter.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Entries that have left the queue unprocessed, and wait for a timer thread to hand them back, which runs
/// the user's callbacks. One thread does that, and another joins it whenever it is found to be stuck. It
/// synchronises itself.
template <class Entry>
class HandBacks {
public:
    struct Pending {
        Pending(Entry&& ended, Outcome how, std::exception_ptr why) noexcept
            : entry(std::move(ended)), outcome(how), error(std::move(why)) {}

        Entry entry;
        Outcome outcome;
        std::exception_ptr error;
    };

    explicit HandBacks(Reporter& reporter) noexcept : reporter_(reporter) {}

    void add(Entry&& entry, Outcome outcome, const std::exception_ptr& error) noexcept {
        reporter_.retry_forever(under_lock("no memory to hand an item back"), [&] {
            const SpinGuard guard(lock_);
            pending_.emplace_back(std::move(entry), outcome, error);
        });
    }

    /// Adds entries that each have a `reason_to_refuse`.
    void add_stale(std::vector<Entry> entries) noexcept {
        if (const SpinGuard guard(lock_); next_stale_ == stale_.size()) {
            std::swap(stale_, entries);
            next_stale_ = 0;
            return;
        }
        for (Entry& entry : entries) {
            add(std::move(entry), outcome_of(entry), nullptr);
        }
    }

    [[nodiscard]] std::size_t size() noexcept {
        const SpinGuard guard(lock_);
        return left();
    }

    /// Whether the caller is to `take` entries until there are none.
    [[nodiscard]] bool add_thread_if_needed() noexcept {
        constexpr std::size_t most_threads = 12;
        const SpinGuard guard(lock_);
        const bool stuck = std::exchange(taken_at_last_look_, taken_) == taken_;
        const bool wanted = left() > 0 && (threads_ == 0 || (stuck && threads_ < most_threads));
        threads_ += wanted ? 1 : 0;
        return wanted;
    }

    /// For a caller that may not run callbacks after all.
    void remove_thread() noexcept {
        const SpinGuard guard(lock_);
        --threads_;
    }

    [[nodiscard]] std::optional<Pending> take() noexcept {
        const SpinGuard guard(lock_);
        if (left() == 0) {
            --threads_;
            stale_ = std::vector<Entry>();
            pending_ = std::vector<Pending>();
            next_stale_ = next_ = 0;
            return std::nullopt;
        }
        ++taken_;
        if (next_stale_ < stale_.size()) {
            Entry& entry = stale_[next_stale_++];
            return std::optional<Pending>(std::in_place, std::move(entry), outcome_of(entry), nullptr);
        }
        return std::move(pending_[next_++]);
    }

private:
    [[nodiscard]] static Outcome outcome_of(const Entry& stale) noexcept {
        return *stale.options().reason_to_refuse([] { return never; });
    }

    [[nodiscard]] std::size_t left() const noexcept {
        return (stale_.size() - next_stale_) + (pending_.size() - next_);
    }

    Reporter& reporter_;
    SpinLock lock_; ///< Guards the rest.
    std::vector<Entry> stale_;
    std::size_t next_stale_ = 0; ///< Those before it have been taken.
    std::vector<Pending> pending_;
    std::size_t next_ = 0; ///< Likewise.
    std::size_t threads_ = 0;
    std::uint64_t taken_ = 0;
    std::uint64_t taken_at_last_look_ = 0;
};

} // namespace queuemgr::detail
