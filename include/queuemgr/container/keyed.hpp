#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/function.hpp>
#include <queuemgr/detail/util/intrusive_list.hpp>
#include <queuemgr/detail/util/node_pool.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace queuemgr {

namespace detail {

/// The type in which a key is kept. A view into an item would dangle once the item has moved, so text is
/// copied.
template <class Returned>
struct KeptKey : std::type_identity<Returned> {};

template <class Char>
struct KeptKey<std::basic_string_view<Char>> : std::type_identity<std::basic_string<Char>> {};

template <>
struct KeptKey<const char*> : std::type_identity<std::string> {};

template <class F, class Item>
using ReturnedKey = std::remove_cvref_t<std::invoke_result_t<const F&, const Item&>>;

template <class F, class Item>
using KeyOf = typename KeptKey<ReturnedKey<F, Item>>::type;

/// A key with its hash, which is computed once. An entry of a map can then be found again by its address,
/// whatever the key's own hash and `==` would do by then.
template <class Key>
struct HashedKey {
    Key key;
    std::size_t hash = std::hash<Key>()(std::as_const(key));

    struct Hash {
        using is_transparent = void; // NOLINT(readability-identifier-naming): the standard's name

        std::size_t operator()(const HashedKey& value) const noexcept { return value.hash; }
        std::size_t operator()(const HashedKey* address) const noexcept { return address->hash; }
    };

    struct Equal {
        using is_transparent = void; // NOLINT(readability-identifier-naming): the standard's name

        /// Keys that do not equal themselves, such as NaN, are told apart by their hash alone.
        bool operator()(const HashedKey& a, const HashedKey& b) const {
            return a.hash == b.hash &&
                   (equal(a.key, b.key) || (!equal(a.key, a.key) && !equal(b.key, b.key)));
        }
        bool operator()(const HashedKey* address, const HashedKey& value) const noexcept {
            return address == &value;
        }
        bool operator()(const HashedKey& value, const HashedKey* address) const noexcept {
            return address == &value;
        }

        static bool equal(const Key& a, const Key& b) { return static_cast<bool>(a == b); }
    };
};

template <class F, class Item>
concept GivesKey = requires(const KeyOf<F, Item>& key) {
    std::hash<KeyOf<F, Item>>()(key);
    key == key;
};

/// Stands in for a wrong key function, so that its error is the only one.
struct NoKey {
    template <class Item>
    int operator()(const Item& /*item*/) const noexcept {
        return 0;
    }
};

/// Named by the container's class, and outside it, since Clang adds errors to one in a class.
template <bool Valid>
void check_key() {
    static_assert(Valid, "queuemgr: Keyed needs a function that takes a const item, and returns "
                         "a key that std::hash and == know");
}

} // namespace detail

/// Items with one key run one at a time and in order; different keys run in parallel, taking turns.
template <class KeyFunction>
struct Keyed {
    /// Gives an item's key, which `std::hash` and `==` must know. It is called once per item, locked. A
    /// null `const char*` counts as empty text.
    [[no_unique_address]] KeyFunction key{};

    /// The key that an entry holds, from its `pop` until `finished`.
    struct Stamp {
        void* held_key = nullptr;
    };

    /// An `EntryContainer`.
    template <class E>
    class Container {
    public:
        /// Throws `std::invalid_argument` if `key` is null, as a pointer is by default.
        explicit Container(const Keyed& policy) : key_of_(policy.key) {
            detail::refuse_null(key_of_, "the function of Keyed");
        }

        Container(const Container&) = delete;
        Container& operator=(const Container&) = delete;

        ~Container() {
            while (Node* const node = all_.pop_front()) {
                destroy(*node);
            }
        }

        /// An entry that comes back for a retry still holds its key, and goes to the front of it.
        void push(E&& entry) {
            Node* memory = nodes_.allocate(1);
            const detail::AtExit unless_used(
                [&] { memory != nullptr ? nodes_.deallocate(memory, 1) : void(); });
            KeyQueue* const held = static_cast<KeyQueue*>(entry.stamp().held_key);
            KeyQueue& queue = held != nullptr ? *held : queue_for(entry);
            Node& node = *::new (std::exchange(memory, nullptr)) Node{std::move(entry), &queue, {}, {}};
            node.entry.stamp() = {};
            all_.push_back(node);
            ++size_;
            if (held != nullptr) {
                queue.waiting.push_front(node);
                queue.running = false;
            } else {
                queue.waiting.push_back(node);
            }
            update(queue);
        }

        [[nodiscard]] E pop() noexcept {
            KeyQueue& queue = *ready_.front();
            queue.running = true;
            E entry = remove(*queue.waiting.front());
            entry.stamp().held_key = &queue;
            return entry;
        }

        void finished(const Stamp& stamp) noexcept {
            if (KeyQueue* const queue = static_cast<KeyQueue*>(stamp.held_key)) {
                queue->running = false;
                update(*queue);
            }
        }

        /// The oldest entry of any key.
        [[nodiscard]] E evict() noexcept { return remove(*all_.front()); }

        [[nodiscard]] bool empty() const noexcept { return ready_.empty(); }

        [[nodiscard]] std::size_t size() const noexcept { return size_; }

        /// One entry per key that is not running, so a hot key starts no idle threads.
        [[nodiscard]] std::size_t ready() const noexcept { return ready_count_; }

        template <class Take>
        void extract_if(Take take) noexcept {
            for (Node* next = all_.front(); next != nullptr;) {
                Node& node = *std::exchange(next, Nodes::next(*next));
                if (take(node.entry)) {
                    static_cast<void>(remove(node));
                }
            }
        }

    private:
        static constexpr bool gives_key = detail::GivesKey<KeyFunction, typename E::Item>;
        using Checked = std::integral_constant<void (*)(), &detail::check_key<gives_key>>;
        using Key =
            detail::KeyOf<std::conditional_t<gives_key, KeyFunction, detail::NoKey>, typename E::Item>;
        using HashedKey = detail::HashedKey<Key>;
        struct KeyQueue;

        struct Node {
            E entry;
            KeyQueue* queue = nullptr;
            detail::Links<Node> links;
            detail::Links<Node> key_links;
        };

        /// Exists while its key waits or runs.
        struct KeyQueue {
            const HashedKey* key = nullptr;
            detail::IntrusiveList<Node, &Node::key_links> waiting;
            detail::Links<KeyQueue> links;
            bool running = false;
            bool listed = false; ///< In `ready_`.
        };

        using Nodes = detail::IntrusiveList<Node>;
        using KeyQueueAllocator = detail::NodeAllocator<std::pair<const HashedKey, KeyQueue>>;
        using KeyQueues = std::unordered_map<HashedKey, KeyQueue, typename HashedKey::Hash,
                                             typename HashedKey::Equal, KeyQueueAllocator>;
        static constexpr std::size_t few_buckets = 1024;

        [[nodiscard]] Key key_of([[maybe_unused]] const E& entry) const {
            if constexpr (!gives_key) {
                return {};
            } else if constexpr (std::is_same_v<detail::ReturnedKey<KeyFunction, typename E::Item>,
                                                const char*>) {
                const char* const text = std::invoke(key_of_, entry.item());
                return text != nullptr ? text : "";
            } else {
                return Key(std::invoke(key_of_, entry.item()));
            }
        }

        [[nodiscard]] KeyQueue& queue_for(const E& entry) {
            const auto [found, added] = queues_.try_emplace(HashedKey{key_of(entry)});
            found->second.key = &found->first;
            return found->second;
        }

        [[nodiscard]] E remove(Node& node) noexcept {
            E entry = std::move(node.entry);
            all_.remove(node);
            --size_;
            node.queue->waiting.remove(node);
            update(*node.queue);
            destroy(node);
            return entry;
        }

        void destroy(Node& node) noexcept {
            std::destroy_at(&node);
            nodes_.deallocate(&node, 1);
        }

        /// A queue that becomes ready goes to the back, so a hot key starves no other.
        void update(KeyQueue& queue) noexcept {
            const bool ready = !queue.running && !queue.waiting.empty();
            if (ready != std::exchange(queue.listed, ready)) {
                ready ? ready_.push_back(queue) : ready_.remove(queue);
                ready_count_ = ready ? ready_count_ + 1 : ready_count_ - 1;
            }
            if (!queue.running && queue.waiting.empty()) {
                queues_.erase(queues_.find(queue.key));
                if (queues_.bucket_count() > 8 * queues_.size() + few_buckets) {
                    // If that fails, the memory merely stays.
                    static_cast<void>(detail::attempt([&] { queues_.rehash(2 * queues_.size()); }));
                }
            }
        }

        const KeyFunction& key_of_;
        detail::NodePool queue_memory_;
        detail::NodePool node_memory_;
        detail::NodeAllocator<Node> nodes_{node_memory_};
        KeyQueues queues_{KeyQueueAllocator(queue_memory_)};
        detail::IntrusiveList<KeyQueue> ready_;
        std::size_t ready_count_ = 0;
        Nodes all_; ///< Waiting entries, oldest first.
        std::size_t size_ = 0;
    };
};

template <class KeyFunction>
Keyed(KeyFunction) -> Keyed<KeyFunction>;

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
