#pragma once

#include <algorithm>

namespace queuemgr::detail {

/// Decides whether to try an optimisation that may not help, such as spinning. Each failure multiplies the
/// number of chances that are skipped, so one that never helps costs next to nothing.
class AdaptiveBackoff {
public:
    /// Whether to try this time. If so, `learn` follows.
    [[nodiscard]] bool due() noexcept {
        if (skips_left_ == 0) {
            return true;
        }
        --skips_left_;
        return false;
    }

    void learn(bool paid) noexcept {
        constexpr unsigned most_skips = 255;
        skips_left_ = paid ? 0 : penalty_;
        penalty_ = paid ? penalty_ / 2 : std::min((4 * penalty_) + 3, most_skips);
    }

    void skip_once() noexcept { skips_left_ = std::max(skips_left_, 1U); }

private:
    unsigned skips_left_ = 0;
    unsigned penalty_ = 0;
};

} // namespace queuemgr::detail
