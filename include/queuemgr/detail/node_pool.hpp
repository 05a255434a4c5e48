#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace queuemgr::detail {

/// Memory for the nodes of one container, under that container's lock. They are made on one thread and freed on
/// another, which is the slow case of a general allocator. A burst's memory goes back with its last node.
class NodePool {
public:
    NodePool() = default;
    NodePool(const NodePool&) = delete;
    NodePool& operator=(const NodePool&) = delete;
    ~NodePool() { free_chunks(); }

    /// It serves one shape of node: the first that it is asked about.
    [[nodiscard]] bool serves(std::size_t size, std::size_t alignment) noexcept {
        if (size_ == 0 && size >= sizeof(Link) && alignment >= alignof(Link)) [[unlikely]] {
            size_ = size;
            alignment_ = alignment;
        }
        return size == size_ && alignment == alignment_;
    }

    [[nodiscard]] void* allocate() {
        if (free_ == nullptr) [[unlikely]] {
            grow();
        }
        ++used_;
        return std::exchange(free_, free_->next);
    }

    void deallocate(void* node) noexcept {
        free_ = ::new (node) Link{free_};
        if (--used_ == 0 && bytes_ > most_kept_bytes) [[unlikely]] {
            free_chunks();
        }
    }

private:
    struct Link {
        Link* next;
    };

    static constexpr std::size_t largest_chunk = std::size_t{16} * 1024;
    static constexpr std::size_t most_kept_bytes = 2 * largest_chunk;

    [[gnu::noinline]] void grow() {
        const std::size_t count = std::max<std::size_t>(std::min(bytes_, largest_chunk) / size_, 2);
        std::size_t room = count * size_ + alignment_;
        chunks_ = ::new (::operator new(sizeof(Link) + room)) Link{chunks_};
        bytes_ += room;
        void* start = chunks_ + 1;
        auto* const first = static_cast<std::byte*>(std::align(alignment_, count * size_, start, room));
        for (std::size_t index = count; index-- > 0;) {
            free_ = ::new (first + index * size_) Link{free_};
        }
    }

    [[gnu::noinline]] void free_chunks() noexcept {
        while (chunks_ != nullptr) {
            ::operator delete(std::exchange(chunks_, chunks_->next));
        }
        free_ = nullptr;
        bytes_ = 0;
    }

    Link* free_ = nullptr;
    std::size_t used_ = 0;
    std::size_t size_ = 0;
    std::size_t alignment_ = 0;
    Link* chunks_ = nullptr;
    std::size_t bytes_ = 0;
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
        is_node(count) ? pool->deallocate(address) : std::allocator<T>().deallocate(address, count);
    }

    bool operator==(const NodeAllocator&) const = default;

    NodePool* pool;

private:
    [[nodiscard]] bool is_node(std::size_t count) const noexcept {
        return count == 1 && pool->serves(sizeof(T), alignof(T)); // NOLINT(bugprone-sizeof-expression)
    }
};

} // namespace queuemgr::detail
