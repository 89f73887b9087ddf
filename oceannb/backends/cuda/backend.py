"""The GPU's side of the `Backend` protocol."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

from ...core.overlap import check_aligned
from ...core.shapes import Shape
from ...core.view import View
from .. import ALIGNMENT, Map, Planned, Run, cuda
from ..words import ARGUMENTS, pack_head, tail_packer
from .planner import plan


def prepare(job: Map) -> Planned:
    planned, pack_tail = plan(job), tail_packer(job.arguments)
    operands = [word - ARGUMENTS for word in job.slot_words[2:]]
    unpack = struct.Struct(f"<{ARGUMENTS + len(job.arguments)}q").unpack
    loaded: dict[Any, list[tuple[Callable[..., None], Shape]]] = {}

    def with_values(like: View, first: int, values: Sequence[Any], sources: Sequence[View]) -> Run:
        runtime, tail = cuda.runtime(), pack_tail(first, *values)
        phases = [like.address % ALIGNMENT, first % ALIGNMENT]
        for k in operands:
            phases.append(values[k] % ALIGNMENT)
        key = runtime, like.device, *phases
        pieces = loaded.get(key)
        if pieces is None:
            for view in (like, *sources):
                check_aligned(view)
            pieces = loaded[key] = [
                (runtime.load(like.device, kernel, blocks), fixed)
                for kernel, blocks, fixed in planned.pieces(tuple(phases))
            ]

        def run(target: View, seed: int, stream: int) -> None:
            words = unpack(pack_head(target.address, seed, stream) + tail)
            runtime.launch(pieces, words, target, sources)

        return run

    return with_values
