#pragma once

// Pipelines of real data: make a vector, change all of it in each of three parallel stages, and sum it in a
// serial one, in order.

#include "harness/measure.hpp"
#include "loads/pool.hpp"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <sys/resource.h>

namespace bench {

using Record = std::vector<Number>;

// Not inlined, so that all contenders run the same code.

[[gnu::noinline]] inline Record make_record(const Shape& shape, Number number) {
    Record record(shape.bytes / sizeof(Number), number);
    return record;
}

[[gnu::noinline]] inline Record change(Record record) {
    for (Number& word : record) {
        word = 3 * word + 1;
    }
    return record;
}

/// Takes the records 1, 2 and so on, one at a time, after three changes each.
class alignas(128) RecordSink {
public:
    [[gnu::noinline]] void operator()(const Record& record) {
        const Number word = 27 * (in_order_ + 1) + 13;
        const Number sum = std::accumulate(record.begin(), record.end(), Number{0});
        in_order_ += sum == word * record.size() && record.back() == word ? 1U : 0U;
    }

    void verify(Number count) const { check_equal(in_order_, count); }

private:
    Number in_order_ = 0;
};

/// Nanoseconds per record. `Program` is constructed from the shape. Its `run(count, sink)` returns when
/// `sink` has had the records 1 to `count`.
template <class Program>
double records(const Shape& shape) {
    Program program(shape);
    return time_per_item(shape, [&](Number count) {
        RecordSink sink;
        program.run(count, sink);
        sink.verify(count);
    });
}

/// The megabytes that this adds to the process's peak.
template <class Program>
double records_memory(const Shape& shape) {
    const auto peak = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return static_cast<double>(usage.ru_maxrss) / 1024;
    };
    const double before = peak();
    records<Program>(shape);
    return peak() - before;
}

/// For a contender that has only one way to be given its input.
template <class Program>
void enter_record_loads(const std::string& name) {
    enter("records", name, records<Program>);
    enter("records-sent", name, records<Program>);
    enter("records-memory", name, records_memory<Program>);
}

/// The median microseconds that one item takes through five stages whose workers sleep. `Chain` is
/// constructed from the shape and the last stage's function, and has `send(number)` and `wait()`.
template <class Chain>
double idle_stages(const Shape& shape) {
    std::atomic<double> arrived = 0;
    Chain chain(shape, [&](Number number) { arrived = number == 4 ? now() : -1; });
    std::vector<double> delays;
    for (Number round = 0; round < shape.count; ++round) {
        arrived = 0;
        const double start = now();
        chain.send(0);
        // A waiting caller may run the item itself, which would measure no hand-over.
        do {
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
        } while (arrived == 0);
        chain.wait();
        check_equal(arrived > 0 ? 1 : 0, 1);
        delays.push_back((arrived - start) / 1000);
    }
    return percentile(std::move(delays), 0.5);
}

} // namespace bench
