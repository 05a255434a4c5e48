#pragma once

#include <queuemgr/detail/pool/engine.hpp>
#include <queuemgr/detail/queue/batch_runner.hpp>
#include <queuemgr/detail/queue/observers.hpp>
#include <queuemgr/detail/queue/runner.hpp>

#include <optional>
#include <type_traits>

namespace queuemgr::detail {

template <class Setup>
using RunnerFor = std::conditional_t<Setup::batched, BatchRunner<Setup>, Runner<Setup>>;

/// A queue's worker loop.
template <class Setup>
class Crew : public RunnerFor<Setup> {
public:
    using Base = RunnerFor<Setup>;
    using Base::Base;

    /// Runs items, and whenever there are none asks `rest` whether to go on.
    void serve(Worker& worker, FunctionRef<bool()> rest) noexcept {
        Shift shift(*this, worker);
        do {
            while (this->engine_.carry_on(worker) && this->run_next(worker, shift.local)) {
            }
            this->let_go(shift.local);
            this->outlet_.tell_ran_dry();
        } while (rest());
    }

    /// Runs an entry that never waited.
    void serve_one(Worker& worker, std::optional<typename Setup::Entry>& entry) noexcept {
        Shift shift(*this, worker);
        this->run(entry, worker, shift.local);
        this->outlet_.tell_ran_dry();
    }

    /// Runs an entry, which the caller has taken, from inside another.
    [[gnu::always_inline]] void help_with(Worker& worker,
                                          std::optional<typename Setup::Entry>& entry) noexcept {
        Local& local = *static_cast<Local*>(worker.local);
        this->run(entry, worker, local);
        this->let_go(local);
    }

private:
    using Local = typename Base::Local;

    /// One thread's time in a seat.
    struct Shift {
        Shift(Crew& own_crew, Worker& seat) noexcept : crew(own_crew), worker(seat) {
            worker.local = &local;
            crew.setup_.observers.tell(crew.engine_.reporter(), hook::WorkerStarted{worker.index});
        }
        Shift(const Shift&) = delete;
        Shift& operator=(const Shift&) = delete;

        ~Shift() {
            crew.let_go(local);
            worker.local = nullptr;
            crew.setup_.observers.tell(crew.engine_.reporter(), hook::WorkerStopped{worker.index});
        }

        Crew& crew;
        Worker& worker;
        Local local;
    };
};

} // namespace queuemgr::detail
