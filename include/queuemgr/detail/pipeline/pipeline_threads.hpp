#pragma once

#include <queuemgr/detail/policy/arguments.hpp>
#include <queuemgr/detail/scheduler/placement.hpp>
#include <queuemgr/detail/scheduler/source.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/scheduler.hpp>

#include <memory>
#include <utility>

namespace queuemgr::detail {

/// The thread policy of a stage that is given none.
struct PipelineThreads {
    Shared workers;
    bool own; ///< It has asked for what shared workers do not have, and gets threads of its own, of their
              ///< kind.
};

template <class Balancer, bool KeepsState>
struct Placer<PipelineThreads, Balancer, KeepsState> {
    template <class... Args>
    [[nodiscard]] static Placement place(const std::shared_ptr<SourceSetup>& source, const Options& options,
                                         Args&&... args) {
        const PipelineThreads threads = pick<PipelineThreads>(args...);
        return threads.own ? Placer<Shared, Balancer, true>::place(source, options, threads.workers,
                                                                   std::forward<Args>(args)...)
                           : Placer<Shared, Balancer, KeepsState>::place(source, options, threads.workers,
                                                                         std::forward<Args>(args)...);
    }
};

} // namespace queuemgr::detail
