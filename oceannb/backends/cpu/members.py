"""Runs one plan for each of many arrays, which a join would take too long to visit in Python."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...core.view import address_of
from ..words import ARGUMENTS, TARGET
from .kernels import objects as c
from .kernels.calls import call_walker
from .kernels.compiler import Kernel, compile_kernel
from .kernels.geometry import AXES_BYTES, Known, extent_of, read_array, read_known
from .kernels.intrinsics import WORD, peek, poke, reader, scratch
from .schedule import Schedule

_reserve_axes, _reserve_words = scratch(AXES_BYTES), scratch((ARGUMENTS + 1) * WORD)


@functools.cache
def surveyor() -> Callable[[tuple[Any, ...], int, int, np.ndarray], int]:
    """`survey(members, first, axis, places)` gives the end of a group that starts at `first`.

    A group's members have one dtype and device. Either they have one geometry, or they are dense
    and differ only along `axis`, which is -1 for a new one. Row k of `places` gets member k's
    address, and row k + 1 where that member ends along the axis.
    """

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

    return c.builtin(compile_kernel(survey, returns=types.int64, caller="C"), Known())


class Group(NamedTuple):
    """Each member is `rows` calls of a walk, which copies it or one of its rows."""

    walker: int
    walk: int
    tiles: int  # or 0 for a flat walk, whose length is `inner` for each step along the axis
    inner: int
    itemsize: int
    rows: int
    places: int
    target: int
    target_step: int  # along the axis
    target_pitch: int  # between rows


_read_group = reader(Group)


@functools.cache
def _copier() -> Kernel:
    def copy_members(address: int, _: int, first: int, stop: int) -> None:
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
                call_walker(group.walker, group.walk, words, 0, group.tiles or length)

    return compile_kernel(copy_members)


def cost_of(each: Schedule, length: int) -> float:
    """In nanoseconds, of one call of a copy's plan."""
    return (each.tiles or length) * (each.tile_cost or 0) + 20


def copy_members(each: Schedule, count: int, cost: float, **fields: int) -> None:
    """`each` copies one member or row, and `cost` is a member's. The fields are `Group`'s."""
    table = np.array(Group(each.kernel.address, each.address, each.tiles, **fields))
    Schedule(_copier(), address_of(table), count, cost, False, table).launch(b"", 0, None, None)
