"""Builds one step of a kernel that works along rows."""

import functools
from collections.abc import Sequence

from ...core.dtypes import RAW
from ...formulas.formula import COPY, OperandType, record
from ...formulas.graph import Graph
from .. import levels
from ..words import CACHE_LINE
from .step_kinds import Access, Light, Memmove, StepKernel
from .walks import Loop, Slot, Step, Tile, loops_over, moved_to_start, nest_volume

LONG_ROW_BYTES = 1024  # the ends of such a row cost little, even if they cannot be streamed
LEAST_STREAMED_BYTES = 256
_LEAST_ROW = 5  # shorter rows cost more than striding across them
_MOST_UNROLLED = 16  # elements of a strided row
_LEAST_PLANE = 256  # elements for each call of a kernel
_LEAST_SPECIALISED = 4096  # elements
_NEAR_BYTES = 2 << 20  # so much stays near the core, where prefetching only costs
_PREFETCHED_BYTES = 1024
_FORESEEN_GAP = 256  # between rows, by the hardware's own prefetching
_PREFETCHED = slice(-3, -1)  # of a step's table


@functools.cache
def least_split_bytes() -> int:
    """Reading a long row in several parts at once keeps more reads in flight.

    That gains on Zen 3 and on Intel's CPUs, and loses up to half on Zen 5. Only AMD's have SSE4a.
    """
    return 2**62 if {"avx512f", "sse4a"} <= levels.host_features() else 256 * 1024


@functools.cache
def copy_graph(size: int) -> Graph:
    return record(COPY, (OperandType(RAW[size]),), RAW[size], False)


def light_step(
    tile: Tile, graph: Graph, slots: list[Slot], axes: Sequence[int], may_stream: bool
) -> Step:
    target = slots[0]
    loops = loops_over(tile, slots, target, axes)
    longer = next((loop for loop in loops if loop.most(tile) > 2 * _LEAST_ROW), None)
    reordered = loops[0].most(tile) < _LEAST_ROW and longer is not None
    if reordered:
        loops.sort(key=lambda loop: loop is not longer)
    if graph.is_copy or len(loops) > 1:
        slots = [slot._replace(period=0) for slot in slots]
    accesses, row = accesses_of(slots, loops[0]), loops[0]
    row_bytes, is_contiguous = row.most(tile) * target.size, accesses[0] is Access.CONTIGUOUS
    streaming = may_stream and is_contiguous and row_bytes >= LEAST_STREAMED_BYTES
    if graph.is_copy and accesses[0] is accesses[2] is Access.CONTIGUOUS:
        # As bytes, one kernel serves all dtypes, and streams to any address.
        graph, loops[0] = copy_graph(1), Loop(row.factor * target.size, row.cut, (1, 0, 1))
        accesses = Access.CONTIGUOUS, Access.REPEATED, Access.CONTIGUOUS
        # Out of the cache, a shorter row needs the prefetching that memmove lacks.
        if not streaming and row_bytes >= LONG_ROW_BYTES * (4 if _is_far(tile, target) else 1):
            return row_step(tile, Memmove(), slots, target, loops, reordered)
    is_long = row_bytes >= 2 * LONG_ROW_BYTES
    # Buffers are aligned as they are, so that would cost more loads than it saves stores.
    buffers = sum(slot.word is None and not slot.period for slot in slots[2:])
    aligns = is_long and is_contiguous and not streaming and buffers < 2
    ends = 0 if streaming or is_long else _end_lanes(tile, graph, accesses, loops)
    periods = tuple(slot.period for slot in slots[2:])
    kernel = Light(graph, accesses, streaming, aligns, periods, ends)
    step = row_step(tile, kernel, slots, target, loops, reordered)
    is_bare = loops[0].most(tile) <= 2 * ends and not any(step.table[_PREFETCHED])
    return step._replace(kernel=kernel._replace(is_bare=is_bare))


def _end_lanes(tile: Tile, graph: Graph, accesses: Sequence[Access], loops: list[Loop]) -> int:
    """Each width is a kernel of its own, which only a map of many rows repays."""
    length = loops[0].least(tile)
    if len(loops) == 1 or length == 1 or nest_volume(tile) < _LEAST_SPECIALISED:
        return 0
    if "call" in graph.operations:
        return 0
    if Access.STRIDED in accesses and loops[0].most(tile) > _MOST_UNROLLED:
        return 0
    shorter = 1 << ((length - 1).bit_length() - 1)
    return min(shorter, CACHE_LINE // graph.target.size)


def row_step(
    tile: Tile,
    kernel: StepKernel,
    slots: list[Slot],
    lead: Slot,
    loops: list[Loop],
    reordered: bool = False,
) -> Step:
    along, *others = loops
    if len(others) > 1 and along.most(tile) * others[0].most(tile) < _LEAST_PLANE:
        others.sort(key=lambda loop: -loop.most(tile))
        reordered = True
    across, *others = others or [Loop(1, None, (0,) * len(slots))]

    def prefetched(index: int) -> int:
        """The bytes of a slot's coming row, if the hardware would not foresee it."""
        slot, stride = slots[index], along.strides[index]
        row_bytes = along.most(tile) * stride
        has_gaps = (
            0 < stride <= slot.size and abs(across.strides[index]) > row_bytes + _FORESEEN_GAP
        )
        is_wanted = has_gaps and slot.word is not None and _is_far(tile, slot)
        return min(row_bytes, _PREFETCHED_BYTES) if is_wanted else 0

    table = [x for pair in zip(along.strides, across.strides, strict=True) for x in pair]
    table.append(0 if isinstance(kernel, Light) and kernel.streaming else prefetched(0))
    table.append(prefetched(2) if len(slots) > 2 else 0)
    table.append(least_split_bytes())
    slots, backward = moved_to_start(tile, slots, lead)
    return Step(kernel, table, slots, [along, across, *others], backward, reordered)


def _is_far(tile: Tile, slot: Slot) -> bool:
    return nest_volume(tile) * slot.size > _NEAR_BYTES


def accesses_of(slots: Sequence[Slot], loop: Loop) -> tuple[Access, ...]:
    return tuple(Access.of(x, slot.size) for x, slot in zip(loop.strides, slots, strict=True))
