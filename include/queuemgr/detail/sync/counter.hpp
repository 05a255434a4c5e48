#pragma once

#include <queuemgr/detail/sync/primitives.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace queuemgr::detail {

/// Two lines, since processors fetch them in pairs, and on some a line is this long.
inline constexpr std::size_t cache_line = 128;

/// A number that one thread at a time writes, and so needs no read-modify-write. Whoever reads a value also
/// sees what its writer did before.
class Counter {
public:
    [[nodiscard, gnu::always_inline]] std::uint64_t get() const noexcept {
        return value_.load(std::memory_order_acquire);
    }
    [[gnu::always_inline]] void set(std::uint64_t value) noexcept {
        value_.store(value, std::memory_order_release);
    }
    [[gnu::always_inline]] void add(std::uint64_t count = 1) noexcept {
        set(value_.load(std::memory_order_relaxed) + count);
    }

private:
    sync::Atomic<std::uint64_t> value_{0};
};

/// A flag that orders nothing: a lock does that, or a stale value does no harm.
class Flag {
public:
    [[nodiscard, gnu::always_inline]] bool get() const noexcept {
        return value_.load(std::memory_order_relaxed);
    }

    /// Leaves the cache line shared if nothing changes. One thread at a time may call it.
    void set(bool value) noexcept {
        if (get() != value) {
            value_.store(value, std::memory_order_relaxed);
        }
    }

private:
    sync::Atomic<bool> value_{false};
};

} // namespace queuemgr::detail
