"""Remembers shortcuts for copies between NumPy arrays."""

import functools
from collections.abc import Callable

import numpy as np

from ..backends import Map
from ..core import forks
from ..core.shapes import Shape
from ..core.view import view_of_ndarray
from ..formulas.formula import COPY, OperandType
from . import pending
from .copy import checked_geometry

Shortcut = Callable[[int, int], bool]

_MOST_SHAPES, _MOST_FOR_A_SHAPE = 256, 4
_by_shape: dict[Shape, tuple[Shortcut, ...]] = {}


def took_shortcut(dst: np.ndarray, src: np.ndarray) -> bool:
    if not pending.has_fills():
        for shortcut in _by_shape.get(dst.shape, ()):
            if shortcut(id(dst), id(src)):
                return True
    return False


def note_copy(dst: np.ndarray, src: np.ndarray) -> None:
    """After a copy that passed its checks. A geometry gets a shortcut when it comes again."""
    if not dst.size:
        return
    seen = _record(dst.shape, dst.strides, id(dst.dtype), src.shape, src.strides, id(src.dtype))
    if len(seen) < 2:
        seen.append(_shortcut(dst, src) if seen else None)
    others = _by_shape.get(dst.shape, ())
    if seen[-1] and seen[-1] not in others:
        if len(_by_shape) >= _MOST_SHAPES:
            _by_shape.clear()
        _by_shape[dst.shape] = (seen[-1], *others)[:_MOST_FOR_A_SHAPE]


@functools.lru_cache(maxsize=1024)
def _record(*geometry: object) -> list[Shortcut | None]:
    return []


def _shortcut(dst: np.ndarray, src: np.ndarray) -> Shortcut:
    to, start = view_of_ndarray(dst), view_of_ndarray(src)
    geometry = to.shape, to.strides, to.dtype, start.shape, start.strides, start.dtype
    stretched, nearest, farthest = checked_geometry(*geometry)
    strides = to.strides, (0,) * dst.ndim, stretched
    job = Map(COPY, (OperandType(start.dtype),), to.dtype, to.shape, strides)
    with forks.compiling:
        from ..backends.cpu.shortcuts import shortcut

        return shortcut(job, dst, src, nearest, farthest)
