"""The GPU's side of the `Backend` protocol."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ...core.devices import Device
from ...core.overlap import check_aligned
from ...core.shapes import Shape
from ...core.view import View
from .. import ALIGNMENT, Map, Planned, Run, cuda
from ..words import pack_head, tail_packer
from .plans import plan


def prepare(job: Map) -> Planned:
    planned, pack_tail, slot_words = plan(job), tail_packer(job.arguments), job.slot_words

    @functools.cache
    def loaded(
        runtime: Any, device: Device, phases: Shape
    ) -> list[tuple[Callable[..., None], Shape]]:
        pieces = planned.pieces(phases)
        return [(runtime.load(device, kernel, blocks), fixed) for kernel, blocks, fixed in pieces]

    def with_values(like: View, first: int, values: Sequence[Any], sources: Sequence[View]) -> Run:
        for view in (like, *sources):
            check_aligned(view)
        runtime, tail = cuda.runtime(), pack_tail(first, *values)
        given = memoryview(pack_head(like.address, 0, 0) + tail).cast("q")
        pieces = loaded(runtime, like.device, tuple([given[k] % ALIGNMENT for k in slot_words]))

        def run(target: View, seed: int, stream: int) -> None:
            words = memoryview(pack_head(target.address, seed, stream) + tail).cast("q").tolist()
            runtime.launch([(start, (*words, *fixed)) for start, fixed in pieces], target, sources)

        return run

    return with_values
