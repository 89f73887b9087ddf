"""Loops, threads, launches and memory. A back end is imported when it is first needed.

Back ends trust their input: the engine above has validated it.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Protocol

from ..core import forks
from ..core.axes import Nest
from ..core.devices import Device
from ..core.dtypes import DType
from ..core.view import View
from ..formulas.formula import Program
from . import sources  # noqa: F401 (notes the sources as the package is imported)

FillRun = Callable[[View, int, int], None]
"""Fills a view. The seed and the stream follow, as int64."""

CopyRun = Callable[[View, View, View | None], None]
"""Copies the second view into the first, times the weights in the third if there are any."""


class Backend(Protocol):
    def prepare_fill(self, program: Program, dtype: DType, nest: Nest) -> FillRun:
        """Compile a fill. The nest's source offset is the position of its first element."""

    def prepare_copy(self, target: DType, source: DType, nest: Nest, weighted: bool) -> CopyRun:
        """Compile a copy. Weights are contiguous, and follow the nest's innermost axis."""


@functools.cache
def backend_for(device: Device) -> Backend:
    with forks.compiling:
        return importlib.import_module(f"{__name__}.{device.type}.plans")
