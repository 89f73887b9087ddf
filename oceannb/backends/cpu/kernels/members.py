"""The kernels that group the members of a join, and copy them. `cpu/members.py` says how."""

from ...words import ARGUMENTS, TARGET, WORD
from ..members import Group
from . import objects as c
from .calls import call_kernel
from .geometry import AXES_BYTES, extent_of, read_array, read_known
from .intrinsics import peek, poke, reader, scratch

_reserve_axes, _reserve_words = scratch(AXES_BYTES), scratch((ARGUMENTS + 1) * WORD)
_read_group = reader(Group)


def survey(own: int, given: int, _: int) -> int:
    known = read_known(c.constants_of(own), 0)
    members, number = peek(given, 0), c.low_bits(peek(given, 1))
    axis, places = c.low_bits(peek(given, 2)), c.data_of(peek(given, 3))
    first, axes = (
        read_array(known, c.tuple_item(members, number), _reserve_axes()),
        _reserve_axes(),
    )
    rank, are_dense, are_equal = peek(first.axes, 0), True, True
    while number < c.size_of(members):
        member = read_array(known, c.tuple_item(members, number), axes)
        if (member.dtype, member.card, peek(axes, 0)) != (first.dtype, first.card, rank):
            break
        are_dense &= extent_of(member)[3]
        for k in range(1, 2 * rank + 1):
            is_same = peek(axes, k) == peek(first.axes, k)
            are_equal &= is_same
            are_dense &= is_same or k % 2 == 0 or k == 2 * axis + 1
        if not (are_dense or are_equal):
            break
        length = peek(axes, 2 * axis + 1) if 0 <= axis < rank else 1
        poke(places, 2 * number, member.address)
        poke(places, 2 * number + 3, peek(places, 2 * number + 1) + length)
        number += 1
    return c.new_int(number)


def copy_members(address: int, _: int, first: int, stop: int) -> int:
    group, words = _read_group(address, 0), _reserve_words()
    for k in range(TARGET):
        poke(words, k, 0)
    for number in range(first, stop):
        start = peek(group.places, 2 * number + 1)
        length = (peek(group.places, 2 * number + 3) - start) * group.inner
        for row in range(group.rows):
            source = peek(group.places, 2 * number) + row * length * group.itemsize
            poke(words, ARGUMENTS, source)
            poke(
                words,
                TARGET,
                group.target + start * group.target_step + row * group.target_pitch,
            )
            status = call_kernel(group.walker, group.walk, words, 0, group.tiles or length)
            if status:
                return status
    return 0
