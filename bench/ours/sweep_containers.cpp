#include "loads/throughput.hpp"
#include "ours/adapters.hpp"

namespace bench {
namespace {

const Registration registration([] {
    enter("list", "queuemgr", stream<With<qm::Sequence<std::list>>::Pool>);
    enter("deque", "queuemgr", stream<With<qm::Sequence<std::deque>>::Pool>);
    enter("vector", "queuemgr", stream<With<qm::Sequence<std::vector>>::Pool>);
    enter("lifo", "queuemgr", stream<With<qm::Lifo>::Pool>);
    enter("stealing", "queuemgr", stream<With<qm::WorkStealing>::Pool>);
    enter("priority-stream", "queuemgr", stream<With<qm::Priority<Scrambled>>::Pool>);
});

} // namespace
} // namespace bench
