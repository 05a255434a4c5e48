#pragma once

#include <queuemgr/detail/util/exceptions.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace queuemgr::detail {

/// A sequence that is popped at either end in amortised constant time, and gives back the memory of a burst.
template <class Items>
class EntrySequence {
public:
    using Value = typename Items::value_type;

    EntrySequence() = default;
    explicit EntrySequence(Items empty) : items_(std::move(empty)) {}

    void push(Value&& value) {
        items_.push_back(std::move(value));
        peak_ = std::max(peak_, ++size_);
    }

    [[nodiscard]] bool empty() const noexcept { return size() == 0; }

    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    [[nodiscard]] const Value& front() noexcept { return *live(); }

    [[nodiscard]] Value pop_front() noexcept {
        Value value = std::move(*live());
        if constexpr (pops_front) {
            items_.pop_front();
        } else {
            ++popped_;
        }
        shrink_to(size_ - 1);
        return value;
    }

    [[nodiscard]] Value pop_back() noexcept {
        Value value = std::move(items_.back());
        items_.pop_back();
        shrink_to(size_ - 1);
        return value;
    }

    template <class Take>
    void extract_if(Take take) noexcept {
        items_.erase(std::remove_if(live(), items_.end(), take), items_.end());
        size_ = items_.size() - popped_;
        tidy();
    }

private:
    static constexpr bool pops_front = requires(Items items) { items.pop_front(); };
    static constexpr bool reserves = requires(Items items) { items.reserve(std::size_t{}); };

    [[nodiscard]] auto live() noexcept {
        if constexpr (pops_front) {
            return items_.begin();
        } else {
            return items_.begin() + static_cast<std::ptrdiff_t>(popped_);
        }
    }

    void shrink_to(std::size_t size) noexcept {
        size_ = size;
        if (size <= popped_) [[unlikely]] {
            tidy();
        }
    }

    [[gnu::noinline]] void tidy() noexcept {
        constexpr std::size_t small = 1024;
        items_.erase(items_.begin(), live());
        popped_ = 0;
        // A vector keeps all its memory for the sake of one value.
        if (peak_ > small && size_ <= (reserves ? peak_ / 8 : 0)) {
            // Even an empty deque allocates. If that fails, the memory merely stays.
            static_cast<void>(attempt([this] { reallocate(); }));
            peak_ = size_;
        }
    }

    void reallocate() {
        Items fresh = make_empty();
        if constexpr (reserves) {
            fresh.reserve(size_); // Nothing fails after this.
            for (Value& value : items_) {
                fresh.push_back(std::move(value));
            }
        }
        if constexpr (requires { fresh.swap(items_); }) {
            fresh.swap(items_);
        } else {
            items_ = std::move(fresh);
        }
    }

    [[nodiscard]] Items make_empty() const {
        if constexpr (requires { Items(items_.get_allocator()); }) {
            return Items(items_.get_allocator());
        } else {
            return Items();
        }
    }

    Items items_;
    std::size_t popped_ = 0; ///< Moved-from values at the front of a vector, erased once they are half of it.
    std::size_t size_ = 0;   ///< A deque is slow to tell.
    std::size_t peak_ = 0;
};

} // namespace queuemgr::detail
