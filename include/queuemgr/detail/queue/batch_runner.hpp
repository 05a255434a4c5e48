#pragma once

#include <queuemgr/detail/queue/steps.hpp>
#include <queuemgr/detail/util/held.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/concept.hpp>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Takes and processes a batch of entries at a time. Its interface is that of `Runner`.
template <class Setup>
class BatchRunner : public Steps<Setup> {
public:
    using Entry = typename Setup::Entry;
    using Item = typename Setup::Item;
    using Value = typename Setup::Value;

    struct Local {
        typename Steps<Setup>::ExecState state{};
        // Empty between batches, and kept for their memory.
        std::vector<Entry> entries;
        std::vector<Item> items;
        std::vector<std::exception_ptr> errors;
        Nanoseconds pause{}; ///< Before the next attempt at the entries that were `kept`.
    };

    using Steps<Setup>::Steps;

    [[nodiscard]] bool run_next(Worker& worker, Local& local) noexcept {
        this->inbox_.take_batch(local.entries);
        if (local.entries.empty()) {
            return false;
        }
        run_batch(worker, local);
        return true;
    }

    void run(std::optional<Entry>& entry, Worker& worker, Local& local) noexcept {
        this->engine_.reporter().retry_forever(no_memory,
                                               [&] { local.entries.push_back(std::move(*entry)); });
        entry.reset();
        run_batch(worker, local);
    }

    static void let_go(Local& /*local*/) noexcept {}

private:
    using Fate = typename Steps<Setup>::Fate;

    static constexpr const char* no_memory = "no memory for a batch";
    using Values = std::vector<std::conditional_t<std::is_void_v<Value>, int, Value>>; ///< Unused if one-way.

    void run_batch(Worker& worker, Local& local) noexcept {
        worker.running.add();
        this->engine_.begin_item(worker);
        std::size_t settled = keep_if(local, [&](Entry& entry) { return this->start(entry, worker); });
        while (!local.entries.empty()) {
            settled += process(worker, local);
            if (Setup::retries && !local.entries.empty()) {
                this->sit_out(local.pause, [&] {
                    return std::ranges::all_of(
                        local.entries, [](const Entry& entry) { return entry.terms.stop_requested(); });
                });
                settled += keep_if(local, [&](Entry& entry) { return this->restart(entry, worker); });
            }
        }

        this->renew_if_asked(local.state, worker);
        worker.running.set(0);
        worker.finished.add(settled);
        this->leave_order(worker);
    }

    /// Removes the entries that `start` has handed back, and returns how many.
    template <class Start>
    [[nodiscard]] std::size_t keep_if(Local& local, Start start) noexcept {
        return std::erase_if(local.entries, [&](Entry& entry) {
            if (start(entry)) {
                return false;
            }
            this->inbox_.release(entry.stamp());
            const Entry handed_back = std::move(entry);
            return true;
        });
    }

    /// Returns how many entries are settled, and leaves those that are `kept`.
    [[nodiscard]] std::size_t process(Worker& worker, Local& local) noexcept {
        const std::size_t size = local.entries.size();
        this->engine_.reporter().retry_forever(no_memory, [&] {
            local.items.reserve(size);
            local.errors.resize(size);
        });
        for (Entry& entry : local.entries) {
            local.items.push_back(std::move(entry.item()));
        }

        Values values;
        const std::exception_ptr common_error = attempt([&] { call(worker, local, values); });

        std::size_t settled = 0;
        std::size_t kept = 0;
        for (std::size_t index = 0; index < size; ++index) {
            Entry& entry = local.entries[index];
            if (const std::exception_ptr& error = local.errors[index] ? local.errors[index] : common_error) {
                entry.body.item = Held<Item>(std::move(local.items[index]));
                const Fate fate = this->fail(entry, error, worker, local.pause);
                if (fate == Fate::kept && kept++ != index) {
                    std::swap(local.entries[kept - 1], entry);
                }
                if (fate != Fate::settled) {
                    continue;
                }
            } else if constexpr (std::is_void_v<Value>) {
                this->succeed(entry, {}, worker);
            } else {
                this->succeed(entry, Held<Value>(Value(std::move(values[index]))), worker);
            }
            this->inbox_.release(entry.stamp());
            ++settled;
        }
        local.items.clear();
        local.errors.clear();
        local.entries.erase(local.entries.begin() + static_cast<std::ptrdiff_t>(kept), local.entries.end());
        return settled;
    }

    void call(Worker& worker, Local& local, [[maybe_unused]] Values& values) {
        BatchContext<Item> context(this->context_for(worker), local.errors);
        BoundExec<typename Setup::Exec> processor{this->setup_.exec, local.state.get()};
        std::span<Item> items(local.items);
        if constexpr (std::is_void_v<Value>) {
            call_with_item<false>(processor, items, context);
        } else {
            values = call_with_item<false>(processor, items, context);
            if (values.size() != local.items.size()) {
                raise(std::length_error("queuemgr: a batch of " + std::to_string(local.items.size()) +
                                        " items returned " + std::to_string(values.size()) + " results"));
            }
        }
    }
};

} // namespace queuemgr::detail
