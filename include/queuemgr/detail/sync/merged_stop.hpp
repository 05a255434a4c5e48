#pragma once

#include <queuemgr/detail/sync/biased_lock.hpp>
#include <queuemgr/detail/sync/primitives.hpp>

#include <memory>
#include <stop_token>

namespace queuemgr::detail {

/// A stop source that follows two tokens.
class MergedStop {
public:
    [[nodiscard]] static std::shared_ptr<const std::stop_source> of(const std::stop_token& one,
                                                                    const std::stop_token& other) {
        const auto made = std::make_shared<MergedStop>(one, other);
        return {made, &made->source_};
    }

    MergedStop(const std::stop_token& one, const std::stop_token& other)
        : one_(one, Forward{this}), other_(other, Forward{this}) {}
    MergedStop(const MergedStop&) = delete;
    MergedStop& operator=(const MergedStop&) = delete;

    /// It waits for a running callback itself, since in libstdc++ 12.2 the wait in `~stop_callback` loses
    /// wake-ups where there is no futex.
    ~MergedStop() {
        while (forwarding_.load() > 0) {
            yield_cpu();
        }
    }

private:
    struct Forward {
        MergedStop* merged;
        void operator()() const noexcept {
            merged->forwarding_.fetch_add(1);
            merged->source_.request_stop();
            merged->forwarding_.fetch_sub(1);
        }
    };

    std::stop_source source_;
    sync::Atomic<int> forwarding_{0};
    sync::StopCallback<Forward> one_;
    sync::StopCallback<Forward> other_;
};

} // namespace queuemgr::detail
