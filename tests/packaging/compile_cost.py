#!/usr/bin/env python3
"""Measures what one queue costs to build, and what a second adds. Fails if their code is over its limit."""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
COMPILER = [*os.environ.get("CXX", "g++").split(), "-std=c++20", f"-I{INCLUDE}", "-xc++", "-"]
ROUNDS = 5

TARGET_TIMES_STANDARD_HEADERS = 4
TARGET_ONE_QUEUE_KB = 55
LIMIT_ONE_QUEUE_KB = 110
LIMIT_SECOND_QUEUE_KB = 10


def standard_headers(program: str) -> str:
    """The #include lines by which the library's headers reach outside it."""
    listing = subprocess.run([*COMPILER, "-MM"], input=program, text=True, stdout=subprocess.PIPE, check=True).stdout
    text = "".join(Path(word).read_text("utf-8") for word in listing.split() if word.endswith(".hpp"))
    return "".join(sorted(set(re.findall(r"^#include <\w+>\n", text, re.M))))


def cpu_seconds(source: str, level: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run([*COMPILER, level, "-c", "-o", os.devnull], input=source, text=True, check=True)
    return used() - before


def code_kb(source: str) -> float:
    """The `text` column of `size`, which includes constants and unwind tables."""
    with tempfile.NamedTemporaryFile(suffix=".o") as output:
        subprocess.run([*COMPILER, "-O2", "-c", "-o", output.name], input=source, text=True, check=True)
        return int(subprocess.check_output(["size", output.name], text=True).splitlines()[1].split()[0]) / 1000


program = (HERE / "consumer/second.cpp").read_text("utf-8")
sources = [standard_headers(program), "#include <queuemgr/queuemgr.hpp>\n", program]
print(f"CPU seconds of {COMPILER[0]}, median of {ROUNDS}")
for level in ("-O0", "-O2"):
    rounds = [[cpu_seconds(source, level) for source in sources] for _ in range(ROUNDS)]
    standard, header, queue = map(statistics.median, zip(*rounds))
    target = f" (target {TARGET_TIMES_STANDARD_HEADERS})" if level == "-O2" else ""
    print(f"{level}: standard headers {standard:.2f}; queuemgr.hpp {header:.2f}; "
          f"with one queue {queue:.2f}, which is {queue / standard:.1f} times the first{target}")

one = code_kb(program)
second = code_kb(program + program.replace("square_on_a_queue", "on_another_queue").replace("* factor", "+ 7")) - one
print(f"Code of one queue: {one:.1f} kB (target {TARGET_ONE_QUEUE_KB}, limit {LIMIT_ONE_QUEUE_KB})")
print(f"A second queue of the same item type: {second:.1f} kB (limit {LIMIT_SECOND_QUEUE_KB})")
sys.exit(0 if one <= LIMIT_ONE_QUEUE_KB and second <= LIMIT_SECOND_QUEUE_KB else "The code is over its limit")
