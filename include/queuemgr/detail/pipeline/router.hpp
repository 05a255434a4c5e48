#pragma once

#include <queuemgr/detail/pipeline/node.hpp>
#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/stage_item.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// An item with the index of the branch that is to have it.
template <class T>
struct Routed {
    std::size_t branch;
    T item;
};

/// The function of the stage that `route` begins with.
template <class IndexOf, std::size_t Branches>
struct ChooseBranch {
    template <class T>
        requires std::invocable<IndexOf&, const T&>
    [[nodiscard]] Routed<T> operator()(T& item) {
        const auto chosen = std::invoke(index_of, std::as_const(item));
        static_assert(std::is_integral_v<decltype(chosen)> || std::is_enum_v<decltype(chosen)>,
                      "queuemgr: the function of a route must return the index of a branch: an integer, a "
                      "bool or an enum");
        const auto index = static_cast<std::intmax_t>(chosen);
        if (static_cast<std::uintmax_t>(index) >= Branches) [[unlikely]] {
            raise(std::out_of_range("queuemgr: there is no branch " + std::to_string(index) + " among " +
                                    std::to_string(Branches)));
        }
        return {static_cast<std::size_t>(index), std::move(item)};
    }

    IndexOf index_of;
};

/// The function of the flat stage that `broadcast` begins with.
template <std::size_t Branches>
struct CopyToBranches {
    template <class T>
    [[nodiscard]] std::array<Routed<T>, Branches> operator()(T& item) const {
        static_assert(std::copy_constructible<T>,
                      "queuemgr: broadcast copies its item for each branch; pass a std::shared_ptr instead");
        return [&]<std::size_t... Index>(std::index_sequence<Index...> /*all but the last*/) {
            return std::array<Routed<T>, Branches>{
                {{Index, std::as_const(item)}..., {Branches - 1, std::move(item)}}};
        }(std::make_index_sequence<Branches - 1>());
    }
};

/// The node that gives each item to its branch. If a branch has a sequencer, items come here in order.
template <class T, class Out>
class Router final : public Input<Routed<T>, Out> {
public:
    using Pointer = typename Node<Out>::Pointer;

    /// `merge` is the node after the branches, or null.
    Router(std::shared_ptr<Sink<Out>> sink, std::vector<Pointer> branches, Pointer merge)
        : Input<Routed<T>, Out>(std::move(sink)), branches_(std::move(branches)), merge_(std::move(merge)) {
        for (const Pointer& branch : branches_) {
            sequencers_.push_back(branch->next_sequencer());
        }
    }

    [[nodiscard]] bool needs_order() noexcept {
        return std::ranges::any_of(sequencers_,
                                   [this](const Sequencer* first) { return first != next_sequencer(); });
    }

    void pass(Routed<T>& routed, Ticket<Out>& ticket, Place* from) noexcept override {
        // An item that a stage has sent to itself has no place in any order.
        Sequencer* const first = ticket.reservation != nullptr ? sequencers_[routed.branch] : nullptr;
        if (std::exception_ptr error = attempt([&] { Sequencer::take_turn(first, ticket.turn); }))
            [[unlikely]] {
            return this->fail(routed, ticket, std::move(error));
        }
        as_input<T>(*branches_[routed.branch]).pass(routed.item, ticket, from);
    }

    StageItem box(Routed<T>& routed) noexcept override {
        return as_input<T>(*branches_[routed.branch]).box(routed.item);
    }
    Sequencer* next_sequencer() noexcept override { return merge_ ? merge_->next_sequencer() : nullptr; }

    void connect(Topology<Out>& topology, Source& feeder, std::vector<Places*>& places) override {
        for (const Pointer& branch : branches_) {
            branch->connect(topology, feeder, places);
        }
    }

    Pointer renewed(Renewal<Out>& renewal) override {
        std::vector<Pointer> branches;
        branches.reserve(branches_.size());
        for (const Pointer& branch : branches_) {
            branches.push_back(renewal.of(branch));
        }
        return std::make_shared<Router>(renewal.sink, std::move(branches), renewal.of(merge_));
    }

private:
    std::vector<Pointer> branches_;
    std::vector<Sequencer*> sequencers_; ///< The first of each.
    Pointer merge_;
};

} // namespace queuemgr::detail
