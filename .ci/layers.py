#!/usr/bin/env python3
"""Checks that no header includes one of a higher layer, and that users meet no attribute that MSVC warns of."""

import re
import sys
from functools import cache
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[1] / "include/queuemgr"
# From the top down. A header is in the first layer that matches the start of its path.
LAYERS = [
    r"pipeline|stage|executor|ready_fd|metrics|histogram|trace|detail/(pipeline|executor|observe)/",
    r"queuemgr|make_queue|queue_mgr|detail/queue/(?!arguments|hook_checks|erased_exec|send_calls)",
    r"thread_pool|detail/pool/",
    r"(container|thread|balance|exec)/|context|detail/(queue/(arguments|hook_checks|erased_exec)|container/stealing_container)",
    r"(?!detail/(sync/|platform/|util/(exceptions|function|intrusive_list)))",
    r"detail/sync/",
    r"",
]


def depth(name: str) -> int:
    return next(index for index, layer in enumerate(LAYERS) if re.match(layer, name))


TEXTS = {path.relative_to(HEADERS).as_posix(): path.read_text("utf-8") for path in sorted(HEADERS.rglob("*.hpp"))}
INCLUDES = {name: re.findall(r"^#include <queuemgr/(.*)>", text, re.M) for name, text in TEXTS.items()}
PUSH, POP = "detail/platform/warnings_push.hpp", "detail/platform/warnings_pop.hpp"


@cache
def has_gnu_attribute(name: str) -> bool:
    """In itself, or in the headers of detail/ that it brings in."""
    inner = [included for included in INCLUDES[name] if included.startswith("detail/") and included != PUSH]
    return "gnu::" in TEXTS[name] or any(map(has_gnu_attribute, inner))


upward = [
    f"{name} includes {included}, of a higher layer"
    for name in TEXTS
    for included in INCLUDES[name]
    if depth(included) < depth(name)
]
unguarded = [
    f"{name} must begin with {PUSH} and end with {POP}"
    for name in TEXTS
    if not name.startswith("detail/") and has_gnu_attribute(name)
    if INCLUDES[name][:1] != [PUSH] or not TEXTS[name].endswith(f"{POP}>\n")
]
sys.exit("\n".join(upward + unguarded) or None)
