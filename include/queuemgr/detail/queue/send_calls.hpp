#pragma once

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>

#include <concepts>

namespace queuemgr::detail {

/// The grid of send calls, written once for everything that has an `offer_item(item, options, deadline)`.
template <class Self, class T>
class SendCalls {
public:
    /// Accepts the item, waiting while the queue is full. Throws `Closed` once it is closed.
    void send(T&& item) const { require(offer(item, nullptr, never)); }
    void send(T&& item, const SendOptions& options) const { require(offer(item, &options, never)); }
    void send(const T& item) const { require(offer(copy_of(item).get(), nullptr, never)); }
    void send(const T& item, const SendOptions& options) const {
        require(offer(copy_of(item).get(), &options, never));
    }

    /// Accepts the item if there is room now.
    [[nodiscard]] SendStatus try_send(T&& item) const { return offer(item, nullptr, at_once); }
    [[nodiscard]] SendStatus try_send(T&& item, const SendOptions& options) const {
        return offer(item, &options, at_once);
    }
    [[nodiscard]] SendStatus try_send(const T& item) const {
        return offer(copy_of(item).get(), nullptr, at_once);
    }
    [[nodiscard]] SendStatus try_send(const T& item, const SendOptions& options) const {
        return offer(copy_of(item).get(), &options, at_once);
    }

    /// Accepts the item if there is room within `time`.
    [[nodiscard]] SendStatus send_for(T&& item, Duration time) const {
        return offer_for(item, nullptr, time);
    }
    [[nodiscard]] SendStatus send_for(T&& item, Duration time, const SendOptions& options) const {
        return offer_for(item, &options, time);
    }
    [[nodiscard]] SendStatus send_for(const T& item, Duration time) const {
        return offer_for(copy_of(item).get(), nullptr, time);
    }
    [[nodiscard]] SendStatus send_for(const T& item, Duration time, const SendOptions& options) const {
        return offer_for(copy_of(item).get(), &options, time);
    }

private:
    friend Self;
    SendCalls() = default;

    [[nodiscard]] SendStatus offer(T& item, const SendOptions* options, TimePoint deadline) const {
        return static_cast<const Self&>(*this).offer_item(item, options, deadline);
    }

    /// Reading the clock costs more than a send, so it is read only if the queue is full.
    [[nodiscard]] SendStatus offer_for(T& item, const SendOptions* options, Duration time) const {
        if (time != Duration::forever()) {
            const SendStatus status = offer(item, options, at_once);
            if (status != SendStatus::full) {
                return status;
            }
        }
        return offer(item, options, deadline_in(time.get()));
    }

    /// The copy is made, and if refused destroyed, with no lock held.
    [[nodiscard]] static Held<T> copy_of(const T& item) {
        if constexpr (std::copy_constructible<T>) {
            return Held<T>(item);
        } else {
            static_assert(std::copy_constructible<T>,
                          "queuemgr: this item cannot be copied; send std::move(item)");
            return Held<T>(std::move(const_cast<T&>(item)));
        }
    }

    static void require(SendStatus status) {
        if (status != SendStatus::accepted) [[unlikely]] {
            raise(Closed());
        }
    }
};

} // namespace queuemgr::detail
