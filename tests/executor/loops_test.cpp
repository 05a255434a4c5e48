#include "fixtures.hpp"

#include <algorithm>
#include <any>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

using Catch::Matchers::ContainsSubstring;

namespace {

/// An aggregate, so an `int` would convert to it, wrongly, in a cast.
struct Bounds {
    int low;
    int high;

    bool operator==(const Bounds&) const = default;
};

struct Widen {
    static Bounds of(int number) { return {number, number}; }
    static Bounds of(Bounds bounds) { return bounds; }

    Bounds operator()(auto a, auto b) const {
        return {std::min(of(a).low, of(b).low), std::max(of(a).high, of(b).high)};
    }
};

/// Joins characters and text in any mix.
struct Join {
    std::string operator()(const auto& a, const auto& b) const {
        std::string text;
        text += a;
        text += b;
        return text;
    }
};

/// Tells a sum from an element by its type alone.
struct SumOfSquares {
    static long long of(int element) { return element * element; }
    static long long of(long long sum) { return sum; }

    long long operator()(auto a, auto b) const { return of(a) + of(b); }
};

template <class Element, class T, class Combine>
concept Reducible = requires(qm::Executor& executor, std::vector<Element> elements, T initial,
                             Combine combine) { qm::parallel_reduce(executor, elements, initial, combine); };

static_assert(Reducible<int, Bounds, Widen>);
static_assert(!Reducible<int, Bounds, Bounds (*)(Bounds, Bounds)>);
static_assert(!Reducible<int, Bounds, Bounds (*)(Bounds, int)>);
static_assert(!Reducible<char, std::string, std::plus<>>);
static_assert(!Reducible<int, std::vector<int>, std::vector<int> (*)(std::vector<int>, std::vector<int>)>);
static_assert(!Reducible<int, Bounds, int (*)(std::any, std::any)>);

} // namespace

TEST_CASE("a reduction gives its elements to combine as they are") {
    qm::Executor executor({.max_threads = GENERATE(1, 3)});
    for (const int count : {0, 1, 2, 3, 17, 1000}) {
        CAPTURE(count);
        std::vector<int> numbers(static_cast<std::size_t>(count));
        std::iota(numbers.begin(), numbers.end(), -2000);
        const Bounds none{std::numeric_limits<int>::max(), std::numeric_limits<int>::min()};
        const Bounds bounds = std::reduce(numbers.begin(), numbers.end(), none, Widen());
        CHECK(qm::parallel_reduce(executor, numbers, none, Widen()) == bounds);
        CHECK(qm::parallel_reduce(executor, -2000, count - 2000, none, Widen()) == bounds);
        CHECK(qm::parallel_reduce(executor, numbers, 0LL, SumOfSquares()) ==
              std::reduce(numbers.begin(), numbers.end(), 0LL, SumOfSquares()));

        std::string letters;
        for (const int number : numbers) {
            letters += static_cast<char>('a' - number % 26);
        }
        CHECK(qm::parallel_reduce(executor, letters, std::string(">"), Join()) == ">" + letters);
    }
}

TEST_CASE("a sum of narrow numbers does not overflow where its own type would not") {
    qm::Executor executor({.max_threads = GENERATE(1, 3)});
    constexpr int highest = std::numeric_limits<int>::max();
    CHECK(qm::parallel_reduce(executor, std::vector(100, highest), 0LL, std::plus()) == 100LL * highest);
}

TEST_CASE("a reduction's terms may be move-only, or refer to a temporary element") {
    qm::Executor executor({.max_threads = GENERATE(1, 3)});
    using Pointer = std::unique_ptr<int>;
    const auto add = [](Pointer a, Pointer b) { return *a += *b, std::move(a); };
    const auto boxed = [](int index) { return std::make_unique<int>(index); };
    CHECK(*qm::parallel_reduce(executor, 0, 100, boxed(0), add, boxed) == 4950);

    const auto line = [](char letter) { return std::string(40, letter); };
    const auto view = [](const std::string& text) { return std::string_view(text); };
    const std::string letters = "abc";
    CHECK(qm::parallel_reduce(executor, std::views::transform(letters, line), std::string(), Join(), view) ==
          line('a') + line('b') + line('c'));
}

TEST_CASE("the slow terms of a reduction are computed side by side") {
    Gate all;
    qm::Executor executor({.max_threads = 4});
    CHECK(qm::parallel_reduce(executor, 0, 4, 0, std::plus(),
                              [&](int /*index*/) { return all.meet(4) ? 1 : 0; }) == 4);
}

TEST_CASE("a loop visits each index once, and a reduction keeps their order") {
    qm::Executor executor({.max_threads = GENERATE(1, 2, 7)});
    const auto letter = [](int index) { return std::string(1, static_cast<char>('a' + (index + 26) % 26)); };
    for (const int count : {0, 1, 2, 15, 16, 17, 255, 1000, 20'001}) {
        std::vector<int> visits(static_cast<std::size_t>(count));
        qm::parallel_for(executor, -5, count - 5, [&](int index) { ++visits.begin()[index + 5]; });
        qm::parallel_for(executor, visits, [](int& visit) { visit += 2; });
        CHECK(std::ranges::count(visits, 3) == count);
        CHECK(qm::parallel_reduce(executor, visits, 10, std::plus()) == 10 + 3 * count);

        std::string expected = ">";
        for (int index = -5; index < count - 5; ++index) {
            expected += letter(index);
        }
        CHECK(qm::parallel_reduce(executor, -5, count - 5, std::string(">"), std::plus(), letter) ==
              expected);
    }
}

TEST_CASE("a loop's bounds may be reversed, extreme, or of two types") {
    qm::Executor executor({.max_threads = 2});
    const auto count = [&](auto first, auto last) {
        std::atomic<int> calls = 0;
        qm::parallel_for(executor, first, last, [&](auto /*index*/) { ++calls; });
        return calls.load();
    };
    constexpr auto highest = std::numeric_limits<std::int64_t>::max();
    CHECK(count(5, -5) == 0);
    CHECK(count(std::int8_t{-128}, std::int8_t{127}) == 255);
    CHECK(count(highest - 100, highest) == 100);
    CHECK(count(3, std::size_t{10}) == 7);
    CHECK_THROWS_WITH(count(-3, std::size_t{10}), ContainsSubstring("one bound of the loop is -3"));
    CHECK_THROWS_WITH(qm::parallel_for(executor, -highest - 1, highest,
                                       [](std::int64_t index) { return index == -highest - 1 ? boom() : 0; }),
                      "boom");
}

TEST_CASE("slow indices run side by side") {
    Gate all;
    std::atomic<int> met = 0;
    qm::Executor executor({.max_threads = 6});
    const auto loop = [&] {
        qm::parallel_for(executor, 0, 6, [&](int /*index*/) { met += all.meet(6) ? 1 : 0; });
    };
    GENERATE(true, false) ? loop() : executor.submit(loop).get();
    CHECK(met == 6);
}

TEST_CASE("slow indices are shared even if one thread has claimed them all") {
    Blocked blocked({.max_threads = 1});
    blocked.executor.resize({.max_threads = 2});
    blocked.executor.pause();
    std::atomic<int> helped = 0;
    // No helper comes until the caller is in its last piece.
    qm::parallel_for(blocked.executor, 0, 4096, [&](int index) {
        helped += blocked.executor.on_worker() ? 1 : 0;
        if (index == 3500) {
            blocked.executor.resume();
            REQUIRE(eventually([&] { return blocked.executor.stats().done == 1; }));
        } else if (index > 3500 + 256 && !blocked.executor.on_worker()) {
            REQUIRE(eventually([&] { return helped > 0; }));
        }
    });
    CHECK(helped > 0);
}

TEST_CASE("loops nest") {
    qm::Executor executor({.max_threads = GENERATE(1, 3)});
    const auto row = [&](int number) {
        return number * qm::parallel_reduce(executor, 0, 100, 0, std::plus());
    };
    const auto table = [&] { return qm::parallel_reduce(executor, 0, 100, 0, std::plus(), row); };
    CHECK(table() == 4950 * 4950);
    CHECK(executor.submit(table).get() == 4950 * 4950);
}

TEST_CASE("a loop needs no worker, and leaves few tasks behind") {
    const auto sum = [](qm::Executor& executor) {
        return qm::parallel_reduce(executor, 0, 4, 0, std::plus());
    };
    SECTION("paused") {
        qm::Executor executor({.max_threads = 2});
        executor.pause();
        int total = 0;
        for (int round = 0; round < 2000; ++round) {
            total += sum(executor);
        }
        CHECK(total == 12'000);
        CHECK(executor.stats().pending <= 512);
        executor.close();
        CHECK(sum(executor) == 6);
    }
    SECTION("full") {
        qm::Executor executor({.max_threads = 2, .capacity = 1, .overflow = qm::Overflow::drop_oldest});
        executor.pause();
        auto kept = executor.submit(one);
        CHECK(sum(executor) == 6);
        executor.resume();
        CHECK(kept.get() == 1);
    }
}

TEST_CASE("a helper's exception reaches the loop's caller") {
    Gate both;
    qm::Executor executor({.max_threads = 2});
    const auto body = [&](int /*index*/) { return both.meet(2) && executor.on_worker() ? boom() : 0; };
    CHECK_THROWS_WITH(qm::parallel_for(executor, 0, 2, body), "boom");
}
