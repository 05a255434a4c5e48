#!/usr/bin/env python3
"""Checks that includes point one way: no header includes one of a higher layer."""

import re
import sys
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[1] / "include/queuemgr"
# From the top down. A header is in the first layer that matches the start of its path.
LAYERS = [
    r"pipeline|stage|executor|ready_fd|metrics|histogram|trace|detail/(pipeline|executor|observe)/",
    r"queuemgr|make_queue|queue_mgr|detail/queue/",
    r"thread_pool|detail/pool/",
    r"(container|thread|balance|exec)/|context|detail/(arguments|hook_checks|erased_exec)",
    r"(?!detail/(sync/|platform/|exceptions|function|intrusive_list))",
    r"detail/sync/",
    r"",
]


def depth(name: str) -> int:
    return next(index for index, layer in enumerate(LAYERS) if re.match(layer, name))


upward = [
    f"{name} includes {included}, of a higher layer"
    for path in sorted(HEADERS.rglob("*.hpp"))
    for name in [path.relative_to(HEADERS).as_posix()]
    for included in re.findall(r"^#include <queuemgr/(.*)>", path.read_text("utf-8"), re.M)
    if depth(included) < depth(name)
]
sys.exit("\n".join(upward) or None)
