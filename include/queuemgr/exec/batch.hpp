#pragma once

#include <queuemgr/detail/platform/warnings_push.hpp>

#include <queuemgr/context.hpp>
#include <queuemgr/detail/util/exceptions.hpp>
#include <queuemgr/exec/call.hpp>
#include <queuemgr/exec/concept.hpp>
#include <queuemgr/units.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <exception>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace queuemgr {

/// When a batch is handed to a worker. `wait`, `collect`, `close` and a full queue do not wait for
/// either.
struct BatchLimits {
    Count max_size = 64;                             ///< As soon as this many items wait.
    Duration max_age = std::chrono::milliseconds(1); ///< Or once the oldest has waited this long.
};

/// The context of a batch, through which single items can fail.
template <class T>
class BatchContext : public Context<T> {
public:
    /// Made by the queue.
    BatchContext(const Context<T>& context, std::vector<std::exception_ptr>& errors) noexcept
        : Context<T>(context), errors_(&errors) {}

    /// Hands back the item at `index` of the span as `failed`. Throws `std::out_of_range` if there is none.
    void fail(std::size_t index, std::exception_ptr error) const { errors_->at(index) = std::move(error); }

    /// The same, given the exception itself.
    template <std::derived_from<std::exception> Error>
    void fail(std::size_t index, Error error) const {
        fail(index, std::make_exception_ptr(std::move(error)));
    }

private:
    std::vector<std::exception_ptr>* errors_;
};

/// Processes many items in one call: `process(std::span<T>)`, optionally with a `BatchContext<T>&`. It
/// returns nothing, or a `std::vector` with one result per item. If it throws, all of its items fail.
///
/// `Process` is a function, or a `PerWorker`. Any Exec policy with a `batch_limits()` is given batches.
template <class Process = void>
class Batch : public std::conditional_t<detail::HasWorkerState<Process>, Process, Call<Process>> {
public:
    /// Throws `std::invalid_argument` unless `max_size` is at least 1.
    explicit Batch(Process function, const BatchLimits& limits = {})
        : Base(std::move(function)), limits_(limits) {
        if (limits.max_size.checked("max_size", 0) == 0) {
            detail::raise(std::invalid_argument("queuemgr: max_size is 0, but must be at least 1"));
        }
    }

    /// As given.
    [[nodiscard]] BatchLimits batch_limits() const noexcept { return limits_; }

private:
    using Base = std::conditional_t<detail::HasWorkerState<Process>, Process, Call<Process>>;

    BatchLimits limits_;
};

/// Among the policies of a `Queue`, says that its function is a `Batch`.
template <>
class Batch<void> {};

} // namespace queuemgr

#include <queuemgr/detail/platform/warnings_pop.hpp>
