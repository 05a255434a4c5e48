#pragma once

#include <queuemgr/detail/platform/fork_watch.hpp>
#include <queuemgr/detail/sync/spin_lock.hpp>

namespace queuemgr::detail {

/// A lock for data that the child of a `fork` goes on using. The fork waits for it, so the child finds it
/// free and the data whole. Its holder must not take another such lock, nor make or destroy a `ForkWatch`.
class ForkSafeLock {
public:
    void lock() noexcept { lock_.lock(); }
    void unlock() noexcept { lock_.unlock(); }

private:
    static void take(void* lock) noexcept { static_cast<SpinLock*>(lock)->lock(); }
    static void release(void* lock) noexcept { static_cast<SpinLock*>(lock)->unlock(); }

    SpinLock lock_;
    platform::ForkWatch watch_{release, &lock_, take, release};
};

} // namespace queuemgr::detail
