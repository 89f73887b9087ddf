"""Times of whole processes, from start to exit.

Each is CPU time on one thread, and each process starts with an empty cache of kernels.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import legacy_programs, process_programs
from .method import SMALL, feature, need

_FEW_DRAWS = """
import oceannb
rng = oceannb.random.default_rng(1)
rng.normal(size=1000), rng.integers(0, 9, 10), rng.random(), rng.choice(3, 5, p=[0.2, 0.3, 0.5])
"""
_GPT2 = """
import contextlib, transformers
build, config = transformers.GPT2LMHeadModel, transformers.GPT2Config()
with contextlib.nullcontext():
    build(config)
"""
_TRIVIAL = "import numba; numba.njit(lambda x: x + 1)(1)"
_ONE_MISS = "import oceannb; oceannb.Filler.gumbel(seed=1).new(1000)"
_FURTHER_MISSES = """
import logging, statistics, oceannb
seconds, logger = [], logging.getLogger("oceannb")
logger.setLevel("INFO"), logger.addFilter(lambda record: seconds.append(record.args[1]))
rng = oceannb.random.default_rng(1)
for size in (None, 1000):
    rng.weibull(2, size), rng.f(5, 9, size), rng.zipf(2, size), rng.vonmises(0, 2, size)
    rng.negative_binomial(5, 0.5, size), rng.triangular(0, 1, 2, size), rng.wald(1, 2, size)
oceannb.hann_window(400), oceannb.kaiser_window(400), oceannb.ones(999).half(), oceannb.arange(9)
print(statistics.mean(seconds[1:]))
"""
PROGRAMS = [*process_programs.PROGRAMS, *legacy_programs.PROGRAMS]
_ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_PACKAGES = {"few draws": "numpy", "GPT-2": "transformers", "one miss": "numba"}


def first_run(*arguments: str) -> tuple[float, str]:
    """Run a new Python with these arguments. Return its CPU time, and what it printed."""
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode.
        own = {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command, variables = [sys.executable, "-P", *arguments], os.environ | _ONE_THREAD | own
        printed = subprocess.check_output(command, env=variables, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def compared(ours: Sequence[str], *peers: Sequence[str], runs: int = 5) -> tuple[float, float]:
    """Return our median time and the fastest peer's, given the arguments of Python for each.

    Their runs are interleaved. The first round writes the bytecode, and does not count.
    """
    count = 1 if SMALL else 1 + runs
    rounds = [[first_run(*each)[0] for each in (ours, *peers)] for _ in range(count)]
    own, *others = map(statistics.median, zip(*rounds[-runs:], strict=True))
    return own, min(others)


def program(name: str) -> tuple[float, float]:
    is_legacy, scale = name in legacy_programs.PROGRAMS, "0.01" if SMALL else "1"
    script = str(Path((legacy_programs if is_legacy else process_programs).__file__))
    contestants = ("oceannb", "NumPy") if is_legacy else ("oceannb", "PCG64", "SFC64")
    return compared(*[(script, name, x, scale) for x in contestants], runs=3)


def few_draws() -> tuple[float, float]:
    return compared(("-c", _FEW_DRAWS), ("-c", _FEW_DRAWS.replace("oceannb", "numpy")), runs=15)


def gpt2() -> tuple[float, float]:
    patched = "import oceannb" + _GPT2.replace("contextlib.nullcontext", "oceannb.patch_torch")
    return compared(("-c", patched), ("-c", _GPT2))


def one_miss() -> tuple[float, float]:
    return compared(("-c", _ONE_MISS), ("-c", _TRIVIAL))


def lines() -> Iterator[str]:
    def row(name: str, times: tuple[float, float], must: object = "") -> str:
        ours, peers = times
        return f"| {name} | {peers / ours:.2f} | {must} | {ours:.2f} s | {peers:.2f} s |"

    yield "| First run of a process | Ratio | Must | oceannb | Fastest peer |"
    yield "|---|---|---|---|---|"
    ratios = []
    for name in PROGRAMS:
        ours, peers = program(name)
        ratios.append(peers / ours)
        yield row(name.replace("_", " "), (ours, peers), 0.9)
    yield f"| the mean of those | {statistics.geometric_mean(ratios):.2f} | 1.3 | | |"
    yield row("four small draws, one a weighted `choice`", few_draws(), 0.4)
    yield row("building GPT-2 small, patched", gpt2(), 1.1)
    yield row("one kernel to compile, against one trivial `@njit` function", one_miss(), 0.7)
    further = float(first_run("-c", _FURTHER_MISSES)[1])
    yield f"| each further kernel, on average | | 0.4 s | {further:.2f} s | |"


class FirstRun:
    """asv's series of first runs: our time over the fastest peer's, so that a rise is worse."""

    unit = "ratio"
    timeout = 900

    def setup(self, name: str) -> None:
        feature("patch_numpy" if name in legacy_programs.PROGRAMS else "random.default_rng")
        need(_PACKAGES.get(name, name.partition("_")[0]))

    def track_program(self, name: str) -> float:
        ours, peers = program(name)
        return ours / peers

    track_program.params = PROGRAMS

    def track_script(self, name: str) -> float:
        ours, peers = {"few draws": few_draws, "GPT-2": gpt2, "one miss": one_miss}[name]()
        return ours / peers

    track_script.params = ["few draws", "GPT-2", "one miss"]
