#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <utility>

namespace queuemgr::detail {

/// An input range over what `next(value)` puts into an empty optional, until it puts nothing. It fetches a
/// value only when one is looked at, so leaving the loop, or `views::take`, loses none.
template <class Value, class Next>
class LazyRange {
public:
    class Iterator {
    public:
        // NOLINTBEGIN(readability-identifier-naming): the standard's names
        using value_type = Value;
        using difference_type = std::ptrdiff_t;
        // NOLINTEND(readability-identifier-naming)

        Iterator() = default;
        explicit Iterator(LazyRange& range) noexcept : range_(&range) {}

        /// Valid until the next increment. It may be moved from.
        Value& operator*() const { return *range_->current(); }
        Value* operator->() const { return &**this; }

        Iterator& operator++() {
            range_->current().reset();
            range_->fetched_ = false;
            return *this;
        }

        void operator++(int) { ++*this; }

        bool operator==(std::default_sentinel_t /*end*/) const { return !range_->current(); }

    private:
        LazyRange* range_ = nullptr;
    };

    explicit LazyRange(Next next) noexcept : next_(std::move(next)) {}

    [[nodiscard]] Iterator begin() noexcept { return Iterator(*this); }
    [[nodiscard]] static std::default_sentinel_t end() noexcept { return {}; }

private:
    [[nodiscard]] std::optional<Value>& current() {
        if (!fetched_) {
            next_(current_);
            fetched_ = true;
        }
        return current_;
    }

    Next next_;
    std::optional<Value> current_;
    bool fetched_ = false;
};

} // namespace queuemgr::detail
