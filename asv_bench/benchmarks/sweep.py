"""A search for cliffs, which times each public function on a ladder of sizes or parameters.

No call is made twice, so whatever a new shape or parameter costs is in its time. A *cliff* is a
step up the ladder at which the time for an element grows more than fourfold.
"""

import gc
import statistics
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .method import SMALL, Call, feature, need
from .sweep_cases import LADDERS, Rung

_WARMING = 1 if SMALL else 4  # the first calls on a rung, which are not timed
_TIMED = 1 if SMALL else 11
CLIFF = 4  # a growth above this is a cliff
BEHIND = 0.5  # the ratios under this are counted in the report


class Point(NamedTuple):
    name: str
    ratio: float
    seconds: float
    peer: str
    growth: float  # the time for an element, over that on the rung below


def _median_seconds(calls: Iterable[Call]) -> float:
    """Return the median time of the calls, apart from the first few, which load the kernels."""
    times = []
    for call in calls:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times[_WARMING:])


def _climb(name: str, rungs: list[Rung]) -> Iterator[Point]:
    below = None
    for label, elements, contest_for in rungs:
        contests = [contest_for(turn) for turn in range(_WARMING + _TIMED)]
        gc.collect(0)
        ours = _median_seconds(contest.ours for contest in contests)
        peers = {
            peer: _median_seconds(contest.peers[peer] for contest in contests)
            for peer in contests[0].peers
        }
        fastest = min(peers, key=peers.__getitem__)
        per_element = ours / elements
        growth = per_element / below if below else 1.0
        yield Point(f"{name}, {label}", peers[fastest] / ours, ours, fastest, growth)
        below = per_element


def points(parts: Iterable[str] = ("",)) -> list[Point]:
    """Measure each rung of the ladders whose names contain one of these strings."""
    wanted = [name for name in LADDERS if any(part in name for part in parts)]
    return [point for name in wanted for point in _climb(name, LADDERS[name]())]


def lines(found: list[Point], worst: int = 10) -> Iterator[str]:
    mean = statistics.geometric_mean(point.ratio for point in found)
    behind = sum(point.ratio < BEHIND for point in found)
    yield "| Sweep | Ratio | oceannb | Fastest peer |"
    yield "|---|---|---|---|"
    yield f"| all {len(found)} cases, of which {behind} are under {BEHIND} | {mean:.2f} | | |"
    slowest = sorted(found, key=lambda point: point.ratio)[:worst]
    for point in slowest + [x for x in found if x.growth > CLIFF and x not in slowest]:
        cliff = f" (a cliff of {point.growth:.0f}×)" if point.growth > CLIFF else ""
        seconds = f"{point.seconds * 1e6:,.1f} µs"
        yield f"| {point.name}{cliff} | {point.ratio:.2f} | {seconds} | {point.peer} |"


class Sweep:
    timeout = 1800
    unit = "our time / the fastest peer's"

    def setup(self) -> None:
        feature("overlap_add"), feature("random.default_rng"), need("torch"), need("scipy")

    def track_relative_time(self) -> float:
        return 1 / statistics.geometric_mean(point.ratio for point in points())
