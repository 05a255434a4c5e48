#pragma once

#include <queuemgr/context.hpp>
#include <queuemgr/detail/held.hpp>
#include <queuemgr/detail/queue/steps.hpp>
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
        const bool settled = !this->start(*entry, worker) || process(*entry, worker, local);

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
        if (has_terms) [[unlikely]] {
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

    [[gnu::always_inline, gnu::flatten]] static void destroy(std::optional<Entry>& entry) noexcept {
        entry.reset();
    }

    /// Returns whether the entry is settled.
    [[nodiscard, gnu::always_inline]] bool process(Entry& entry, Worker& worker, Local& local) noexcept {
        Context<Item> context = this->context_for(worker);
        Processor<typename Setup::Exec> processor{this->setup_.exec, local.state};
        Item& item = entry.item();
        constexpr bool cannot_throw =
            noexcept(call_with_item<Setup::retries>(processor, item, context)) && !is_boxed<Value>;
        const auto call = [&]() -> decltype(auto) {
            return call_with_item<Setup::retries>(processor, item, context);
        };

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
            return this->fail(entry, std::move(error), worker);
        }
        this->succeed(entry, std::move(*value), worker);
        return true;
    }
};

} // namespace queuemgr::detail
