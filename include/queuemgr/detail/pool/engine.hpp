#pragma once

// The engine: its class, and its functions by topic.

#include <queuemgr/detail/pool/blocking.hpp>
#include <queuemgr/detail/pool/engine_class.hpp>
#include <queuemgr/detail/pool/handicaps.hpp>
#include <queuemgr/detail/pool/staffing.hpp>
#include <queuemgr/detail/pool/standing_aside.hpp>
#include <queuemgr/detail/pool/timekeeping.hpp>
#include <queuemgr/detail/pool/waking.hpp>
