"""A contest that prices an option with normals drawn in `prange`, against Numba's generators."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .contests import generators
from .method import SMALL, Contest, feature

_BLOCKS, _PATHS, _STEPS = 4 if SMALL else 256, 128, 32  # a block's normals fit in a cache
_DRIFT, _SHOCK = 0.03 / _STEPS, 0.2 / math.sqrt(_STEPS)


@numba.njit(inline="always")
def _payoff(growth: float) -> float:
    return max(100 * math.exp(_DRIFT * _STEPS + _SHOCK * growth) - 100, 0.0)


def _by_runs(normals: Any) -> Callable[[], float]:
    @numba.njit(parallel=True)
    def price() -> float:
        total = 0.0
        for block in numba.prange(_BLOCKS):
            shocks = np.empty(_PATHS * _STEPS)
            normals(shocks, 1, "paths", np.int64(block) * shocks.size)
            for path in range(_PATHS):
                growth = 0.0
                for step in range(_STEPS):
                    growth += shocks[path * _STEPS + step]
                total += _payoff(growth)
        return total / (_BLOCKS * _PATHS)

    return price


def _one_by_one(normal: Any, sources: Any) -> Callable[[], float]:
    @numba.njit(parallel=True)
    def price(sources: Any) -> float:
        total = 0.0
        for block in numba.prange(_BLOCKS):
            source = sources[np.int64(block)]
            for _ in range(_PATHS):
                growth = 0.0
                for _ in range(_STEPS):
                    growth += normal(source)
                total += _payoff(growth)
        return total / (_BLOCKS * _PATHS)

    return lambda: price(sources)


def price() -> Contest:
    ours = _by_runs(feature("random.fill_at")("normal", "float64"))
    legacy = numba.njit(lambda _: np.random.standard_normal())
    modern = numba.njit(lambda generator: generator.standard_normal())
    peers = {"Numba's np.random": _one_by_one(legacy, np.zeros(_BLOCKS))}
    for name, generator in generators().items():
        peers[f"Numba on {name}"] = _one_by_one(modern, numba.typed.List(generator.spawn(_BLOCKS)))
    return Contest(ours, peers)
