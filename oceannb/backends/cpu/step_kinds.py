"""Descriptions of the kernels that a step can have.

A description holds all that its kernel is compiled for. Its `repr` names the kernel on disk, and
its `str` appears in a printed plan. `kernels/steps.py` finds the emitter for each.
"""

import enum
from typing import NamedTuple

from ...formulas.graph import Graph
from .. import levels
from ..words import CACHE_LINE
from .loading import Kernel, load, load_unstored
from .step_tables import POSITION_SLOT

GROUP_BYTES = 16  # x86 shuffles are cheap only within groups of this many bytes
_STRIDED_BATCH = 16  # elements, where the positions are not neighbours
_CHANNEL_BYTES = 32  # of each channel, in one turn of `Split` or `Join`


class Access(enum.Enum):
    """How a slot's elements lie along a row. Except for `STRIDED`, it is the stride in items."""

    CONTIGUOUS = 1
    REVERSED = -1
    REPEATED = 0
    STRIDED = 2  # any other stride, which the kernel reads from its table

    @staticmethod
    def of(stride: int, size: int) -> "Access":
        """Classify a stride in bytes, for items of `size` bytes."""
        return Access(stride // size) if abs(stride) in (0, size) else Access.STRIDED


class Light(NamedTuple):
    """The kernel for a graph of few operations, such as a cast. Its slots may have any access."""

    graph: Graph
    accesses: tuple[Access, ...]  # one for each slot
    streaming: bool
    # Whether to reach the start of a cache line first. A store across two takes twice as long.
    aligns: bool
    periods: tuple[int, ...]  # each operand's `Slot.period`, or 0
    # If not 0, each end of a row is one vector of this many lanes, which may overlap the rest.
    end_lanes: int = 0
    # Whether those two vectors cover the whole row, and no later row is to be prefetched.
    is_bare: bool = False

    def __str__(self) -> str:
        verb = "copy" if self.graph.is_copy else "map"
        suffix = ", streaming" if self.streaming else ""
        return f"{verb} in vectors{suffix}"


def least_batch() -> int:
    """Return the smallest useful batch: two registers of 32-bit lanes, and never under 16."""
    return 32 if levels.target() == levels.AVX512 else 16


class Heavy(NamedTuple):
    """The kernel for a graph of many operations, such as a distribution.

    It works in batches of several vectors. Its target is contiguous, and each operand is
    contiguous or repeated.
    """

    graph: Graph
    accesses: tuple[Access, ...]  # one for each slot
    streaming: bool

    def __str__(self) -> str:
        positions = "neighbouring" if self.is_neighbouring else "strided"
        suffix = ", streaming" if self.can_stream else ""
        return f"map in batches of {self.batch} {positions} positions{suffix}"

    @property
    def is_neighbouring(self) -> bool:
        """Whether a row's positions are consecutive, so that elements can share a counter."""
        return self.accesses[POSITION_SLOT] is Access.CONTIGUOUS

    @property
    def least_per_counter(self) -> int:
        """The elements that one counter serves, in the graph's widest draw."""
        return min(draws.per_counter for draws in self.graph.draws)

    @property
    def _counters_per_batch(self) -> int:
        """Enough counters to fill two registers with each Philox word, which hides its latency.

        The long chains of float64 operations need more. But a graph with a loop gets no more,
        since the loop's state must stay in registers.
        """
        needs_more = self.least_per_counter <= 2 and "until" not in self.graph.operations
        return 32 if "avx2" in levels.target().features and needs_more else least_batch()

    @property
    def has_retries(self) -> bool:
        """Whether retries take two passes, as in `kernels/retries.py`, and not a loop per batch."""
        return self.is_neighbouring and "retry" in self.graph.operations

    @property
    def can_stream(self) -> bool:
        is_whole_lines = self.batch * self.graph.target.size % CACHE_LINE == 0
        return self.streaming and is_whole_lines and not self.has_retries

    @property
    def batch(self) -> int:
        """The number of elements that are computed at a time."""
        if not self.is_neighbouring:
            return _STRIDED_BATCH
        if self.graph.draws:
            return self._counters_per_batch * self.least_per_counter
        if "words" in self.graph.operations:
            # Such a graph is one long chain of 32-bit operations, and gets half of the registers.
            return 128 if levels.target() == levels.AVX512 else 32
        return max(least_batch(), CACHE_LINE // self.graph.target.size)


class Memmove(NamedTuple):
    """The kernel that copies long rows within the caches. A row may overlap its source.

    The C library knows the CPU's string instructions, which write a line without first reading it.
    """

    def __str__(self) -> str:
        return "copy with memmove"


class Squares(NamedTuple):
    """The general transposer, which works on squares whose rows have `GROUP_BYTES` bytes.

    The source needs at least `stacked * GROUP_BYTES // size` rows, of `GROUP_BYTES` or more each.
    """

    size: int  # of an item, in bytes
    stacked: int  # how many squares, one below another, are transposed together
    # Whether the inner loop runs along the output's rows. That is faster for a source in a cache.
    follows_stores: bool
    # Whether the source's rows are short, and the next calls read what comes just after them.
    reads_on: bool

    def __str__(self) -> str:
        suffix = ", reading on" if self.reads_on else ""
        return f"transpose in squares{suffix}"


def channel_lanes(size: int) -> int:
    """Return how many items of a channel `Split` and `Join` move at once, and so need at least."""
    return _CHANNEL_BYTES // size


class Split(NamedTuple):
    """The transposer that splits interleaved channels, as from RGB pixels to three planes.

    The source's rows are very short, and follow each other without gaps.
    """

    size: int  # of an item, in bytes
    channels: int

    def __str__(self) -> str:
        return f"split {self.channels} channels"


class Join(NamedTuple):
    """The transposer that interleaves channels, as from three planes to RGB pixels.

    The source has very few rows, and the output's rows follow each other without gaps.
    """

    size: int  # of an item, in bytes
    channels: int

    def __str__(self) -> str:
        return f"join {self.channels} channels"


StepKernel = Light | Heavy | Memmove | Squares | Split | Join


def kernel_for(description: StepKernel) -> Kernel:
    """Load or compile a step's kernel. One that calls a user's function is never stored."""
    if isinstance(description, Light | Heavy) and "call" in description.graph.operations:
        return load_unstored("steps.step", description)
    return load("steps.step", description)
