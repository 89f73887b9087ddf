"""Remembers shortcuts for the fills and copies that are repeated on NumPy arrays."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..backends import Run
from ..core import forks
from ..core.devices import CPU
from ..core.overlap import share_bytes, shift_between
from ..core.shapes import Shape
from ..core.view import View
from . import pending
from .copy import checked_geometry, planned_copy

_MOST_SEEN, _MOST_FOR_A_SHAPE = 1024, 4


class Shortcuts:
    """A call is noted once it has passed its checks, and gets a shortcut when it comes again."""

    __slots__ = ("_by_shape", "_seen")

    def __init__(self) -> None:
        self._by_shape: dict[Shape, tuple[Callable[[int, int], bool], ...]] = {}
        self._seen: dict[Hashable, list[Any]] = {}

    def took(self, target: Any, source_id: int = 0) -> bool:
        if not pending.has_fills():
            for shortcut in self._by_shape.get(target.shape, ()):
                if shortcut(id(target), source_id):
                    return True
        return False

    def note_fill(self, target: Any, run: Run, key: tuple[int, int]) -> None:
        self._note(target, (run, id(target.dtype)), lambda: _made(run, key, [target]))

    def note_copy(self, dst: Any, src: Any, to: View, start: View) -> None:
        """Takes the arrays and their views."""
        geometry = to.shape, to.strides, to.dtype, start.shape, start.strides, start.dtype
        strides, nearest, farthest = checked_geometry(*geometry)
        distance = start.address - to.address
        is_near = nearest < distance < farthest
        distances = (distance - 1, distance + 1, True) if is_near else (nearest, farthest, False)

        def make() -> Any:
            overlaps = share_bytes(to, start)
            shift = shift_between(to, start) if overlaps else None
            if overlaps and shift is None:  # it needs a temporary copy
                return None
            plan = planned_copy(CPU, to.shape, to.strides, to.dtype, strides, start.dtype, shift)
            return _made(plan(to, 0, (0,), ()), (0, 0), [dst, src], distances)

        self._note(dst, (geometry, id(dst.dtype), id(src.dtype), distances), make)

    def _note(self, target: np.ndarray, call: Hashable, make: Callable[[], Any]) -> None:
        made = self._seen.get(call)
        if made is None:
            if len(self._seen) >= _MOST_SEEN:
                self._seen, self._by_shape = {}, {}
            self._seen[call] = []
            return
        if not made and target.size:
            made.append(make())
        others = self._by_shape.get(target.shape, ())
        if made and made[0] and made[0] not in others:
            self._by_shape[target.shape] = (made[0], *others)[:_MOST_FOR_A_SHAPE]


def _made(*arguments: Any) -> Any:
    with forks.compiling:
        from ..backends.cpu.shortcuts import shortcut  # which imports Numba

        return shortcut(*arguments)
