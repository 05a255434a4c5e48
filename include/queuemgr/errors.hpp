#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/outcome.hpp>

#include <cstddef>
#include <exception>
#include <stdexcept>

namespace queuemgr {

/// Thrown by `send` and `send_all` once the queue is closed. The refused item stays with the caller.
class Closed : public std::runtime_error {
public:
    explicit Closed(std::size_t accepted = 0)
        : std::runtime_error("queuemgr: the queue is closed"), accepted_(accepted) {}

    /// How many items of a `send_all` were accepted before the refusal.
    [[nodiscard]] std::size_t accepted() const noexcept { return accepted_; }

private:
    std::size_t accepted_;
};

/// Thrown when a queue's own worker or callback makes a call that would wait for that queue.
class Deadlock : public std::logic_error {
public:
    explicit Deadlock(const char* call)
        : std::logic_error(detail::message_of(
              {call, " would deadlock: a worker or callback cannot wait for its own queue"})) {}
};

/// The error of an item that expired, or was cancelled or dropped.
class NotProcessed : public std::exception {
public:
    explicit NotProcessed(Outcome outcome) noexcept : outcome_(outcome) {}

    /// Why the item was handed back.
    [[nodiscard]] Outcome outcome() const noexcept { return outcome_; }

    [[nodiscard]] const char* what() const noexcept override {
        switch (outcome_) {
        case Outcome::expired: return "queuemgr: the item expired before it started";
        case Outcome::cancelled: return "queuemgr: the item was cancelled";
        default: return "queuemgr: the item was dropped";
        }
    }

private:
    Outcome outcome_;
};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
