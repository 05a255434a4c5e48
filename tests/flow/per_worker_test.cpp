#include <support/queues.hpp>

#include <span>

namespace {

struct Server {
    std::atomic<int> refusals = 0; ///< How many of the next connections fail.
    std::atomic<int> opened = 0;
    std::atomic<int> misuses = 0; ///< Uses and closes on a thread that did not open the connection.
    Peak open;
};

/// State that can be neither copied nor moved.
class Connection {
public:
    explicit Connection(Server& server) : server_(server) {
        if (server.refusals > 0) {
            --server.refusals;
            throw std::runtime_error("refused");
        }
        number_ = ++server.opened;
        server.open.enter();
    }
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;

    ~Connection() {
        use();
        std::this_thread::yield();
        server_.open.leave();
    }

    /// Returns which connection this is, from 1.
    int use() {
        server_.misuses += std::this_thread::get_id() == owner_ ? 0 : 1;
        return number_;
    }

private:
    Server& server_;
    std::thread::id owner_ = std::this_thread::get_id();
    int number_ = 0;
};

/// Each item's result is the number of its connection. Item -1 asks for a new one, and fails.
auto over_connections(Server& server) {
    return qm::PerWorker{[&server] { return Connection(server); },
                         [](Connection& connection, int item, qm::Context<int>& context) {
                             if (item == -1) {
                                 context.renew_state();
                             }
                             refuse_negative(item);
                             return connection.use();
                         }};
}

} // namespace

TEST_CASE("PerWorker: state is made for the first item, reused, and destroyed when its worker retires") {
    Server server;
    auto queue = qm::make_queue<int>(over_connections(server), {.min_threads = 1, .max_threads = 1});
    give_it_time();
    CHECK(server.opened == 0);
    CHECK(values(queue.map(first(100))) == Ints(100, 1));
    CHECK(server.open.now() == 1);
    queue.resize({.min_threads = 0, .idle_timeout = 1ms});
    CHECK(eventually([&] { return server.open.now() == 0; }));
    CHECK(server.misuses == 0);
}

TEST_CASE("PerWorker: there are never more states than max_threads, as workers come and go") {
    Server server;
    auto queue = qm::make_queue<int>(over_connections(server), {.max_threads = 2, .idle_timeout = 1us});
    REQUIRE(eventually([&] {
        values(queue.map(first(10)));
        return server.opened >= 50;
    }));
    queue.shutdown();
    CHECK(server.open.most() <= 2);
    CHECK(server.open.now() == 0);
    CHECK(server.misuses == 0);
}

TEST_CASE("PerWorker: a make that throws fails that item, and is tried again for the next") {
    Server server;
    server.refusals = 2;
    auto queue = qm::make_queue<int>(over_connections(server), {.max_threads = 1});
    CHECK(describe_all(queue.map(Ints{7, 8, 9})) == Strings{"failed 7", "failed 8", "1"});
}

TEST_CASE("PerWorker: state outlives a failure, unless process asks for a fresh one") {
    Server server;
    auto queue = qm::make_queue<int>(over_connections(server), {.max_threads = 1, .idle_timeout = 0s});
    CHECK(describe_all(queue.map(Ints{0, -2, 0, -1, 0, 0})) ==
          Strings{"1", "failed -2", "1", "failed -1", "2", "2"});
    CHECK(server.open.most() == 1);
}

TEST_CASE("PerWorker with Batch and Retry: a batch is tried again on a fresh connection") {
    Server server;
    server.refusals = 1;
    const auto write = [](Connection& connection, std::span<int> rows, qm::BatchContext<int>& context) {
        if (connection.use() == 1) {
            context.renew_state();
            throw std::runtime_error("connection lost");
        }
        return Ints(rows.size(), connection.use());
    };
    auto queue = qm::make_queue<int>(qm::Batch{qm::PerWorker{[&] { return Connection(server); }, write}},
                                     {.max_threads = 1, .idle_timeout = 0s}, qm::Retry{.backoff = 1ms});
    queue.send_all(first(10));
    CHECK(values(queue.collect()) == Ints(10, 2));
}

TEST_CASE("PerWorker refuses run_in_caller") {
    Server server;
    const qm::Options options{.capacity = 1, .overflow = qm::Overflow::run_in_caller};
    CHECK_THAT(refusal_of([&] { const auto queue = qm::make_queue<int>(over_connections(server), options); }),
               ContainsSubstring("callers have no per-worker state"));
}

namespace {

std::atomic<int> connections_tried = 0;

struct ConnectsAtThirdTry {
    struct WorkerState {
        WorkerState() {
            if (++connections_tried < 3) {
                throw std::runtime_error("no connection");
            }
        }
    };

    static int process(WorkerState& /*state*/, int item) { return item; }
};

} // namespace

TEST_CASE("A WorkerState that cannot be made fails an item, and the next tries again") {
    connections_tried = 0;
    auto queue = qm::make_queue<int>(ConnectsAtThirdTry(), {.max_threads = 1});
    queue.send_all(first(3));
    CHECK(describe_all(queue.collect()) == Strings{"failed 0", "failed 1", "2"});
}
