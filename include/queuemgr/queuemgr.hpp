#pragma once

// The core: QueueMgr, ThreadPool and the basic policies.

#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#error "queuemgr needs C++20 or later"
#endif

#include <queuemgr/balance/adaptive.hpp>
#include <queuemgr/balance/fixed.hpp>
#include <queuemgr/balance/on_demand.hpp>
#include <queuemgr/balance/ratio.hpp>
#include <queuemgr/container/fifo.hpp>
#include <queuemgr/container/keyed.hpp>
#include <queuemgr/container/lifo.hpp>
#include <queuemgr/container/priority.hpp>
#include <queuemgr/container/sequence.hpp>
#include <queuemgr/container/shedding.hpp>
#include <queuemgr/container/work_stealing.hpp>
#include <queuemgr/exec/batch.hpp>
#include <queuemgr/exec/call.hpp>
#include <queuemgr/exec/max_weight.hpp>
#include <queuemgr/exec/per_worker.hpp>
#include <queuemgr/exec/retry.hpp>
#include <queuemgr/exec/round_trip.hpp>
#include <queuemgr/make_queue.hpp>
#include <queuemgr/queue_mgr.hpp>
#include <queuemgr/scheduler.hpp>
#include <queuemgr/thread/jthreads.hpp>
#include <queuemgr/thread/native_threads.hpp>
#include <queuemgr/thread_pool.hpp>
