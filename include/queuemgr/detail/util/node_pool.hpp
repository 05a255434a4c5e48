#pragma once

#include <queuemgr/detail/util/intrusive_list.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace queuemgr::detail {

/// Memory for the nodes of one container, under that container's lock. They are made on one thread and freed
/// on another, which is the slow case of a general allocator. A chunk goes back with its last node.
class NodePool {
public:
    NodePool() = default;
    NodePool(const NodePool&) = delete;
    NodePool& operator=(const NodePool&) = delete;

    ~NodePool() {
        while (Chunk* const chunk = open_.pop_front()) {
            ::operator delete(chunk);
        }
    }

    /// It serves one shape of node: the first that it is asked about.
    [[nodiscard]] bool serves(std::size_t size, std::size_t alignment) noexcept {
        if (size_ == 0 && alignment >= alignof(void*)) [[unlikely]] {
            size_ = size;
            alignment_ = alignment;
        }
        return size == size_ && alignment == alignment_;
    }

    [[nodiscard]] void* allocate() {
        if (open_.empty()) [[unlikely]] {
            grow();
        }
        Chunk& chunk = *open_.front();
        FreeNode* const node = std::exchange(chunk.free, chunk.free->next);
        ++chunk.used;
        if (chunk.free == nullptr) [[unlikely]] {
            open_.remove(chunk);
        }
        return node;
    }

    void deallocate(void* node) noexcept {
        Chunk& chunk = **std::launder(home_of(node));
        if (chunk.free == nullptr) [[unlikely]] {
            open_.push_back(chunk);
        }
        chunk.free = ::new (node) FreeNode{chunk.free};
        // The only open chunk stays, or a container that is often empty would allocate for each node.
        if (--chunk.used == 0 && open_.front() != open_.back()) [[unlikely]] {
            open_.remove(chunk);
            ::operator delete(&chunk);
        }
    }

private:
    struct FreeNode {
        FreeNode* next;
    };

    struct Chunk {
        FreeNode* free = nullptr;
        std::size_t used = 0;
        Links<Chunk> links;
    };

    /// Each node is followed by the address of its chunk.
    [[nodiscard]] Chunk** home_of(void* node) const noexcept {
        return reinterpret_cast<Chunk**>(static_cast<std::byte*>(node) + size_);
    }

    [[gnu::noinline]] void grow() {
        constexpr std::size_t chunk_size = 8192;
        const std::size_t stride = size_ + alignment_;
        const std::size_t count = std::max<std::size_t>(chunk_size / stride, 4);
        std::size_t room = count * stride + alignment_;
        auto* const chunk = ::new (::operator new(sizeof(Chunk) + room)) Chunk;
        void* start = chunk + 1;
        auto* const first = static_cast<std::byte*>(std::align(alignment_, count * stride, start, room));
        for (std::size_t index = count; index-- > 0;) {
            chunk->free = ::new (first + index * stride) FreeNode{chunk->free};
            std::construct_at(home_of(chunk->free), chunk);
        }
        open_.push_back(*chunk);
    }

    IntrusiveList<Chunk> open_; ///< The chunks that have a free node.
    std::size_t size_ = 0;
    std::size_t alignment_ = 0;
};

/// Gives a standard container its nodes from a `NodePool`, which must outlive it.
template <class T>
struct NodeAllocator {
    using value_type = T; // NOLINT(readability-identifier-naming): the standard's name

    explicit NodeAllocator(NodePool& nodes) noexcept : pool(&nodes) {}
    template <class Other>
    NodeAllocator(const NodeAllocator<Other>& other) noexcept : pool(other.pool) {}

    [[nodiscard]] T* allocate(std::size_t count) {
        return is_node(count) ? static_cast<T*>(pool->allocate()) : std::allocator<T>().allocate(count);
    }

    void deallocate(T* address, std::size_t count) noexcept {
        is_node(count) ? pool->deallocate(static_cast<void*>(address))
                       : std::allocator<T>().deallocate(address, count);
    }

    bool operator==(const NodeAllocator&) const = default;

    NodePool* pool;

private:
    [[nodiscard]] bool is_node(std::size_t count) const noexcept {
        return count == 1 && pool->serves(sizeof(T), alignof(T)); // NOLINT(bugprone-sizeof-expression)
    }
};

} // namespace queuemgr::detail
