"""Measurements of extra memory, and of how time grows with size.

`processes.py` has the times of whole processes.
"""

import subprocess
import sys

from . import deferring
from .method import SMALL, feature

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


def extra_memory_and_time(rows: int) -> tuple[float, float]:
    """Return the peak MiB beyond the arrays, and the seconds, of two fills and a transpose."""
    printed = subprocess.check_output([sys.executable, "-c", _MEMORY, str(rows)], text=True)
    memory, seconds = map(float, printed.split())
    return memory, seconds


def report() -> str:
    (small_memory, small), (memory, large) = map(extra_memory_and_time, (4096, 40960))
    deferred, (many, chained) = deferring.memory(), deferring.growth()
    rows = [
        (
            "extra memory at 64 MiB and 640 MiB",
            f"{small_memory:.1f} and {memory:.1f} MiB",
            "16 MiB",
        ),
        ("time at ten times the size", f"{large / small:.1f}×", "linear"),
        ("`deferred_init` of a Llama of 7 billion", f"{deferred.llama:.0f} MiB more", "100 MiB"),
        ("the same of `trunc_normal_` at ±3σ", f"{deferred.truncated:.0f} MiB more", "64 MiB"),
        ("one rank's peak in `materialize`", f"{deferred.drawing:.2f}× its shard", "1.25×"),
        ("its private peak, loading a checkpoint", f"{deferred.loading:.2f}× its shard", "1.25×"),
        ("deferring 10⁵ parameters, against 10⁴", f"{many:.1f}× the time", "linear"),
        ("500 layers, each from the last, against 50", f"{chained:.1f}× the time", "linear"),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(["| Memory and growth | Measured | Limit |", "|---|---|---|", *lines])


class Memory:
    unit = "MiB"

    def setup(self) -> None:
        feature("copy")

    def track_extra_memory(self) -> float:
        return extra_memory_and_time(64 if SMALL else 8192)[0]

    def track_deferred_llama(self) -> float:
        return deferring.memory().llama
