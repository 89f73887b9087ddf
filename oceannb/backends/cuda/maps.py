"""The GPU's side of the `Backend` protocol."""

from typing import Any

from ...core.view import View
from .. import Map, Run, words
from . import driver
from .plans import Launch, plan


def launch(work: Launch, stream: Any) -> None:
    work.kernel[work.blocks, work.threads, stream](*work.arguments)


def prepare(job: Map) -> Run:
    planned, pack = plan(job), words.packer(job.arguments).pack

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
        for view in (target, *sources):
            _check_aligned(view)
        packed = tuple(
            memoryview(pack(target.address, first, seed, stream, *values, *more)).cast("q")
        )
        starts = tuple(packed[word] for word in job.slot_words)
        with driver.writing(target, *sources) as queue:
            for work in planned.launches(starts, packed):
                launch(work, queue)

    return run


def _check_aligned(view: View) -> None:
    size = view.dtype.itemsize // (2 if view.dtype.kind == "c" else 1)
    if any(number % size for number in (view.address, *view.strides)):
        raise ValueError(f"a GPU array's address and strides must be multiples of {size} bytes")
