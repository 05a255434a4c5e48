#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/context.hpp>
#include <queuemgr/detail/pipeline/link.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/options.hpp>
#include <queuemgr/stage.hpp>

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

namespace queuemgr {

namespace detail {

struct MakeChunk {
    template <class T>
    [[nodiscard]] std::vector<ChunkOf<T>> operator()(std::span<T> items, BatchContext<T>& context) const {
        std::vector<ChunkOf<T>> results(items.size());
        results.front().emplace(std::make_move_iterator(items.begin()), std::make_move_iterator(items.end()));
        results.front().keeps_token = ContextAccess::has_item_stop(context);
        return results;
    }
};

} // namespace detail

/// A stage that turns `T`s into `std::vector<T>`s, each when a `Batch` with these limits would be due. By
/// default it has one thread, and room for a whole chunk.
[[nodiscard]] inline Stage<true, Batch<detail::MakeChunk>> chunks(const BatchLimits& limits = {},
                                                                  Options options = {}) {
    const Batch<detail::MakeChunk> batch({}, limits);
    if (!options.capacity.given()) {
        options.capacity = std::max<std::size_t>(default_stage_capacity, limits.max_size);
    }
    if (!options.max_threads.given()) {
        options.max_threads = 1;
    }
    return {batch, std::move(options), {}};
}

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
