"""Descriptions of the kernels that a step can have. Each is also its kernel's name on disk."""

import enum
from typing import NamedTuple

from ...formulas.graph import Graph
from .. import levels
from ..words import CACHE_LINE
from .loading import Kernel, load, load_unstored

GROUP_BYTES = 16  # x86 shuffles are cheap only within groups of this many bytes
_STRIDED_BATCH = 16


class Access(enum.Enum):
    """How a slot's elements lie along a row."""

    CONTIGUOUS = 1
    REVERSED = -1
    REPEATED = 0
    STRIDED = 2  # any other stride, which the kernel reads from its table

    @staticmethod
    def of(stride: int, size: int) -> "Access":
        return Access(stride // size) if abs(stride) in (0, size) else Access.STRIDED


class Light(NamedTuple):
    """For a graph of few operations, such as a cast, on slots of any access."""

    graph: Graph
    accesses: tuple[Access, ...]
    streaming: bool
    aligns: bool  # a store that straddles two cache lines takes twice as long
    periods: tuple[int, ...]  # of the operands; 0 for none
    end_lanes: int = 0  # of the two overlapping vectors, if it uses them
    is_bare: bool = False  # whether those two cover a row, and no coming row is prefetched

    def __str__(self) -> str:
        verb = "copy" if self.graph.is_copy else "map"
        return f"{verb} in vectors{', streaming' if self.streaming else ''}"


def least_batch() -> int:
    return 32 if levels.target() == levels.AVX512 else 16


class Heavy(NamedTuple):
    """For a graph of many operations, such as a distribution, in batches of several vectors."""

    graph: Graph
    accesses: tuple[Access, ...]
    streaming: bool

    def __str__(self) -> str:
        positions = "neighbouring" if self.is_neighbouring else "strided"
        return f"map in batches of {self.batch} {positions} positions" + (
            ", streaming" if self.can_stream else ""
        )

    @property
    def is_neighbouring(self) -> bool:
        return self.accesses[1] is Access.CONTIGUOUS

    @property
    def least_per_counter(self) -> int:
        return min(draws.per_counter for draws in self.graph.draws)

    @property
    def _counters(self) -> int:
        """Two registers of each Philox word hide its latency. Float64's long chains need more.

        A loop's state must stay in registers, so it gets no more.
        """
        needs_more = self.least_per_counter <= 2 and "until" not in self.graph.operations
        return 32 if "avx2" in levels.target().features and needs_more else least_batch()

    @property
    def has_retries(self) -> bool:
        return self.is_neighbouring and "retry" in self.graph.operations

    @property
    def can_stream(self) -> bool:
        is_lines = self.batch * self.graph.target.size % CACHE_LINE == 0
        return self.streaming and is_lines and not self.has_retries

    @property
    def batch(self) -> int:
        if not self.is_neighbouring:
            return _STRIDED_BATCH
        if self.graph.draws:
            return self._counters * self.least_per_counter
        if "words" in self.graph.operations:
            # One long chain on 32 bits, in half of the registers.
            return 128 if levels.target() == levels.AVX512 else 32
        return max(least_batch(), CACHE_LINE // self.graph.target.size)


class Memmove(NamedTuple):
    """For long rows of bytes that stay in the caches. A row may overlap its own source.

    The C library knows the CPU's string instructions, which write a line without first reading it.
    """

    def __str__(self) -> str:
        return "copy with memmove"


class Squares(NamedTuple):
    """For at least `stacked * 16 // size` rows of at least 16 bytes."""

    size: int
    stacked: int
    follows_stores: bool  # which is faster if the source is in a cache
    reads_on: bool  # whether the next calls read on along the same short rows

    def __str__(self) -> str:
        return f"transpose in squares{', reading on' * self.reads_on}"


def channel_run(size: int) -> int:
    """The least length of the long side, for `Split` and `Join`."""
    return 32 // size


class Split(NamedTuple):
    """For a source of very short rows that follow each other without gaps."""

    size: int
    channels: int

    def __str__(self) -> str:
        return f"split {self.channels} channels"


class Join(NamedTuple):
    """For very few source rows. The buffer's rows follow each other without gaps."""

    size: int
    channels: int

    def __str__(self) -> str:
        return f"join {self.channels} channels"


StepKernel = Light | Heavy | Memmove | Squares | Split | Join


def kernel_for(description: StepKernel) -> Kernel:
    if isinstance(description, Light | Heavy) and "call" in description.graph.operations:
        return load_unstored("steps.step", description)
    return load("steps.step", description)
