// Seeded random calls, made on a real queue and on the model, which must agree after each one. The queue's
// one worker holds each item until the test lets it finish, so a seed always gives the same run.
//
// MODEL_SEEDS=n tries more seeds.

#include "model.hpp"

#include <support/containers.hpp>
#include <support/queues.hpp>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <random>
#include <stop_token>

namespace {

using qm::Outcome;

/// Holds the worker's item until the test lets it go.
class Turnstile {
public:
    void hold(int item) {
        std::unique_lock lock(mutex_);
        held_ = item;
        changed_.notify_all();
        changed_.wait(lock, [this] { return !held_ || open_; });
    }

    /// The item that the worker holds or is about to, or -1 if none comes.
    [[nodiscard]] int held() {
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, patience, [this] { return held_.has_value(); });
        return held_.value_or(-1);
    }

    void let_go(bool for_good = false) {
        const std::lock_guard lock(mutex_);
        held_.reset();
        open_ = for_good;
        changed_.notify_all();
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::optional<int> held_;
    bool open_ = false;
};

Outcome fate_of(int item) { return item % 7 == 0 ? Outcome::failed : Outcome::done; }

Model::Result summary_of(const qm::Result<int>& result) {
    return {result.ok() ? result.value() : result.item(), result.outcome()};
}

std::array<std::uint64_t, 8> figures_of(const qm::Stats& stats) {
    return {stats.busy,   stats.pending, stats.ready,     stats.done,
            stats.failed, stats.expired, stats.cancelled, stats.dropped};
}

template <class Policy>
class Run {
public:
    explicit Run(unsigned seed)
        : random_(seed),
          model_(model_for(seed)),
          queue_(
              [this](int item) {
                  turnstile_.hold(item);
                  return fate_of(item) == Outcome::done ? item : throw std::runtime_error("as planned");
              },
              {.max_threads = 1,
               .idle_timeout = seed % 3 == 0 ? 1us : 1s,
               .overflow = model_.drops_oldest ? qm::Overflow::drop_oldest : qm::Overflow::block,
               .ordered = model_.ordered}) {}
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run() { turnstile_.let_go(true); }

    void step() {
        using Call = void (Run::*)();
        static constexpr std::array<Call, 16> calls{&Run::send,    &Run::send,    &Run::send,   &Run::send,
                                                    &Run::send,    &Run::send,    &Run::finish, &Run::finish,
                                                    &Run::receive, &Run::receive, &Run::cancel, &Run::discard,
                                                    &Run::stop,    &Run::pause,   &Run::resize, &Run::close};
        (this->*calls.at(below(calls.size())))();
        settle();
    }

    /// Ends the queue either way, and accounts for all that is left.
    void shut_down() {
        const bool drain = below(2) == 0;
        if (!drain) {
            queue_.pause();
        }
        turnstile_.let_go(true);
        const Ints returned = queue_.shutdown(drain ? qm::Shutdown::drain : qm::Shutdown::discard);
        REQUIRE(sorted(returned) == model_.cancel_if([drain](int) { return !drain; }));
        for (const int item : std::deque(model_.unreleased)) {
            if (model_.waits(item) || model_.running == item) {
                model_.end(item,
                           std::ranges::count(model_.delayed, item) > 0 ? Outcome::dropped : fate_of(item));
            }
        }
        REQUIRE(figures_of(queue_.stats()) == figures_of(model_.stats()));
        std::deque<Model::Result> results;
        for (auto& result : queue_.results()) {
            results.push_back(summary_of(result));
        }
        REQUIRE((model_.ordered ? results == model_.results
                                : std::ranges::is_permutation(results, model_.results)));
    }

private:
    static Model model_for(unsigned seed) {
        Model model;
        model.drops_oldest = seed % 2 == 1;
        model.ordered = seed / 2 % 2 == 1;
        return model;
    }

    /// The standard's distributions differ between libraries.
    std::size_t below(std::size_t limit) { return random_() % limit; }

    void send() {
        const int item = ++sent_ * 10 + static_cast<int>(below(4));
        const std::size_t kind = below(10);
        // An expiry and a drop from one send would come back in either order.
        const bool too_late = kind == 0 && !model_.at_capacity();
        const bool with_delay = kind == 1 && !model_.drops_oldest;
        const qm::SendOptions options{.start_within = too_late ? 0s : 1h,
                                      .stop_token = stops_[item].get_token(),
                                      .delay = with_delay ? 1h : 0s};
        const bool plain = kind >= 6;
        if (plain) {
            stops_.erase(item);
        }
        const qm::SendStatus status = plain ? queue_.try_send(item) : queue_.try_send(item, options);
        REQUIRE(status == model_.answer_to_send());
        if (status != qm::SendStatus::accepted) {
            return;
        }
        const bool overflows = model_.at_capacity();
        model_.accept(item, with_delay);
        if (overflows) {
            model_.end(model_.waiting.begin()[OrderOf<Policy>::victim(model_.waiting)], Outcome::dropped);
        }
        if (too_late && model_.waits(item)) {
            model_.end(item, Outcome::expired);
        }
    }

    void finish() {
        if (model_.running) {
            turnstile_.let_go();
            model_.end(*model_.running, fate_of(*model_.running));
        }
    }

    void receive() {
        const auto result = queue_.try_receive();
        REQUIRE((result ? std::optional(summary_of(*result)) : std::nullopt) == model_.receive());
    }

    void cancel() {
        const auto matches = [share = static_cast<int>(below(9))](int item) { return item % 9 == share; };
        REQUIRE(sorted(queue_.cancel_if(matches)) == model_.cancel_if(matches));
    }

    void discard() {
        const auto matches = [share = static_cast<int>(below(3))](const Model::Result& result) {
            return result.first % 3 == share;
        };
        REQUIRE(queue_.discard_results_if([&](const auto& result) { return matches(summary_of(result)); }) ==
                std::erase_if(model_.results, matches));
    }

    /// Requests stop for the newest item that has a token, whether or not it still waits.
    void stop() {
        if (!stops_.empty()) {
            const auto newest = stops_.extract(std::prev(stops_.end()));
            newest.mapped().request_stop();
            if (model_.waits(newest.key())) {
                model_.end(newest.key(), Outcome::cancelled);
            }
        }
    }

    void pause() {
        model_.paused = below(3) == 0;
        model_.paused ? queue_.pause() : queue_.resume();
    }

    void resize() {
        model_.capacity = below(12);
        model_.max_outstanding = below(2) * below(40);
        queue_.resize({.capacity = model_.capacity, .max_outstanding = model_.max_outstanding});
    }

    void close() {
        if (below(30) == 0) {
            queue_.close();
            model_.closed = true;
        }
    }

    /// Waits for what the worker and the timer owe, and compares the figures.
    void settle() {
        if (model_.should_start()) {
            const int item = turnstile_.held();
            CAPTURE(item, model_.waiting);
            // It must be possible to take the rest in the container's order.
            Ints order = OrderOf<Policy>::taken(model_.waiting);
            REQUIRE(std::erase(order, item) == 1);
            order.insert(order.begin(), item);
            REQUIRE(OrderOf<Policy>::comparable(order) == OrderOf<Policy>::taken(model_.waiting));
            model_.start(item);
        }
        const auto expected = figures_of(model_.stats());
        if (!eventually([&] { return figures_of(queue_.stats()) == expected; })) {
            REQUIRE(figures_of(queue_.stats()) == expected);
        }
    }

    std::mt19937 random_;
    Model model_;
    Turnstile turnstile_;
    int sent_ = 0;
    std::map<int, std::stop_source> stops_;
    qm::Queue<int, int, Policy> queue_;
};

unsigned seed_count() {
    const char* const given = std::getenv("MODEL_SEEDS");
    return given != nullptr ? static_cast<unsigned>(std::stoul(given)) : 12;
}

} // namespace

TEMPLATE_LIST_TEST_CASE("A queue agrees with its model", "[model]", AllContainers) {
    const unsigned seed = GENERATE(range(0U, seed_count()));
    CAPTURE(seed);
    Run<TestType> run(seed);
    for (int step = 0; step < 250; ++step) {
        CAPTURE(step);
        run.step();
    }
    run.shut_down();
}
