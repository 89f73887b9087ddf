"""Contests of fills from another thread, or in a forked child, against the main thread's."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np

from .method import Contest, feature, need, scaled, varied

_EXECUTORS = {
    "another thread": ThreadPoolExecutor,
    "a forked child": partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("fork")),
}
_array = functools.cache(partial(np.ones, dtype=np.float32))


def _fills(size: int) -> None:
    """Make so many fills that the time to hand them to another thread or process does not count."""
    fill, array = feature("Filler.normal")().fill, _array(size)
    for turn in range(scaled(1 << 24) // size):
        fill(array[turn:])


def _contest(place: str, size: int) -> Contest:
    fills, executor = partial(_fills, scaled(size)), _EXECUTORS[place](1)
    fills()
    return Contest(lambda: executor.submit(fills).result(), {"main thread": fills})


def own_threads(kind: str) -> Contest:
    """Compare long fills from the main thread on our helper threads with the same on TBB's."""
    need("numba"), feature("random.default_rng")
    pool, array = need("oceannb.backends.cpu.pool"), _array(scaled(1 << 25))
    fill = feature(f"Filler.{kind}")().fill

    def without_tbb(target: np.ndarray) -> None:
        with mock.patch.object(pool, "driver_here", lambda: None):
            fill(target)

    def with_tbb(target: np.ndarray) -> None:
        with mock.patch.object(pool, "driver_here", pool.driver_here):
            fill(target)

    return varied(
        lambda k: Contest(partial(without_tbb, array[k:]), {"TBB": partial(with_tbb, array[k:])})
    )


OWN_THREADS = {kind: partial(own_threads, kind) for kind in ("normal", "uniform")}
CONTESTS = {
    f"{place}, 2^{power}": partial(_contest, place, 1 << power)
    for place in _EXECUTORS
    for power in (17, 24)
}
