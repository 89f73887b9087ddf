"""The tables that kernels read their instructions from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.axes import Axes
from ...core.scalars import as_word
from ...core.view import address_of
from ...formulas.formula import Program
from . import walkers
from .runtime.compiler import Kernel

# From this many bytes, a destination would only push itself out of the caches.
STREAMING_BYTES = 24 << 20
# A shorter row is not worth a call of its own.
LEAST_ROW = 16
NANOSECONDS_PER_BYTE = 0.04


class Walk(NamedTuple):
    kernel: Kernel
    job: int
    units: int
    dst_offset: int = 0


class Tables:
    """Makes tables, and keeps them alive for as long as their plan."""

    def __init__(self) -> None:
        self._kept: list[np.ndarray] = []

    def keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return address_of(array)

    def words(self, values: Iterable[int]) -> int:
        return self.keep(np.array(tuple(values), np.int64))

    def axes(self, axes: Axes) -> int:
        # The walker reads two axes unconditionally.
        padded = [*axes, (1, 0, 0), (1, 0, 0)]
        return self.words([len(axes), *(word for axis in padded for word in axis)])

    def producer_job(self, program: Program, first: int, streaming: bool = False) -> int:
        words = [
            self.keep(p) if isinstance(p, np.ndarray) else as_word(p) for p in program.parameters
        ]
        return self.words([first, streaming, *words])


def rows_job(tables: Tables, axes: Axes, kernel: Kernel) -> walkers.RowsJob:
    return walkers.RowsJob(
        walkers.offsets().address, tables.axes(axes[1:]), *axes[0], kernel.address
    )
