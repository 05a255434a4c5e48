#pragma once

#include "plan.hpp"
#include "subject.hpp"
#include "trial.hpp"

#include <queuemgr/context.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/outcome.hpp>
#include <queuemgr/stats.hpp>

#include <support/queues.hpp>
#include <support/tracked.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

namespace property {

// An item's id is `ids_per_send` times the number of its send. The ids up to the next send's are for the
// items that it turns into, so ids rise in the order that is promised.
inline constexpr int ids_per_send = 4;
constexpr int id_of(int send) { return send * ids_per_send; }
constexpr int send_of(int id) { return id / ids_per_send; }
constexpr int urgency_of(int send) { return send * send % 7; }

/// What an attempt fails with.
class ItemError : public std::exception {
public:
    explicit ItemError(int id) : id_(id) {}

    /// ThreadSanitizer cannot see the standard library count an exception's references. If another thread
    /// drops the last one, it takes this read for a race with the freeing.
    [[nodiscard, gnu::no_sanitize_thread]] int id() const { return id_; }

private:
    int id_;
};

/// How an item is sent, and what it does.
struct Script {
    int sender = 0;
    std::chrono::microseconds delay{};
    std::optional<std::chrono::microseconds> start_within{};
    bool has_token = false;
    std::size_t failing_stage = 0;
    int failures = 0; ///< So many attempts fail at `failing_stage`.
    std::optional<std::size_t> slow_stage{};
    int parts = 1;          ///< What a flat stage makes of it.
    bool has_child = false; ///< On a queue, it sends another item through its context.
};

/// The scenario's calls that may cost an item its result or its attempts.
struct Interruptions {
    bool drained = false;
    bool discarded = false;  ///< Or detached.
    bool unreported = false; ///< Outcomes may go unseen: after a detach, or a `map` that is left early.
};

/// The items of one trial: it plays their scripts, records what becomes of them, and checks the promises that
/// hold in every scenario.
class Workload {
public:
    Workload(Trial& trial, Plan plan, int sends);

    [[nodiscard]] const Plan& plan() const { return plan_; }
    [[nodiscard]] int sends() const { return static_cast<int>(records_.size()) / ids_per_send; }
    [[nodiscard]] Script& script(int id) { return record(id).script; }
    /// Has some items fail, once or every time, and a flat stage make from none to three parts.
    void draw_failures_and_parts();

    [[nodiscard]] std::unique_ptr<Subject> start() { return plan_.type.make(*this); }

    /// Called with a stage and its items as each call begins. Set it before `start`.
    std::function<void(std::size_t, std::span<const Tracked>)> on_call;
    /// Called by `OnError`. Set it before `start`.
    std::function<void()> on_error;
    /// For the items that have a token.
    std::stop_source stop;

    /// The items that are being offered, or are accepted and have no outcome yet.
    [[nodiscard]] int unfinished() const { return unfinished_; }
    /// Whether nothing that came of this send is unfinished.
    [[nodiscard]] bool finished(int send) const;
    [[nodiscard]] int count(qm::Outcome outcome) const;

    /// Polls for all outcomes, with no call that waits.
    void check_finishes_unaided(Subject& subject);
    /// For a queue that has come to rest.
    void check_totals(const qm::Stats& stats);
    /// Destroys the subject, and checks every item's outcome and order.
    void finish(std::unique_ptr<Subject>& subject, const Interruptions& interruptions = {});

    // For the subject.

    [[nodiscard]] Trial& trial() const { return trial_; }
    [[nodiscard]] Tracked make_item(int id);
    [[nodiscard]] std::optional<qm::SendOptions> options_for(int id);
    /// `finish` waits for the last copy to go, as detached workers may outlive the subject.
    [[nodiscard]] std::shared_ptr<Tracked> lifetime_token();
    void refused(int id, const Tracked& item);
    /// Returns the positions of the items that fail.
    [[nodiscard]] std::vector<std::size_t> process(std::size_t stage, std::span<const Tracked> items,
                                                   qm::Context<Tracked>& context);
    [[nodiscard]] std::vector<Tracked> split(int id);
    /// A result or a failure. `item` is null if it came without one.
    int report(qm::Outcome outcome, const Tracked* item, const std::exception_ptr& error);
    /// An item that `cancel_if` or `shutdown` returns.
    void withdrawn(const Tracked& item);
    /// The states of a `PerWorker`.
    Peak worker_states;

private:
    /// An item's attempts at one stage. They are not atomic: the library must order them.
    struct ThreadContext {
        int attempts = 0;
        int first_start = 0;                    ///< Counts the items that the stage has begun.
        std::array<int, most_attempts> calls{}; ///< Counts the stage's calls.

        [[nodiscard]] std::span<const int> calls_made() const {
            return std::span(calls).first(static_cast<std::size_t>(attempts));
        }
    };

    struct Record {
        Script script;
        std::chrono::steady_clock::time_point due;
        std::array<ThreadContext, most_stages> visits;
        std::atomic<bool> accepted = false; ///< Also while it is being offered.
        std::atomic<int> outcomes = 0;
        // Written by whoever brings the first outcome.
        qm::Outcome outcome = qm::Outcome::done;
        bool was_withdrawn = false;
        bool had_item = true;
        bool had_last_error = false;
        int position = 0; ///< Among the results, from 1.
    };

    struct StageState {
        Peak running;
        std::atomic<int> calls = 0;
        std::atomic<int> starts = 0;
        std::vector<std::atomic<bool>> busy_keys;
    };

    [[nodiscard]] Record& record(int id) { return records_.at(static_cast<std::size_t>(id)); }
    [[nodiscard]] const Record& record(int id) const { return records_.at(static_cast<std::size_t>(id)); }
    [[nodiscard]] int ids() const { return static_cast<int>(records_.size()); }
    [[nodiscard]] int failures_at(std::size_t stage, int id) const;
    [[nodiscard]] Record* settle(int id, qm::Outcome outcome);
    void mark_keys(std::size_t stage, std::span<const Tracked> items, bool busy);
    [[nodiscard]] bool attempt(std::size_t stage, int id, int call);
    void send_child(int id, qm::Context<Tracked>& context);

    // In workload_checks.cpp.
    void check_outcome(int id, const Interruptions& interruptions);
    [[nodiscard]] bool was_done_everywhere(int id) const;
    void check_concurrency();
    void check_result_order();
    void check_stage_order(std::size_t stage);
    [[nodiscard]] bool has_place_in_order(int id) const;

    Trial& trial_;
    Plan plan_;
    Census census_;
    std::vector<Record> records_;
    std::array<StageState, most_stages> stages_;
    std::atomic<int> unfinished_ = 0;
    std::atomic<int> results_ = 0;
    std::array<std::atomic<int>, 5> totals_{}; ///< By outcome.
};

} // namespace property
