"""The CPU's side of the `Backend` protocol."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.view import View, addresses_of
from .. import Map, Planned, Run
from ..words import ARGUMENTS, BYTES_FIELD, pack_head, tail_packer
from . import shortcuts
from .planner import plan
from .schedule import Schedule, scheduled
from .walker import Tables, walker
from .walks import Walk

Runnable = tuple[Schedule, int, int, Tables]
"""With the address of a walk's tables, its number of tiles, and the tables' owner."""


def prepare(job: Map) -> Planned:
    shortcuts.kernel()  # a later call, which should be warm, must not have to compile it
    pack_tail, walks = tail_packer(job.arguments), [_runnable(walk) for walk in plan(job).walks]

    def with_values(like: View, first: int, values: Sequence[Any], sources: Sequence[View]) -> Run:
        return functools.partial(_run, walks, pack_tail(first, *values), sources)

    return with_values


def _run(
    walks: list[Runnable], tail: bytes, kept_alive: Any, target: View, seed: int, stream: int
) -> None:
    words = pack_head(target.address, seed, stream) + tail
    for schedule, address, tiles, _ in walks:
        schedule.call(address, id(words) + BYTES_FIELD, 0, tiles)


def shortcut(
    run: Run, key: tuple[int, int], arrays: Sequence[np.ndarray], places: Sequence[shortcuts.Place]
) -> shortcuts.Shortcut | None:
    """None unless the run is one walk, whose operands are the arrays that follow the target."""
    if not isinstance(run, functools.partial):
        return None
    (walk, *later_walks), tail, sources = run.args
    values = pack_head(0, *key) + tail
    operands = np.frombuffer(values, np.int64)[ARGUMENTS:][: len(places)]
    if later_walks or operands.tolist() != addresses_of(arrays[1:]):
        return None
    schedule, address, tiles, tables = walk
    kept_alive = tables, () if places else sources  # a filler's own arrays
    return shortcuts.shortcut(schedule, address, tiles, values, arrays, places, kept_alive)


def _runnable(walk: Walk) -> Runnable:
    tables, tiles = Tables(walk), walk.tiles
    schedule = scheduled(walker(), tiles, walk.nanoseconds, walk.in_order)
    return schedule, tables.address, tiles, tables
