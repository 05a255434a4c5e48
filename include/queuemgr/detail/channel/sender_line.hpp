#pragma once

#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>

#include <cstddef>

namespace queuemgr::detail {

/// The senders that wait for room, oldest first. A free place is kept for each, so nobody is overtaken; and a
/// newcomer may take any place beyond those, so that senders do not have to take turns. Under its owner's
/// lock.
class SenderLine {
public:
    struct Sender {
        bool waits = false;
        std::size_t weight = 0; ///< Of its item.
        Links<Sender> links;
    };

    /// Needs no lock.
    [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(size_.get()); }

    /// Null if it is empty.
    [[nodiscard]] const Sender* front() const noexcept { return senders_.front(); }

    void join(Sender& sender) noexcept {
        sender.waits = true;
        senders_.push_back(sender);
        size_.add();
    }

    void leave(Sender& sender) noexcept {
        sender.waits = false;
        senders_.remove(sender);
        size_.set(size_.get() - 1);
    }

    /// How many free places must be left to others. `sender` may be null, or not in the line.
    [[nodiscard]] std::size_t ahead_of(const Sender* sender) const noexcept {
        if (sender == nullptr || !sender->waits) {
            return size();
        }
        return sender == senders_.front() ? 0 : size() - 1;
    }

private:
    IntrusiveList<Sender> senders_;
    Counter size_;
};

} // namespace queuemgr::detail
