// Pipelines whose workers carry items, read the input, and branch.

#include "explore.hpp"

#include <queuemgr/pipeline.hpp>
#include <queuemgr/scheduler.hpp>

#include <support/catch.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace qm = queuemgr;
using namespace std::chrono_literals;

namespace {

using Step = std::function<int(int)>;
using Next = std::function<std::optional<int>()>;
using Numbers = qm::Pipeline<int, int>;
using Values = std::vector<int>;

Step same() {
    return [](int number) { return explore::point(), number; };
}

/// Needs to run one item at a time.
Step noting(Values& seen) {
    return [&seen](int number) {
        const std::size_t before = seen.size();
        explore::point();
        explore::require(seen.size() == before, "a stage keeps to its max_threads");
        return seen.push_back(number), number;
    };
}

Next counting_to(int end, int& read) {
    return [end, &read] { return explore::point(), read < end ? std::optional(read++) : std::nullopt; };
}

Values values_of(Numbers& pipeline) {
    Values values;
    for (auto& result : pipeline.collect()) {
        values.push_back(result.ok() ? result.value() : result.item().get<int>());
    }
    return values;
}

qm::Shared two_workers() { return {qm::Scheduler({.max_threads = 2})}; }

const qm::Options serial{.max_threads = 1, .capacity = 1};   // NOLINT(cert-err58-cpp)
const qm::Options parallel{.max_threads = 2, .capacity = 1}; // NOLINT(cert-err58-cpp)

} // namespace

TEST_CASE("carried items keep a serial stage's limit and order", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        Values seen;
        const bool ordered = explore::choose(2) == 1;
        Numbers pipeline({.ordered = ordered}, qm::stage(same(), ordered ? parallel : serial),
                         qm::stage(noting(seen), serial), qm::stage(same(), parallel), two_workers());
        pipeline.send_all({0, 1, 2, 3});
        pipeline.wait();
        explore::require(seen == Values{0, 1, 2, 3}, "it has its items in order");
    });
}

TEST_CASE("an item that blocks in a later stage holds back no other", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        explore::Latch overtaken(1);
        const Step waits = [&](int number) {
            return number == 0 ? overtaken.wait() : overtaken.arrive(), number;
        };
        Numbers pipeline(qm::stage(same(), serial), qm::stage(waits, parallel), two_workers());
        int read = 0;
        Next next = counting_to(2, read);
        explore::choose(2) == 1 ? pipeline.send_from(next) : pipeline.send_all({0, 1});
        pipeline.wait();
    });
}

TEST_CASE("send_from finds room again, whatever has held it back", "[explore][stages]") {
    explore::check({.patience = 50ms, .failed_starts = 1}, [] {
        Values seen;
        Numbers pipeline({.ordered = true, .window = explore::choose(2) == 1 ? 2 : 9},
                         qm::stage(same(), parallel), qm::stage(noting(seen), serial));
        int read = 0;
        Next next = counting_to(5, read);
        explore::require(pipeline.send_from(next) == 5, "it counts the items");
        explore::require(values_of(pipeline) == Values{0, 1, 2, 3, 4} && seen.size() == 5,
                         "all come in order");
    });
}

TEST_CASE("no way of ending a pipeline loses what send_from has read", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        Numbers pipeline({.ordered = explore::choose(2) == 1}, qm::stage(same(), parallel),
                         qm::stage(same(), serial));
        int read = 0;
        std::size_t returned = 0;
        {
            const explore::Task sender([&] {
                try {
                    Next next = counting_to(4, read);
                    pipeline.send_from(next);
                } catch (const qm::Closed& closed) {
                    explore::require(closed.accepted() == static_cast<std::size_t>(read),
                                     "it counts the items");
                }
            });
            const auto head_start = static_cast<int>(explore::choose(4));
            explore::await([&] { return read >= head_start; });
            const std::size_t way = explore::choose(4);
            way == 3 ? pipeline.cancel()
                     : static_cast<void>(returned = pipeline.shutdown(static_cast<qm::Shutdown>(way)).size());
        }
        explore::require(returned + values_of(pipeline).size() == static_cast<std::size_t>(read),
                         "each is returned or received");
    });
}

TEST_CASE("branches merge in order, and the first failure in order stops them", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        Values seen;
        const bool stops = explore::choose(2) == 1;
        const Step fails_from_two = [](int number) {
            return explore::point(),
                   number < 2 || number > 3 ? number : throw std::runtime_error(std::to_string(number));
        };
        Numbers pipeline({.ordered = true, .stop_on_failure = stops},
                         qm::route(Step([](int number) { return number % 2; }),
                                   qm::stage(fails_from_two, parallel), qm::stage(fails_from_two, serial)),
                         qm::stage(noting(seen), serial));
        std::string error;
        try {
            pipeline.send_all({0, 1, 2, 3, 4});
            pipeline.wait();
        } catch (const std::runtime_error& failure) {
            error = failure.what();
        }
        explore::require(error == (stops ? "2" : ""), "the first failure is thrown");
        explore::require(seen == (stops ? Values{0, 1} : Values{0, 1, 4}),
                         "the merge has what it should, in order");
        pipeline.close();
        for (int expected = 0; const auto& result : pipeline.results()) {
            explore::require((result.ok() ? result.value() : result.item().get<int>()) == expected++,
                             "results keep their places");
        }
    });
}

TEST_CASE("a broadcast loses no copy, however it ends", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        Numbers pipeline({.ordered = true}, qm::broadcast(qm::branch(), qm::stage(same(), serial)),
                         qm::stage(same(), serial));
        pipeline.send_all({0, 1});
        std::size_t copies = 0;
        for (const qm::StageItem& item : pipeline.shutdown(static_cast<qm::Shutdown>(explore::choose(3)))) {
            copies += item.stage_index() == 0 ? 2U : 1U;
        }
        const Values values = values_of(pipeline);
        explore::require(copies + values.size() == 4 && std::ranges::is_sorted(values),
                         "each is returned, or received in order");
    });
}
