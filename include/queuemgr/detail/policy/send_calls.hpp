#pragma once

#include <queuemgr/detail/sync/time.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/errors.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/units.hpp>

#include <concepts>
#include <utility>

namespace queuemgr::detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_closed() { raise(Closed()); }

/// The grid of send calls, written once for everything that has an `offer_item(item, deadline)` and an
/// `offer_item(item, deadline, options)`. The second is compiled only if it is used.
template <class Self, class T>
class SendCalls {
public:
    /// Accepts the item, waiting while the queue is full. Throws `Closed` once it is closed.
    void send(T&& item) const { require(offer(item, never)); }
    void send(T&& item, const SendOptions& options) const { require(offer(item, never, options)); }
    void send(const T& item) const { require(offer(copy_of(item).get(), never)); }
    void send(const T& item, const SendOptions& options) const {
        require(offer(copy_of(item).get(), never, options));
    }

    /// Accepts the item if there is room now.
    [[nodiscard]] SendStatus try_send(T&& item) const { return offer(item, at_once); }
    [[nodiscard]] SendStatus try_send(T&& item, const SendOptions& options) const {
        return offer(item, at_once, options);
    }
    [[nodiscard]] SendStatus try_send(const T& item) const { return offer(copy_of(item).get(), at_once); }
    [[nodiscard]] SendStatus try_send(const T& item, const SendOptions& options) const {
        return offer(copy_of(item).get(), at_once, options);
    }

    /// Accepts the item if there is room within `time`.
    [[nodiscard]] SendStatus send_for(T&& item, Duration time) const { return offer_for(item, time); }
    [[nodiscard]] SendStatus send_for(T&& item, Duration time, const SendOptions& options) const {
        return offer_for(item, time, options);
    }
    [[nodiscard]] SendStatus send_for(const T& item, Duration time) const {
        return offer_for(copy_of(item).get(), time);
    }
    [[nodiscard]] SendStatus send_for(const T& item, Duration time, const SendOptions& options) const {
        return offer_for(copy_of(item).get(), time, options);
    }

private:
    friend Self;
    SendCalls() = default;

    [[nodiscard]] SendStatus offer(T& item, TimePoint deadline,
                                   const std::same_as<SendOptions> auto&... options) const {
        return static_cast<const Self&>(*this).offer_item(item, deadline, options...);
    }

    /// Reading the clock costs more than a send, so it is read only if the queue is full.
    [[nodiscard]] SendStatus offer_for(T& item, Duration time,
                                       const std::same_as<SendOptions> auto&... options) const {
        if (time != Duration::forever()) {
            const SendStatus status = offer(item, at_once, options...);
            if (status != SendStatus::full) {
                return status;
            }
        }
        return offer(item, deadline_in(time.get()), options...);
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
            refuse_closed();
        }
    }
};

} // namespace queuemgr::detail
