"""Runs one plan for each of many arrays, which a join would take too long to visit in Python."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.view import address_of
from .finder import FinderConstants
from .loading import builtin, load
from .schedule import Schedule


@functools.cache
def surveyor() -> Callable[[tuple[Any, ...], int, int, np.ndarray], int]:
    """`survey(members, first, axis, places)` gives the end of a group that starts at `first`.

    A group's members have one dtype and device. Either they have one geometry, or they are dense
    and differ only along `axis`, which is -1 for a new one. Row k of `places` gets member k's
    address, and row k + 1 where that member ends along the axis.
    """

    return builtin(load("members.survey"), FinderConstants())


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


def cost_of(each: Schedule, length: int) -> float:
    """In nanoseconds, of one call of a copy's plan."""
    return (each.tiles or length) * (each.tile_cost or 0) + 20


def copy_members(each: Schedule, count: int, cost: float, **fields: int) -> None:
    """`each` copies one member or row, and `cost` is a member's. The fields are `Group`'s."""
    table = np.array(Group(each.kernel.address, each.address, each.tiles, **fields))
    copier = load("members.copy_members")
    Schedule(copier, address_of(table), count, cost, False, table).launch(b"", 0, None, None)
