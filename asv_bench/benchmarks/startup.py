"""Start-up and memory, each measured in fresh processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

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

_FIVE_DRAWS = """
import oceannb
rng = oceannb.random.default_rng(1)
rng.normal(size=1000), rng.gamma(2, size=1000), rng.poisson(rng.uniform(0, 99, 1000))
rng.integers(0, 9, 1000), rng.binomial(9, 0.3, 1000)
"""

_GPT2 = """
import contextlib, transformers
build, config = transformers.GPT2LMHeadModel, transformers.GPT2Config()
with contextlib.nullcontext():
    build(config)
"""
_PATCHED_GPT2 = "import oceannb" + _GPT2.replace("contextlib.nullcontext", "oceannb.patch_torch")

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


class Times(NamedTuple):
    wall: float
    cpu: float


def _times(script: Path, cache: Path, processes: int) -> Times:
    # An installed package has its bytecode.
    variables = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    started, before = time.perf_counter(), sum(os.times()[2:4])
    running = [subprocess.Popen([sys.executable, script], env=variables) for _ in range(processes)]
    if any([process.wait() for process in running]):  # noqa: C419 (each must be waited for)
        raise RuntimeError(f"{script} failed")
    return Times(time.perf_counter() - started, sum(os.times()[2:4]) - before)


def times_to_run(
    *sources: str, cold: bool = False, processes: int = 1, runs: int = 5
) -> list[Times]:
    """Medians for whole processes, with Numba's cache filled or empty. The scripts take turns."""
    with tempfile.TemporaryDirectory() as folder:
        scripts = [Path(folder, f"script_{number}.py") for number in range(len(sources))]
        for script, source in zip(scripts, sources, strict=True):
            script.write_text(source)
        caches = [Path(folder, str(run) if cold else "warm") for run in range(1 if SMALL else runs)]
        for script in [] if cold else scripts:
            _times(script, caches[0], 1)
        rounds = [[_times(script, cache, processes) for script in scripts] for cache in caches]
    return [
        Times(*map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)
    ]


def seconds_to_run(source: str, cold: bool = False) -> float:
    return times_to_run(source, cold=cold, runs=5 if cold else 15)[0].wall


def extra_memory_and_time(rows: int) -> tuple[float, float]:
    """MiB above the arrays' own at the peak, and seconds, for two fills and a transposing copy."""
    printed = subprocess.check_output([sys.executable, "-c", _MEMORY, str(rows)], text=True)
    memory, seconds = map(float, printed.split())
    return memory, seconds


def report() -> str:
    scripts = _BASELINE, _FIVE_DRAWS, _FIVE_DRAWS.replace("oceannb", "numpy")
    baseline, warm, numpys = (times.wall for times in times_to_run(*scripts, runs=9))
    [cold], [four] = (times_to_run(_FIVE_DRAWS, cold=True, processes=n, runs=3) for n in (1, 4))
    plain, patched = (times.wall for times in times_to_run(_GPT2, _PATCHED_GPT2))
    patched_cold = times_to_run(_PATCHED_GPT2, cold=True, runs=3)[0].wall
    (small_memory, small), (memory, large) = map(extra_memory_and_time, (4096, 40960))
    deferred, (many, chained) = deferring.memory(), deferring.growth()
    rows = [
        ("one trivial cached `@njit` call", f"{baseline:.2f} s", ""),
        ("five draws, with NumPy", f"{numpys:.2f} s", ""),
        ("five draws, warm cache", f"{warm:.2f} s, {warm / baseline:.2f}× the trivial call", "1×"),
        ("five draws, empty cache", f"{cold.wall:.2f} s, {cold.wall / baseline:.2f}×", "5×"),
        ("the same in four processes at once", f"{four.cpu / cold.cpu:.2f}× one's CPU time", "2×"),
        ("building GPT-2 small, with torch", f"{plain:.1f} s", ""),
        ("patched, warm and empty cache", f"{patched:.1f} s and {patched_cold:.1f} s", ""),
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
    return "\n".join(["| Start-up and memory | Measured | Limit |", "|---|---|---|", *lines])


class Startup:
    unit = "seconds"

    def setup(self) -> None:
        feature("random.default_rng")

    def track_import(self) -> float:
        return seconds_to_run("import oceannb")

    def track_first_fill_warm(self) -> float:
        return seconds_to_run(_FIRST_FILL)

    def track_first_fill_cold(self) -> float:
        return seconds_to_run(_FIRST_FILL, cold=True)

    def track_five_draws_warm(self) -> float:
        return seconds_to_run(_FIVE_DRAWS)

    def track_five_draws_cold(self) -> float:
        return seconds_to_run(_FIVE_DRAWS, cold=True)


class Memory:
    unit = "MiB"

    def setup(self) -> None:
        feature("copy")

    def track_extra_memory(self) -> float:
        return extra_memory_and_time(64 if SMALL else 8192)[0]

    def track_deferred_llama(self) -> float:
        return deferring.memory().llama
