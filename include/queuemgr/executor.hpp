#pragma once

// Closures, futures, fork and join, parallel loops and coroutines, on the scheduler of the typed queues.

#include <queuemgr/executor/await_future.hpp>
#include <queuemgr/executor/executor_class.hpp>
#include <queuemgr/executor/future.hpp>
#include <queuemgr/executor/loops.hpp>
#include <queuemgr/executor/task_group.hpp>
#include <queuemgr/executor/when_all.hpp>
#include <queuemgr/queuemgr.hpp>
