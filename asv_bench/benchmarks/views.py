"""Contests on views that are common in programs and awkward for a loop."""

from collections.abc import Callable
from functools import partial

import numpy as np

from . import contests
from .method import SMALL, Contest, feature, need, varied
from .survey import constant_contest, copy_contest


def _ones(*shape: int, dtype: str = "float32") -> np.ndarray:
    return np.ones([min(size, 40) for size in shape] if SMALL else shape, dtype)


def _to_planes(*key: slice) -> Contest:
    source = _ones(1080, 1920, 3, dtype="uint8")[key].transpose(2, 0, 1)
    return copy_contest(np.ones(source.shape, np.float32), source)


def _odd_address() -> Contest:
    source = _ones(40_000_000, dtype="uint8")[1:]
    return copy_contest(_ones(40_000_000, dtype="uint8")[1:], source.copy())


def _shift() -> Contest:
    array = _ones(1 << 22)
    return copy_contest(array[:-1], array[1:])


def _from_transpose() -> Contest:
    target = _ones(127_100, 34, dtype="float64")[:, :33]
    return copy_contest(target, np.ones(target.shape, order="F"))


def _eye() -> Contest:
    torch = need("torch")

    def contest(turn: int) -> Contest:
        size = 8 if SMALL else 2048 - turn
        peers = {
            "NumPy": partial(np.eye, size, dtype=np.uint8),
            "torch": partial(torch.eye, size, dtype=torch.uint8),
        }
        return Contest(partial(feature("eye"), size, dtype=np.uint8), peers)

    return varied(contest)


def small_copy() -> Contest:
    return copy_contest(_ones(32, 32), _ones(32, 32))


CONTESTS: dict[str, Callable[[], Contest]] = {
    "a constant into rows of 16": lambda: constant_contest(_ones(16384, 32)[:, :16]),
    "a broadcast row of 16": lambda: copy_contest(_ones(16384, 16), _ones(16)),
    "sliced rows of 16": lambda: copy_contest(_ones(16384, 16), _ones(16384, 32)[:, :16]),
    "windowed frames of 16": partial(contests.frames, 1 << 17, 16, 8),
    "rows of 33 from a transpose": _from_transpose,
    "a cropped image to planes": partial(_to_planes, slice(4, -4), slice(7, -7)),
    "a flipped image to planes": partial(_to_planes, slice(None), slice(None, None, -1)),
    "BGR to planes": partial(_to_planes, slice(None), slice(None), slice(None, None, -1)),
    "RGB into RGBA": lambda: copy_contest(
        _ones(1080, 1920, 4, dtype="uint8")[..., :3], _ones(1080, 1920, 3, dtype="uint8")
    ),
    "40 MB to an odd address": _odd_address,
    "a shift by one element": _shift,
    "eye in uint8": _eye,
}
