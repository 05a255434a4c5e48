#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>

using Seconds = std::chrono::duration<double>;

inline void require(bool holds, const std::string& what) {
    if (!holds) {
        throw std::runtime_error("it is not true that " + what);
    }
}

/// Floods queues under constant interference: for `time`, or else until a billion items have passed.
void check_flood(std::optional<Seconds> time);

/// Time and memory from one to ten million waiting items.
void check_linearity();

void check_million_delays();

void check_idle_queues();

void check_biased_lock();

/// A thousand busy queues on one scheduler, which come and go.
void check_shared_queues(Seconds time);
