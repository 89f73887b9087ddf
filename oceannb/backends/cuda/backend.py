"""The GPU's side of the `Backend` protocol."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.dtypes import int64
from ...core.shapes import Shape
from ...core.view import Device, View, view_of
from ...formulas.formula import arrays_in
from .. import ALIGNMENT, Compiled, Map, cuda
from ..words import ARGUMENTS
from .internals import exception_for
from .planner import plan


def prepare(job: Map, device: Device, starts: Shape) -> Compiled:
    runtime, misalignments = cuda.runtime(), tuple([start % ALIGNMENT for start in starts])
    unpack = struct.Struct(f"<{ARGUMENTS + len(job.arguments)}q").unpack
    planned = plan(job, runtime.capability(device))
    launches = [
        (runtime.load(device, kernel, blocks), fixed_words)
        for kernel, blocks, fixed_words in planned.launches(misalignments)
    ]

    def launch(words: bytes, length: int, target: View, arguments: Sequence[Any]) -> None:
        runtime.launch(launches, unpack(words), target, arrays_in(arguments))

    def launch_and_check(words: bytes, length: int, target: View, arguments: Sequence[Any]) -> None:
        """It waits, since the next wait may be another library's, which would not raise."""
        runtime.refuse_capture_of(target, "a function that may raise")
        owner, address = runtime.allocate(device, int64.itemsize, True)
        failure, code = View(address, (), (), int64, owner, device), np.zeros((), int64)
        runtime.launch(
            launches, (*unpack(words), address), target, [*arrays_in(arguments), failure]
        )
        runtime.move_bytes(view_of(code), failure)
        if code:
            raise exception_for(int(code))

    return Compiled(launch_and_check if planned.word_layout.may_raise else launch)
