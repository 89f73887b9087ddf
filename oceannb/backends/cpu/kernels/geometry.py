"""Reads a call from Python's objects and finds its plan, for every device.

In Python, that would take as long as moving 200 KiB.
"""

from typing import NamedTuple

from numba import types

from ....core.builtins import BYTES_FIELD
from ....core.dtypes import float32, int64, uint32
from ....core.shapes import MAX_DIMENSIONS
from ....core.view import WRITEABLE_FLAG, View
from ....formulas.formula import Program
from ....formulas.values import Value, where
from ... import ALIGNMENT
from ...machine import Machine, traced
from ...words import ARGUMENTS, FIRST_POSITION, SEED, STREAM, TARGET, WORD
from ..elastic import NEST_WORDS
from ..finder import FinderConstants
from ..planner import SIZE_CLASSES
from . import objects as c
from .compiler import subroutine
from .intrinsics import free, malloc, peek, poke, reader, scratch
from .nests import APART, ROW_BYTES, describe_class
from .short_calls import ran_short, read_short_walks

read_known = reader(FinderConstants)
_address, _device, _dtype, _owner, _shape, _strides, _writable = c.slots_of(View)
_arguments, _, _formula, _mirror, _positions, _whole = c.slots_of(Program)
AXES_BYTES = (1 + 2 * 64) * WORD  # enough for NumPy's greatest rank
_NESTS_BYTES = 2 * NEST_WORDS * WORD
_LEAST_TILED_CLASS = 3  # of `SIZE_CLASSES`. From there, planning is a small part of a call.


class ArrayInfo(NamedTuple):
    address: int
    dtype: int
    itemsize: int
    card: int  # a hash of its name, or 0 for the CPU
    place: int  # the card, and how the address is aligned there
    is_writable: bool
    is_lent: bool
    axes: int  # the address of its rank, and then of each axis's size and stride


@subroutine
def _is_lent(known: FinderConstants, view: int) -> bool:
    return c.is_subtype(c.type_of(_owner(view)), known.lender) != 0


@subroutine
def read_array(known: FinderConstants, array: int, axes: int) -> ArrayInfo:
    """Takes a NumPy array or a view, and room for its axes."""
    if c.type_of(array) == known.ndarray:
        poke(axes, 0, c.rank_of(array))
        for axis in range(c.rank_of(array)):
            poke(axes, 1 + 2 * axis, peek(c.shape_of(array), axis))
            poke(axes, 2 + 2 * axis, peek(c.strides_of(array), axis))
        address, dtype, card = c.data_of(array), c.dtype_of(array), 0
        is_writable, is_lent = c.flags_of(array) & WRITEABLE_FLAG != 0, False
    else:
        shape, strides = _shape(array), _strides(array)
        poke(axes, 0, min(c.size_of(shape), 64))
        for axis in range(peek(axes, 0)):
            poke(axes, 1 + 2 * axis, c.low_bits(c.tuple_item(shape, axis)))
            poke(axes, 2 + 2 * axis, c.low_bits(c.tuple_item(strides, axis)))
        address, dtype = c.low_bits(_address(array)), _dtype(array)
        device = _device(array)
        card = 0 if device == known.cpu else c.hash_of(device)
        is_writable = _writable(array) == known.true
        is_lent = _is_lent(known, array)
    place = card + address % ALIGNMENT if card else 0
    return ArrayInfo(
        address, c.dtype_code(dtype), c.itemsize_of(dtype), card, place, is_writable, is_lent, axes
    )


@subroutine
def extent_of(array: ArrayInfo) -> tuple[int, int, int, bool]:
    """Its size, its lowest address, one past its highest, and whether it is dense and row-major."""
    size, low, high, is_dense = 1, array.address, array.address + array.itemsize, True
    for axis in range(peek(array.axes, 0), 0, -1):
        length, stride = peek(array.axes, 2 * axis - 1), peek(array.axes, 2 * axis)
        is_dense &= length == 1 or stride == size * array.itemsize
        low, high = low + min((length - 1) * stride, 0), high + max((length - 1) * stride, 0)
        size *= length
    return size, low, high, is_dense and peek(array.axes, 0) <= MAX_DIMENSIONS


@traced(types.int64)
def bits_of(machine: Machine, number: Value, itemsize: Value) -> Value:
    """Of a float64, rounded to 4 bytes or 8."""
    return where(itemsize == 4, number.to(float32).view(uint32).to(int64), number.view(int64))


@subroutine
def _read_scalar(known: FinderConstants, scalar: int, precision: int) -> tuple[int, int]:
    """Its type and its word. `precision` is the bytes that Python's numbers get, or 0."""
    kind = c.type_of(scalar)
    if kind == known.single:
        return kind, bits_of(c.as_float(scalar), 4)
    is_integer = c.is_subtype(kind, known.integer) != 0
    if precision and (is_integer or c.is_subtype(kind, known.real)):
        return known.single if precision == 4 else known.real, bits_of(
            c.as_float(scalar), precision
        )
    if is_integer:
        return kind, c.low_bits(scalar)
    return kind, peek(scalar + BYTES_FIELD, 0) if kind == known.word else c.value_bits(scalar)


@subroutine
def _describe(
    known: FinderConstants, program: int, array: int, words: int, geometry: int
) -> tuple[int, int]:
    """Writes the words, and all that a plan depends on. Gives the bytes of that, and a flat length.

    That is a `Described` row for the target and each argument, then all their axes. A flat call's
    geometry has no axes.
    """
    arguments, numbers = (
        _arguments(program),
        c.tuple_item(_formula(program), 2),
    )
    precision = 0 if numbers == known.none else c.itemsize_of(numbers)
    axes = geometry + (1 + c.size_of(arguments)) * ROW_BYTES
    target = read_array(known, array, axes)
    rank, (length, low, high, is_flat) = peek(axes, 0), extent_of(target)
    end, size_class = axes + (1 + 2 * rank) * WORD, 0
    is_flat &= length > 0 and target.card == 0
    is_flat &= _positions(program) == _mirror(program) == known.none
    for least in SIZE_CLASSES:
        size_class += length * target.itemsize >= least
    poke(words, TARGET, target.address)
    poke(geometry, 0, target.dtype)
    poke(geometry, 1, target.place)
    poke(geometry, 2, peek(words, FIRST_POSITION) % ALIGNMENT if target.card else 0)
    poke(geometry, 3, target.is_writable + 2 * target.is_lent)
    poke(geometry, 4, size_class)
    poke(geometry, 5, target.itemsize)

    for number in range(c.size_of(arguments)):
        argument, row = c.tuple_item(arguments, number), geometry + (1 + number) * ROW_BYTES
        kind, wanted, is_anchor, is_apart = c.type_of(argument), 0, False, False
        for k in range(ROW_BYTES // WORD):
            poke(row, k, 0)
        if kind == known.operand:
            dtype = c.tuple_item(argument, 1)
            wanted = 0 if dtype == known.none else c.dtype_code(dtype)
            is_anchor = c.tuple_item(argument, 2) == known.true
            is_apart = c.tuple_item(argument, 3) == known.true
        if kind == known.operand or kind == known.table:
            argument = c.tuple_item(argument, 0)
        elif kind != known.ndarray and kind != known.view_type:
            kind, word = _read_scalar(known, argument, precision)
            poke(row, 0, kind)
            poke(words, ARGUMENTS + number, word)
            continue
        source = read_array(known, argument, end)
        poke(words, ARGUMENTS + number, source.address)
        poke(row, 1, source.place)
        if kind == known.table:
            continue
        size, start, stop, is_dense = extent_of(source)
        meets = start < high and low < stop and not (is_anchor or is_apart)
        distance = source.address - target.address if meets else APART
        is_alike = peek(end, 0) == rank
        for axis in range(rank if is_alike else 0):
            is_alike &= peek(end, 1 + 2 * axis) == peek(axes, 1 + 2 * axis)
        is_flat &= is_dense and (is_alike or size == 1) and not is_anchor
        is_flat &= distance == APART or distance == 0
        end += (1 + 2 * peek(end, 0)) * WORD
        poke(row, 0, source.dtype)
        poke(row, 2, wanted)
        poke(row, 3, 1 + 2 * is_anchor + 4 * source.is_lent + 8 * is_alike)
        poke(row, 4, distance)
        poke(row, 5, source.itemsize)
    return (axes if is_flat else end) - geometry, length if is_flat else 0


@subroutine
def _launch(known: FinderConstants, short: int, words: int, length: int, given: int) -> int:
    """`short` is a `ShortWalks`, and `given` has `find`'s arguments. Null tells of an error."""
    room, target, key = _reserve_pair(), peek(given, 1), peek(given, 3)
    poke(room, 0, key)
    poke(room, 1, known.none)
    key = c.retained(key) if c.type_of(key) == known.pair else c.call(known.next_key, room, 2, 0)
    if not key:
        return 0
    poke(words, SEED, c.low_bits(c.tuple_item(key, 0)))
    poke(words, STREAM, c.low_bits(c.tuple_item(key, 1)))
    c.release(key)
    if c.type_of(target) == known.view_type and _is_lent(known, target):
        poke(room, 0, target)
        poke(room, 1, peek(given, 4))
        agreed = c.call(known.begin_write, room, 2, 0)
        if not agreed:
            return 0
        c.release(agreed)
    return c.retained(known.none) if ran_short(short, words, length) else 0


_reserve_pair = scratch(2 * WORD)


@subroutine
def _elastic_name(
    known: FinderConstants, program: int, geometry: int, nests: int
) -> tuple[int, int]:
    """The name of the call's class, or None, and its number of elements. It writes the nests."""
    count, positions = c.size_of(_arguments(program)), _positions(program)
    axes, elements = geometry + (1 + count) * ROW_BYTES, 1
    for axis in range(peek(axes, 0)):
        elements *= peek(axes, 1 + 2 * axis)
    is_small = peek(geometry, 4) < _LEAST_TILED_CLASS and elements > 1
    is_plain = peek(geometry, 1) == 0 and _mirror(program) == known.none
    described = 0
    if is_small and is_plain and peek(axes, 0) <= MAX_DIMENSIONS:
        described = describe_class(geometry, count, positions * (positions != known.none), nests)
    if not described:
        return c.retained(known.none), 0
    return c.tuple_of((c.retained(_formula(program)), c.new_bytes(geometry, described))), elements


def find(own: int, given: int, _: int) -> int:
    known, program, key = read_known(c.constants_of(own), 0), peek(given, 0), peek(given, 3)
    count = c.size_of(_arguments(program))
    size = (ARGUMENTS + count) * WORD
    words = malloc(size + _NESTS_BYTES + (1 + count) * (ROW_BYTES + AXES_BYTES))
    if not words:
        return c.no_memory()
    poke(words, FIRST_POSITION, c.low_bits(peek(given, 2)))
    geometry = words + size + _NESTS_BYTES
    described, length = _describe(known, program, peek(given, 1), words, geometry)
    formula, positions = c.retained(_formula(program)), c.retained(_positions(program))
    name = c.tuple_of(
        (formula, positions, c.retained(_mirror(program)), c.new_bytes(geometry, described))
    )
    plan = c.call_with(known.plan_named, name) if name else 0
    class_name = c.retained(known.none)
    if plan == known.none and not length and peek(given, 5) == known.true:
        c.release(class_name)
        c.release(plan)
        class_name, elements = _elastic_name(known, program, geometry, words + size)
        plan = c.call_with(known.plan_named, class_name) if class_name else 0
        if plan != known.none:
            size, length = size + _NESTS_BYTES, elements

    short = c.tuple_item(plan, 0) if plan and plan != known.none else known.none
    is_free = key != known.later and _whole(program) == known.none
    is_free = is_free and short != known.none and c.size_of(known.pending) == 0
    if is_free and length < read_short_walks(c.data_of(short), 0).limit:
        result = _launch(known, c.data_of(short), words, length, given)
        c.release(plan)
        c.release(name)
        c.release(class_name)
    else:
        rest = c.new_bytes(words + FIRST_POSITION * WORD, size - FIRST_POSITION * WORD)
        result = c.tuple_of((name, class_name, plan, rest, c.new_int(length)))
    free(words)
    return result
