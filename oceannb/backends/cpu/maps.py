"""The CPU's side of the `Backend` protocol."""

from collections.abc import Sequence
from typing import Any

from ...core.view import View
from .. import Map, Planned, Run
from ..words import pack_head, tail_packer
from .planning.planner import plan
from .planning.plans import Walk
from .runtime.schedule import scheduled
from .walking.tables import Tables
from .walking.walker import walker

BYTES_FIELD = bytes.__basicsize__ - 1  # where a bytes object keeps its contents


def prepare(job: Map) -> Planned:
    pack_tail, walks = tail_packer(job.arguments), [runnable(walk) for walk in plan(job).walks]

    def with_values(like: View, first: int, values: Sequence[Any], sources: Sequence[View]) -> Run:
        tail = pack_tail(first, *values)

        def run(target: View, seed: int, stream: int, kept_alive: Any = sources) -> None:
            words = pack_head(target.address, seed, stream) + tail
            for call, address, tiles, _ in walks:
                call(address, id(words) + BYTES_FIELD, 0, tiles)

        return run

    return with_values


def runnable(walk: Walk) -> tuple[Any, int, int, Tables]:
    tables, tiles = Tables(walk), walk.tiles
    call = scheduled(walker(), tiles, walk.nanoseconds, walk.in_order)
    return call, tables.address, tiles, tables
