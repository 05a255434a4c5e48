#pragma once

#include <queuemgr/detail/pipeline/sequencer.hpp>
#include <queuemgr/detail/pipeline/sink.hpp>
#include <queuemgr/detail/processor/places.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stage_item.hpp>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// What goes through a pipeline with an item.
template <class Out>
struct Ticket {
    typename Sink<Out>::Reservation* reservation =
        nullptr;                     ///< Where its result goes; null if that has no order.
    Sequencer::Turn* turn = nullptr; ///< At the next sequencer on its way.
    std::stop_token stop_token{};    ///< That of its send.
};

template <class Out>
class AnyStage;
template <class Out>
class AnyOrdering;

/// What a pipeline has, as its nodes are connected.
template <class Out>
struct Topology {
    std::vector<AnyStage<Out>*> stages; ///< By their indexes.
    std::vector<AnyOrdering<Out>*> orderings;
};

template <class T>
void add_once(std::vector<T*>& all, T* one) {
    if (std::ranges::find(all, one) == all.end()) {
        all.push_back(one);
    }
}

template <class Out>
class Renewal;

/// A point that items pass: a stage, a sequencer, the start of branches, or the way into the sink. Each owns
/// those after it, so detached workers can always pass their items on.
template <class Out>
class Node {
public:
    using Pointer = std::shared_ptr<Node>;

    explicit Node(std::shared_ptr<Sink<Out>> sink) noexcept : sink_(std::move(sink)) {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    virtual ~Node() = default;

    [[nodiscard]] Sink<Out>& sink() const noexcept { return *sink_; }

    /// The first that each item meets from here on, or null.
    [[nodiscard]] virtual Sequencer* next_sequencer() noexcept = 0;

    /// Called once for each source that feeds it, before any item is sent. It adds the places that an item
    /// can be carried to from there.
    virtual void connect(Topology<Out>& topology, Source& feeder, std::vector<Places*>& places) = 0;

    /// An empty node with the same settings, for the child of a fork. It takes no lock.
    [[nodiscard]] virtual Pointer renewed(Renewal<Out>& renewal) = 0;

private:
    std::shared_ptr<Sink<Out>> sink_;
};

/// What a pipeline is put together from.
template <class Out>
struct PipelineParts {
    typename Node<Out>::Pointer first;
    Placement reader;
};

/// Renews each node once, though several branches may lead to it.
template <class Out>
class Renewal {
public:
    explicit Renewal(std::shared_ptr<Sink<Out>> fresh) noexcept : sink(std::move(fresh)) {}

    [[nodiscard]] typename Node<Out>::Pointer of(const typename Node<Out>::Pointer& old) {
        if (!old) {
            return nullptr;
        }
        auto& fresh = renewed_[old.get()];
        return fresh ? fresh : fresh = old->renewed(*this);
    }

    std::shared_ptr<Sink<Out>> sink;

private:
    std::map<const Node<Out>*, typename Node<Out>::Pointer> renewed_;
};

/// For an item that ends with no result.
template <class Out>
void give_up(Sink<Out>& sink, const Ticket<Out>& ticket) noexcept {
    Sequencer::skip(ticket.turn);
    sink.give_up(ticket.reservation);
}

/// A node that takes `T`s.
template <class T, class Out>
class Input : public Node<Out> {
public:
    using Result = typename Sink<Out>::Result;
    using Node<Out>::Node;

    /// Takes the item, or else hands it back. It never waits for room. `from` is the caller's place, if the
    /// caller may carry the item on.
    virtual void pass(T& item, Ticket<Out>& ticket, Place* from) noexcept = 0;

    /// Makes it an item of the stage that it would come to next, or else of the last.
    [[nodiscard]] virtual StageItem box(T& item) noexcept = 0;

    [[gnu::noinline]] void cancel(T& item, const Ticket<Out>& ticket) noexcept {
        this->sink().put(ticket.reservation, Result(Outcome::cancelled, Held<StageItem>(box(item)), nullptr));
        Sequencer::skip(ticket.turn);
    }

    /// For an item that could not be passed on.
    [[gnu::noinline]] void fail(T& item, const Ticket<Out>& ticket, std::exception_ptr error) noexcept {
        StageItem boxed = box(item);
        const std::size_t from = std::max<std::size_t>(boxed.stage_index(), 1) - 1;
        this->sink().fail(ticket.reservation,
                          Result(Outcome::failed, Held<StageItem>(std::move(boxed)), std::move(error)), from);
        Sequencer::skip(ticket.turn);
    }
};

template <class T, class Out>
[[nodiscard]] Input<T, Out>& as_input(Node<Out>& node) noexcept {
    return static_cast<Input<T, Out>&>(node);
}

/// The end of a pipeline that has results.
template <class Out>
class SinkInput final : public Input<Out, Out> {
public:
    using Input<Out, Out>::Input;

    void pass(Out& value, Ticket<Out>& ticket, Place* /*from*/) noexcept override {
        std::optional<Held<Out>> held;
        if (std::exception_ptr error = attempt([&] { held.emplace(std::move(value)); })) {
            return this->fail(value, ticket, std::move(error));
        }
        this->sink().put(ticket.reservation, typename Sink<Out>::Result(std::move(*held)));
    }

    StageItem box(Out& value) noexcept override {
        return this->sink().box(std::addressof(value), this->sink().setup()->stage_names.size() - 1);
    }

    Sequencer* next_sequencer() noexcept override { return nullptr; }
    void connect(Topology<Out>& /*topology*/, Source& /*feeder*/, std::vector<Places*>& /*places*/) override {
    }
    std::shared_ptr<Node<Out>> renewed(Renewal<Out>& renewal) override {
        return std::make_shared<SinkInput>(renewal.sink);
    }
};

} // namespace queuemgr::detail
