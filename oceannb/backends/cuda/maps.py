"""The GPU's side of the `Backend` protocol."""

from collections.abc import Sequence
from typing import Any

from ...core.view import View
from .. import Map, Planned, Run
from ..words import pack_head, tail_packer
from . import driver
from .plans import Launch, plan


def launch(work: Launch, stream: Any) -> None:
    work.kernel[work.blocks, work.threads, stream](*work.arguments)


def prepare(job: Map) -> Planned:
    planned, pack_tail = plan(job), tail_packer(job.arguments)

    def with_values(first: int, values: Sequence[Any], sources: Sequence[View]) -> Run:
        tail = pack_tail(first, *values)
        for source in sources:
            _check_aligned(source)

        def run(target: View, seed: int, stream: int) -> None:
            _check_aligned(target)
            words = tuple(memoryview(pack_head(target.address, seed, stream) + tail).cast("q"))
            starts = tuple(words[number] for number in job.slot_words)
            with driver.writing(target, *sources) as queue:
                for work in planned.launches(starts, words):
                    launch(work, queue)

        return run

    return with_values


def _check_aligned(view: View) -> None:
    size = view.dtype.itemsize // (2 if view.dtype.kind == "c" else 1)
    if any(number % size for number in (view.address, *view.strides)):
        raise ValueError(f"a GPU array's address and strides must be multiples of {size} bytes")
