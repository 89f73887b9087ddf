"""The GPU's side of the `Backend` protocol."""

import struct
from collections.abc import Sequence
from typing import Any

from ...core.shapes import Shape
from ...core.view import Device, View
from ...formulas.formula import arrays_in
from .. import ALIGNMENT, Compiled, Map, cuda
from ..words import ARGUMENTS
from .planner import plan


def prepare(job: Map, device: Device, starts: Shape) -> Compiled:
    runtime, phases = cuda.runtime(), tuple([start % ALIGNMENT for start in starts])
    unpack = struct.Struct(f"<{ARGUMENTS + len(job.arguments)}q").unpack
    pieces = [
        (runtime.load(device, kernel, blocks), fixed)
        for kernel, blocks, fixed in plan(job).pieces(phases)
    ]

    def launch(words: bytes, length: int, target: View, arguments: Sequence[Any]) -> None:
        runtime.launch(pieces, unpack(words), target, arrays_in(arguments))

    return Compiled(launch)
