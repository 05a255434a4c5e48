// Promise 11: any item type.

#include <support/queues.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>

namespace {

struct alignas(128) OverAligned {
    int id;

    [[nodiscard]] bool aligned() const { return reinterpret_cast<std::uintptr_t>(this) % 128 == 0; }
};

struct Huge {
    std::array<char, 1 << 20> bytes;
};

/// Its move throws once `moves_left` has run out, and it cannot be assigned.
struct Brittle {
    Brittle(Census& census, int id, std::atomic<int>& moves) : tracked(census, id), moves_left(moves) {}

    // NOLINTNEXTLINE(performance-noexcept-move-constructor): it is meant to throw
    Brittle(Brittle&& other)
        : tracked(other.moves_left-- == 0 ? throw std::runtime_error("move") : std::move(other.tracked)),
          moves_left(other.moves_left) {}

    Tracked tracked;
    std::atomic<int>& moves_left;
};

/// It declares a destructor, and so has no move.
struct CopyOnly {
    std::shared_ptr<std::function<void()>> at_end;

    ~CopyOnly() { (*at_end)(); }
};

} // namespace

static_assert(qm::detail::is_boxed<CopyOnly> && qm::detail::is_boxed<Brittle> && qm::detail::is_boxed<Huge>);
static_assert(!qm::detail::is_boxed<std::shared_ptr<int>> &&
              !qm::detail::is_boxed<std::pair<int, std::shared_ptr<int>>> && !qm::detail::is_boxed<Tracked> &&
              !qm::detail::is_boxed<std::optional<std::stop_token>> && !qm::detail::is_boxed<std::string>);

TEST_CASE("Any item type: one whose move is a copy is destroyed unlocked, before wait returns") {
    std::atomic<int> destroyed = 0;
    qm::Queue<CopyOnly> queue([](const CopyOnly&) {});
    const auto at_end = std::make_shared<std::function<void()>>([&] {
        static_cast<void>(queue.stats());
        ++destroyed;
    });
    queue.send(CopyOnly{at_end});
    queue.wait();
    CHECK(at_end.use_count() == 1);
    CHECK(destroyed == 2);
}

TEST_CASE("Any item type: a move-only item, function and value") {
    auto queue =
        qm::make_queue<std::unique_ptr<int>>([step = std::make_unique<int>(1)](std::unique_ptr<int> item) {
            *item += *step;
            return item;
        });
    queue.send(std::make_unique<int>(41));
    const std::unique_ptr<int> value = std::move(*queue.receive()).value();
    CHECK(*value == 42);
}

TEST_CASE("Any item type: over-aligned") {
    std::atomic<int> aligned = 0;
    qm::QueueMgr<OverAligned> queue([&](OverAligned& item) { aligned += item.aligned() ? 1 : 0; });
    for (const int id : first(300)) {
        queue.send(OverAligned{id});
    }
    for (auto& result : queue.collect()) {
        aligned += result.value().aligned() ? 1 : 0;
    }
    CHECK(aligned == 600);
}

TEST_CASE("Any item type: a huge item is never put on a worker's stack") {
    qm::QueueMgr<Huge, qm::Fifo, qm::NativeThreads> queue(
        [](Huge& item) { item.bytes.back() = item.bytes.front(); },
        qm::NativeThreads{.stack_size = 512 * 1024});
    const auto item = std::make_unique<Huge>();
    item->bytes.front() = 'x';
    queue.send(*item);
    CHECK(queue.receive()->value().bytes.back() == 'x');
    queue.send(*item, {.start_within = 0s});
    CHECK(queue.receive()->item().bytes.front() == 'x');
    queue.pause();
    queue.send(std::move(*item));
    CHECK(queue.shutdown(qm::Shutdown::discard).at(0).bytes.front() == 'x');
}

TEST_CASE("Any item type: whichever move throws, each item has one outcome") {
    const int failing_move = GENERATE(range(0, 12));
    Census census;
    std::atomic<int> moves_left = failing_move;
    Ints ended;
    {
        qm::QueueMgr<Brittle> queue([](Brittle&) {}, {.max_threads = 1});
        queue.pause();
        for (const int id : first(4)) {
            Brittle item(census, id, moves_left);
            if (throws<std::runtime_error>([&] { queue.send(std::move(item)); })) {
                ended.push_back(item.tracked.id());
            }
        }
        for (const Brittle& item :
             queue.cancel_if([](const Brittle& waiting) { return waiting.tracked.id() == 1; })) {
            ended.push_back(item.tracked.id());
        }
        queue.resume();
        for (auto& result : queue.collect()) {
            ended.push_back((result.ok() ? result.value() : result.item()).tracked.id());
        }
    }
    CHECK(sorted(ended) == first(4));
    CHECK(census.empty());
}

namespace {

struct RefusingContainer {
    template <class Entry>
    struct Container : queuemgr::Sequence<>::Container<Entry> {
        static void push(Entry&& /*entry*/) { throw std::length_error("no room"); }
    };
};

/// It cannot be assigned, and its move may throw.
struct Fixed {
    explicit Fixed(int number) : value(std::make_unique<int>(number)) {}
    Fixed(Fixed&& other) noexcept(false) : value(std::move(other.value)) {}

    std::unique_ptr<int> value;
};

} // namespace

TEST_CASE("Any item type: one that cannot be assigned stays with its sender if the push fails") {
    queuemgr::Queue<Fixed, void, RefusingContainer> queue([](Fixed& /*item*/) {});
    Fixed item(7);
    CHECK_THROWS_AS(queue.send(std::move(item)), std::length_error);
    REQUIRE(item.value != nullptr); // NOLINT(bugprone-use-after-move): a refused item is not moved
    CHECK(*item.value == 7);
}

TEMPLATE_TEST_CASE("Any item type: over-aligned, in the nodes of a container", "",
                   queuemgr::Sequence<std::list>, queuemgr::Priority<>) {
    struct alignas(256) Wide {
        bool operator<(const Wide& other) const {
            *misaligned += reinterpret_cast<std::uintptr_t>(&other) % alignof(Wide) != 0 ? 1 : 0;
            return number < other.number;
        }
        int number;
        int* misaligned;
    };
    int misaligned = 0;
    queuemgr::Queue<Wide, void, TestType> queue([](Wide& /*item*/) {});
    queue.pause();
    for (const int number : first(200)) {
        queue.send(Wide{number, &misaligned});
    }
    CHECK(queue.cancel_if([](const Wide& item) { return !(item < item); }).size() == 200);
    CHECK(misaligned == 0);
}
