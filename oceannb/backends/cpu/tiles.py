"""Chooses a tile: a box of the nest that stays in a cache, and is long runs for all who use it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...core.shapes import Shape
from .walks import Cut, Tile

_LEAST_BYTES = 8 * 1024  # makes the walker's own work negligible
_MOST_BYTES = 128 * 1024  # of a buffer, which then fits in any L2 cache
_LEAST_TILES = 8
_WANTED_RUN_BYTES = 2048
_WANTED_STREAMED_BYTES = 8192  # the ends of a streamed run are stored plainly, which is slow


class Order(NamedTuple):
    """The axes along which a slot moves, from the smallest stride, and the bytes in its items."""

    axes: tuple[int, ...]
    size: int


def choose_tile(
    sizes: Shape, orders: Sequence[Order], elements: int | None, is_staged: bool, streaming: bool
) -> Tile:
    """The first order has all the axes. `elements` is the volume, where no cache sets it."""
    size = max(order.size for order in orders)
    extents = [1] * len(sizes)
    if elements or all(order.axes == orders[0].axes for order in orders):
        room = elements or _LEAST_BYTES // size
        for axis in orders[0].axes:
            extents[axis] = min(sizes[axis], 1 << max(room.bit_length() - 1, 0))
            room = room // sizes[axis] if extents[axis] == sizes[axis] else 0
        return tuple(map(_cut, sizes, extents))
    # Without a buffer a tile may be larger, while there are still some for each thread.
    share = min(max(math.prod(sizes) * size // _LEAST_TILES, _MOST_BYTES), 4 * _MOST_BYTES)
    most = _MOST_BYTES if is_staged else share
    wanted = _WANTED_STREAMED_BYTES if streaming else _WANTED_RUN_BYTES
    while runs := [run for order in orders if (run := _run(order, sizes, extents))]:
        run_bytes, axis = min(runs)
        held = math.prod(extents) * size
        if held >= most * 3 // 4 or (held >= _LEAST_BYTES and run_bytes >= wanted):
            break
        extents[axis] = min(2 * extents[axis], sizes[axis])
    return tuple(map(_cut, sizes, extents))


def _run(order: Order, sizes: Shape, extents: list[int]) -> tuple[int, int] | None:
    """The bytes that a slot covers before it must jump, and the axis that would add to them."""
    length = order.size
    for axis in order.axes:
        length *= extents[axis]
        if extents[axis] < sizes[axis]:
            return length, axis
    return None


def _cut(size: int, extent: int) -> Cut:
    """A sliver at the end joins the tile before it."""
    tiles = (size + extent // 2) // extent
    return Cut(size, extent if tiles > 1 else size, tiles)
