#pragma once

// A combination of features. A queue is described as a pipeline of one stage, so that both share scenarios.

#include "trial.hpp"

#include <queuemgr/options.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <iosfwd>
#include <memory>
#include <vector>

namespace property {

class Subject;
class Workload;

inline constexpr std::size_t most_stages = 4;
inline constexpr int most_attempts = 3;
/// A time that no test sits out: whatever waits for it shows as a hang.
inline constexpr std::chrono::hours an_hour(1);

enum class Container { fifo, lifo, priority, keyed, work_stealing };

/// How a stage's function is called. `by_value` consumes its item.
enum class Call { by_reference, by_value, per_worker, batch, flat };

struct StageType {
    Container container;
    Call call;
    bool retries;
    bool shared = false; ///< It runs on a `Scheduler`.
};

/// What is fixed at compile time.
struct SubjectType {
    std::vector<StageType> stages;
    bool pipeline;
    bool one_way;
    std::unique_ptr<Subject> (*make)(Workload&);

    [[nodiscard]] bool has(Call call) const;
};

using SubjectTypes = std::vector<SubjectType>;

[[nodiscard]] const SubjectTypes& queue_types();
[[nodiscard]] const SubjectTypes& pipeline_types();

/// Those of `queue_types` and `pipeline_types` that match.
[[nodiscard]] SubjectTypes types_where(bool (*matches)(const SubjectType&));

struct StagePlan {
    StageType type;
    int threads = 1;
    bool threads_given = true; ///< If not, it is the sink of an ordered pipeline, and `threads` is 1.
    int min_threads = 0;
    std::chrono::microseconds idle_timeout{};
    int capacity = 0;
    queuemgr::Overflow overflow = queuemgr::Overflow::block;
    int keys = 1;
    int batch_size = 1;
    std::chrono::microseconds batch_age{};
    int attempts = 1;
    std::chrono::microseconds backoff{};

    [[nodiscard]] bool keyed() const { return type.container == Container::keyed; }
    [[nodiscard]] bool batched() const { return type.call == Call::batch; }
    /// The most items that its workers have in hand.
    [[nodiscard]] int most_running() const { return threads * batch_size; }
};

/// A type and its options. A count of 0 is left to its default.
struct Plan {
    SubjectType type;
    std::vector<StagePlan> stages;
    bool ordered = false;
    int max_outstanding = 0; ///< Of a queue.
    int window = 0;          ///< Of a pipeline.
    int max_ready = 0;       ///< Of a pipeline.
    std::function<void()> on_ready{};

    /// The waiting items that fill a queue in which none runs. 0 if there is no limit.
    [[nodiscard]] int places() const;
    /// The most items in all stages together, if each has a capacity.
    [[nodiscard]] int most_held() const;

    /// Makes every stage wait when it is full.
    void block_on_overflow();
    /// Removes every bound.
    void remove_limits();
    void set_batch_age(std::chrono::microseconds age);
};

/// Takes one of `types`, and draws options that it accepts. All times in it are short.
[[nodiscard]] Plan draw_plan(Trial& trial, const SubjectTypes& types);

/// A queue with a capacity, a `max_outstanding` or both.
[[nodiscard]] Plan draw_bounded_queue(Trial& trial);

std::ostream& operator<<(std::ostream& stream, const Plan& plan);

} // namespace property
