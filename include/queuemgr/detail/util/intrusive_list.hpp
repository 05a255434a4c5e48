#pragma once

namespace queuemgr::detail {

template <class Node>
struct Links {
    Node* previous = nullptr;
    Node* next = nullptr;
};

/// A doubly linked list of nodes that it does not own, so that no change to it can fail.
template <class Node, Links<Node> Node::* links = &Node::links>
class IntrusiveList {
public:
    /// The node that it points to must stay in the list until the next increment.
    struct Iterator {
        Node* node;

        Node& operator*() const noexcept { return *node; }
        void operator++() noexcept { node = next(*node); }
        bool operator==(const Iterator&) const = default;
    };

    [[nodiscard]] Iterator begin() const noexcept { return {front_}; }
    [[nodiscard]] static Iterator end() noexcept { return {nullptr}; }

    [[nodiscard]] bool empty() const noexcept { return front_ == nullptr; }
    [[nodiscard]] Node* front() const noexcept { return front_; }
    [[nodiscard]] Node* back() const noexcept { return back_; }
    [[nodiscard]] static Node* next(const Node& node) noexcept { return (node.*links).next; }

    void push_front(Node& node) noexcept { link(node, nullptr, front_); }
    void push_back(Node& node) noexcept { link(node, back_, nullptr); }

    void remove(Node& node) noexcept {
        const auto [before, after] = node.*links;
        (before != nullptr ? (before->*links).next : front_) = after;
        (after != nullptr ? (after->*links).previous : back_) = before;
    }

    /// Null if the list is empty.
    Node* pop_front() noexcept {
        Node* const node = front_;
        if (node != nullptr) {
            remove(*node);
        }
        return node;
    }

private:
    void link(Node& node, Node* before, Node* after) noexcept {
        node.*links = {before, after};
        (before != nullptr ? (before->*links).next : front_) = &node;
        (after != nullptr ? (after->*links).previous : back_) = &node;
    }

    Node* front_ = nullptr;
    Node* back_ = nullptr;
};

} // namespace queuemgr::detail
