#include "explore.hpp"

#include <queuemgr/pipeline.hpp>
#include <queuemgr/ready_fd.hpp>

#include <support/catch.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iterator>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include <poll.h>

namespace qm = queuemgr;
using namespace std::chrono_literals;

namespace {

using Numbers = qm::Pipeline<int, int>;
using Values = std::vector<int>;

Values same(int number) {
    explore::point();
    return {number};
}

/// Filters out 1, doubles 2 and fails 3.
Values varied(int number) {
    explore::point();
    if (number == 3) {
        throw std::runtime_error("three");
    }
    return number == 1 ? Values() : number == 2 ? Values{20, 21} : Values{number};
}

/// Both stages are tight, so that workers wait for room.
Numbers two_stages(qm::PipelineOptions options, Values (*first)(int)) {
    const qm::Options tight{.max_threads = 1 + explore::choose(2), .capacity = 1};
    return Numbers(std::move(options), qm::flat_stage(first, tight), qm::flat_stage(same, tight));
}

int value_of(Numbers::Result& result) { return result.ok() ? result.value() : result.item().get<int>(); }

template <class Results>
Values values_of(Results results) {
    Values values;
    for (auto& result : results) {
        values.push_back(value_of(result));
    }
    return values;
}

} // namespace

TEST_CASE("a pipeline keeps order through filters, several outputs and failures", "[explore][stages]") {
    explore::check({.patience = 50ms, .failed_starts = 1}, [] {
        const Values input{2, 1, 3, 4};
        const bool mapped = explore::choose(2) == 1;
        Numbers pipeline = two_stages({.ordered = true, .window = 2}, varied);
        if (!mapped) {
            pipeline.send_all(input);
        }
        const Values values = mapped ? values_of(pipeline.map(input, 2)) : values_of(pipeline.collect());
        explore::require(values == Values{20, 21, 3, 4}, "results come in the order of their sends");
    });
}

TEST_CASE("a pipeline's blocked sender and receiver wake each other", "[explore][stages]") {
    explore::check([] {
        Numbers pipeline = two_stages({.ordered = explore::choose(2) == 1, .max_ready = 1}, varied);
        const explore::Task sender([&] {
            pipeline.send_all(Values{4, 2, 1});
            pipeline.close();
        });
        explore::require(values_of(pipeline.results()).size() == 3, "results ends after the last one");
    });
}

TEST_CASE("collect ends when a pipeline's last item expires", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        Numbers pipeline = two_stages({.ordered = explore::choose(2) == 1}, same);
        pipeline.send(1);
        pipeline.send(2, {.start_within = 0ms});
        explore::require(values_of(pipeline.collect()).size() == 2, "each item has a result");
    });
}

TEST_CASE("no way of ending a pipeline loses an item", "[explore][stages]") {
    explore::check([] {
        Numbers pipeline = two_stages({.ordered = explore::choose(2) == 1}, same);
        Values accepted;
        Values found;
        {
            const explore::Task sender([&] {
                for (int number = 4;
                     number < 8 && pipeline.send_for(number, 1h) == qm::SendStatus::accepted;) {
                    accepted.push_back(number++);
                }
            });
            const std::size_t head_start = explore::choose(4);
            explore::await([&] { return accepted.size() >= head_start; });
            for (const qm::StageItem& item :
                 pipeline.shutdown(static_cast<qm::Shutdown>(explore::choose(3)))) {
                found.push_back(item.get<int>());
            }
        }
        std::ranges::copy(values_of(pipeline.results()), std::back_inserter(found));
        std::ranges::sort(found);
        explore::require(found == accepted, "each accepted item is returned or received, once");
    });
}

TEST_CASE("leaving a pipeline's map early leaves nothing behind", "[explore][stages]") {
    explore::check([] {
        Numbers pipeline = two_stages({}, varied);
        explore::require(pipeline.map(Values{2, 4, 5, 6}).begin()->value() == 20, "the first result");
        explore::require(values_of(pipeline.collect()).empty(), "a map's results are its own");
    });
}

TEST_CASE("an event loop misses no result", "[explore][stages]") {
    explore::check([] {
        qm::ReadyFd ready;
        const auto readable = [&] {
            pollfd watched{ready.fd(), POLLIN, 0};
            return poll(&watched, 1, 0) == 1;
        };
        Numbers pipeline({.ordered = explore::choose(2) == 1, .on_ready = ready.notifier()},
                         qm::flat_stage(same, {.max_threads = 2}));
        pipeline.send_all(Values{1, 2, 3});
        const std::size_t most = 1 + 3 * explore::choose(2);
        for (std::size_t received = 0; received < 3;) {
            explore::await(readable);
            received += ready.drain(pipeline, value_of, most);
        }
    });
}

TEST_CASE("a detached stage that has finished once still flushes a batch by its age", "[stages]") {
    explore::check({.patience = 100ms}, [] {
        explore::Latch sent(1);
        explore::Latch last_batch(1);
        std::optional<qm::Pipeline<int, void>> pipeline;
        const auto first = [&](int number) {
            if (number == 0) {
                sent.wait();
                pipeline.reset();
            } else if (number == 2) {
                explore::sleep(1ms); // The first batch is full, and done long before its age.
            } else if (number == 3) {
                last_batch.wait();
            }
            return number;
        };
        const auto second = [&](std::span<int> batch) {
            if (std::ranges::count(batch, 2) > 0) {
                last_batch.arrive();
            }
        };
        pipeline.emplace(qm::stage(first, {.max_threads = 1}),
                         qm::stage(qm::Batch{second, {.max_size = 2, .max_age = 20ms}}, {.max_threads = 1}));
        pipeline->send_all({0, 1, 2, 3});
        sent.arrive();
        explore::join_all();
    });
}

TEST_CASE("a failure stops an ordered pipeline after the items before it", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        const qm::Options tight{.max_threads = 2, .capacity = 1};
        Numbers pipeline({.ordered = true, .stop_on_failure = true},
                         qm::flat_stage(explore::choose(2) == 1 ? varied : same, tight),
                         qm::flat_stage(varied, tight));
        int sent = 0;
        try {
            for (const int number : {4, 3, 5, 6}) {
                pipeline.send(number);
                ++sent;
            }
            pipeline.wait();
        } catch (const std::runtime_error& failure) {
            explore::require(failure.what() == std::string("three"), "the failure is thrown");
        }
        int received = 0;
        for (const auto& result : pipeline.results()) {
            explore::require(result.ok() == (received++ == 0),
                             "only the item before the failure has a value");
        }
        explore::require(received == sent, "each item has a result");
    });
}

TEST_CASE("a cancel or a stop request races with a pipeline's sender", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        Numbers pipeline = two_stages({.ordered = explore::choose(2) == 1}, same);
        const bool cancels = explore::choose(2) == 1;
        std::stop_source stop;
        pipeline.send(4, {.stop_token = stop.get_token(), .delay = 1h});
        const explore::Task other(
            [&] { cancels ? pipeline.cancel() : static_cast<void>(stop.request_stop()); });
        std::size_t sent = 1;
        while (sent < 4 &&
               pipeline.send_for(5, 1h, {.stop_token = stop.get_token()}) == qm::SendStatus::accepted) {
            ++sent;
        }
        explore::require(values_of(pipeline.collect()).size() == sent, "each item has a result");
    });
}

TEST_CASE("a running item ends as the token that it watches trips", "[explore][stages]") {
    explore::check({.patience = 50ms}, [] {
        explore::Latch stopped(1);
        const auto watch = [&](int /*number*/, qm::Context<int>& context) {
            const qm::detail::sync::StopCallback<std::function<void()>> callback(context.stop_token(),
                                                                                 [&] { stopped.arrive(); });
            stopped.wait();
        };
        qm::Pipeline<int> pipeline(qm::stage(watch));
        std::stop_source stop;
        pipeline.send(0, {.stop_token = stop.get_token()});
        const explore::Task other(
            [&] { explore::choose(2) == 1 ? pipeline.cancel() : static_cast<void>(stop.request_stop()); });
        pipeline.wait();
    });
}
