"""Reads a call from Python's objects into its words and its geometry.

A *geometry* is all that a plan depends on, as bytes that can be part of a dictionary's key. It is a
`Geometry`, then the `AxisList` of the target, and then that of each operand. A flat call's has no
axes, so that all lengths share a plan.
"""

from typing import Annotated

from numba import types

from ....core.dtypes import float32, int64, uint32
from ....formulas.values import Value, where
from ... import ALIGNMENT
from ...machine import Machine, traced
from ...words import ARGUMENTS, FIRST_POSITION, TARGET
from ..finder import FinderConstants
from ..planner import SIZE_CLASSES
from ..structs import Inline, Rows, Words
from . import c_api
from .arrays import ArrayInfo, AxisList, as_axis_list, extent_of, list_after, read_array
from .compiler import subroutine
from .objects import ProgramObject, as_bytes, as_operand, as_scalar, as_table
from .pointers import PyObject, address, stack_room

APART = -(2**63)
"""The `distance` of an anchor, or of an operand that shares no byte with the target."""

_IS_WRITABLE, _IS_OPERAND, _IS_ANCHOR, _IS_LENT, _HAS_TARGETS_SHAPE = 1, 2, 4, 8, 16


class TargetRow:
    dtype: int
    itemsize: int
    placement: int  # as in `ArrayInfo`
    position_misalignment: int  # of the first position, which matters only on a GPU
    flags: int
    size_class: int  # how many of the planner's `SIZE_CLASSES` its bytes reach


class ArgumentRow:
    """Describes an argument. What does not apply to a scalar or a `Table` is 0."""

    dtype: int  # or the address of a scalar's type
    itemsize: int
    placement: int
    wanted_dtype: int  # what the formula is to get, or 0 for the elements as they are stored
    flags: int
    distance: int  # from the target's address, or `APART`


class Geometry:
    target: Annotated[TargetRow, Inline()]
    arguments: Annotated[Rows[ArgumentRow], Inline(0)]


_reserve_info = stack_room(ArrayInfo)


@subroutine
def target_axes(geometry: Geometry, argument_count: int) -> AxisList:
    return as_axis_list(geometry.arguments + argument_count)


@traced(types.int64)
def bits_of(machine: Machine, number: Value, itemsize: Value) -> Value:
    """Return the bits of a float64, after rounding it to a float32 if `itemsize` is 4."""
    return where(itemsize == 4, number.to(float32).view(uint32).to(int64), number.view(int64))


@subroutine
def _read_scalar(
    constants: FinderConstants, scalar: PyObject, precision: int
) -> tuple[PyObject, int]:
    """Return the type that the formula gets a scalar as, and its word.

    `precision` is the item size of the float that Python's numbers are rounded to, or 0.
    """
    kind = scalar.type
    if kind is constants.single_type:
        return kind, bits_of(c_api.to_double(scalar), 4)
    is_integer = c_api.is_subtype(kind, constants.int_type) != 0
    if precision and (is_integer or c_api.is_subtype(kind, constants.float_type)):
        rounded_type = constants.single_type if precision == 4 else constants.float_type
        return rounded_type, bits_of(c_api.to_double(scalar), precision)
    if is_integer:
        return kind, c_api.low_bits(scalar)
    if kind is constants.bytes_type:
        return kind, as_bytes(scalar).words[0]
    return kind, as_scalar(scalar).bits


@subroutine
def _have_same_shape(first: AxisList, second: AxisList) -> bool:
    if first.rank != second.rank:
        return False
    are_same = True
    for k in range(first.rank):
        are_same &= first.axes[k].size == second.axes[k].size
    return are_same


@subroutine
def describe(
    constants: FinderConstants,
    program: ProgramObject,
    target_array: PyObject,
    words: Words,
    geometry: Geometry,
) -> tuple[int, int]:
    """Write a call's geometry, and its words from `TARGET` on.

    Return the geometry's size in bytes, and the call's length if it is flat, or else 0.
    """
    arguments, none = program.arguments, constants.none
    precision_dtype = program.formula.precision
    precision = 0 if precision_dtype is none else precision_dtype.itemsize

    target = _reserve_info()
    read_array(constants, target_array, target, target_axes(geometry, arguments.size))
    length, target_low, target_high, is_flat = extent_of(target)
    is_flat &= length > 0 and target.card == 0
    is_flat &= program.position_strides is none and program.mirror is none

    words[TARGET] = target.address
    _describe_target(geometry, target, length, words[FIRST_POSITION])

    source, next_axes = _reserve_info(), list_after(target.axis_list)
    for number in range(arguments.size):
        argument, row = arguments.items[number], geometry.arguments[number]
        row.dtype = row.itemsize = row.placement = row.wanted_dtype = row.flags = row.distance = 0
        kind = argument.type
        is_anchor = is_apart = False
        if kind is constants.operand_type:
            operand = as_operand(argument)
            argument = operand.array
            row.wanted_dtype = 0 if operand.dtype is none else operand.dtype.code
            is_anchor = operand.is_anchor is constants.true
            is_apart = operand.is_apart is constants.true
        elif kind is constants.table_type:
            argument = as_table(argument).array
        elif kind is not constants.ndarray_type and kind is not constants.view_type:  # a scalar
            scalar_type, word = _read_scalar(constants, argument, precision)
            row.dtype = address(scalar_type)
            words[ARGUMENTS + number] = word
            continue

        read_array(constants, argument, source, next_axes)
        words[ARGUMENTS + number] = source.address
        row.placement = source.placement
        if kind is constants.table_type:
            continue  # no plan depends on a table's axes, so the next list overwrites them
        next_axes = list_after(next_axes)

        size, low, high, is_dense = extent_of(source)
        may_overlap = low < target_high and target_low < high and not (is_anchor or is_apart)
        has_targets_shape = _have_same_shape(source.axis_list, target.axis_list)
        row.dtype, row.itemsize = source.dtype, source.itemsize
        row.distance = source.address - target.address if may_overlap else APART
        row.flags = _IS_OPERAND | is_anchor * _IS_ANCHOR | source.is_lent * _IS_LENT
        row.flags |= has_targets_shape * _HAS_TARGETS_SHAPE
        is_flat &= is_dense and (has_targets_shape or size == 1) and not is_anchor
        is_flat &= row.distance == APART or row.distance == 0

    if is_flat:  # The lists of axes come last, and are left out.
        return address(target.axis_list) - address(geometry), length
    return address(next_axes) - address(geometry), 0


@subroutine
def _describe_target(
    geometry: Geometry, target: ArrayInfo, length: int, first_position: int
) -> None:
    """Write the target's row of a geometry. `length` is its number of elements."""
    row = geometry.target
    row.dtype, row.itemsize, row.placement = target.dtype, target.itemsize, target.placement
    row.position_misalignment = first_position % ALIGNMENT if target.card else 0
    row.flags = target.is_writable * _IS_WRITABLE | target.is_lent * _IS_LENT
    row.size_class = 0
    for least_bytes in SIZE_CLASSES:
        row.size_class += length * target.itemsize >= least_bytes
