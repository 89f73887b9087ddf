"""Copies many of a join's *members* with one plan, since a loop in Python would be too slow.

The members are the arrays that are being joined.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.view import address_of
from .finder import FinderConstants
from .loading import builtin, load
from .schedule import Schedule
from .structs import Rows


class MemberRow:
    """A row of `places`. A member ends where the next row starts, so there is one row more."""

    address: int
    start: int  # its index in the result, along the join's axis


@functools.cache
def surveyor() -> Callable[[tuple[Any, ...], int, int, np.ndarray], int]:
    """Make the function `survey(members, first, axis, places)`, which finds a group of members.

    It returns the end of the group that starts at `first`, and writes its rows of `places`. A
    group's members have one dtype and device. Either they have one shape and strides, or they are
    dense and differ only along `axis`, which is -1 for a new axis.
    """
    return builtin(load("members.survey"), FinderConstants())


class Group(NamedTuple):
    """How to copy a group. A member takes `rows` calls of a walk, which copies one row or all."""

    walker: int
    walk: int
    tiles: int  # or 0 for a flat walk
    inner: int  # a flat walk's elements for each index along the axis
    itemsize: int
    rows: int
    places: Rows[MemberRow]
    target: int
    target_step: int  # along the axis
    target_pitch: int  # between rows


def cost_of(each: Schedule, length: int) -> float:
    """Estimate the nanoseconds of one call of a copy's schedule."""
    return (each.tiles or length) * (each.tile_cost or 0) + 20


def copy_members(each: Schedule, count: int, cost: float, **fields: Any) -> None:
    """Copy `count` members, of `cost` nanoseconds each. `fields` are the rest of their `Group`."""
    table = np.array(Group(each.kernel.address, each.address, each.tiles, **fields))
    copier = load("members.copy_members")
    Schedule(copier, address_of(table), count, cost, False, table).launch(b"", 0, None, None)
