"""The back ends, which plan and run maps on a device, and the interface that they share.

A back end is imported when it is first needed. It trusts its input, which the engine above has
validated.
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
from . import stamp, words  # noqa: F401 (stamp must hash the sources as the package is imported)


class Map(NamedTuple):
    """The one job of a back end: `target[i] = formula(position(i), scalars, operands[i])`.

    It holds no address and no scalar's value, so one plan serves all calls of the same geometry.
    """

    formula: Formula
    arguments: tuple[ArgumentType, ...]
    dtype: DType
    shape: Shape
    strides: tuple[Shape, ...]
    """The target's in bytes, then the position's, then each operand's in bytes."""
    mirror: int | None = None
    """If set, the target starts at position 0, and element `i` equals element `mirror - i`."""
    shift: int | None = None
    """If an operand is the target at a shifted address, the sign of that shift."""
    is_flat: bool = False
    """Whether the call is flat. If so, the map has one axis, and each call says how long it is."""
    has_class: bool = False
    """Whether the finder can look up similar geometries, and so could reuse an elastic plan."""

    @property
    def slot_words(self) -> list[int]:
        """The numbers of a call's words that hold each slot's start: target, position, operands."""
        operands = [k for k, kind in enumerate(self.arguments) if isinstance(kind, OperandType)]
        return [words.TARGET, words.FIRST_POSITION, *(words.ARGUMENTS + k for k in operands)]

    def nest(self, graph: Graph) -> Nest:
        """Return the map's loops. Positions that the graph ignores do not stop axes merging."""
        target, position, *operands = self.strides
        if not graph.uses_position:
            position = (0,) * len(position)
        position_stride = 1 if graph.uses_position else 0
        single_strides = graph.target.size, position_stride, *[0] * len(operands)
        return nest_of(self.shape, (target, position, *operands), single_strides)


class Compiled(NamedTuple):
    """A map that is planned and compiled, and so ready to run.

    `launch(words, length, target, arguments)` runs it. `length` is the number of elements if the
    plan is flat or elastic.
    """

    launch: Callable[[bytes, int, Any, Sequence[Any]], None]
    short: Any = None
    """On the CPU, a table from which compiled code can run a short call."""
    schedules: Sequence[Any] = ()
    """On the CPU, the schedule of each walk."""
    elastic: "Compiled | None" = None
    """The form of this plan that serves other sizes and strides, if it has one."""


ALIGNMENT = 16
"""On a GPU, calls share a plan only if their addresses are equal modulo this."""


class Backend(Protocol):
    """What the module `backend` of each device provides."""

    def prepare(self, job: Map, device: Device, starts: Shape) -> Compiled:
        """Plan and compile a map that has at least one element.

        `starts` has one call's word for each slot: the target's address, the first position, and
        the operands' addresses.
        """


@functools.cache
def backend_for(device: Device) -> Backend:
    """Import and return a device's back end. The cache spares later calls the lock."""
    with forks.compile_lock:
        return importlib.import_module(f"{__name__}.{device.type}.backend")


@functools.cache
def cpu_module(module: str) -> Any:
    """Import and return a module of the CPU's back end. The cache spares later calls the lock.

    These modules are imported late because they import llvmlite, which takes a moment.
    """
    with forks.compile_lock:
        return importlib.import_module(f"{__name__}.cpu.{module}")
