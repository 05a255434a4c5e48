#include "scheduler.hpp"

#include "fiber.hpp"
#include "sanitizer.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace explore {
namespace {

using sanitizer::Unobserved;
using Kind = Step::Kind;

constexpr std::size_t step_limit = 20'000;
constexpr int silent_spins = 200;
constexpr Time dawn = std::chrono::hours(1);

[[noreturn]] void fiber_main();

/// Thread-local storage, in a fixed place since an allocation may be made to fail.
struct Word {
    const void* key = nullptr;
    alignas(void*) std::array<std::byte, sizeof(void*)> value{};
};
using Words = std::array<Word, 6>;

/// A thread of the running scenario.
struct Actor {
    int id = 0;
    Owner owner = Owner::scenario;
    Fiber* fiber = nullptr;
    std::unique_ptr<Job> job;
    const Step* step = nullptr; // Its next step; null while it runs.
    bool ended = false;
    bool detached = false;
    Words words{};
    int spins = 0; // Since its last step that was not a load.
    std::atomic<const void*>* late_target = nullptr;
    const void* late_value = nullptr;

    void finish_late_store(std::memory_order order = std::memory_order_release) noexcept {
        if (late_target != nullptr) {
            std::exchange(late_target, nullptr)->store(late_value, order);
        }
    }
};

/// The state of one run. It has no fiber of its own: whoever reaches a step chooses who goes next.
struct Scheduler {
    Settings settings;
    Strategy* strategy = nullptr;
    std::vector<std::unique_ptr<Actor>> actors{};
    std::vector<Actor*> live{}; // The one that ran longest ago comes first.
    Actor* current = nullptr;
    Fiber caller{};
    Time now = dawn;
    bool refusing_starts = false;
    bool refusing_fences = false;
    std::vector<int> ways{};
    Trace trace{};
    Run result{};

    Actor& actor(int id) { return *actors[static_cast<std::size_t>(id)]; }

    std::size_t pick(const Choice& choice) {
        if (choice.count < 2) {
            return 0;
        }
        ++result.choices;
        const std::size_t way = strategy->pick(choice);
        if (way >= choice.count) {
            fail("the seed is not one of this scenario");
        }
        return way;
    }

    int add(Owner owner, std::unique_ptr<Job> job);
    void record(const Step& step) { trace.push_back({current->id, step.name, step.where, step.object, now}); }
    template <class Test>
    void offer(Test test);
    void offer_runnable();
    void pass_time();
    void run_next();
};

Scheduler* running = nullptr;
std::uint64_t runs = 0;
std::vector<Fiber*> fibers; // One for each thread number.

int Scheduler::add(Owner owner, std::unique_ptr<Job> job) {
    static constexpr Step begin{.name = "begin"};
    if (fibers.size() == actors.size()) {
        fibers.push_back(new Fiber(fiber_main));
    }
    Actor& added = *actors.emplace_back(std::make_unique<Actor>());
    added.id = static_cast<int>(actors.size() - 1);
    added.owner = owner;
    added.fiber = fibers[actors.size() - 1];
    added.job = std::move(job);
    added.step = &begin;
    live.insert(current == nullptr ? live.end() : live.end() - 1, &added);
    sanitizer::release(added.fiber);
    return added.id;
}

template <class Test>
void Scheduler::offer(Test test) {
    for (const Actor* candidate : live) {
        if (test(*candidate->step)) {
            ways.push_back(candidate->id);
        }
    }
}

bool can_take(const Step& step, Time now) {
    return step.kind != Kind::settle &&
           (step.ready == nullptr || now >= step.deadline || step.ready(step.argument));
}

void Scheduler::offer_runnable() {
    ways.clear();
    while (true) {
        offer([this](const Step& step) { return can_take(step, now); });
        if (ways.empty()) {
            offer([](const Step& step) { return step.kind == Kind::settle; });
        }
        if (!ways.empty()) {
            return;
        }
        pass_time();
    }
}

/// With every thread blocked, moves the clock to the next deadline, or reports a deadlock.
void Scheduler::pass_time() {
    Time next = Time::max();
    bool sleeper = false;
    for (const Actor* blocked : live) {
        next = std::min(next, blocked->step->deadline);
        sleeper = sleeper || blocked->step->kind == Kind::sleep;
    }
    if (sleeper || (next != Time::max() && next - now <= settings.patience)) {
        now = next;
        return;
    }
    std::string reason = next == Time::max() ? "deadlock:" : "deadlock until a timeout:";
    for (const Actor* blocked : live) {
        reason += "\n  T" + std::to_string(blocked->id) + " is blocked in " + blocked->step->name + " at " +
                  describe(blocked->step->where);
    }
    fail(reason);
}

void Scheduler::run_next() {
    if (trace.size() > step_limit * settings.weight) {
        fail("livelock: no end after " + std::to_string(trace.size()) + " steps");
    }
    offer_runnable();
    const std::size_t runnable = ways.size();
    const bool can_go_on = ways.back() == current->id;
    const bool spinning = can_go_on && current->step->kind == Kind::spin;
    if (can_go_on && !spinning) {
        std::rotate(ways.begin(), ways.end() - 1, ways.end());
    }
    offer([this](const Step& step) { return step.kind == Kind::wait && !can_take(step, now); });
    const std::size_t first_timeout = ways.size();
    if (settings.early_timeouts) {
        offer([this](const Step& step) { return step.deadline != Time::max() && !can_take(step, now); });
    }
    const std::size_t way = pick({.count = ways.size(),
                                  .free = can_go_on ? 1 : runnable,
                                  .threads = ways,
                                  .runnable = runnable,
                                  .current = current->id,
                                  .spinning = spinning});

    Actor& previous = *std::exchange(current, &actor(ways[way]));
    if (way >= first_timeout) {
        now = current->step->deadline;
        record({.name = "(the clock jumps)"});
    } else if (way >= runnable) {
        record({.name = "(spurious wake-up)"});
    }
    record(*std::exchange(current->step, nullptr));
    if (current != &previous) {
        const auto place = std::ranges::find(live, current);
        std::rotate(place, place + 1, live.end());
        previous.fiber->switch_to(*current->fiber);
    }
}

/// Runs one thread of each run. It is observed only inside the thread's job.
void fiber_main() {
    sanitizer::look_away();
    while (true) {
        Actor& self = *running->current;
        std::unique_ptr<Job> job = std::move(self.job);
        sanitizer::acquire(self.fiber);
        sanitizer::look_back();
        try {
            job->run();
        } catch (const std::exception& error) {
            fail(std::string("an exception left a thread: ") + error.what());
        }
        take({.name = "end"});
        job.reset();
        sanitizer::look_away();
        self.ended = true;
        std::erase(running->live, &self);
        if (running->live.empty()) {
            self.fiber->switch_to(running->caller);
        } else {
            running->run_next();
        }
    }
}

class ScenarioJob final : public Job {
public:
    explicit ScenarioJob(const std::function<void()>& scenario) : scenario_(&scenario) {}
    void run() override { (*scenario_)(); }

private:
    const std::function<void()>* scenario_;
};

void acquire_from_all(const Scheduler& scheduler) {
    for (const auto& ended : scheduler.actors) {
        sanitizer::acquire(ended->fiber);
    }
}

} // namespace

Run run_once(const Settings& settings, Strategy& strategy, const std::function<void()>& scenario) {
    const Unobserved unobserved;
    Scheduler scheduler{.settings = settings, .strategy = &strategy};
    scheduler.trace.reserve(1024);
    scheduler.current =
        &scheduler.actor(scheduler.add(Owner::scenario, std::make_unique<ScenarioJob>(scenario)));
    scheduler.current->step = nullptr;
    running = &scheduler;
    ++runs;
    scheduler.caller.switch_to(*scheduler.current->fiber);
    running = nullptr;
    acquire_from_all(scheduler);
    if (scheduler.result.failure) {
        fibers.clear();
        for (const auto& abandoned : scheduler.actors) {
            static_cast<void>(abandoned->job.release()); // Its destructor could block
        }
    }
    return std::move(scheduler.result);
}

void fail(std::string_view reason) {
    sanitizer::look_away();
    if (running != nullptr) {
        running->result.failure = {std::string(reason), running->strategy->seed(), std::move(running->trace)};
        running->current->fiber->switch_to(running->caller);
    }
    static_cast<void>(std::fprintf(stderr, "outside a scenario: %s\n", std::string(reason).c_str()));
    std::abort();
}

Primitive::~Primitive() {
    const Unobserved unobserved;
    mark_ = 0;
    if (running == nullptr) {
        return;
    }
    for (const Actor* other : running->live) {
        if (other->step != nullptr && other->step->object == this) {
            fail("use after destruction: T" + std::to_string(this_thread()) + " destroyed what T" +
                 std::to_string(other->id) + " needs for " + other->step->name + " at " +
                 describe(other->step->where));
        }
    }
}

void take(const Step& step) {
    const Unobserved unobserved;
    if (running == nullptr) {
        return;
    }
    if (step.object != nullptr && !step.object->alive()) {
        fail(std::string("use after destruction: ") + step.name + " at " + describe(step.where));
    }
    // A poll that finds nothing changes nothing. So others get a turn at the first pause of a polling loop,
    // and the rounds that follow are one step, up to a limit.
    int& spins = running->current->spins;
    if (step.kind == Kind::spin) {
        if (spins++ % silent_spins != 0) {
            return;
        }
    } else if (step.kind != Kind::load) {
        spins = 0;
    } else if (spins > 1) {
        return;
    }
    running->current->step = &step;
    running->run_next();
}

void spin(Time time, Where where) {
    const Unobserved unobserved;
    if (running == nullptr) {
        return;
    }
    running->now += time;
    take({.name = "spin", .where = where, .kind = Kind::spin});
}

void begin_late_store(std::atomic<const void*>& target, const void* value) {
    if (choose(2) == 0) {
        target.store(value, std::memory_order_release);
        return;
    }
    const Unobserved unobserved;
    running->current->late_target = &target;
    running->current->late_value = value;
}

bool is_own_late_store(const void* target) noexcept {
    const Unobserved unobserved;
    return running != nullptr && running->current->late_target == target;
}

void finish_late_store() noexcept {
    const Unobserved unobserved;
    if (running != nullptr) {
        running->current->finish_late_store();
    }
}

void finish_all_late_stores() noexcept {
    const Unobserved unobserved;
    for (Actor* const actor : running->live) {
        // A release by this fiber would make ThreadSanitizer forget what the actor itself had released.
        actor->finish_late_store(std::memory_order_relaxed);
    }
}

int start_thread(Owner owner, std::unique_ptr<Job> job) {
    take({.name = "start a thread"});
    const Unobserved unobserved;
    int& may_fail = running->settings.failed_starts;
    if (owner == Owner::library &&
        (running->refusing_starts || (may_fail > 0 && running->pick({.count = 2, .free = 1}) == 1))) {
        --may_fail;
        running->record({.name = "(the start fails)"});
        throw std::system_error(std::make_error_code(std::errc::resource_unavailable_try_again));
    }
    return running->add(owner, std::move(job));
}

void join_thread(int thread, Where where) {
    const Unobserved unobserved;
    const Actor& joined = running->actor(thread);
    take_when({.name = "join", .where = where}, [&joined] { return joined.ended; });
    sanitizer::acquire(joined.fiber);
}

void detach_thread(int thread) {
    const Unobserved unobserved;
    running->actor(thread).detached = true;
}

void join_all(Where where) {
    const Unobserved unobserved;
    take_when({.name = "join_all", .where = where}, [] { return running->live.size() == 1; });
    acquire_from_all(*running);
}

int this_thread() noexcept {
    const Unobserved unobserved;
    return running != nullptr ? running->current->id : 0;
}

void* this_thread_word(const void* key) noexcept {
    const Unobserved unobserved;
    static Words outside;
    for (Word& word : running != nullptr ? running->current->words : outside) {
        if (word.key == nullptr || word.key == key) {
            word.key = key;
            return word.value.data();
        }
    }
    fail("the library has more thread-local variables than `Words`");
}

std::uint64_t run_number() noexcept {
    const Unobserved unobserved;
    return runs;
}

bool bias_allowed() noexcept {
    const Unobserved unobserved;
    return running != nullptr && running->settings.biased;
}

Time virtual_now() noexcept {
    const Unobserved unobserved;
    return running != nullptr ? running->now : dawn;
}

Time elapsed() { return virtual_now() - dawn; }

std::size_t choose(std::size_t count) {
    const Unobserved unobserved;
    return count < 2 ? 0 : running->pick({.count = count, .free = count});
}

void refuse_starts(bool refuse) {
    const Unobserved unobserved;
    running->refusing_starts = refuse;
}

void refuse_fences() {
    const Unobserved unobserved;
    running->refusing_fences = true;
}

bool fences_refused() noexcept {
    const Unobserved unobserved;
    return running->refusing_fences;
}

int library_threads() {
    const Unobserved unobserved;
    return static_cast<int>(std::ranges::count_if(running->live, [](const Actor* actor) {
        // Nobody can wait for a detached thread to return from its function.
        const bool returns =
            actor->detached && actor->step != nullptr && std::string_view(actor->step->name) == "end";
        return actor->owner == Owner::library && !returns;
    }));
}

} // namespace explore
