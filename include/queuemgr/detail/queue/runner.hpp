#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/detail/queue/steps.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/concept.hpp>

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace queuemgr::detail {

/// Takes and processes one entry at a time.
template <class Setup>
class Runner : public Steps<Setup> {
public:
    using Entry = typename Setup::Entry;

    /// What a worker keeps on its stack.
    struct Local {
        typename Steps<Setup>::ExecState state{};
        std::optional<typename Setup::Stamp> held; ///< Of the last entry, until the container has been told.
        Nanoseconds pause{};                       ///< Before the next attempt at an entry that was `kept`.
    };

    using Steps<Setup>::Steps;

    /// Returns false if there was nothing to take.
    [[nodiscard, gnu::always_inline]] bool run_next(Worker& worker, Local& local) noexcept {
        std::optional<Entry> entry = this->inbox_.take(worker, local.held);
        if (!entry) [[unlikely]] {
            return false;
        }
        run(entry, worker, local);
        return true;
    }

    /// Leaves `entry` empty.
    [[gnu::always_inline]] void run(std::optional<Entry>& entry, Worker& worker, Local& local) noexcept {
        worker.running.add();
        this->engine_.begin_item(worker);
        const bool has_terms = static_cast<bool>(entry->terms);
        Fate fate = this->start(*entry, worker) ? process(*entry, worker, local) : Fate::settled;
        if constexpr (Setup::retries) {
            while (fate == Fate::kept) {
                this->sit_out(local.pause, [&] { return entry->terms.stop_requested(); });
                fate = this->restart(*entry, worker) ? process(*entry, worker, local) : Fate::settled;
            }
        }
        const bool settled = fate == Fate::settled;

        if constexpr (Store<Setup>::tracks_running) {
            if (settled) {
                let_go(local);
                local.held = entry->stamp();
            }
        }
        destroy(entry);
        this->renew_if_asked(local.state, worker);
        worker.running.set(worker.running.get() - 1);
        worker.finished.add(settled ? 1 : 0);
        if (has_terms && worker.sequence.get() != 0) [[unlikely]] {
            let_go(local);
            this->leave_order(worker);
        }
    }

    /// Call it if the worker will not take again at once.
    void let_go([[maybe_unused]] Local& local) noexcept {
        if constexpr (Store<Setup>::tracks_running) {
            if (local.held) {
                this->inbox_.release(*std::exchange(local.held, std::nullopt));
            }
        }
    }

private:
    using Item = typename Setup::Item;
    using Value = typename Setup::Value;
    using Fate = typename Steps<Setup>::Fate;

    [[gnu::always_inline, gnu::flatten]] static void destroy(std::optional<Entry>& entry) noexcept {
        entry.reset();
    }

    [[nodiscard, gnu::always_inline]] Fate process(Entry& entry, Worker& worker, Local& local) noexcept {
        using Process = BoundExec<typename Setup::Exec>;
        constexpr bool may_consume = !Setup::retries && !Consumption::impossible<Item>;
        Context<Item> context = this->context_for(worker);
        Item& item = entry.item();
        constexpr bool cannot_throw =
            noexcept(call_with_item<Setup::retries>(std::declval<Process&>(), item, context)) &&
            !is_boxed<Value>;
        const auto call = [&]() -> decltype(auto) {
            Process processor{this->setup_.exec, local.state.get()};
            return call_with_item<Setup::retries>(processor, item, context);
        };
        if constexpr (may_consume) {
            worker.notes.consumption.reset();
        }

        std::optional<Held<Value>> value;
        const auto make_value = [&]() noexcept(cannot_throw&& !std::is_reference_v<decltype(call())>) {
            if constexpr (is_boxed<Item> && std::is_same_v<decltype(call()), Item&&>) {
                // The item itself comes back in its box, with no move that could throw.
                Item&& returned = call();
                std::addressof(returned) == std::addressof(item) ? value.emplace(std::move(entry.body.item))
                                                                 : value.emplace(std::move(returned));
            } else {
                value.emplace(FromCall{}, call);
            }
        };
        if (std::exception_ptr error = attempt(make_value)) [[unlikely]] {
            const bool consumed = may_consume && worker.notes.consumption.consumed(item);
            return this->fail(entry, std::move(error), worker, local.pause, !consumed);
        }
        this->succeed(entry, std::move(*value), worker);
        return Fate::settled;
    }
};

} // namespace queuemgr::detail
