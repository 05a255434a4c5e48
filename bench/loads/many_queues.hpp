#pragma once

#include "loads/items.hpp"

#include <algorithm>
#include <cstddef>
#include <string>

namespace bench {

/// Nanoseconds per item, while each of `keys` queues is given `window` items and is awaited: after all have
/// had theirs, or if `one_by_one` before the next has. `Queues` is constructed from the shape and the work,
/// and has `within(function)`, in which `send(queue, item)` and `wait(queue)` are called.
template <class Queues, bool one_by_one>
double many_queues(const Shape& shape) {
    Queues queues(shape, Consume(shape));
    const Number per_round = shape.keys * shape.window;
    double result = 0;
    queues.within([&] {
        result = time_per_item(shape, [&](Number count) {
            const Number before = tally::total();
            for (Number sent = 0; sent < count;) {
                const Number end = std::min(count, sent + per_round);
                for (std::size_t queue = 0; queue < shape.keys; ++queue) {
                    for (Number left = shape.window; left > 0 && sent < end; --left) {
                        queues.send(queue, ++sent);
                    }
                    one_by_one ? queues.wait(queue) : void();
                }
                for (std::size_t queue = 0; queue < shape.keys && !one_by_one; ++queue) {
                    queues.wait(queue);
                }
            }
            check_equal(tally::total() - before, tally::sum_to(count));
        });
    });
    return result;
}

template <class Queues>
void enter_many_queues(const std::string& name) {
    enter("many-queues", name, many_queues<Queues, false>);
    enter("many-queues-in-turn", name, many_queues<Queues, true>);
}

} // namespace bench
