// Random trees of tasks on one executor. Each task starts its children in one of the ways that there are, and
// waits for them.

#include "resources.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <queuemgr/executor.hpp>

#include <executor/eager.hpp>
#include <support/catch.hpp>
#include <support/queues.hpp>
#include <support/tracked.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace property {
namespace {

class TaskTrees {
public:
    explicit TaskTrees(Trial& trial) : trial_(trial) {
        for (int count = trial.note("trees", trial.between(5, 30)); count > 0; --count) {
            Node& root = draw_node(trial.between(0, 3), true);
            root.locks = has_locks_ && trial.one_in(2);
            roots_.emplace_back(trial.any_of({Start::post, Start::try_post, Start::submit, Start::coroutine}),
                                &root);
        }
    }

    void run() {
        const qm::Options options{.max_threads = threads_,
                                  .idle_timeout = std::chrono::microseconds(idle_timeout_),
                                  .capacity = capacity_,
                                  .overflow = overflow()};
        const qm::OnError on_error{[this](qm::Executor::Failure& /*failure*/) { --open_posts_; }};
        shared_ ? executor_.emplace(
                      options, on_error,
                      qm::Shared{qm::Scheduler({.max_threads = 2, .idle_timeout = options.idle_timeout})})
                : executor_.emplace(options, on_error);
        if (starts_paused_) {
            executor_->pause();
        }
        trial_.step("starting the trees");
        for (const auto& [how, root] : roots_) {
            start(how, *root);
            if (resizes_) {
                executor_->resize({.max_threads = 1 + root->id % threads_});
            }
        }
        executor_->resume();
        stop_.request_stop();

        trial_.step(ending_);
        end();
        trial_.check_eventually([this] { return census_.empty(); },
                                "all tasks and coroutines end with nobody waiting");
        trial_.step("the futures of the trees");
        for (auto& submitted : futures_) {
            join({&submitted.first, 1}, [&] { submitted.second.get(); });
        }
        trial_.step("the destructor");
        executor_.reset();

        trial_.check(discards() ? open_posts_ >= 0 : open_posts_ == 0,
                     "a posted task either runs or goes to OnError");
        const int callers = overflow() == qm::Overflow::run_in_caller ? 1 : 0;
        trial_.check_at_most(running_.most(), most_workers(threads_) + callers,
                             "the tasks that run at once are bounded");
    }

private:
    enum class Start { post, try_post, submit, coroutine };
    enum class Fork { futures, timed_waits, chain, when_all, group, loop };

    struct Node {
        int id = 0;
        Fork fork = Fork::futures;
        std::vector<Node*> children;
        std::optional<qm::TaskOptions> options;
        bool throws = false;
        bool sleeps = false;
        bool locks = false; ///< Only a root does, so no dependency is circular.
        std::atomic<int> runs = 0;
        bool ended = false; ///< Not atomic: a wait must make it visible.
    };

    using Nodes = std::span<Node* const>;

    [[nodiscard]] bool discards() const { return ending_ == "discard" || ending_ == "detach"; }

    [[nodiscard]] qm::Overflow overflow() const {
        if (overflow_ == "drop_oldest") {
            return qm::Overflow::drop_oldest;
        }
        return overflow_ == "run_in_caller" ? qm::Overflow::run_in_caller : qm::Overflow::block;
    }

    Node& draw_node(int depth, bool may_miss) {
        Node& node = nodes_.emplace_back();
        node.id = static_cast<int>(nodes_.size());
        node.fork = trial_.any_of(
            {Fork::futures, Fork::timed_waits, Fork::chain, Fork::when_all, Fork::group, Fork::loop});
        node.sleeps = trial_.one_in(8);
        node.throws = may_miss && trial_.one_in(10);
        if (has_options_ && may_miss && trial_.one_in(2)) {
            node.options = {.priority = trial_.between(-1, 1),
                            .start_within = trial_.one_in(5) ? qm::Duration(100us) : qm::Duration::forever(),
                            .stop_token = trial_.one_in(5) ? stop_.get_token() : std::stop_token(),
                            .delay = trial_.one_in(4) ? 200us : 0us};
        }
        // Of several failures in one join, all but the first would be reported on stderr.
        const bool joined_singly = node.fork == Fork::futures || node.fork == Fork::timed_waits;
        for (int count = depth > 0 ? trial_.between(1, 3) : 0; count > 0; --count) {
            node.children.push_back(&draw_node(depth - 1, joined_singly || node.children.empty()));
        }
        return node;
    }

    /// The census follows the closure, so it tells when every task has run or been given up.
    [[nodiscard]] auto task_for(Node& node) {
        return [this, &node, alive = Tracked(census_, node.id)] { return run_node(node); };
    }

    [[nodiscard]] qm::Future<int> submit(Node& node) {
        return node.options ? executor_->submit(*node.options, task_for(node))
                            : executor_->submit(task_for(node));
    }

    void start(Start how, Node& root) {
        if (how == Start::submit) {
            futures_.emplace_back(&root, submit(root));
        } else if (how == Start::coroutine) {
            run_as_coroutine(root);
        } else {
            post(root, how == Start::try_post);
        }
    }

    void post(Node& root, bool only_if_room) {
        root.throws = false;
        ++open_posts_;
        auto task = [this, run = task_for(root)] {
            --open_posts_;
            run();
        };
        if (only_if_room) {
            open_posts_ -= executor_->try_post(std::move(task)) == qm::SendStatus::accepted ? 0 : 1;
            return;
        }
        qm::TaskOptions options = root.options.value_or(qm::TaskOptions());
        options.stop_token = {}; // A cancelled post leaves no trace to count.
        executor_->post(options, std::move(task));
    }

    void end() {
        if (ending_ == "close") {
            executor_->close();
        } else if (ending_ == "drain") {
            executor_->shutdown();
        } else if (discards()) {
            executor_->shutdown(ending_ == "discard" ? qm::Shutdown::discard : qm::Shutdown::detach);
        }
    }

    void work(const Node& node) {
        running_.enter();
        node.sleeps ? std::this_thread::sleep_for(100us) : std::this_thread::yield();
        if (overflow() != qm::Overflow::run_in_caller) {
            trial_.check_at_most(static_cast<std::int64_t>(executor_->stats().threads),
                                 most_workers(threads_), "the workers are bounded");
        }
        running_.leave();
    }

    int run_node(Node& node) {
        trial_.check_item(node.id, ++node.runs == 1, "no task runs twice");
        {
            const auto lock = node.locks ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
            work(node);
            if (!node.children.empty()) {
                trial_.check(!throws<qm::Closed>([&] { fork_and_join(node); }) || discards(),
                             "a task may start others until a discard");
                work(node);
            }
        }
        node.ended = true;
        if (node.throws) {
            throw ItemError(node.id);
        }
        return node.id;
    }

    void fork_and_join(const Node& node) {
        const Nodes children = node.children;
        if (node.fork == Fork::chain) {
            qm::Future<int> last = submit(*children[0]);
            for (Node* child : children.subspan(1)) {
                last = last.then([run = task_for(*child)](int /*previous*/) { return run(); });
            }
            join(children, [&] { trial_.check_equal(last.get(), children.back()->id, own_value); });
        } else if (node.fork == Fork::group) {
            qm::TaskGroup group(*executor_);
            for (Node* child : children) {
                group.run([run = task_for(*child)] { run(); });
            }
            join(children, [&] { group.wait(); });
        } else if (node.fork == Fork::loop) {
            join(children,
                 [&] { qm::parallel_for(*executor_, children, [this](Node* child) { run_node(*child); }); });
        } else {
            join_futures(children, node.fork);
        }
    }

    void join_futures(Nodes children, Fork fork) {
        std::vector<qm::Future<int>> futures;
        for (Node* child : children) {
            futures.push_back(submit(*child));
        }
        if (fork == Fork::when_all) {
            join(children, [&] {
                const Ints ids = qm::when_all(std::move(futures)).get();
                trial_.check(std::ranges::equal(ids, children, {}, {}, &Node::id), own_value);
            });
            return;
        }
        for (std::size_t index = 0; index < children.size(); ++index) {
            if (fork == Fork::timed_waits) {
                static_cast<void>(futures[index].wait_for(100us));
            }
            join(children.subspan(index, 1),
                 [&] { trial_.check_equal(futures[index].get(), children[index]->id, own_value); });
        }
    }

    /// Checks that what `wait` returns or throws agrees with what became of the tasks.
    void join(Nodes tasks, const std::function<void()>& wait) {
        const auto any = [tasks](auto holds) { return std::ranges::any_of(tasks, holds); };
        try {
            wait();
            trial_.check(!any([](const Node* task) { return !task->ended || task->throws; }),
                         "a wait returns only if all its tasks have succeeded");
        } catch (const ItemError& error) {
            trial_.check(any([&](const Node* task) { return task->id == error.id() && task->ended; }),
                         "a wait throws the error of one of its own tasks");
        } catch (const qm::NotProcessed& error) {
            trial_.check(
                any([&](const Node* task) { return task->runs == 0 && may_miss(*task, error.outcome()); }),
                "a task is given up only for a reason, and before it starts");
        } catch (const qm::Closed&) {
            trial_.check(discards(), "a continuation is refused only after a discard");
        }
    }

    [[nodiscard]] bool dropped_by_drain(const Node& task) const {
        return ending_ == "drain" && task.options && task.options->delay != qm::Duration();
    }

    [[nodiscard]] bool may_miss(const Node& task, qm::Outcome outcome) const {
        const qm::TaskOptions options = task.options.value_or(qm::TaskOptions());
        if (outcome == qm::Outcome::expired) {
            return options.start_within != qm::Duration::forever();
        }
        if (outcome == qm::Outcome::cancelled) {
            return options.stop_token.stop_possible() || discards();
        }
        return overflow() == qm::Overflow::drop_oldest || dropped_by_drain(task);
    }

    Eager run_as_coroutine(Node& root) {
        const Tracked alive(census_, root.id);
        const qm::TaskOptions options = root.options.value_or(qm::TaskOptions());
        try {
            co_await executor_->schedule(options);
        } catch (const qm::NotProcessed& error) {
            check_missed_schedule(root, error.outcome());
            co_return;
        }
        for (Node* child : root.children) {
            if (!discards()) {
                trial_.check(executor_->on_worker(), "a coroutine goes on as a task");
                work(root);
            }
            std::exception_ptr error;
            try {
                const int id = co_await submit(*child);
                trial_.check_equal(id, child->id, own_value);
            } catch (...) {
                error = std::current_exception();
            }
            join({&child, 1}, [&] { error ? std::rethrow_exception(error) : void(); });
        }
    }

    void check_missed_schedule(const Node& root, qm::Outcome outcome) {
        if (outcome == qm::Outcome::dropped) {
            trial_.check(dropped_by_drain(root), "overflow drops no resumption");
        } else {
            trial_.check(may_miss(root, outcome), "schedule() is given up only for a reason");
        }
    }

    static constexpr std::string_view own_value = "a future has its own task's value";

    Trial& trial_;
    int threads_ = trial_.choose("max_threads", {1, 2, 3, 4});
    int idle_timeout_ = trial_.choose("idle_timeout in us", {100, 2'000'000});
    int capacity_ = trial_.choose("capacity", {0, 0, 1, 4, 20});
    std::string_view overflow_ =
        capacity_ == 0
            ? "block"
            : trial_.choose<std::string_view>("overflow", {"block", "drop_oldest", "run_in_caller"});
    bool starts_paused_ = capacity_ == 0 && trial_.choose("starts paused", {false, true});
    bool resizes_ = trial_.choose("resizes below max_threads", {false, false, true});
    bool has_options_ = trial_.choose("task options", {false, true});
    bool has_locks_ = trial_.choose("waits under a lock", {false, true});
    std::string_view ending_ = trial_.choose<std::string_view>(
        "ending", {"poll", "poll", "poll", "close", "drain", "discard", "detach"});
    bool shared_ = trial_.choose("on a shared scheduler", {false, true});

    std::stop_source stop_;
    std::deque<Node> nodes_;
    std::vector<std::pair<Start, Node*>> roots_;
    Census census_;
    Peak running_;
    std::mutex mutex_;
    std::atomic<int> open_posts_ = 0;
    std::vector<std::pair<Node*, qm::Future<int>>> futures_;
    std::optional<qm::Executor> executor_;
};

} // namespace

TEST_CASE("An executor finishes any tree of tasks", "[property]") { for_each_seed<TaskTrees>(80); }

} // namespace property
