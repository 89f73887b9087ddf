"""Builds one step of a kernel that works along rows: `Light`, `Heavy` or `Memmove`.

The slots are taken as they are. What is chosen here is the order of the loops, the variant of the
kernel, and what it prefetches.
"""

import functools
from collections.abc import Sequence

from ...core.dtypes import RAW
from ...formulas.formula import COPY, OperandType, record
from ...formulas.graph import Graph
from .. import levels
from ..words import CACHE_LINE
from .step_kinds import Access, Light, Memmove, StepKernel
from .step_tables import FIRST_OPERAND_SLOT, TARGET_SLOT, MemoryHints, hint_words, row_table
from .walks import Loop, Slot, Step, Tile, loops_over, moved_to_start, nest_volume

LONG_ROW_BYTES = 1024  # the ends of such a row cost little, even if they cannot be streamed
LEAST_STREAMED_ROW_BYTES = 256
_LEAST_ROW = 5  # elements. Shorter rows cost more than striding across them.
_MOST_UNROLLED = 16  # elements of a strided row
_LEAST_PLANE = 256  # elements for each call of a kernel
_LEAST_SPECIALISED = 4096  # elements of a map, to repay a kernel for its rows' length
_NEAR_BYTES = 2 << 20  # so much stays near the core, where prefetching only costs
_MOST_PREFETCHED_BYTES = 1024  # of a row
_FORESEEN_GAP = 256  # bytes between rows, over which the hardware's own prefetching carries on

# The slots of a copy are its target, the positions, which it does not use, and its source.
_BYTE_COPY_STRIDES = (1, 0, 1)
_BYTE_COPY_ACCESSES = (Access.CONTIGUOUS, Access.REPEATED, Access.CONTIGUOUS)


def least_split_bytes() -> int:
    """Return the length from which a streamed row is read in several parts at once.

    That keeps more reads in flight. It gains on Zen 3 and on Intel's CPUs, but loses up to half on
    Zen 5, so it is never done on AMD's CPUs with AVX-512. Only AMD's have SSE4a.
    """
    features = levels.host_features()
    is_recent_amd = "avx512f" in features and "sse4a" in features
    return 2**62 if is_recent_amd else 256 * 1024


@functools.cache  # most plans ask several times, and this is quicker than `record`'s own cache
def copy_graph(size: int) -> Graph:
    """Return the graph that copies raw items of `size` bytes."""
    return record(COPY, (OperandType(RAW[size]),), RAW[size], False)


def accesses_of(slots: Sequence[Slot], loop: Loop) -> tuple[Access, ...]:
    pairs = zip(loop.strides, slots, strict=True)
    return tuple([Access.of(stride, slot.size) for stride, slot in pairs])


def light_step(
    tile: Tile, graph: Graph, slots: list[Slot], axes: Sequence[int], may_stream: bool
) -> Step:
    """Return the step that does a light graph along `axes`, with `Light` or `Memmove`."""
    target = slots[TARGET_SLOT]
    loops = loops_over(tile, slots, target, axes)
    reordered = _avoid_short_rows(tile, loops)
    if graph.is_copy or len(loops) > 1:
        # Periods are used only by a computation over a tile that is one row.
        slots = [slot._replace(period=0) if slot.period else slot for slot in slots]
    operands = slots[FIRST_OPERAND_SLOT:]

    row = loops[0]
    row_bytes = row.most(tile) * target.size
    accesses = accesses_of(slots, row)
    is_contiguous = accesses[TARGET_SLOT] is Access.CONTIGUOUS
    streaming = may_stream and is_contiguous and row_bytes >= LEAST_STREAMED_ROW_BYTES
    if graph.is_copy and is_contiguous and accesses[FIRST_OPERAND_SLOT] is Access.CONTIGUOUS:
        # Copied as bytes, all dtypes share one kernel, which can stream to any address.
        graph = copy_graph(1)
        loops[0] = Loop(row.factor * target.size, row.cut, _BYTE_COPY_STRIDES)
        accesses = _BYTE_COPY_ACCESSES
        if not streaming and row_bytes >= _least_memmove_bytes(tile, target):
            return row_step(tile, Memmove(), slots, target, loops, reordered)

    is_long = row_bytes >= 2 * LONG_ROW_BYTES
    aligns = is_long and is_contiguous and not streaming and _gains_by_aligning(operands)
    end_lanes = 0 if streaming or is_long else _end_lanes(tile, graph, accesses, loops)
    periods = tuple([slot.period for slot in operands])
    kernel = Light(graph, accesses, streaming, aligns, periods, end_lanes)
    step = row_step(tile, kernel, slots, target, loops, reordered)

    ends_cover_row = loops[0].most(tile) <= 2 * end_lanes
    if ends_cover_row and not _prefetches(step):
        return step._replace(kernel=kernel._replace(is_bare=True))
    return step


def _avoid_short_rows(tile: Tile, loops: list[Loop]) -> bool:
    """Put a much longer loop first, if the rows are very short. Return whether that was done.

    The kernel then strides across the short rows.
    """
    if loops[0].most(tile) >= _LEAST_ROW:
        return False
    for index, loop in enumerate(loops):
        if loop.most(tile) > 2 * _LEAST_ROW:
            loops.insert(0, loops.pop(index))
            return True
    return False


def _least_memmove_bytes(tile: Tile, target: Slot) -> int:
    """Return the length of row from which C's `memmove` beats `Light`.

    Out of the cache it is greater, since a shorter row needs the prefetching that `memmove` lacks.
    """
    return 4 * LONG_ROW_BYTES if _is_far(tile, target) else LONG_ROW_BYTES


def _gains_by_aligning(operands: list[Slot]) -> bool:
    """Whether to align the stores. That misaligns the loads from buffers, and two cost too much."""
    buffers = [slot for slot in operands if slot.word is None and not slot.period]
    return len(buffers) < 2


def _prefetches(step: Step) -> bool:
    """Whether a step from `row_step` prefetches its later rows."""
    hints = MemoryHints(*[step.table[word] for word in hint_words(len(step.slots))])
    return bool(hints.target_prefetch_bytes or hints.operand_prefetch_bytes)


def _end_lanes(tile: Tile, graph: Graph, accesses: Sequence[Access], loops: list[Loop]) -> int:
    """Choose `Light.end_lanes`: the widest vector that is shorter than every row, or else 0.

    Each width is a kernel of its own, which only a map of many rows repays.
    """
    row = loops[0]
    length = row.least(tile)
    if len(loops) == 1 or length == 1 or nest_volume(tile) < _LEAST_SPECIALISED:
        return 0
    if "call" in graph.operations:
        return 0
    if Access.STRIDED in accesses and row.most(tile) > _MOST_UNROLLED:
        return 0
    lower_power_of_two = 1 << ((length - 1).bit_length() - 1)
    return min(lower_power_of_two, CACHE_LINE // graph.target.size)


def row_step(
    tile: Tile,
    kernel: StepKernel,
    slots: list[Slot],
    lead: Slot,
    loops: list[Loop],
    reordered: bool = False,
) -> Step:
    """Return the step for a kernel that has been chosen. Its rows are the first of `loops`.

    The kernel also does a second loop, across the rows. That is the next one, unless the two would
    make too little work for a call: then it is the longest.
    """
    along, *others = loops
    if len(others) > 1 and along.most(tile) * others[0].most(tile) < _LEAST_PLANE:
        others.sort(key=lambda loop: -loop.most(tile))
        reordered = True
    if not others:
        others = [Loop(1, None, (0,) * len(slots))]
    across = others[0]

    def prefetch_bytes(index: int) -> int:
        """Return how much to prefetch of a slot's later row: 0 if the hardware would foresee it."""
        slot = slots[index]
        stride = along.strides[index]
        row_bytes = along.most(tile) * stride
        is_contiguous = 0 < stride <= slot.size
        has_gaps = is_contiguous and abs(across.strides[index]) > row_bytes + _FORESEEN_GAP
        is_wanted = has_gaps and slot.word is not None and _is_far(tile, slot)
        return min(row_bytes, _MOST_PREFETCHED_BYTES) if is_wanted else 0

    is_streamed = isinstance(kernel, Light) and kernel.streaming
    has_operands = len(slots) > FIRST_OPERAND_SLOT
    hints = MemoryHints(
        target_prefetch_bytes=0 if is_streamed else prefetch_bytes(TARGET_SLOT),
        operand_prefetch_bytes=prefetch_bytes(FIRST_OPERAND_SLOT) if has_operands else 0,
        least_split_bytes=least_split_bytes(),
    )
    table = row_table(along.strides, across.strides, hints)
    slots, backward = moved_to_start(tile, slots, lead)
    return Step(kernel, table, slots, [along, *others], backward, reordered)


def _is_far(tile: Tile, slot: Slot) -> bool:
    """Whether a slot is too large to stay in the caches near the core."""
    return nest_volume(tile) * slot.size > _NEAR_BYTES
