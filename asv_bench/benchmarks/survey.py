"""Contests of ordinary fills and copies on ordinary views, which are drawn from a seed."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .method import SMALL, Contest, cropped, feature, need, varied

COUNT = 4 if SMALL else 200
_DTYPES = ["uint8", "int16", "float32", "float32", "float64"]
_CASTS = [("uint8", "float32"), ("int16", "float32"), ("float32", "float16")]
_CASTS += [("float64", "float32"), ("float32", "float64"), ("int32", "int64")]
_KINDS = ["copy"] * 5 + ["cast"] * 3 + ["shift", "constant", "constant", "normal", "uniform"]


class _Layout:
    """A view's place in its memory: an order of axes, margins, flips and an address."""

    def __init__(self, random: np.random.Generator, shape: list[int], may_repeat: bool) -> None:
        rank = len(shape)
        self.order = random.permutation(rank) if random.random() < 0.35 else np.arange(rank)
        self.margins = [int(random.choice([0, 0, 0, 1, min(n, 16)])) for n in shape]
        self.margins = [
            min(margin, 1) if n < 5 else margin
            for margin, n in zip(self.margins, shape, strict=True)
        ]
        self.flipped = [random.random() < (0.3 if n == 3 else 0.07) for n in shape]
        repeated = int(random.integers(rank)) if may_repeat and random.random() < 0.15 else None
        self.shape = [1 if axis == repeated else n for axis, n in enumerate(shape)]
        self.misaligned = int(random.random() < 0.1)

    def make(self, dtype: str) -> np.ndarray:
        outer = [self.shape[axis] + self.margins[axis] for axis in self.order]
        memory = np.ones(math.prod(outer) + 1, dtype)[self.misaligned :][: math.prod(outer)]
        view = memory.reshape(outer).transpose(np.argsort(self.order))
        view = view[
            tuple(slice(m // 2, m // 2 + n) for m, n in zip(self.margins, self.shape, strict=True))
        ]
        return view[tuple(slice(None, None, -1 if flip else 1) for flip in self.flipped)]

    def __str__(self) -> str:
        axes = [
            f"{'-' * self.flipped[k]}{k}{'*' * (self.shape[k] == 1)}{'+' * bool(self.margins[k])}"
            for k in self.order
        ]
        return f"[{' '.join(axes)}]{' odd' * self.misaligned}"


def _shape(random: np.random.Generator, elements: float) -> list[int]:
    """Draw a shape of about this many elements. Its last axis may be channels or a short row."""
    rank = int(random.integers(2, 5))
    channels, short_row = int(random.choice([3, 3, 4])), int(random.integers(2, 65))
    last = [[], [], [channels], [short_row]][random.integers(4)]
    shares = random.dirichlet([4] * (rank - len(last)))
    return [max(round((elements / math.prod(last)) ** share), 2) for share in shares] + last


def _torch(array: np.ndarray) -> Any:
    """Return the array as a tensor, or None if it has a negative stride, which torch refuses."""
    return None if min(array.strides) < 0 else need("torch").from_numpy(array)


def constant_contest(target: np.ndarray) -> Contest:
    constant = feature("Filler.constant")

    def contest(turn: int) -> Contest:
        [dst], value = cropped(turn, target), 1 + turn % 249
        peers = {"NumPy": partial(dst.fill, value)}
        if (tensor := _torch(dst)) is not None:
            peers["torch"] = partial(tensor.fill_, value)
        return Contest(lambda: constant(value).fill(dst), peers)

    return varied(contest)


def _random_contest(kind: str, target: np.ndarray) -> Contest:
    generator, filler = np.random.Generator(np.random.SFC64(1)), feature(f"Filler.{kind}")()
    method = generator.random if kind == "uniform" else generator.standard_normal
    draw = partial(method, dtype=target.dtype)

    def contest(turn: int) -> Contest:
        [dst] = cropped(turn, target)
        peers = {"NumPy": partial(draw, out=dst)}
        if not dst.flags.forc:  # NumPy draws only into dense memory
            peers = {"NumPy": lambda: np.copyto(dst, draw(dst.shape))}
        if (tensor := _torch(dst)) is not None:
            peers["torch"] = getattr(tensor, f"{kind}_")
        return Contest(partial(filler.fill, dst), peers)

    return varied(contest)


def copy_contest(target: np.ndarray, source: np.ndarray) -> Contest:
    has_torch = _torch(source) is not None and not np.may_share_memory(target, source)
    broadcast = np.lib.stride_tricks.as_strided(
        source, target.shape, np.broadcast_to(source, target.shape).strides
    )

    def contest(turn: int) -> Contest:
        dst, src = cropped(turn, target, broadcast)
        peers = {"NumPy": partial(np.copyto, dst, src, "unsafe")}
        if has_torch and (tensor := _torch(dst)) is not None:
            peers["torch"] = partial(tensor.copy_, _torch(src))
        return Contest(partial(feature("copy"), dst, src), peers)

    return varied(contest)


def _contest(kind: str, dtypes: Any, target: _Layout, source: _Layout) -> Contest:
    dst = target.make(dtypes[1])
    if kind == "constant":
        return constant_contest(dst)
    if kind in ("normal", "uniform"):
        return _random_contest(kind, dst)
    if kind == "shift":
        return copy_contest(dst[:-1], dst[1:])
    return copy_contest(dst, source.make(dtypes[0]))


@functools.cache
def cases(seed: int = 1) -> dict[str, Callable[[], Contest]]:
    """Return the survey's contests. Each is named by its kind, dtypes, shape and layouts.

    A layout lists the axes from the outermost in memory. There, - marks a flipped axis, + one with
    a margin, and * one that is broadcast.
    """
    random, drawn = np.random.default_rng(seed), {}
    while len(drawn) < COUNT:
        kind = str(random.choice(_KINDS))
        own = random.choice(["float32", "float64"] if kind in ("normal", "uniform") else _DTYPES)
        dtypes = _CASTS[random.integers(len(_CASTS))] if kind == "cast" else (str(own),) * 2
        size = 2 ** (12 if SMALL else random.uniform(18, 26))
        shape = _shape(random, size / np.dtype(dtypes[1]).itemsize)
        target, source = _Layout(random, shape, False), _Layout(random, shape, True)
        name = f"{kind} {dtypes[1]} {'x'.join(map(str, shape))} {target}"
        name += f" from {dtypes[0]} {source}" if kind in ("copy", "cast") else ""
        drawn[name] = partial(_contest, kind, dtypes, target, source)
    return drawn
