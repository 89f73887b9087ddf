"""Loops, threads, launches and memory. A back end is imported when it is first needed.

Back ends trust their input: the engine above has validated it.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ..core import forks
from ..core.dtypes import DType
from ..core.layouts import Nest, nest_of
from ..core.shapes import Shape
from ..core.view import Device
from ..formulas.formula import ArgumentType, Formula, OperandType
from ..formulas.graph import Graph
from . import stamp, words  # noqa: F401 (stamp notes the sources as the package is imported)


class Map(NamedTuple):
    """The one job of a back end: `target[i] = formula(position(i), scalars, operands[i])`.

    It holds no address and no scalar's value, so one plan serves all calls of the same geometry.
    """

    formula: Formula
    arguments: tuple[ArgumentType, ...]
    dtype: DType
    shape: Shape
    strides: tuple[Shape, ...]  # of the target in bytes, of the position, then of each operand
    mirror: int | None = None  # the target starts at position 0, and element i equals mirror - i
    shift: int | None = None  # if an operand is the target moved, the sign of that move
    is_flat: bool = False  # if so it has one axis, and each call says how long that is
    has_class: bool = False  # whether an elastic plan would be found again

    @property
    def slot_words(self) -> list[int]:
        """Which of a call's words says where the target, the position and each operand start."""
        operands = [k for k, kind in enumerate(self.arguments) if isinstance(kind, OperandType)]
        return [words.TARGET, words.FIRST_POSITION, *(words.ARGUMENTS + k for k in operands)]

    def nest(self, graph: Graph) -> Nest:
        target, position, *operands = self.strides
        if not graph.uses_position:
            position = (0,) * len(position)
        position_stride = 1 if graph.uses_position else 0
        single_strides = graph.target.size, position_stride, *[0] * len(operands)
        return nest_of(self.shape, (target, position, *operands), single_strides)


class Compiled(NamedTuple):
    """`launch(words, a flat map's length, target, arguments)` carries out a map."""

    launch: Callable[[bytes, int, Any, Sequence[Any]], None]
    short: Any = None  # on the CPU, a table by which compiled code can launch it
    schedules: Sequence[Any] = ()  # and how each of its walks is run
    elastic: "Compiled | None" = None  # the same for other sizes and strides, if there is such


ALIGNMENT = 16
"""On a GPU, calls are alike only if their addresses are equal modulo this."""


class Backend(Protocol):
    def prepare(self, job: Map, device: Device, starts: Shape) -> Compiled:
        """Plan and compile a map that has elements. `starts` is a call's word for each slot."""


@functools.cache
def backend_for(device: Device) -> Backend:
    with forks.compiling:
        return importlib.import_module(f"{__name__}.{device.type}.backend")


@functools.cache
def on_cpu(module: str) -> Any:
    """A module of the CPU's back end. Importing one imports llvmlite, which takes a moment."""
    with forks.compiling:
        return importlib.import_module(f"{__name__}.cpu.{module}")
