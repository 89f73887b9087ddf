"""Fits an operand to its target: its block, its device, and memory that they share."""

import functools

from ..core.devices import Device
from ..core.indexing import unstretched
from ..core.overlap import share_bytes, shift_between
from ..core.shapes import Block, Shape
from ..core.view import View
from . import pending
from .copy import converted


def block_of(source: View, shape: Shape, block: Block | None) -> View:
    """The part of an array that a target of this shape reads, stretched to that shape.

    Each of its axes has size 1, the global size, or the block's. Spare ones of size 1 may lead.
    """
    if source.shape == shape and not block:
        return source
    return source.restrided(shape, *_stretched(source.shape, source.strides, shape, block))


@functools.lru_cache(maxsize=1024)
def _stretched(sizes: Shape, steps: Shape, shape: Shape, block: Block | None) -> tuple[Shape, int]:
    """The strides of that part, and its distance from the array's start."""
    whole, offset = block or (shape, (0,) * len(shape))
    spare = max(len(sizes) - len(shape), 0)
    axes = [(1, 0)] * (len(shape) - len(sizes))
    axes += zip(sizes[spare:], steps[spare:], strict=True)
    fits, strides, start = sizes[:spare] == (1,) * spare, [], 0
    for (size, stride), own, total, first in zip(axes, shape, whole, offset, strict=True):
        fits = fits and size in (1, own, total)
        strides.append(0 if size == 1 else stride)
        start += first * strides[-1] if size == total else 0
    if not fits:
        where = f"{whole}, or to its block of {shape}" if block else shape
        raise ValueError(f"shape {sizes} does not broadcast to {where}")
    return tuple(strides), start


def copied(view: View, device: Device) -> View:
    """A copy that repeats where the view does."""
    return block_of(converted(unstretched(view), device=device), view.shape, None)


def safe_to_read(source: View, target: View) -> View:
    """The source, or a copy if it is elsewhere or would be overwritten before it is read."""
    pending.begin_read(source)
    in_the_way = share_bytes(target, source) and shift_between(target, source) != 0
    return copied(source, target.device) if in_the_way or source.device != target.device else source


def apart_from(source: View, target: View) -> View:
    """The source, or a copy if it is elsewhere or shares any byte with the target."""
    pending.begin_read(source)
    is_usable = source.device == target.device and not share_bytes(target, source)
    return source if is_usable else copied(source, target.device)
