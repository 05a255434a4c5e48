#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/detail/executor/arena.hpp>
#include <queuemgr/detail/executor/future_state.hpp>
#include <queuemgr/detail/executor/task_queue.hpp>
#include <queuemgr/detail/sync/primitives.hpp>
#include <queuemgr/executor/future.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace queuemgr {

namespace detail {

/// A vector of futures, as the input of `when_all`.
template <class R>
struct FutureVector {
    using Element =
        std::conditional_t<std::is_reference_v<R>, std::reference_wrapper<std::remove_reference_t<R>>, R>;
    using Value = std::conditional_t<std::is_void_v<R>, void, std::vector<Element>>;

    template <class Use>
    void each(Use use) const {
        for (const Future<R>& future : futures) {
            use(FutureAccess::state(future));
        }
    }

    [[nodiscard]] Value take() {
        if constexpr (!std::is_void_v<R>) {
            Value values;
            values.reserve(futures.size());
            for (Future<R>& future : futures) {
                values.push_back(future.get());
            }
            return values;
        }
    }

    std::vector<Future<R>> futures;
};

/// The same for futures of any types.
template <class... Rs>
struct FutureTuple {
    template <class R>
    using Element = std::conditional_t<std::is_void_v<R>, std::monostate, R>;
    using Value = std::tuple<Element<Rs>...>;

    template <class Use>
    void each(Use use) const {
        std::apply([&](const auto&... future) { (use(FutureAccess::state(future)), ...); }, futures);
    }

    [[nodiscard]] Value take() {
        return std::apply([](auto&... future) { return Value(take_one(future)...); }, futures);
    }

    template <class R>
    [[nodiscard]] static Element<R> take_one([[maybe_unused]] Future<R>& future) {
        if constexpr (std::is_void_v<R>) {
            return {};
        } else {
            return future.get();
        }
    }

    std::tuple<Future<Rs>...> futures;
};

/// The state of `when_all`. Whoever readies the last input gathers the values.
template <class Inputs>
class WhenAllState final : public FutureState<typename Inputs::Value>, FutureInputs {
public:
    using Value = typename Inputs::Value;

    WhenAllState(Chunk& chunk, TaskQueue* queue, Inputs&& futures, std::size_t count) noexcept
        : FutureState<Value>(chunk, queue), inputs_(std::move(futures)), missing_(count + 1) {}

    [[nodiscard]] static Future<Value> of(Inputs futures) {
        TaskQueue* queue = nullptr;
        std::size_t count = 0;
        bool spans = false;
        futures.each([&](const FutureCore& input) {
            queue = queue != nullptr ? queue : input.queue();
            spans = spans || input.spans_executors() || (input.queue() != nullptr && input.queue() != queue);
            ++count;
        });
        WhenAllState& state = *make_state<WhenAllState>(queue, std::move(futures), count).release();
        state.set_spans_executors(spans);
        Future<Value> future = FutureAccess::make<Value>(state);
        state.inputs_->each([&](FutureCore& input) {
            if (!input.follow(state)) {
                state.missing_.fetch_sub(1, std::memory_order_acq_rel);
            }
        });
        if (state.proceed() != nullptr) {
            state.publish();
        }
        return future;
    }

    [[nodiscard]] FutureCore* proceed() noexcept override {
        if (missing_.fetch_sub(1, std::memory_order_acq_rel) > 1) {
            return nullptr;
        }
        seal();
        FutureCore* failed = nullptr;
        inputs_->each([&](FutureCore& input) { failed = failed != nullptr || input.ok() ? failed : &input; });
        if (failed != nullptr) {
            this->inherit_failure(*failed);
        } else {
            this->set_from([this] { return inputs_->take(); });
        }
        inputs_.reset();
        return this;
    }

private:
    [[nodiscard]] FutureInputs* inputs() noexcept override { return this; }
    void each_input(FunctionRef<void(FutureCore&)> use) override { inputs_->each(use); }

    std::optional<Inputs> inputs_;
    sync::Atomic<std::size_t> missing_; ///< Inputs that are not ready, and one more until all are followed.
};

} // namespace detail

/// A future of all the values, in order: a `std::vector`, or `void`. It is ready once all inputs are. If any
/// failed, it has the failure of the first in order; the others count as never collected.
template <class R>
[[nodiscard]] auto when_all(std::vector<Future<R>> futures) {
    return detail::WhenAllState<detail::FutureVector<R>>::of({std::move(futures)});
}

/// The same for futures of any types: a `std::tuple`, with `std::monostate` for `void`.
template <class... Rs>
[[nodiscard]] auto when_all(Future<Rs>... futures) {
    return detail::WhenAllState<detail::FutureTuple<Rs...>>::of(
        {std::tuple<Future<Rs>...>(std::move(futures)...)});
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
