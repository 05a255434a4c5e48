#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/platform/type_id.hpp>
#include <queuemgr/detail/util/exceptions.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace queuemgr {

namespace detail {

struct StageBox {
    virtual ~StageBox() = default;
    std::string stage;
    std::size_t index = 0;
    bool has_item = false;                  ///< False if the stage consumed it, or moving it here threw.
    const platform::TypeId* type = nullptr; ///< The item's.
};

template <class T>
struct StageBoxOf final : StageBox {
    StageBoxOf() noexcept { type = &platform::type_id<T>; }

    std::optional<T> item; ///< Set if `has_item`.
};

} // namespace detail

/// An item that a pipeline hands back, as it was at the stage where it stopped. Stages take different types,
/// so the type is named on the way out.
class StageItem {
public:
    explicit StageItem(std::unique_ptr<detail::StageBox> box) noexcept : box_(std::move(box)) {}

    /// The stage's `name`, by default "stage 0", "stage 1" and so on.
    [[nodiscard]] const std::string& stage() const noexcept { return box_->stage; }

    /// The stage's position, from 0.
    [[nodiscard]] std::size_t stage_index() const noexcept { return box_->index; }

    /// False if the stage's function consumed the item before it failed. See `Result::has_item`.
    [[nodiscard]] bool has_item() const noexcept { return box_->has_item; }

    /// The item, or null unless the stage takes a `T` and `has_item()`.
    template <class T>
    [[nodiscard]] T* get_if() noexcept {
        return find<T>();
    }

    template <class T>
    [[nodiscard]] const T* get_if() const noexcept {
        return find<T>();
    }

    /// The item. Throws `std::logic_error` unless the stage takes a `T` and `has_item()`.
    template <class T>
    [[nodiscard]] T& get() {
        return require<T>();
    }

    template <class T>
    [[nodiscard]] const T& get() const {
        return require<T>();
    }

private:
    template <class T>
    [[nodiscard]] T* find() const noexcept {
        if (*box_->type != detail::platform::type_id<T>) {
            return nullptr;
        }
        std::optional<T>& item = static_cast<detail::StageBoxOf<T>&>(*box_).item;
        return item ? std::addressof(*item) : nullptr;
    }

    template <class T>
    [[nodiscard]] T& require() const {
        if (!has_item()) {
            detail::raise(std::logic_error(
                "queuemgr: the item at " + stage() +
                " was consumed by that stage's function; take it by reference to get it back"));
        }
        T* const item = find<T>();
        if (item == nullptr) {
            detail::raise(std::logic_error("queuemgr: the item at " + stage() + " is not of that type"));
        }
        return *item;
    }

    std::unique_ptr<detail::StageBox> box_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
