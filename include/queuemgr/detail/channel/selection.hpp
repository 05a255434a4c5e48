#pragma once

#include <queuemgr/detail/util/exceptions.hpp>

#include <cstddef>
#include <exception>
#include <utility>
#include <vector>

namespace queuemgr::detail {

/// Returns true if it has moved from the value, which is then to be removed. It does not throw.
template <class Value>
using Take = FunctionRef<bool(Value&)>;

/// Offers each value of some collection to a `Take`.
template <class Value>
using ExtractIf = FunctionRef<void(Take<Value>)>;

/// Removes the values that match from a collection of at most `size`. One pass chooses and a second removes,
/// and `prepare` is told the count in between. So if anything throws, nothing has been removed.
template <class Value>
[[nodiscard]] std::vector<Value> extract_matching(std::size_t size, ExtractIf<Value> extract_if,
                                                  FunctionRef<bool(Value&)> matches,
                                                  FunctionRef<void(std::size_t)> prepare) {
    std::vector<bool> chosen(size);
    std::size_t count = 0;
    std::size_t position = 0;
    std::exception_ptr error;
    extract_if([&](Value& value) noexcept {
        if (!error) {
            error = attempt([&] { chosen[position] = matches(value); });
            count += chosen[position++] ? 1U : 0U;
        }
        return false;
    });
    if (error) {
        std::rethrow_exception(error);
    }

    std::vector<Value> extracted;
    if (count > 0) {
        prepare(count);
        extracted.reserve(count);
        position = 0;
        extract_if([&](Value& value) noexcept {
            if (!chosen[position++]) {
                return false;
            }
            extracted.push_back(std::move(value));
            return true;
        });
    }
    return extracted;
}

} // namespace queuemgr::detail
