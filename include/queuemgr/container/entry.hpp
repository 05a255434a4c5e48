#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/container/item_options.hpp>
#include <queuemgr/detail/util/held.hpp>

namespace queuemgr {

/// The `Stamp` of a policy that stores nothing with an item.
struct NoStamp {};

/// What a container holds: an item, with what the queue knows about it. It is move-only, and its moves are
/// cheap and never throw, whatever the item's type.
template <class T, class Stamp = NoStamp, class ObserverStamps = NoStamp>
struct Entry {
    /// The type of the item.
    using Item = T;

    /// The part that every entry has.
    struct Body {
        detail::Held<T> item;
        [[no_unique_address]] Stamp stamp;
        [[no_unique_address]] ObserverStamps observer_stamps;
    };

    Body body; ///< Opaque.
    detail::ItemOptions
        terms; ///< Opaque. Few entries have any, so `Fifo` saves memory by storing them apart.

    /// The user's item.
    [[nodiscard]] T& item() noexcept { return body.item.get(); }
    [[nodiscard]] const T& item() const noexcept { return body.item.get(); }

    /// The container's own data, of the type `Policy::Stamp`. It starts value-initialised.
    [[nodiscard]] Stamp& stamp() noexcept { return body.stamp; }
    [[nodiscard]] const Stamp& stamp() const noexcept { return body.stamp; }

    /// Marks the entry: once popped, it is handed back as `dropped` instead of being processed.
    void drop() noexcept { terms.drop(); }
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
