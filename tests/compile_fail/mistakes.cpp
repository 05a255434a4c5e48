// Mistakes that must not compile. Each block is compiled alone; the output must be short, and its first error
// must contain the text in the comment. With no block the file compiles.

#include <queuemgr/queuemgr.hpp>

namespace qm = queuemgr;

using Pointer = std::unique_ptr<int>;

struct Empty {};

struct Echo {
    static int process(int item) { return item; }
};

/// A container that lacks the member with this number.
template <int Missing>
struct Lacking {
    template <class Entry>
    struct Container {
        void push(Entry&&)
            requires(Missing != 0);
        Entry pop()
            requires(Missing != 1);
        bool empty() const
            requires(Missing != 2);
        std::size_t size() const
            requires(Missing != 3);
    };
};

/// The same for a pool's source.
template <int Missing>
struct Source {
    std::optional<int> take()
        requires(Missing != 0);
    void process(int&)
        requires(Missing != 1);
    void give_back(int)
        requires(Missing != 2);
};

struct NoHandle {
    void start(qm::WorkerMain);
};

struct WrongThreshold : qm::OnDemand {
    std::size_t threshold(int);
};

struct WrongSettled {
    using Stamp = qm::NoStamp;
    static void settled(Stamp&, qm::Outcome);
};

template <class Container, class Threads = qm::JThreads, class Balancer = qm::OnDemand, class Exec = Echo>
using Named = qm::QueueMgr<int, Container, Threads, Balancer, Exec>;

void mistake() {
#if defined(RECEIVE_ONE_WAY) // this queue is one-way
    auto result = qm::Queue<int>([](int) {}).receive();
#elif defined(COLLECT_ONE_WAY)             // this queue is one-way
    for (auto& result : qm::Queue<int>([](int) {}).collect()) {
    }
#elif defined(MAP_ONE_WAY)                 // this queue is one-way
    for (auto& result : qm::Queue<int>([](int) {}).map(std::vector{1})) {
    }
#elif defined(ROUND_TRIP_RETURNS)          // must not return a value
    qm::QueueMgr<int> queue([](int& item) { return item; });
#elif defined(ROUND_TRIP_BY_VALUE)         // must take its item by reference
    qm::QueueMgr<int> queue([](int item) { ++item; });
#elif defined(ROUND_TRIP_GENERIC_BY_VALUE) // must take its item by reference
    qm::QueueMgr<int> queue([](auto item) { ++item; });
#elif defined(WRONG_ARGUMENT)              // a function must take the same arguments
    auto queue = qm::make_queue<int>([](Empty) {});
#elif defined(WRONG_RETURN)                // must return Out
    qm::Queue<int> queue([](int item) { return item; });
#elif defined(COPY_OF_MOVE_ONLY)           // send std::move(item)
    Pointer item;
    qm::Queue<Pointer>([](Pointer) {}).send(item);
#elif defined(IMMOVABLE_ITEM)              // an item must be a movable
    auto queue = qm::make_queue<std::mutex>([](std::mutex&) {});
#elif defined(ON_ERROR_TWO_WAY)            // OnError is for one-way queues
    auto queue = qm::make_queue<int>(Echo(), qm::OnError{[](auto&) {}});
#elif defined(WRONG_HANDLER)               // must take a qm::Failure<T>&
    qm::Queue<int> queue([](int) {}, qm::OnError{[](std::exception_ptr) {}});
#elif defined(NOT_A_POLICY)                // this is not a policy
    auto queue = qm::make_queue<int>(Echo(), Empty());
#elif defined(TWO_CONTAINERS)              // one container, but two are given
    auto queue = qm::make_queue<int>(Echo(), qm::Lifo(), qm::Fifo());
#elif defined(POLICY_NOT_NAMED)            // one of the policies that the queue's type names
    qm::Queue<int> queue([](int) {}, qm::Lifo());
#elif defined(NO_CONTAINER)                // struct Container
    Named<Empty> queue;
#elif defined(NO_PUSH)                     // needs `void push(Entry&&)`
    Named<Lacking<0>> queue;
#elif defined(NO_POP)                      // needs `Entry pop()`
    auto queue = qm::make_queue<int>(Echo(), Lacking<1>());
#elif defined(NO_EMPTY)                    // needs `bool empty() const`
    Named<Lacking<2>> queue;
#elif defined(NO_SIZE)                     // needs `std::size_t size() const`
    Named<Lacking<3>> queue;
#elif defined(NO_START)                    // start(qm::WorkerMain)
    Named<qm::Fifo, Empty> queue;
#elif defined(NO_HANDLE)                   // join
    Named<qm::Fifo, NoHandle> queue;
#elif defined(NO_LOAD_BALANCE)             // load_balance(const qm::Load&)
    Named<qm::Fifo, qm::JThreads, Empty> queue;
#elif defined(NO_PROCESS)                  // needs `process(item)`
    Named<qm::Fifo, qm::JThreads, qm::OnDemand, Empty> queue;
#elif defined(NO_TAKE)                     // take()
    qm::ThreadPool pool{Source<0>()};
#elif defined(NO_SOURCE_PROCESS)           // process(Item&)
    qm::ThreadPool pool{Source<1>()};
#elif defined(NO_GIVE_BACK)                // give_back(Item)
    qm::ThreadPool pool{Source<2>()};
#elif defined(RETRY_CONSUMES)              // must not consume its item
    auto queue = qm::make_queue<Pointer>([](Pointer) {}, qm::Retry());
#elif defined(BATCH_OF_ONE)                // must take a std::span<T>
    auto queue = qm::make_queue<int>(qm::Batch{[](int) {}});
#elif defined(BATCH_OF_HUGE)               // send a std::unique_ptr instead
    using Huge = std::array<char, 4096>;
    auto queue = qm::make_queue<Huge>(qm::Batch{[](std::span<Huge>) {}});
#elif defined(BATCH_RETURNS_ONE)           // return nothing or a std::vector
    auto queue = qm::make_queue<int>(qm::Batch{[](std::span<int> items) { return items.size(); }});
#elif defined(BATCH_OF_BOOL)               // cannot make a span of bool
    auto queue = qm::make_queue<bool>(qm::Batch{[](std::span<bool>) {}});
#elif defined(BATCH_NOT_NAMED)             // add qm::Batch<>
    qm::Queue<int> queue(qm::Batch{[](std::span<int>) {}});
#elif defined(BATCH_NOT_GIVEN)             // needs a Batch
    qm::Queue<int, void, qm::Batch<>> queue([](std::span<int>) {});
#elif defined(STATE_AFTER_ITEM)            // takes the state and then an In
    qm::Queue<int, void, qm::PerWorker<>> queue(qm::PerWorker{[] { return Empty(); }, [](int, Empty&) {}});
#elif defined(WEIGHT_NOT_AN_INTEGER)       // return an integer
    qm::make_queue<int>(Echo(), qm::MaxWeight{[](int) { return 0.5; }, 1}).send(1);
#elif defined(NO_ORDER)                    // Priority needs a function
    auto queue = qm::make_queue<Empty>([](Empty) {}, qm::Priority());
#elif defined(KEY_WITHOUT_HASH)            // Keyed needs a function
    auto queue = qm::make_queue<int>(Echo(), qm::Keyed{[](int) { return Empty(); }});
#elif defined(OPTIONS_AFTER_POLICY)        // the options come straight after the function
    auto queue = qm::make_queue<int>(Echo(), qm::Lifo(), {.max_threads = 1});
#elif defined(COPY_OF_MOVE_ONLY_RANGE)     // pass std::move(container)
    std::vector<Pointer> items;
    qm::Queue<Pointer>([](Pointer) {}).send_all(items);
#elif defined(MOVE_ONLY_SLICE)             // subrange of std::move_iterator
    struct Slice {
        Pointer* begin() const { return nullptr; }
        Pointer* end() const { return nullptr; }
    };
    qm::Queue<Pointer>([](Pointer) {}).send_all(Slice());
#elif defined(WRONG_BALANCER_HOOK)         // must be `threshold(const qm::Load&)`
    auto queue = qm::make_queue<int>(Echo(), WrongThreshold());
#elif defined(WRONG_OBSERVER_HOOK)         // must be `settled(Stamp&, qm::Outcome, std::size_t worker)`
    auto queue = qm::make_queue<int>(Echo(), WrongSettled());
#elif defined(STATUS_IGNORED)              // nodiscard
    qm::Queue<int>([](int) {}).try_send(1);
#endif
}
