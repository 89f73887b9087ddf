"""Shapes, and blocks of a larger global shape."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .arguments import as_integer

Shape = tuple[int, ...]

MAX_DIMENSIONS = 32
MAX_ELEMENTS = 2**62


def as_integers(values: Any, name: str) -> Shape:
    """Return a tuple of Python integers, given one integer or a sequence of them."""
    if isinstance(values, tuple | list | range) or getattr(values, "ndim", 0) == 1:
        return tuple([v if type(v) is int else as_integer(v, f"each of {name}") for v in values])
    return (as_integer(values, name),)


def unpacked(arguments: Sequence[Any]) -> Any:
    """Return the only argument, or else all, so that `f(2, 3)` and `f((2, 3))` mean the same."""
    return arguments[0] if len(arguments) == 1 else arguments


def as_shape(values: Any, name: str = "shape") -> Shape:
    if type(values) is int and 0 <= values <= MAX_ELEMENTS:
        return (values,)
    shape = as_integers(values, name)
    check_rank(len(shape))
    if shape and min(shape) < 0:
        raise ValueError(f"{name} {shape} has a negative dimension")
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise ValueError(f"{name} {shape} is too large: the limit is 2**62 elements")
    return shape


def check_rank(ndim: int) -> None:
    if ndim > MAX_DIMENSIONS:
        raise ValueError(f"{ndim} dimensions are too many: the limit is {MAX_DIMENSIONS}")


def as_axis(axis: Any, ndim: int) -> int:
    """Return an axis counted from the start, or raise if it is out of range."""
    number = as_integer(axis, "an axis")
    if not -ndim <= number < ndim:
        raise IndexError(f"axis {number} is out of range for {ndim} dimensions")
    return number % ndim


def infer_shape(requested: Any, current: Shape) -> Shape:
    """Return the shape that a reshape of `current` asks for, with any -1 worked out."""
    sizes = as_integers(requested, "shape")
    total = math.prod(current)
    if sizes.count(-1) > 1:
        raise ValueError(f"shape {sizes} has more than one -1")
    known_total = math.prod(as_shape([size for size in sizes if size != -1]))
    shape = tuple(total // max(known_total, 1) if size == -1 else size for size in sizes)
    if math.prod(shape) != total or (known_total == 0 and -1 in sizes):
        raise ValueError(f"cannot reshape {current} ({total} elements) to {sizes}")
    check_rank(len(shape))
    return shape


class Block(NamedTuple):
    """The place of a target in a larger global shape. `offset` indexes its first element there."""

    global_shape: Shape
    offset: Shape


def as_block(shape: Shape, global_shape: Any, offset: Any) -> Block:
    """Return the block for a target of `shape`, or raise if it does not fit in `global_shape`."""
    if global_shape is None or offset is None:
        raise ValueError("global_shape and offset must be given together")
    whole = as_shape(global_shape, "global_shape")
    start = as_integers(offset, "offset")
    if not len(shape) == len(whole) == len(start):
        raise ValueError(
            f"the target's shape {shape}, global_shape {whole} and offset {start} "
            "must have the same number of dimensions"
        )
    axes = zip(start, shape, whole, strict=True)
    if any(first < 0 or first + size > total for first, size, total in axes):
        raise ValueError(
            f"a block of shape {shape} at offset {start} lies outside global_shape {whole}"
        )
    return Block(whole, start)


def broadcasts_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)
