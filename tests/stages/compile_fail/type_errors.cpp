// Must not compile. type_errors.sh checks that each mistake gives one error, with the words that follow it.

#include <queuemgr/pipeline.hpp>

#include <string>

namespace qm = queuemgr;

int number(int item);
std::string text(int item);
void nothing(int item);

void mistakes() {
    // error: cannot take what the stage before it returns
    auto mismatch = qm::make_pipeline<int>(qm::stage(text), qm::stage(number), qm::stage(nothing));
    // error: returns nothing, so it must be the last
    auto early_end = qm::make_pipeline<int>(qm::stage(nothing), qm::stage(number));
    // error: must return a std::optional, or a container
    auto not_flat = qm::make_pipeline<int>(qm::flat_stage(number));
    // error: the last stage of a Pipeline<In, Out> must return Out
    qm::Pipeline<int> other_end(qm::stage(text));
    // error: must all return the same type
    auto unlike = qm::make_pipeline<int>(qm::broadcast(qm::stage(number), qm::stage(text)));
    // error: a branch is made of stages alone
    auto bare = qm::make_pipeline<int>(qm::broadcast(qm::stage(number), number));
    // error: needs at least one stage
    auto empty = qm::make_pipeline<long>();
}

void receive_from(qm::Pipeline<int>& one_way) {
    // error: this pipeline is one-way
    auto result = one_way.receive();
}
