"""The compiled half of elastic plans, which `cpu/elastic.py` explains."""

from typing import NamedTuple

from ....core.shapes import MAX_DIMENSIONS
from ...words import WORD
from ..elastic import AXIS_WORDS, MOST_AXES, MOST_SLOTS, NEST_WORDS, ElasticWalk
from . import objects as c
from .calls import call_kernel
from .compiler import subroutine
from .intrinsics import bit_length, fence, peek, poke, reader, scratch


class Described(NamedTuple):
    """A row of a call's geometry, for an argument. The target's is as long, and comes first."""

    dtype: int  # or a scalar's type
    place: int
    wanted: int  # the dtype that the formula gets
    flags: int  # 0 unless it is an operand
    distance: int  # from the target, or `APART` if their bytes do not meet
    itemsize: int


ROW_BYTES, APART = len(Described._fields) * WORD, -(2**63)
_LONGEST_STEP = 2**38  # of positions, so that no product with a size overflows
_read_described, _read_walk = reader(Described), reader(ElasticWalk)
_reserve_axes = scratch(MAX_DIMENSIONS * AXIS_WORDS * WORD)
_reserve_slots, _reserve_table = scratch(MOST_SLOTS * WORD), scratch((2 * MOST_SLOTS + 3) * WORD)


@subroutine
def _read_axes(geometry: int, arguments: int, positions: int, axes: int, widths: int) -> int:
    """Writes the target's axes as a nest has them, and each slot's item size.

    It gives the number of slots, or 0 if an operand does not broadcast, or is in the target's way.
    """
    target = geometry + (1 + arguments) * ROW_BYTES
    rank, dense = peek(target, 0), 1
    for k in range(rank - 1, -1, -1):
        axis, size = axes + k * AXIS_WORDS * WORD, peek(target, 1 + 2 * k)
        step = c.low_bits(c.tuple_item(positions, k)) if positions else dense
        if not -_LONGEST_STEP < step < _LONGEST_STEP:
            return 0
        poke(axis, 0, size)
        poke(axis, 1, peek(target, 2 + 2 * k))
        poke(axis, 2, step)
        dense *= size
    poke(widths, 0, _read_described(geometry, 0).itemsize)
    poke(widths, 1, 1)
    slots, operand = 2, target + (1 + 2 * rank) * WORD
    for number in range(arguments):
        row = _read_described(geometry, 1 + number)
        if not row.flags:
            continue
        missing = rank - peek(operand, 0)
        if missing < 0 or slots == MOST_SLOTS or (row.distance != APART and row.distance != 0):
            return 0
        for k in range(rank):
            axis = axes + k * AXIS_WORDS * WORD
            size = peek(operand, 1 + 2 * (k - missing)) if k >= missing else 1
            stride = peek(operand, 2 + 2 * (k - missing)) if size != 1 else 0
            is_in_step = stride == peek(axis, 1) or peek(axis, 0) == 1
            if (size != 1 and size != peek(axis, 0)) or (row.distance == 0 and not is_in_step):
                return 0
            poke(axis, 1 + slots, stride)
        poke(widths, slots, row.itemsize)
        slots, operand = slots + 1, operand + (1 + 2 * (rank - missing)) * WORD
    return slots


@subroutine
def _write_nest(axes: int, rank: int, slots: int, itemsize: int, nest: int) -> int:
    """As `layouts.nest_of`. Gives its number of axes, or 0 if too many, or if it meets itself."""
    for k in range(NEST_WORDS):
        poke(nest, k, k >= MOST_SLOTS and (k - MOST_SLOTS) % AXIS_WORDS == 0)
    count, last, reach, done = 0, 0, itemsize, 0
    while True:
        axis, own = 0, 0
        for k in range(rank):
            other = axes + k * AXIS_WORDS * WORD
            is_left = peek(other, 0) > 1 and not done >> k & 1
            if is_left and (not axis or abs(peek(other, 1)) < abs(peek(axis, 1))):
                axis, own = other, k
        if not axis:
            return count
        size, sign, done = peek(axis, 0), -1 if peek(axis, 1) < 0 else 1, done | 1 << own
        continues = count > 0
        for slot in range(1, 1 + slots if continues else 0):
            continues &= sign * peek(axis, slot) == peek(last, slot) * peek(last, 0)
        if sign * peek(axis, 1) < reach or (count == MOST_AXES and not continues):
            return 0
        reach += sign * peek(axis, 1) * (size - 1)
        if not continues:
            last, count = nest + (MOST_SLOTS + count * AXIS_WORDS) * WORD, count + 1
        poke(last, 0, peek(last, 0) * size)
        for slot in range(slots):
            stride = peek(axis, 1 + slot)
            poke(nest, slot, peek(nest, slot) + (sign < 0) * (size - 1) * stride)
            if not continues:
                poke(last, 1 + slot, sign * stride)


@subroutine
def describe_class(geometry: int, arguments: int, positions: int, nests: int) -> int:
    """Writes both nests, and their class in place of the geometry's axes.

    It gives the bytes of that geometry, or 0 if no elastic plan could serve the call.
    """
    axes, widths = _reserve_axes(), _reserve_slots()
    start = geometry + (1 + arguments) * ROW_BYTES
    rank, slots = peek(start, 0), _read_axes(geometry, arguments, positions, axes, widths)
    if not slots:
        return 0
    for uses_position in range(1, -1, -1):
        nest = nests + uses_position * NEST_WORDS * WORD
        count = _write_nest(axes, rank, slots, peek(widths, 0), nest)
        if not (count or uses_position):
            return 0
        for k in range(MOST_AXES):
            axis = nest + (MOST_SLOTS + k * AXIS_WORDS) * WORD
            kind = bit_length(peek(axis, 0) - 1)
            for slot in range(slots):
                stride, width = peek(axis, 1 + slot), peek(widths, slot)
                kind = 4 * kind + (stride // width + 1 if abs(stride) in (0, width) else 3)
            poke(start, uses_position * MOST_AXES + k, kind if count else -1)
        for k in range(rank):  # the other nest has no positions
            poke(axes + k * AXIS_WORDS * WORD, 2, 0)
    return start + 2 * MOST_AXES * WORD - geometry


def walk_nest(address: int, words: int, first: int, stop: int) -> int:
    """Does the rows that start from element `first` to `stop`, or just those of a single row."""
    walk, table, starts = _read_walk(address, 0), _reserve_table(), _reserve_slots()
    slots, slot_words = walk.slot_count, address + len(walk) * WORD
    nest = words + walk.nest * WORD
    axes, pitch = nest + MOST_SLOTS * WORD, AXIS_WORDS * WORD
    along, across = axes + walk.along * pitch, axes + walk.across * pitch
    middle, outer = axes + walk.middle * pitch, axes + walk.outer * pitch
    for k in range(slots):
        poke(table, 2 * k, peek(along, 1 + k))
        poke(table, 2 * k + 1, peek(across, 1 + k))
    for k in range(3):
        poke(table, 2 * slots + k, peek(slot_words, slots + k))
    length, skipped = peek(along, 0), 0
    row, end = (first + length - 1) // length, (stop + length - 1) // length
    if peek(across, 0) == 1:
        length, skipped, row, end = stop - first, first, 0, 1
    status = 0
    while row < end and not status:
        plane, index = row // peek(across, 0), row % peek(across, 0)
        rows = min(peek(across, 0) - index, end - row)
        for k in range(slots):
            at = peek(words, peek(slot_words, k)) + peek(nest, k)
            at += skipped * peek(along, 1 + k) + index * peek(across, 1 + k)
            at += plane % peek(middle, 0) * peek(middle, 1 + k)
            poke(starts, k, at + plane // peek(middle, 0) * peek(outer, 1 + k))
        status = call_kernel(walk.kernel, table, starts, words, length * walk.length_factor, rows)
        row += rows
    fence()
    return status
