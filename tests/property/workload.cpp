// Plays the items' scripts, and records what happens.

#include "workload.hpp"

#include <thread>
#include <utility>

namespace property {
namespace {

/// The id in an `ItemError`, which may be nested in `error`.
std::optional<int> failed_id(const std::exception_ptr& error) {
    try {
        if (error) {
            std::rethrow_exception(error);
        }
    } catch (const ItemError& own) {
        return own.id();
    } catch (const std::nested_exception& outer) {
        return failed_id(outer.nested_ptr());
    } catch (const std::exception&) {
        return std::nullopt;
    }
    return std::nullopt;
}

} // namespace

Workload::Workload(Trial& trial, Plan plan, int sends)
    : trial_(trial), plan_(std::move(plan)), records_(static_cast<std::size_t>(id_of(sends))) {
    trial.note("subject", plan_);
    trial.note("sends", sends);
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
        stages_.at(stage).busy_keys =
            std::vector<std::atomic<bool>>(static_cast<std::size_t>(plan_.stages[stage].keys));
    }
}

void Workload::draw_failures_and_parts() {
    const int last_stage = static_cast<int>(plan_.stages.size()) - 1;
    for (Record& item : records_) {
        item.script.failing_stage = static_cast<std::size_t>(trial_.between(0, last_stage));
        item.script.failures = trial_.one_in(6) ? trial_.between(1, most_attempts) : 0;
        item.script.parts = trial_.between(0, ids_per_send - 1);
    }
}

bool Workload::finished(int send) const {
    for (int id = id_of(send); id < id_of(send + 1); ++id) {
        if (record(id).accepted && record(id).outcomes == 0) {
            return false;
        }
    }
    return true;
}

int Workload::count(qm::Outcome outcome) const { return totals_.at(static_cast<std::size_t>(outcome)); }

Tracked Workload::make_item(int id) {
    record(id).accepted = true;
    record(id).due = std::chrono::steady_clock::now() + record(id).script.delay;
    ++unfinished_;
    return {census_, id};
}

std::optional<qm::SendOptions> Workload::options_for(int id) {
    const Script& wanted = script(id);
    if (wanted.delay == 0us && !wanted.start_within && !wanted.has_token) {
        return std::nullopt;
    }
    return qm::SendOptions{.start_within =
                               wanted.start_within ? *wanted.start_within : qm::Duration::forever(),
                           .stop_token = wanted.has_token ? stop.get_token() : std::stop_token(),
                           .delay = wanted.delay};
}

std::shared_ptr<Tracked> Workload::lifetime_token() { return std::make_shared<Tracked>(census_, -1); }

void Workload::refused(int id, const Tracked& item) {
    trial_.check_item(id, item.id() == id, "a refused item stays with the caller");
    record(id).accepted = false;
    --unfinished_;
}

std::vector<std::size_t> Workload::process(std::size_t stage, std::span<const Tracked> items,
                                           qm::Context<Tracked>& context) {
    const StagePlan& limits = plan_.stages[stage];
    StageState& state = stages_.at(stage);
    state.running.enter();
    mark_keys(stage, items, true);
    const int call = ++state.calls;
    trial_.check(!items.empty() && std::ssize(items) <= limits.batch_size, "a batch has 1 to max_size items");
    if (on_call) {
        on_call(stage, items);
    }

    const bool ends_here = plan_.type.one_way && stage + 1 == plan_.stages.size();
    std::vector<std::size_t> failed;
    for (std::size_t position = 0; position < items.size(); ++position) {
        const int id = items[position].id();
        if (!attempt(stage, id, call)) {
            failed.push_back(position);
            continue;
        }
        if (script(id).has_child) {
            send_child(id + 1, context);
        }
        if (ends_here) {
            static_cast<void>(settle(id, qm::Outcome::done));
        }
    }
    mark_keys(stage, items, false);
    state.running.leave();
    return failed;
}

void Workload::mark_keys(std::size_t stage, std::span<const Tracked> items, bool busy) {
    const StagePlan& limits = plan_.stages[stage];
    if (!limits.keyed()) {
        return;
    }
    for (const Tracked& item : items) {
        const auto key = static_cast<std::size_t>(send_of(item.id()) % limits.keys);
        trial_.check_item(item.id(), stages_.at(stage).busy_keys.at(key).exchange(busy) != busy,
                          "one item of a key runs at a time");
    }
}

int Workload::failures_at(std::size_t stage, int id) const {
    return record(id).script.failing_stage == stage ? record(id).script.failures : 0;
}

bool Workload::attempt(std::size_t stage, int id, int call) {
    Record& item = record(id);
    ThreadContext& visit = item.visits.at(stage);
    const int allowed = std::min(plan_.stages[stage].attempts, failures_at(stage, id) + 1);
    if (!trial_.check_item(id, visit.attempts < allowed, "no item has an attempt too many")) {
        return true;
    }
    trial_.check_item(id, std::chrono::steady_clock::now() >= item.due, "no item starts before its delay");
    if (visit.attempts == 0) {
        visit.first_start = ++stages_.at(stage).starts;
    }
    visit.calls.at(static_cast<std::size_t>(visit.attempts++)) = call;
    if (item.script.slow_stage == stage) {
        std::this_thread::sleep_for(100us);
    }
    return visit.attempts > failures_at(stage, id);
}

void Workload::send_child(int id, qm::Context<Tracked>& context) {
    Tracked child = make_item(id);
    if (throws<qm::Closed>([&] { context.send(std::move(child)); })) {
        refused(id, child);
    }
}

std::vector<Tracked> Workload::split(int id) {
    std::vector<Tracked> parts;
    for (int part = 1; part <= script(id).parts; ++part) {
        parts.push_back(make_item(id + part));
    }
    static_cast<void>(settle(id, qm::Outcome::done));
    return parts;
}

int Workload::report(qm::Outcome outcome, const Tracked* item, const std::exception_ptr& error) {
    const std::optional<int> id_in_error = failed_id(error);
    const bool intact = item != nullptr && item->id() >= 0;
    trial_.check(item == nullptr || intact, "a moved-from object is never presented as the item");
    const int id = intact ? item->id() : id_in_error.value_or(-1);
    if (!trial_.check(id >= 0, "an item that never ran comes back")) {
        return id;
    }
    if (Record* const settled = settle(id, outcome)) {
        settled->had_item = item != nullptr;
        settled->had_last_error = id_in_error == id;
        settled->position = ++results_;
    }
    return id;
}

void Workload::withdrawn(const Tracked& item) {
    if (Record* const settled = settle(item.id(), qm::Outcome::cancelled)) {
        settled->was_withdrawn = true;
    }
}

Workload::Record* Workload::settle(int id, qm::Outcome outcome) {
    Record& item = record(id);
    if (!trial_.check_item(id, item.outcomes++ == 0, "no item has two outcomes")) {
        return nullptr;
    }
    item.outcome = outcome;
    ++totals_.at(static_cast<std::size_t>(outcome));
    --unfinished_;
    return &item;
}

} // namespace property
