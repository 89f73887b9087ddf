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
    """Plan a map and load its kernels. `starts` is the call's word for each slot."""
    runtime = cuda.runtime()
    misalignments = tuple([start % ALIGNMENT for start in starts])
    unpack = struct.Struct(f"<{ARGUMENTS + len(job.arguments)}q").unpack
    planned = plan(job, runtime.capability(device))
    kernels = [
        (runtime.load(device, kernel, blocks), fixed_words)
        for kernel, blocks, fixed_words in planned.launches(misalignments)
    ]

    def launch(words: bytes, length: int, target: View, arguments: Sequence[Any]) -> None:
        runtime.launch(kernels, unpack(words), target, arrays_in(arguments))

    def launch_and_check(words: bytes, length: int, target: View, arguments: Sequence[Any]) -> None:
        """Launch, wait, and raise any exception that a user's function raised on the GPU.

        It cannot leave that to the next wait, which may be another library's and would not raise.
        """
        runtime.refuse_capture_of(target, "a function that may raise")
        owner, address = runtime.allocate(device, int64.itemsize, zeroed=True)
        failure = View(address, (), (), int64, owner, device)
        code = np.zeros((), int64)
        runtime.launch(kernels, (*unpack(words), address), target, [*arrays_in(arguments), failure])
        runtime.move_bytes(view_of(code), failure)
        if code:
            raise exception_for(int(code))

    return Compiled(launch_and_check if planned.word_layout.may_raise else launch)
