"""How a ratio is measured: by interleaved runs in one process, with pauses, compared by medians.

A *contest* is one piece of work, as a call of oceannb's and a call of each *peer*, which is another
library or another way to do it. Its *ratio* is the fastest peer's time over ours. A *turn* is the
number from which a call derives its sizes and parameters, so that successive calls differ.
"""

import contextlib
import importlib
import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

ROUNDS = 15
_LEAST_SECONDS = 0.002
_MOST_REPEAT_FACTOR = 4  # a run may have up to this many times the repeats that it needs
_PAUSE_SECONDS = 0.02  # the last contestant's idle workers spin for a while

# Set to 1 for a smoke test: every benchmark then runs, on a tiny input.
SMALL = os.environ.get("OCEANNB_BENCH_SMALL") == "1"

Call = Callable[[], Any]
"""The work that is timed, with its arguments bound."""

OURS = "oceannb"
"""Our name in a dictionary that holds all the contestants."""


class Contest(NamedTuple):
    ours: Call
    peers: dict[str, Call]


class Result(NamedTuple):
    """A contest's ratio, with the median seconds of our call and of the fastest peer's."""

    ratio: float
    ours: float
    peer: float
    peer_name: str


LONG_TURNS = 2 if SMALL else 128
"""The turns of a contest of long calls. That is more calls than `measure` makes of one."""
SHORT_TURNS = 2 if SMALL else 4096
"""The turns of a contest of short calls. That is more than any of the package's caches holds."""


def varied(contest_for: Callable[[int], Contest], turns: int = LONG_TURNS) -> Contest:
    """Return a contest whose calls cycle through those of `contest_for(turn)`, for each turn."""
    contests = [contest_for(turn) for turn in range(turns)]

    def by_turns(calls: list[Call]) -> Call:
        following = itertools.cycle(calls).__next__
        return lambda: following()()

    peers = {name: by_turns([x.peers[name] for x in contests]) for name in contests[0].peers}
    return Contest(by_turns([x.ours for x in contests]), peers)


def turns_for(elements: int) -> int:
    """Return how many turns suit a contest on this many elements."""
    return LONG_TURNS if elements >= 1 << 20 else SHORT_TURNS


def cropped(turn: int, *arrays: Any, axis: int | None = None) -> list[Any]:
    """Return views of arrays of one shape, shortened by up to a sixteenth along one axis.

    How many slices they lose depends on the turn. The default axis is the outermost one in the
    first array's memory that has at least 64 slices, so that the rows keep their length.
    """
    first = arrays[0]
    if axis is None:
        outermost_first = sorted(range(first.ndim), key=lambda k: -abs(first.strides[k]))
        axis = next((k for k in outermost_first if first.shape[k] >= 64), outermost_first[0])
    most_lost = first.shape[axis] // 16
    length = first.shape[axis] - turn % (most_lost + 1)
    key = (*[slice(None)] * axis, slice(length))
    return [array[key] for array in arrays]


def scaled(size: int) -> int:
    """Return the size, or a tiny one in a smoke test."""
    return min(size, 1 << 12) if SMALL else size


def need(module: str) -> Any:
    """Import a peer. asv skips a benchmark whose setup raises NotImplementedError."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NotImplementedError(f"{module} is not installed") from error


def feature(path: str) -> Any:
    """Return a part of oceannb by its dotted name, or skip the benchmark if this commit lacks it.

    asv also measures older commits, so some benchmarks call this only to be skipped there.
    """
    found = importlib.import_module("oceannb")
    for name in path.split("."):
        if not hasattr(found, name):
            raise NotImplementedError(f"this commit has no oceannb.{path}")
        found = getattr(found, name)
    return found


@contextlib.contextmanager
def threads_limited(threads: int | None) -> Iterator[None]:
    """Limit the threads of both oceannb and torch. With None, they keep all cores."""
    libraries = [importlib.import_module("oceannb"), need("torch")] if threads else []
    before = [library.get_num_threads() for library in libraries]
    for library in libraries:
        library.set_num_threads(threads)
    try:
        yield
    finally:
        for library, count in zip(libraries, before, strict=True):
            library.set_num_threads(count)


def seconds_per_call(call: Call, repeats: int) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - started) / repeats


def _repeats(call: Call, clock: Callable[[Call, int], float]) -> int:
    """Return how often a call must be repeated for a run to last `_LEAST_SECONDS`.

    The first calls are slow, so the fastest of several trials decides.
    """
    call()
    repeats = 1
    for _ in range(4):  # a later call may still need a kernel of its own
        seconds = clock(call, repeats)
        repeats = max(repeats, math.ceil(_LEAST_SECONDS / seconds))
    return repeats


def measure(contest: Contest, clock: Callable[[Call, int], float] = seconds_per_call) -> Result:
    """Time a contest. `clock(call, repeats)` makes one run, and returns its seconds per call."""
    calls = {OURS: contest.ours, **contest.peers}
    needed = {name: _repeats(call, clock) for name, call in calls.items()}
    # A run starts with cold caches, so whoever repeats more often would seem faster. All repeat as
    # often as the fastest, except those that are far slower.
    most = max(needed.values())
    repeats = {name: min(most, _MOST_REPEAT_FACTOR * count) for name, count in needed.items()}
    times = {name: [] for name in calls}
    for _ in range(1 if SMALL else ROUNDS):
        for name, call in calls.items():
            time.sleep(0 if SMALL else _PAUSE_SECONDS)
            times[name].append(clock(call, repeats[name]))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    ours = medians.pop(OURS)
    fastest = min(medians, key=medians.__getitem__)
    return Result(medians[fastest] / ours, ours, medians[fastest], fastest)
