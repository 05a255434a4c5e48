#!/usr/bin/env python3
"""Checks that includes point one way, that nobody reaches into a part's insides, and that users meet no attribute
that MSVC warns of."""

import re
import sys
from functools import cache
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[1] / "include/queuemgr"
# From the top down. A header is in the first layer that matches the start of its path.
LAYERS = [
    r"pipeline|stage|chunks|branch|executor|ready_fd|metrics|histogram|trace|detail/(pipeline|executor|observe)/",
    r"queuemgr|make_queue|queue_mgr|thread_pool|scheduler|detail/queue/",
    r"detail/processor/",
    r"detail/channel/",
    r"detail/scheduler/",
    r"(container|thread|balance|exec)/|context|detail/(policy/|container/stealing_container)",
    r"(?!detail/(sync/|platform/|util/(exceptions|function|intrusive_list)))",
    r"detail/sync/",
    r"",
]
# Each part's interface. Its other headers are for itself alone.
INTERFACES = {
    "detail/scheduler/": "scheduler shared_scheduler source waitable thread_context placement setup shutdown owner",
    "detail/channel/": "channel channel_base result_channel reorder_buffer sender_line batcher selection",
    "detail/processor/": "processor queue_state queue_base queue_setup observers callback_gate places reader",
}
POLICIES = r"(container|thread|balance|exec)/(?!entry|concept)|detail/container/(?!item_options)"
# Where the first pattern matches a header's path, its code must not match the second.
FORBIDDEN = [
    (r"(?!detail/scheduler/)", r"\bscheduling\.|\b(run|registry)_links\b|slot_?(\.|->)worker\b", "the scheduler's state"),
    (LAYERS[0], r"(queue_?|channel\(\)|stage_|source)(\.|->)(un)?lock\(|\b(threshold|revoke_credits|take_token)\(", "a source's lock"),
    (LAYERS[0], r"(lock_guard|unique_lock) \w+\([^()]*(queue_?|channel\(\)|stage_?)\)", "a source's lock"),
    (r"detail/(scheduler|channel|processor)/", r"\bfriend (?!(class )?(Backlog|Sweeper|Parker)\b)", "a friend"),
    (POLICIES, r"\b(EntryAccess|ContextAccess|ItemOptions)\b|options\(\)\.\w", "what docs/policies.md leaves out"),
]

TEXTS = {path.relative_to(HEADERS).as_posix(): path.read_text("utf-8") for path in sorted(HEADERS.rglob("*.hpp"))}
INCLUDES = {name: re.findall(r"^#include <queuemgr/(.*)>", text, re.M) for name, text in TEXTS.items()}
PUSH, POP = "detail/platform/warnings_push.hpp", "detail/platform/warnings_pop.hpp"


def depth(name: str) -> int:
    return next(index for index, layer in enumerate(LAYERS) if re.match(layer, name))


def is_inside(included: str, name: str) -> bool:
    """Whether `included` belongs to the inside of a part, and `name` to another."""
    return any(
        included.startswith(part) and not name.startswith(part) and Path(included).stem not in interface.split()
        for part, interface in INTERFACES.items()
    )


@cache
def has_gnu_attribute(name: str) -> bool:
    """In itself, or in the headers of detail/ that it brings in."""
    inner = [included for included in INCLUDES[name] if included.startswith("detail/") and included != PUSH]
    return "gnu::" in TEXTS[name] or any(map(has_gnu_attribute, inner))


pairs = [(name, included) for name in TEXTS for included in INCLUDES[name]]
problems = [f"{name} includes {included}, of a higher layer" for name, included in pairs if depth(included) < depth(name)]
problems += [f"{name} includes {included}, of another part's inside" for name, included in pairs if is_inside(included, name)]
problems += [
    f"{name} uses {what}: {found[0]}"
    for name, text in TEXTS.items()
    for where, pattern, what in FORBIDDEN
    if re.match(where, name)
    for found in re.finditer(pattern, re.sub(r"//.*", "", text))
]
problems += [f"detail/{path.name} is in no folder" for path in (HEADERS / "detail").glob("*.hpp")]
if not problems:  # Includes that form a cycle have no end.
    problems += [
        f"{name} must begin with {PUSH} and end with {POP}"
        for name in TEXTS
        if not name.startswith("detail/") and has_gnu_attribute(name)
        if INCLUDES[name][:1] != [PUSH] or not TEXTS[name].endswith(f"{POP}>\n")
    ]
sys.exit("\n".join(problems) or None)
