#pragma once

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>

#include <cstddef>
#include <exception>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <utility>

namespace queuemgr::detail {

/// `window`, or `usual` if it is not given.
[[nodiscard]] inline std::size_t checked_window(Count window, std::size_t usual) {
    const std::size_t size = window.checked("window", usual);
    if (size == 0) {
        raise(std::invalid_argument("queuemgr: window is 0, but must be at least 1"));
    }
    return size;
}

/// The input of a `map`, sent one element at a time.
template <class Item, class Range>
class MapInput {
public:
    explicit MapInput(Range&& input) : input_(std::forward<Range>(input)) {}

    /// Returns whether there was an element, and `send(item)` accepted it. An error, such as `Closed` or the
    /// input's own, is kept until the results before it have been seen.
    template <class Send>
    [[nodiscard]] bool send_next(const Send& send) noexcept {
        if (!exhausted_) {
            if (std::exception_ptr error = attempt([&] { exhausted_ = !read_and_send(send); })) [[unlikely]] {
                error_ = std::move(error);
                exhausted_ = true;
            }
        }
        return !exhausted_;
    }

    [[nodiscard]] bool exhausted() const noexcept { return exhausted_; }

    void rethrow_error() {
        if (error_) {
            std::rethrow_exception(std::exchange(error_, nullptr));
        }
    }

private:
    template <class Send>
    [[nodiscard]] bool read_and_send(const Send& send) {
        // Advancing may block, as on a stream, so it waits until the element is wanted.
        auto& position = position_ ? ++*position_ : position_.emplace(std::ranges::begin(input_));
        if (position == std::ranges::end(input_)) {
            return false;
        }
        if (with_item<Item, Range>(position, send) != SendStatus::accepted) {
            raise(Closed());
        }
        return true;
    }

    Range input_; ///< A reference if the caller passed an lvalue.
    std::optional<std::ranges::iterator_t<Range>> position_;
    bool exhausted_ = false;
    std::exception_ptr error_;
};

} // namespace queuemgr::detail
