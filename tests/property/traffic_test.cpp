// Senders, a receiver and a controller work on one queue or pipeline at once, until one of the endings.

#include "plan.hpp"
#include "subject.hpp"
#include "trial.hpp"
#include "workload.hpp"

#include <support/catch.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <thread>
#include <vector>

namespace property {
namespace {

class Traffic {
public:
    Traffic(Trial& trial, const SubjectTypes& types)
        : trial_(trial),
          ending_(trial.choose<std::string_view>("ending", {"poll", "poll", "wait", "collect", "close",
                                                            "drain", "discard", "detach", "destructor"})),
          workload_(trial, draw_subject(types), trial.between(20, 120)) {
        if (!trial.one_in(4)) {
            workload_.draw_failures_and_parts();
        }
        draw_sends();
        if (trial.choose("controller", {false, true})) {
            draw_controls();
        }
    }

    void run() {
        subject_ = workload_.start();
        std::jthread receiver([this](const std::stop_token& stop) { receive(stop); });
        std::vector<std::jthread> callers;
        callers.emplace_back([this] { control(); });
        for (const std::vector<Offer>& offers : senders_) {
            callers.emplace_back([this, &offers] { send(offers); });
        }

        // The endings that refuse sends may come in the midst of them.
        trial_.step("the sends");
        if (closes()) {
            trial_.check_eventually([this] { return offered_ >= ends_after_; }, "senders get on");
            trial_.step(ending_);
            ending_ == "close" ? subject_->close() : subject_->shutdown(shutdown_mode());
            trial_.step("the sends, which are now refused");
        }
        callers.clear();
        trial_.step("the receiver");
        receiver.request_stop();
        receiver.join();

        trial_.step(ending_);
        settle();
        workload_.finish(subject_, {.drained = ending_ == "drain" || ending_ == "destructor",
                                    .discarded = ending_ == "discard" || ending_ == "detach",
                                    .unreported = ending_ == "detach" && plan().type.one_way});
    }

private:
    struct Offer {
        SendCall call;
        int first;
        int count;
    };

    enum class Action { pause, resume, cancel, set_threads, set_capacity, request_stop };

    struct Control {
        Action action;
        std::size_t stage;
        int number;
    };

    [[nodiscard]] const Plan& plan() const { return workload_.plan(); }

    [[nodiscard]] bool closes() const {
        return ending_ == "close" || ending_ == "drain" || ending_ == "discard" || ending_ == "detach";
    }

    [[nodiscard]] qm::Shutdown shutdown_mode() const {
        if (ending_ == "discard") {
            return qm::Shutdown::discard;
        }
        return ending_ == "detach" ? qm::Shutdown::detach : qm::Shutdown::drain;
    }

    [[nodiscard]] Plan draw_subject(const SubjectTypes& types) {
        Plan drawn = draw_plan(trial_, types);
        if (ending_ == "destructor" && !drawn.type.one_way) {
            ending_ = trial_.note("ending, so as to see the results", std::string_view("drain"));
        }
        // Every other ending, and a blocked sender, must hurry a batch.
        if (ending_ != "poll" && trial_.one_in(2)) {
            drawn.set_batch_age(an_hour);
        }
        return drawn;
    }

    [[nodiscard]] Script draw_script(Script script) {
        if (has_options_) {
            script.has_token = trial_.one_in(5);
            if (trial_.one_in(6)) {
                script.delay = script.has_token ? an_hour : trial_.any_of({50us, 1000us});
            }
            if (trial_.one_in(6)) {
                script.start_within = trial_.any_of<std::chrono::microseconds>({0us, 200us, an_hour});
            }
        }
        return script;
    }

    void draw_sends() {
        const int senders = trial_.choose("senders", {1, 2, 3});
        has_options_ = trial_.choose("send options", {false, true});
        has_children_ = !plan().type.pipeline && trial_.choose("children", {false, true});
        const int slow_stage = trial_.note("slow stage", trial_.between(-1, last_stage()));
        senders_.resize(static_cast<std::size_t>(senders));
        for (int first = 0; first < workload_.sends();) {
            const SendCall call = trial_.any_of({SendCall::send, SendCall::send, SendCall::send,
                                                 SendCall::try_send, SendCall::send_for, SendCall::send_all});
            const int count =
                call == SendCall::send_all ? std::min(trial_.between(1, 8), workload_.sends() - first) : 1;
            const Script shared = draw_script({.sender = trial_.between(0, senders - 1)});
            senders_[static_cast<std::size_t>(shared.sender)].push_back({call, first, count});
            for (const int end = first + count; first < end; ++first) {
                Script& script = workload_.script(id_of(first));
                script.sender = shared.sender;
                script.delay = shared.delay;
                script.start_within = shared.start_within;
                script.has_token = shared.has_token;
                script.has_child = has_children_ && trial_.one_in(3);
            }
        }
        for (int id = 0; slow_stage >= 0 && id < id_of(workload_.sends()); ++id) {
            if (trial_.one_in(4)) {
                workload_.script(id).slow_stage = static_cast<std::size_t>(slow_stage);
            }
        }
        ends_after_ = trial_.one_in(2) ? workload_.sends() : trial_.between(0, workload_.sends());
    }

    /// No limit rises above the plan's, so that its bounds hold throughout.
    void draw_controls() {
        for (int count = trial_.between(4, 16); count > 0; --count) {
            const Action action =
                trial_.any_of({Action::pause, Action::resume, Action::cancel, Action::set_threads,
                               Action::set_capacity, Action::request_stop});
            const auto stage = static_cast<std::size_t>(trial_.between(0, last_stage()));
            const StagePlan& limits = plan().stages[stage];
            const int most = action == Action::set_threads ? limits.threads : limits.capacity;
            controls_.push_back({action, stage, most > 0 ? trial_.between(1, most) : 0});
        }
    }

    [[nodiscard]] int last_stage() const { return static_cast<int>(plan().stages.size()) - 1; }

    void send(const std::vector<Offer>& offers) {
        for (const Offer& offer : offers) {
            const int accepted = subject_->offer(offer.call, offer.first, offer.count);
            for (int send = offer.first; send < offer.first + accepted; ++send) {
                accepted_.add(send);
            }
            offered_ += offer.count;
            check_in_flight();
        }
    }

    /// Those that are still unfinished were all in flight as the list was copied.
    void check_in_flight() {
        if (const std::optional<int> bound = most_in_flight()) {
            const auto unfinished = [this](int send) { return !workload_.finished(send); };
            trial_.check_at_most(std::ranges::count_if(accepted_.get(), unfinished), *bound,
                                 "the sends in flight keep to the limits");
        }
    }

    /// Nothing if no limit applies, or if items may be on their way back from `cancel_if` or a timer.
    [[nodiscard]] std::optional<int> most_in_flight() const {
        const int senders = static_cast<int>(senders_.size());
        if (plan().type.one_way && plan().window != 0) {
            return plan().window + senders;
        }
        if (has_children_ || !controls_.empty()) {
            return std::nullopt;
        }
        if (plan().max_outstanding != 0) {
            return plan().max_outstanding +
                   (plan().type.one_way ? 0 : 1); // The receiver may have one in hand.
        }
        const auto waits_when_full = [](const StagePlan& stage) {
            return stage.capacity != 0 && stage.overflow != qm::Overflow::drop_oldest;
        };
        if (plan().type.one_way && !has_options_ && std::ranges::all_of(plan().stages, waits_when_full)) {
            return plan().most_held() + senders;
        }
        return std::nullopt;
    }

    void control() {
        for (const Control& next : controls_) {
            std::this_thread::sleep_for(100us);
            switch (next.action) {
            case Action::pause: subject_->pause(); break;
            case Action::resume: subject_->resume(); break;
            case Action::cancel:
                subject_->cancel_if(
                    [&](const Tracked& item) { return send_of(item.id()) % 3 == next.number % 3; });
                break;
            case Action::set_threads: subject_->resize(next.stage, {.max_threads = next.number}); break;
            case Action::set_capacity: subject_->resize(next.stage, {.capacity = next.number}); break;
            case Action::request_stop: workload_.stop.request_stop(); break;
            }
        }
        // Some items are delayed until their token stops them.
        std::this_thread::sleep_for(500us);
        subject_->resume();
        workload_.stop.request_stop();
    }

    void receive(const std::stop_token& stop) {
        if (closes()) {
            while (subject_->receive(qm::Duration::forever())) {
            }
            return;
        }
        while (!plan().type.one_way && !stop.stop_requested()) {
            subject_->receive(1ms);
        }
    }

    /// Brings out the remaining outcomes, once all other callers have ended.
    void settle() {
        if (ending_ == "destructor") {
            subject_->pause(); // The destructor drains all the same.
            return;
        }
        if (ending_ == "detach") {
            return;
        }
        if (ending_ == "poll" || ending_ == "close") {
            workload_.check_finishes_unaided(*subject_);
            subject_->wait();
        } else if (ending_ == "wait") {
            subject_->wait();
            subject_->receive_ready();
        } else if (ending_ == "collect") {
            subject_->collect();
        }
        trial_.check_equal(workload_.unfinished(), 0, "an ending leaves no item unfinished");
        if (!plan().type.pipeline) {
            workload_.check_totals(subject_->stats()[0]);
        }
    }

    Trial& trial_;
    std::string_view ending_;
    Workload workload_;
    std::vector<std::vector<Offer>> senders_;
    std::vector<Control> controls_;
    bool has_options_ = false;
    bool has_children_ = false;
    int ends_after_ = 0;
    Log accepted_;
    std::atomic<int> offered_ = 0;
    std::unique_ptr<Subject> subject_;
};

struct QueueTraffic : Traffic {
    explicit QueueTraffic(Trial& trial) : Traffic(trial, queue_types()) {}
};

struct PipelineTraffic : Traffic {
    explicit PipelineTraffic(Trial& trial) : Traffic(trial, pipeline_types()) {}
};

} // namespace

TEST_CASE("A queue keeps its promises under any traffic", "[property]") { for_each_seed<QueueTraffic>(140); }

TEST_CASE("A pipeline keeps its promises under any traffic", "[property]") {
    for_each_seed<PipelineTraffic>(90);
}

} // namespace property
