"""Fits an operand to its target: its block, its device, and memory that they share."""

from ..core.dtypes import DType
from ..core.indexing import stretched, unstretched
from ..core.overlap import share_bytes, shift_between
from ..core.shapes import Block, Shape
from ..core.view import Device, View
from . import pending
from .copies import converted


def block_of(source: View, shape: Shape, block: Block | None) -> View:
    """The part of an array that a target of this shape reads, stretched to that shape.

    Each of its axes has size 1, the global size, or the block's. Spare ones of size 1 may lead.
    """
    if source.shape == shape and not block:
        return source
    return source.restrided(shape, *stretched(source.shape, source.strides, shape, block))


def copied(view: View, device: Device, dtype: DType | None = None) -> View:
    """A copy that repeats where the view does."""
    return block_of(converted(unstretched(view), dtype, device=device), view.shape, None)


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
