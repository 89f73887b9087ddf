"""The tables that kernels read their instructions from."""

from collections.abc import Iterable

import numpy as np

from ...core.axes import Axes
from ...core.scalars import as_word
from ...core.view import address_of
from ...formulas.formula import Program

# From this many bytes, a destination would only push itself out of the caches.
STREAMING_BYTES = 24 << 20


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
