// Checks the record of a workload against the promises that hold in every scenario.

#include "workload.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace property {

void Workload::check_finishes_unaided(Subject& subject) {
    trial_.check_eventually(
        [&] {
            subject.receive_ready();
            return unfinished() == 0;
        },
        "all items finish with nobody waiting");
}

void Workload::check_totals(const qm::Stats& stats) {
    const auto check = [this](std::uint64_t total, qm::Outcome outcome) {
        trial_.check_equal(static_cast<std::int64_t>(total), count(outcome),
                           std::string("stats() counts each item that is ") + qm::to_string(outcome));
    };
    check(stats.done, qm::Outcome::done);
    check(stats.failed, qm::Outcome::failed);
    check(stats.expired, qm::Outcome::expired);
    check(stats.cancelled, qm::Outcome::cancelled);
    check(stats.dropped, qm::Outcome::dropped);
    trial_.check(stats.pending == 0 && stats.ready == 0, "stats() shows an empty queue as empty");
}

void Workload::finish(std::unique_ptr<Subject>& subject, const Interruptions& interruptions) {
    trial_.step("the destructor");
    subject.reset();
    if (!trial_.check_eventually([this] { return census_.empty(); }, "every item is destroyed, once")) {
        return;
    }
    for (int id = 0; id < ids(); ++id) {
        check_outcome(id, interruptions);
    }
    check_concurrency();
    if (plan_.ordered && !plan_.type.one_way) {
        check_result_order();
    }
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
        check_stage_order(stage);
    }
}

void Workload::check_outcome(int id, const Interruptions& interruptions) {
    const Record& item = record(id);
    const auto check = [&](bool holds, std::string_view property) { trial_.check_item(id, holds, property); };
    if (!item.accepted) {
        check(item.outcomes == 0 && item.visits[0].attempts == 0, "a refused item is left alone");
        return;
    }
    if (item.outcomes == 0) {
        check(interruptions.unreported, "every accepted item has an outcome");
        return;
    }

    const Script& wanted = item.script;
    const StagePlan& failing = plan_.stages[wanted.failing_stage];
    const int attempts = item.visits.at(wanted.failing_stage).attempts;
    const bool last_attempt_failed = attempts > 0 && attempts <= wanted.failures;
    const bool started = item.visits[0].attempts > 0;
    const auto drops = [](const StagePlan& stage) { return stage.overflow == qm::Overflow::drop_oldest; };
    switch (item.outcome) {
    case qm::Outcome::done: check(was_done_everywhere(id), "a done item has passed every stage"); break;
    case qm::Outcome::failed:
        check(last_attempt_failed, "only an item that threw is failed");
        check(attempts == failing.attempts || interruptions.discarded, "a failed item had all its attempts");
        break;
    case qm::Outcome::expired:
        check(wanted.start_within && !started, "only an item with a deadline expires, and before it starts");
        break;
    case qm::Outcome::cancelled:
        // In a pipeline, what is made of an item has its token.
        check(wanted.has_token || (plan_.type.pipeline && record(id_of(send_of(id))).script.has_token) ||
                  item.was_withdrawn || interruptions.discarded,
              "no item is cancelled unasked");
        break;
    case qm::Outcome::dropped:
        check(std::ranges::any_of(plan_.stages, drops) ||
                  (wanted.delay > 0us && !started && interruptions.drained),
              "only overflow drops an item, or a drain before its delay is over");
        break;
    }
    check(!last_attempt_failed || item.was_withdrawn || item.had_last_error, "an item keeps its last error");
    check(item.had_item || (last_attempt_failed && failing.type.call == Call::by_value),
          "an item comes back unless it was consumed");
}

bool Workload::was_done_everywhere(int id) const {
    // An item ends at a flat stage, and its parts begin after it.
    bool on_its_way = id == id_of(send_of(id)) || !plan_.type.pipeline;
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
        if (record(id).visits.at(stage).attempts != (on_its_way ? failures_at(stage, id) + 1 : 0)) {
            return false;
        }
        on_its_way = on_its_way != (plan_.stages[stage].type.call == Call::flat);
    }
    return true;
}

void Workload::check_concurrency() {
    std::set<int> senders;
    for (int send = 0; send < sends(); ++send) {
        senders.insert(script(id_of(send)).sender);
    }
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
        const StagePlan& limits = plan_.stages[stage];
        const auto callers = limits.overflow == qm::Overflow::run_in_caller ? std::ssize(senders) : 0;
        trial_.check_at_most(stages_.at(stage).running.most(), limits.threads + callers,
                             "at most max_threads calls run at once");
    }
    trial_.check_at_most(worker_states.most(), plan_.stages[0].threads, "at most max_threads states exist");
    trial_.check_equal(worker_states.now(), 0, "every worker's state is destroyed");
}

/// A queue's child is sent by a worker, at no known point among the other sends.
bool Workload::has_place_in_order(int id) const { return plan_.type.pipeline || id == id_of(send_of(id)); }

void Workload::check_result_order() {
    std::map<int, int> last_by_sender;
    for (int id = 0; id < ids(); ++id) {
        if (const int position = record(id).position; position != 0 && has_place_in_order(id)) {
            int& last = last_by_sender[script(id_of(send_of(id))).sender];
            trial_.check_item(id, std::exchange(last, position) < position,
                              "results come in the order of their sends");
        }
    }
}

void Workload::check_stage_order(std::size_t stage) {
    const StagePlan& limits = plan_.stages[stage];
    const bool keeps_order = plan_.type.pipeline && plan_.ordered;
    const Container container = limits.type.container;
    const bool serial = limits.threads == 1 && limits.overflow != qm::Overflow::run_in_caller &&
                        (container == Container::fifo || container == Container::work_stealing);
    if ((stage > 0 && !keeps_order) || (!serial && !limits.keyed())) {
        return;
    }

    // For each sender and key: the latest item, after those before it whose attempts went on past its first.
    std::map<std::pair<int, int>, std::vector<const ThreadContext*>> sequences;
    for (int id = 0; id < ids(); ++id) {
        const ThreadContext& visit = record(id).visits.at(stage);
        const Script& sent = script(id_of(send_of(id)));
        if (visit.attempts == 0 || !has_place_in_order(id) || (stage == 0 && sent.delay > 0us)) {
            continue;
        }
        auto& earlier = sequences[{sent.sender, send_of(id) % limits.keys}];
        trial_.check_item(id, earlier.empty() || earlier.back()->first_start < visit.first_start,
                          "a stage with one thread, or a key, starts its items in order");
        std::erase_if(earlier, [&](const ThreadContext* other) {
            return other->calls_made().back() <= visit.calls[0] || (!keeps_order && !limits.keyed());
        });
        // It may share a batch with an earlier item that is retried, but not run in that item's pause.
        for (const ThreadContext* other : earlier) {
            const auto in_pause = [calls = other->calls_made()](int call) {
                return call < calls.back() && std::ranges::find(calls, call) == calls.end();
            };
            trial_.check_item(id, std::ranges::none_of(visit.calls_made(), in_pause),
                              "order holds across retries");
        }
        earlier.push_back(&visit);
    }
}

} // namespace property
