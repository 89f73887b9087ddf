"""Remembers shortcuts for the calls that are repeated on NumPy arrays."""

from collections.abc import Callable, Hashable
from typing import Any

from ..backends import Run
from ..core import forks
from ..core.shapes import Shape
from ..core.view import View
from . import pending

_MOST_FOR_A_SHAPE = 4


class Shortcuts:
    """For calls that differ only in their arrays: a target, and up to three sources.

    A call is noted once it has passed its checks, and gets a shortcut when it comes again.
    """

    __slots__ = ("_by_shape", "_most_seen", "_seen")

    def __init__(self, most_seen: int = 1024) -> None:
        self._most_seen = most_seen
        self._by_shape: dict[Shape, tuple[Callable[[int, int, int, int], bool], ...]] = {}
        self._seen: dict[Hashable, list[Any]] = {}

    def took(self, target: Any, first_id: int = 0, second_id: int = 0, third_id: int = 0) -> bool:
        """Takes the `id` of each source."""
        if not pending.has_fills():
            for shortcut in self._by_shape.get(target.shape, ()):
                if shortcut(id(target), first_id, second_id, third_id):
                    return True
        return False

    def note(self, run: Run, key: tuple[int, int], target: View, *sources: View) -> None:
        """Takes what has just been run, its seed and stream, and the views of its NumPy arrays."""
        places = tuple([_place(source, target) for source in sources])
        arrays = [view.owner for view in (target, *sources)]
        call = places, *[(array.shape, array.strides, id(array.dtype)) for array in arrays]
        made = self._seen.get(call)
        if made is None:
            if len(self._seen) >= self._most_seen:
                self._seen, self._by_shape = {}, {}
            self._seen[call] = []
            return
        if not made and target.size:
            made.append(_made(run, key, arrays, places))
        others = self._by_shape.get(target.shape, ())
        if made and made[0] and made[0] not in others:
            self._by_shape[target.shape] = (made[0], *others)[:_MOST_FOR_A_SHAPE]


def _place(source: View, target: View) -> tuple[int, int, bool]:
    """An open range of distances from the target, and whether sources like this one are in it."""
    (low, high), (start, end) = target.span(), source.span()
    distance = source.address - target.address
    if start < high and low < end:
        return distance - 1, distance + 1, True
    return low - end + distance, high - start + distance, False


def _made(*arguments: Any) -> Any:
    with forks.compiling:
        from ..backends.cpu.backend import shortcut  # which imports Numba

        return shortcut(*arguments)
