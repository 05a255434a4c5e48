// `on_report` takes all that would go to stderr.

#include "fixtures.hpp"

#include <queuemgr/executor.hpp>
#include <queuemgr/pipeline.hpp>

#include <support/captured_stderr.hpp>
#include <support/failing_threads.hpp>

#include <atomic>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <vector>

namespace {

/// Keeps the reports, and checks at its end that nothing went to stderr.
class Reports {
public:
    Reports() = default;
    Reports(const Reports&) = delete;
    Reports& operator=(const Reports&) = delete;
    ~Reports() { CHECK(stderr_.finish().empty()); }

    [[nodiscard]] auto handler() {
        return [this](const qm::Report& report) {
            const std::lock_guard lock(mutex_);
            reports_.push_back(report);
        };
    }

    [[nodiscard]] std::vector<qm::Report> all() {
        const std::lock_guard lock(mutex_);
        return reports_;
    }

private:
    CapturedStderr stderr_;
    std::mutex mutex_;
    std::vector<qm::Report> reports_;
};

void fail_on_negative(int item) { refuse_negative(item); }

struct FailsWhenLocked {
    struct Stamp {};
    static void accepted(Stamp& /*stamp*/) { throw std::runtime_error("in accepted"); }
    static std::chrono::milliseconds period() { throw std::runtime_error("in period"); }
};

} // namespace

TEST_CASE("on_report has the name, the message and the error of a failure that was never collected") {
    Reports reports;
    TwoWay(refuse_negative, {.name = "prices", .on_report = reports.handler()}).send(-1);
    REQUIRE(reports.all().size() == 1);
    const qm::Report report = reports.all().front();
    CHECK(report.name == "prices");
    CHECK(report.message == "a failure was never collected: bad -1");
    CHECK_THROWS_WITH(std::rethrow_exception(report.error), "bad -1");
}

TEST_CASE("on_report is called at a bounded rate, and told at the end how many it has missed") {
    Reports reports;
    {
        OneWay queue(fail_on_negative, {.on_report = reports.handler()});
        queue.send_all(Ints(1000, -1));
        CHECK_THROWS(queue.wait());
    }
    const std::vector<qm::Report> all = reports.all();
    REQUIRE(all.size() >= 6);
    CHECK(all.size() <= 6 + static_cast<std::size_t>(patience.count()));
    CHECK_THAT(all.back().message, ContainsSubstring("errors that were not shown"));
    CHECK(all.back().error == nullptr);
}

TEST_CASE("on_report may call the queue, even about what has failed under its locks") {
    std::atomic<int> failures = 1;
    std::atomic<int> calls = 0;
    std::optional<qm::Queue<int, void, FailingThreads, FailsWhenLocked>> queue;
    std::atomic<bool> open = true;
    queue.emplace([](int /*item*/) {},
                  qm::Options{.on_report =
                                  [&](const qm::Report& /*report*/) {
                                      if (open) {
                                          queue->resume();
                                          ++calls;
                                      }
                                  }},
                  FailingThreads{&failures});
    queue->send(0);
    CHECK(eventually([&] { return calls >= 3; }));
    queue->shutdown();
    open = false;
}

TEST_CASE("What on_report throws changes nothing") {
    Reports reports;
    OneWay queue(fail_on_negative,
                 {.on_report = [](const qm::Report& /*report*/) { throw std::runtime_error("no log"); }});
    queue.send_all({-1, -2, 3});
    CHECK_THROWS_WITH(queue.wait(), ContainsSubstring("bad"));
    CHECK(queue.stats().done == 1);
}

TEST_CASE("An executor's on_report hears of a future that outlives it") {
    Reports reports;
    static_cast<void>(qm::Executor({.on_report = reports.handler()}).submit(refuse_negative, -1));
    REQUIRE(reports.all().size() == 1);
    CHECK_THAT(reports.all().front().message, ContainsSubstring("a future's failure was never collected"));
}

TEST_CASE("A pipeline's on_report serves its stages too") {
    Reports reports;
    qm::make_pipeline<int>({.name = "import", .on_report = reports.handler()},
                           qm::stage(echo, FailsWhenLocked()), qm::stage(fail_on_negative, {.name = "write"}))
        .send(-1);
    Strings names;
    for (const qm::Report& report : reports.all()) {
        names.push_back(report.name);
    }
    REQUIRE(names.size() >= 2);
    CHECK(names.front() == "stage 0");
    CHECK(std::ranges::count(names, "import, write") == 1);
}

TEST_CASE("A scheduler's on_report hears of its failed starts") {
    Reports reports;
    std::atomic<int> failures = 1;
    const qm::Scheduler workers({.name = "app", .on_report = reports.handler()}, FailingThreads{&failures});
    SharedTwoWay queue(echo, qm::Shared{workers});
    queue.send(1);
    CHECK(queue.receive()->value() == 1);
    REQUIRE(reports.all().size() == 1);
    CHECK(reports.all().front().name == "app");
}
