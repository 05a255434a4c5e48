#pragma once

#include <queuemgr/detail/platform/prefetch.hpp>
#include <queuemgr/detail/sync/backoff_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/detail/util/function.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

namespace queuemgr::detail {

/// One allocation that holds many blocks. It is freed with the last of them, and until then keeps an owner
/// alive, so that a block needs no share of its own in that owner.
class Chunk {
public:
    /// `references` calls of `release` free it.
    [[nodiscard]] static Chunk& make(std::size_t bytes, std::size_t references, std::shared_ptr<void> owner) {
        return *::new (::operator new(sizeof(Chunk) + bytes)) Chunk(references, std::move(owner));
    }

    [[nodiscard]] void* data() noexcept { return this + 1; }

    void release(std::size_t references = 1) noexcept {
        if (references_.fetch_sub(references, std::memory_order_acq_rel) == references) [[unlikely]] {
            destroy();
        }
    }

private:
    Chunk(std::size_t references, std::shared_ptr<void> owner) noexcept
        : references_(references), owner_(std::move(owner)) {}

    [[gnu::noinline]] void destroy() noexcept {
        this->~Chunk();
        ::operator delete(this);
    }

    sync::Atomic<std::size_t> references_;
    std::shared_ptr<void> owner_;
};

/// Memory for one object, to be given back with `chunk->release()` on any thread.
struct Block {
    void* address;
    Chunk* chunk;

    /// A block with a chunk to itself.
    [[nodiscard]] static Block alone(std::size_t size, std::size_t alignment, std::shared_ptr<void> owner) {
        std::size_t room = size + alignment;
        Chunk& chunk = Chunk::make(room, 1, std::move(owner));
        void* address = chunk.data();
        return {std::align(alignment, size, address, room), &chunk};
    }

    /// Makes the object, or releases the block if that throws.
    template <class T, class... Args>
    [[nodiscard]] T& emplace(Args&&... args) const {
        T* made = nullptr;
        const AtExit undo([&] {
            if (made == nullptr) {
                chunk->release();
            }
        });
        made = ::new (address) T(std::forward<Args>(args)...);
        return *made;
    }
};

/// Cuts blocks from a chunk, one after another. They are made on one thread and often freed on another, which
/// is the slow case of a general allocator; and consecutive addresses let processors fetch ahead.
class alignas(cache_line) Arena {
public:
    Arena() = default;
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;

    ~Arena() = default;

    /// Lets go of its chunk, and so of that chunk's owner. If `for_good`, each later block has a chunk to
    /// itself.
    void release(bool for_good) noexcept {
        const std::lock_guard guard(lock_);
        closed_ = closed_ || for_good;
        left_ = 0;
        if (chunk_ != nullptr) {
            std::exchange(chunk_, nullptr)->release(references_);
        }
    }

    /// `owner()` gives what a new chunk is to keep alive; it is the same at each call.
    template <class T, class Owner>
    [[nodiscard]] Block allocate(Owner owner) {
        constexpr std::size_t size = (sizeof(T) + line - 1) / line * line;
        if constexpr (size > chunk_size / 8 || alignof(T) > line) {
            return Block::alone(sizeof(T), alignof(T), owner());
        } else {
            const auto guard = lock_guard_with_backoff(lock_);
            if (left_ < size) [[unlikely]] {
                if (closed_) {
                    return Block::alone(sizeof(T), alignof(T), owner());
                }
                refill(owner());
            }
            --references_;
            left_ -= size;
            // The memory was probably last used by another core.
            if (left_ + size > look_ahead) {
                platform::prefetch_to_write(next_ + look_ahead, std::min(size, left_ + size - look_ahead));
            }

            return {std::exchange(next_, next_ + size), chunk_};
        }
    }

private:
    static constexpr std::size_t line = 64; ///< Blocks are used by different cores, so they share no line.
    static constexpr std::size_t chunk_size = 8192;
    static constexpr std::size_t look_ahead = 32 * line;

    [[gnu::noinline]] void refill(std::shared_ptr<void> owner) {
        constexpr std::size_t references = chunk_size / line + 1;
        std::size_t room = chunk_size + line;
        Chunk& fresh = Chunk::make(room, references, std::move(owner));
        if (chunk_ != nullptr) {
            chunk_->release(references_);
        }
        void* start = fresh.data();
        next_ = static_cast<std::byte*>(std::align(line, chunk_size, start, room));
        platform::prefetch_to_write(next_, look_ahead);
        chunk_ = &fresh;
        left_ = chunk_size;
        references_ = references;
    }

    BackoffLock lock_; ///< Guards the rest.
    Chunk* chunk_ = nullptr;
    std::byte* next_ = nullptr;
    std::size_t left_ = 0;
    bool closed_ = false;
    std::size_t references_ = 0; ///< Those on `chunk_` that no block has yet; at least one.
};

} // namespace queuemgr::detail
