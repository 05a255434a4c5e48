#pragma once

#include <queuemgr/detail/channel/reorder_buffer.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/first_failure.hpp>
#include <queuemgr/detail/util/range_items.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/units.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>

namespace queuemgr::detail {

/// One call of `map`, on a queue or a pipeline. Its results go to a buffer of its own, so they mix with no
/// other sender's.
template <class Target, class Range>
class Mapping {
public:
    using Item = typename Target::Item;
    using Result = typename Target::Result;

    Mapping(Target& target, Range&& input, Count window)
        : alive_(target.pin()),
          target_(target),
          input_(std::forward<Range>(input)),
          window_(window.checked("window", target.usual_map_window())) {
        if (window_ == 0) {
            refuse_argument({"window is 0, but must be at least 1"});
        }
    }
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    /// Cancels the items that wait, and waits for those that run: they may refer to the input.
    ~Mapping() {
        // In the child of a fork, they are the parent's.
        if (target_.abandoned() || (buffer_.front() == nullptr && buffer_.size() == 0)) {
            return;
        }
        // Without the memory to cancel them, they are merely waited for.
        static_cast<void>(attempt([this] { target_.cancel(buffer_); }));
        discard_unreceived<Result>(target_.reporter(), [this](std::optional<Result>& result) {
            while (!buffer_.try_pop(result) && buffer_.size() > 0) {
                static_cast<void>(wait_for_oldest());
            }
            return result.has_value();
        });
    }

    /// Sends at least one item for each result, and more while the next result is not ready. So the window
    /// fills when workers are the bottleneck, and a slow input does not hold back finished results.
    void next(std::optional<Result>& result) {
        target_.refuse_after_fork("map");
        if (!position_) {
            target_.refuse_inside("map");
        }
        for (;;) {
            static_cast<void>(buffer_.front(Marks::nothing)); // Passes the places that are spent.
            const bool sent = buffer_.size() < window_ && send_next();
            if (buffer_.try_pop(result, Marks::nothing)) {
                return;
            }
            if (exhausted_ && buffer_.size() == 0) {
                return error_.rethrow_if_any();
            }
            if (!sent && (exhausted_ || buffer_.size() >= window_)) {
                target_.refuse_inside("map");
                if (!wait_for_oldest()) [[unlikely]] {
                    raise(NotProcessed(Outcome::dropped));
                }
            }
        }
    }

private:
    /// Returns whether there was an element, and it was accepted. An error, such as `Closed` or the input's
    /// own, is kept until the results before it have been seen.
    [[nodiscard]] bool send_next() noexcept {
        if (const std::exception_ptr error = attempt([this] { exhausted_ = exhausted_ || !read_and_send(); }))
            [[unlikely]] {
            error_.keep(error);
            exhausted_ = true;
        }
        return !exhausted_;
    }

    [[nodiscard]] bool read_and_send() {
        // Advancing may block, as on a stream, so it waits until the element is wanted.
        auto& position = position_ ? ++*position_ : position_.emplace(std::ranges::begin(input_));
        if (position == std::ranges::end(input_)) {
            return false;
        }
        if (with_item<Item, Range>(position, [this](Item& item) { return target_.send_to(buffer_, item); }) !=
            SendStatus::accepted) {
            raise(Closed());
        }
        return true;
    }

    /// Until there is a result, or an item has ended without one. Returns false, and skips it, if the oldest
    /// has been lost.
    [[nodiscard]] bool wait_for_oldest() noexcept {
        const std::size_t before = buffer_.size();
        // While this thread sleeps, others read the buffer for it, one at a time.
        const bool arrived =
            target_.wait_for_map([&] { return buffer_.front() != nullptr || buffer_.size() < before; });
        static_cast<void>(arrived || buffer_.oldest().fill());
        return arrived;
    }

    std::shared_ptr<void> alive_;
    Target& target_;
    Range input_; ///< A reference if the caller passed an lvalue.
    std::optional<std::ranges::iterator_t<Range>> position_;
    bool exhausted_ = false;
    FirstFailure error_;
    std::size_t window_;
    typename Target::MapBuffer buffer_;
};

} // namespace queuemgr::detail
