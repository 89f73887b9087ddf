"""Start-up and memory, each measured in fresh processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import deferring
from .method import SMALL, feature

_BASELINE = """
import numba
@numba.njit(cache=True)
def increment(x):
    return x + 1
increment(1)
"""

_FIRST_FILL = """
import numpy, oceannb
oceannb.Filler.normal(seed=1).fill(numpy.empty((768, 3072), "float32"))
"""

_MEMORY = """
import re, sys, time, numpy, oceannb
def kibibytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
def work(a, b):
    oceannb.Filler.normal(seed=1).fill(a)
    oceannb.Filler.normal(seed=1).fill(a.T)
    oceannb.copy(b, a.T)
def arrays(rows):
    return numpy.ones((rows, 4096), "float32"), numpy.ones((4096, rows), "float32")
work(*arrays(2048))
pair = arrays(int(sys.argv[1]))
open("/proc/self/clear_refs", "w").write("5")
before, best = kibibytes("VmRSS"), 1e9
for _ in range(3):
    started = time.perf_counter()
    work(*pair)
    best = min(best, time.perf_counter() - started)
print((kibibytes("VmHWM") - before) / 1024, best)
"""


def seconds_to_run(source: str, cold: bool = False) -> float:
    """The median time for a whole process, with Numba's cache filled or empty."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(source)
        for attempt in range(2 if SMALL else 5 if cold else 16):
            cache = Path(folder, str(attempt if cold else 0))
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, script],
                env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
                check=True,
            )
            times.append(time.perf_counter() - started)
    return statistics.median(times if cold else times[1:])


def extra_memory_and_time(rows: int) -> tuple[float, float]:
    """MiB above the arrays' own at the peak, and seconds, for two fills and a transposing copy."""
    printed = subprocess.check_output([sys.executable, "-c", _MEMORY, str(rows)], text=True)
    memory, seconds = map(float, printed.split())
    return memory, seconds


def report() -> str:
    baseline = seconds_to_run(_BASELINE)
    warm, cold = seconds_to_run(_FIRST_FILL), seconds_to_run(_FIRST_FILL, cold=True)
    (small_memory, small), (memory, large) = map(extra_memory_and_time, (4096, 40960))
    recorded, share = deferring.memory()
    rows = [
        ("one trivial cached `@njit` call", f"{baseline:.2f} s", ""),
        ("first normal fill, warm cache", f"{warm:.2f} s, {warm / baseline:.2f}× that", "1.5×"),
        ("first normal fill, cold cache", f"{cold:.2f} s, {cold / baseline:.2f}× that", "6×"),
        (
            "extra memory at 64 MiB and 640 MiB",
            f"{small_memory:.1f} and {memory:.1f} MiB",
            "16 MiB",
        ),
        ("time at ten times the size", f"{large / small:.1f}×", "linear"),
        ("`deferred_init` of a Llama of 7 billion", f"{recorded:.0f} MiB more", "100 MiB"),
        ("one rank's peak in `materialize`", f"{share:.2f}× its shard", "1.25×"),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(["| Start-up and memory | Measured | Limit |", "|---|---|---|", *lines])


class Startup:
    unit = "seconds"

    def setup(self) -> None:
        feature("Filler.normal")

    def track_import(self) -> float:
        return seconds_to_run("import oceannb")

    def track_first_fill_warm(self) -> float:
        return seconds_to_run(_FIRST_FILL)

    def track_first_fill_cold(self) -> float:
        return seconds_to_run(_FIRST_FILL, cold=True)


class Memory:
    unit = "MiB"

    def setup(self) -> None:
        feature("copy")

    def track_extra_memory(self) -> float:
        return extra_memory_and_time(64 if SMALL else 8192)[0]

    def track_deferred_llama(self) -> float:
        return deferring.memory()[0]
