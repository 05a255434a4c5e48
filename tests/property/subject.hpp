#pragma once

#include <queuemgr/options.hpp>
#include <queuemgr/stats.hpp>

#include <support/tracked.hpp>

#include <cstddef>
#include <functional>
#include <vector>

namespace property {

enum class SendCall { send, try_send, send_for, send_all };

/// The queue or pipeline under test, behind one interface so that a scenario is compiled once for all types.
/// It tells its `Workload` of every item that it offers, and of every result or item that comes back.
class Subject {
public:
    Subject() = default;
    Subject(const Subject&) = delete;
    Subject& operator=(const Subject&) = delete;
    virtual ~Subject() = default;

    /// Offers the items of sends `first` to `first + count - 1`, with the options that the first one's script
    /// asks for. Only `send_all` takes more than one. Returns how many were accepted.
    virtual int offer(SendCall call, int first, int count) = 0;

    bool send(int number) { return offer(SendCall::send, number, 1) == 1; }
    bool try_send(int number) { return offer(SendCall::try_send, number, 1) == 1; }

    /// Returns whether there was a result within `time`. A one-way subject has none.
    virtual bool receive(queuemgr::Duration time) = 0;

    /// Receives the results that are there. Unlike `collect`, it hurries no batch.
    void receive_ready() {
        while (receive(queuemgr::Duration())) {
        }
    }

    virtual void collect() = 0;

    /// Maps sends 0 to `count - 1`, until `go_on(id of a result, sends read so far)` is false.
    virtual void map(int count, int window, const std::function<bool(int, int)>& go_on) = 0;

    virtual void wait() = 0;
    virtual void close() = 0;
    virtual void shutdown(queuemgr::Shutdown mode) = 0;
    virtual void resize(std::size_t stage, const queuemgr::Limits& limits) = 0;
    [[nodiscard]] virtual std::vector<queuemgr::Stats> stats() const = 0;

    // A pipeline has none of these, and ignores them.
    virtual void pause() = 0;
    virtual void resume() = 0;
    virtual void cancel_if(const std::function<bool(const Tracked&)>& matches) = 0;
};

} // namespace property
