"""Fills from another thread, or in a forked child, beside the main thread's."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np

from .method import Contest, feature, scaled

_EXECUTORS = {
    "another thread": ThreadPoolExecutor,
    "a forked child": partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("fork")),
}
_array = functools.cache(partial(np.ones, dtype=np.float32))


def _fills(size: int) -> None:
    """Enough of them that handing the call over does not count."""
    fill, array = feature("Filler.normal")(seed=1).fill, _array(size)
    for _ in range(scaled(1 << 24) // size):
        fill(array)


def _contest(place: str, size: int) -> Contest:
    fills, executor = partial(_fills, scaled(size)), _EXECUTORS[place](1)
    fills()
    return Contest(lambda: executor.submit(fills).result(), {"main thread": fills})


CONTESTS = {
    f"{place}, 2^{power}": partial(_contest, place, 1 << power)
    for place in _EXECUTORS
    for power in (17, 24)
}
