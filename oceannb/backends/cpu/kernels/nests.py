"""The compiled half of elastic plans, which `cpu/elastic.py` explains."""

from ....core.shapes import MAX_DIMENSIONS
from ...words import WORD
from ..elastic import MOST_AXES, MOST_SLOTS, ElasticAxis, ElasticNest, ElasticWalk
from ..step_tables import FIRST_OPERAND_SLOT, POSITION_SLOT, TARGET_SLOT, MemoryHints, hint_words
from ..structs import Rows, Words
from . import c_api
from .arrays import list_after
from .calls import call_kernel
from .compiler import subroutine
from .geometry import APART, Geometry, target_axes
from .intrinsics import bit_length, fence
from .objects import TupleObject
from .pointers import address, as_words, caster, stack_room

_LONGEST_STEP = 2**38  # of positions, so that no product with a size overflows
_HINT_COUNT = len(MemoryHints._fields)
_NO_NEST = -1  # in place of the class of each axis

_as_nest = caster(ElasticNest)
_reserve_axes = stack_room(Rows[ElasticAxis], MAX_DIMENSIONS)
_reserve_slots = stack_room(Words, MOST_SLOTS)
_reserve_table = stack_room(Words, hint_words(MOST_SLOTS).stop)


@subroutine
def _read_axes(
    geometry: Geometry,
    argument_count: int,
    position_strides: TupleObject,
    axes: Rows[ElasticAxis],
    itemsizes: Words,
) -> int:
    """Write each of the target's axes with a stride for every slot, and each slot's item size.

    With null `position_strides`, the positions are row-major. Return the number of slots, or 0 if
    there are too many, a position's stride is too long, or an operand does not broadcast or
    overlaps the target other than element for element.
    """
    target = target_axes(geometry, argument_count)
    rank, dense_step = target.rank, 1
    for k in range(rank - 1, -1, -1):
        step = c_api.low_bits(position_strides.items[k]) if position_strides else dense_step
        if not -_LONGEST_STEP < step < _LONGEST_STEP:
            return 0
        axes[k].size = target.axes[k].size
        axes[k].strides[TARGET_SLOT] = target.axes[k].stride
        axes[k].strides[POSITION_SLOT] = step
        dense_step *= axes[k].size
    itemsizes[TARGET_SLOT] = geometry.target.itemsize
    itemsizes[POSITION_SLOT] = 1

    slot, operand = FIRST_OPERAND_SLOT, list_after(target)
    for number in range(argument_count):
        row = geometry.arguments[number]
        if not row.flags:  # a scalar or a table
            continue
        missing = rank - operand.rank
        is_in_place = row.distance == 0
        if missing < 0 or slot == MOST_SLOTS or not (is_in_place or row.distance == APART):
            return 0
        for k in range(rank):
            axis = axes[k]
            size = operand.axes[k - missing].size if k >= missing else 1
            stride = operand.axes[k - missing].stride if size != 1 else 0
            if size != 1 and size != axis.size:
                return 0
            if is_in_place and axis.size != 1 and stride != axis.strides[TARGET_SLOT]:
                return 0
            axis.strides[slot] = stride
        itemsizes[slot] = row.itemsize
        slot += 1
        operand = list_after(operand)
    return slot


@subroutine
def _finest_axis(axes: Rows[ElasticAxis], rank: int, taken: int) -> int:
    """Return the axis with the target's least stride, or -1 if none is left.

    It skips axes of size 1, and those whose bits are set in `taken`.
    """
    finest, least_stride = -1, 0
    for k in range(rank):
        stride = abs(axes[k].strides[TARGET_SLOT])
        is_left = axes[k].size > 1 and (taken >> k) & 1 == 0
        if is_left and (finest < 0 or stride < least_stride):
            finest, least_stride = k, stride
    return finest


@subroutine
def _write_nest(
    axes: Rows[ElasticAxis], rank: int, slots: int, itemsize: int, nest: ElasticNest
) -> int:
    """Sort the axes, turn them to run forward, and merge them, as `layouts.nest_of` does.

    Return the nest's number of axes, or 0 if they are too many, or the target may overlap itself.
    """
    for slot in range(MOST_SLOTS):
        nest.offsets[slot] = 0
    for k in range(MOST_AXES):
        nest.axes[k].size = 1
        for slot in range(MOST_SLOTS):
            nest.axes[k].strides[slot] = 0

    count, taken = 0, 0
    reach = itemsize  # the bytes of the target that the axes so far span
    while True:
        finest = _finest_axis(axes, rank, taken)
        if finest < 0:
            return count
        taken |= 1 << finest
        size, strides = axes[finest].size, axes[finest].strides
        sign = -1 if strides[TARGET_SLOT] < 0 else 1

        merges = count > 0
        if merges:
            inner = nest.axes[count - 1]
            for slot in range(slots):
                merges &= sign * strides[slot] == inner.strides[slot] * inner.size
        if sign * strides[TARGET_SLOT] < reach or (count == MOST_AXES and not merges):
            return 0
        reach += sign * strides[TARGET_SLOT] * (size - 1)

        if not merges:
            count += 1
        axis = nest.axes[count - 1]
        axis.size *= size
        for slot in range(slots):
            if sign < 0:
                nest.offsets[slot] += (size - 1) * strides[slot]
            if not merges:
                axis.strides[slot] = sign * strides[slot]


@subroutine
def _class_of_axis(axis: ElasticAxis, slots: int, itemsizes: Words) -> int:
    """Return a number that tells an axis's size, to a power of two, and how each slot moves on it.

    A slot takes two bits: it moves back by one item, stays, moves on by one, or does anything else.
    """
    code = bit_length(axis.size - 1)
    for slot in range(slots):
        stride, itemsize = axis.strides[slot], itemsizes[slot]
        move = stride // itemsize + 1 if stride == 0 or abs(stride) == itemsize else 3
        code = 4 * code + move
    return code


@subroutine
def describe_class(
    geometry: Geometry, argument_count: int, position_strides: TupleObject, nests: Rows[ElasticNest]
) -> int:
    """Write a call's two nests, and put their class in place of the geometry's axes.

    Return the bytes of that geometry, or 0 if no elastic plan could serve the call.
    """
    axes, itemsizes = _reserve_axes(), _reserve_slots()
    rank = target_axes(geometry, argument_count).rank
    slots = _read_axes(geometry, argument_count, position_strides, axes, itemsizes)
    if not slots:
        return 0
    classes = as_words(target_axes(geometry, argument_count))
    for uses_position in range(1, -1, -1):
        nest = nests[uses_position]
        count = _write_nest(axes, rank, slots, itemsizes[TARGET_SLOT], nest)
        if not count and not uses_position:
            return 0
        for k in range(MOST_AXES):
            code = _class_of_axis(nest.axes[k], slots, itemsizes) if count else _NO_NEST
            classes[uses_position * MOST_AXES + k] = code
        for k in range(rank):  # without positions, more axes may merge
            axes[k].strides[POSITION_SLOT] = 0
    return address(classes) + 2 * MOST_AXES * WORD - address(geometry)


def walk_nest(walk: ElasticWalk, words: Words, first: int, stop: int) -> int:
    """Run each row whose first element is in `range(first, stop)`.

    A nest of a single row is cut anywhere, so there exactly those elements are run.
    """
    nest, slots = _as_nest(words + walk.nest_word), walk.slot_count
    along, across = nest.axes[walk.along], nest.axes[walk.across]
    middle, outer = nest.axes[walk.middle], nest.axes[walk.outer]

    # The kernel's table is as `step_tables.row_table` writes it.
    table, starts = _reserve_table(), _reserve_slots()
    for slot in range(slots):
        table[2 * slot] = along.strides[slot]
        table[2 * slot + 1] = across.strides[slot]
    for k in range(_HINT_COUNT):
        table[2 * slots + k] = walk.hints[k]

    if across.size == 1:
        length, skipped = stop - first, first
        row, end = 0, 1
    else:
        length, skipped = along.size, 0
        row, end = (first + length - 1) // length, (stop + length - 1) // length

    # The kernel does the rows of one plane at a time.
    status = 0
    while row < end and not status:
        plane, row_in_plane = row // across.size, row % across.size
        rows = min(across.size - row_in_plane, end - row)
        outer_index, middle_index = plane // middle.size, plane % middle.size
        for slot in range(slots):
            start = words[walk.slot_words[slot]] + nest.offsets[slot]
            start += skipped * along.strides[slot] + row_in_plane * across.strides[slot]
            start += middle_index * middle.strides[slot] + outer_index * outer.strides[slot]
            starts[slot] = start
        status = call_kernel(walk.kernel, table, starts, words, length * walk.length_factor, rows)
        row += rows
    fence()
    return status
