"""The kernels that group the members of a join, and copy them. `cpu/members.py` specifies them."""

from typing import Any

from ...words import ARGUMENTS, TARGET
from ..members import Group, MemberRow
from ..structs import Rows, Words
from . import c_api
from .arrays import ArrayInfo, AxisList, extent_of, read_array
from .calls import call_kernel
from .finder import as_finder_constants
from .objects import ArrayObject, TupleObject, constants_address
from .pointers import PyObject, caster, stack_room


class SurveyArguments:
    members: TupleObject
    first: Any
    axis: Any
    places: ArrayObject


_as_member_rows = caster(Rows[MemberRow])
_reserve_info, _reserve_axes = stack_room(ArrayInfo), stack_room(AxisList)
_reserve_words = stack_room(Words, ARGUMENTS + 1)


def survey(closure: TupleObject, call: SurveyArguments, argument_count: int) -> PyObject:
    constants, members = as_finder_constants(constants_address(closure)), call.members
    number, join_axis = c_api.low_bits(call.first), c_api.low_bits(call.axis)
    places = _as_member_rows(call.places.data)
    first, first_axes = _reserve_info(), _reserve_axes()
    member, member_axes = _reserve_info(), _reserve_axes()
    read_array(constants, members.items[number], first, first_axes)
    rank = first_axes.rank

    are_equal = True  # in shape and strides
    are_dense = True  # and of one shape, but for the join's axis
    while number < members.size:
        read_array(constants, members.items[number], member, member_axes)
        if member.dtype != first.dtype or member.card != first.card or member_axes.rank != rank:
            break
        is_dense = extent_of(member)[-1]
        are_dense &= is_dense
        for k in range(rank):
            axis, first_axis = member_axes.axes[k], first_axes.axes[k]
            are_equal &= axis.size == first_axis.size and axis.stride == first_axis.stride
            are_dense &= axis.size == first_axis.size or k == join_axis
        if not (are_dense or are_equal):
            break
        length = member_axes.axes[join_axis].size if 0 <= join_axis < rank else 1
        places[number].address = member.address
        places[number + 1].start = places[number].start + length
        number += 1
    return c_api.new_int(number)


def copy_members(group: Group, _: int, first: int, stop: int) -> int:
    words = _reserve_words()
    for k in range(TARGET):
        words[k] = 0
    for number in range(first, stop):
        member = group.places[number]
        length = (group.places[number + 1].start - member.start) * group.inner
        target = group.target + member.start * group.target_step
        for row in range(group.rows):
            words[ARGUMENTS] = member.address + row * length * group.itemsize
            words[TARGET] = target + row * group.target_pitch
            status = call_kernel(group.walker, group.walk, words, 0, group.tiles or length)
            if status:
                return status
    return 0
