"""Lays out the buffers that a walk's steps hand a tile through."""

from collections.abc import Sequence

from ..machine import CACHE_LINE
from .walks import Slot, Tile


class Buffers:
    def __init__(self, tile: Tile) -> None:
        self._tile, self._count = tile, 0
        self.bytes = 0

    def new(
        self, size: int, axes: Sequence[int], signs: Sequence[int], padded: int | None = None
    ) -> Slot:
        """Dense along `axes`, each in the direction of its sign. Axis `padded` starts a line."""
        strides, offset, length = [0] * len(self._tile), self.bytes, size
        for axis in axes:
            if axis == padded:
                length = _whole_lines(length) | CACHE_LINE  # an odd number uses all cache sets
            strides[axis] = -length if signs[axis] < 0 else length
            offset += (self._tile[axis].most - 1) * length * (signs[axis] < 0)
            length *= self._tile[axis].most
        self.bytes, self._count = self.bytes + _whole_lines(length), self._count + 1
        return Slot(f"buffer {self._count}", None, offset, tuple(strides), size)


def _whole_lines(size: int) -> int:
    return -(-size // CACHE_LINE) * CACHE_LINE
