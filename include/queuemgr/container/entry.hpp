#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/util/held.hpp>

#include <utility>

namespace queuemgr {

namespace detail {
struct EntryAccess;
} // namespace detail

/// The `Stamp` of a policy that stores nothing with an item.
struct NoStamp {};

/// What a container holds: an item, with what the queue knows about it. It is move-only, and its moves are
/// cheap and never throw, whatever the item's type.
template <class T, class Stamp = NoStamp, class ObserverStamps = NoStamp>
class Entry {
public:
    /// The type of the item.
    using Item = T;

    /// The part of an entry that is not its `Options`. It moves as an entry does.
    class Body {
    public:
        /// The user's item.
        [[nodiscard]] T& item() noexcept { return item_.get(); }

    private:
        friend Entry;
        friend detail::EntryAccess;

        explicit Body(T&& item) : item_(std::move(item)) {}

        detail::Held<T> item_;
        [[no_unique_address]] Stamp stamp_{};
        [[no_unique_address]] ObserverStamps observer_stamps_{};
    };

    /// The rest: a deadline, a stop token or a place in an order. It is movable, and made by default it is
    /// empty and converts to `false`. That of most entries is, so a container may save memory by storing it
    /// apart.
    using Options = detail::ItemOptions;

    /// An entry with no options.
    Entry(std::in_place_t /*tag*/, T&& item) : body_(std::move(item)) {}
    explicit Entry(Body&& body) noexcept : body_(std::move(body)) {}

    /// The user's item.
    [[nodiscard]] T& item() noexcept { return body_.item_.get(); }
    [[nodiscard]] const T& item() const noexcept { return body_.item_.get(); }

    /// The container's own data, of the type `Policy::Stamp`. It starts value-initialised.
    [[nodiscard]] Stamp& stamp() noexcept { return body_.stamp_; }
    [[nodiscard]] const Stamp& stamp() const noexcept { return body_.stamp_; }

    /// Marks the entry: once popped, it is handed back as `dropped` instead of being processed.
    void drop() noexcept { options_.drop(); }

    /// The two parts, to move from and to.
    [[nodiscard]] Body& body() noexcept { return body_; }
    [[nodiscard]] Options& options() noexcept { return options_; }
    [[nodiscard]] const Options& options() const noexcept { return options_; }

private:
    friend detail::EntryAccess;

    Body body_;
    Options options_;
};

namespace detail {

/// For the channel and the processor.
struct EntryAccess {
    [[nodiscard]] static auto& held(auto& entry) noexcept { return entry.body_.item_; }
    [[nodiscard]] static auto& stamps(auto& entry) noexcept { return entry.body_.observer_stamps_; }
};

} // namespace detail
} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
