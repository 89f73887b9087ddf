"""The CPU's side of the `Backend` protocol."""

from typing import Any

from ...core.view import View
from .. import Map, Run, words
from .planning.planner import plan
from .runtime.schedule import scheduled
from .walking.tables import Tables
from .walking.walker import walker

_BYTES_FIELD = bytes.__basicsize__ - 1  # where a bytes object keeps its contents


def prepare(job: Map) -> Run:
    pack = words.packer(job.arguments).pack
    walks = [
        (scheduled(walker(), walk.tiles, walk.nanoseconds, walk.in_order), Tables(walk), walk.tiles)
        for walk in plan(job).walks
    ]

    def run(
        first: int,
        values: tuple[Any, ...],
        sources: tuple[View, ...],
        target: View,
        seed: int,
        stream: int,
        /,
        *more: Any,
    ) -> None:
        packed = pack(target.address, first, seed, stream, *values, *more)
        for call, tables, tiles in walks:
            call(tables.address, id(packed) + _BYTES_FIELD, 0, tiles)

    return run
