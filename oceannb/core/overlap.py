"""Whether views share bytes, with themselves or each other."""

import math

import numpy as np

from .devices import CPU
from .view import View

# Exact overlap is NP-hard. Past this much work, views are taken to overlap.
_MAX_WORK = 100_000


def spans_meet(first: View, second: View) -> bool:
    (low, high), (other_low, other_high) = first.span(), second.span()
    return low < other_high and other_low < high and first.device == second.device


def _outline(view: View) -> np.ndarray:
    return View(view.address, view.shape, view.strides, view.dtype, None).as_ndarray()


def share_bytes(first: View, second: View) -> bool:
    return spans_meet(first, second) and bool(
        np.may_share_memory(_outline(first), _outline(second), _MAX_WORK)  # type: ignore[arg-type]
    )


def shift_between(target: View, source: View) -> int | None:
    """If a source is its target moved, and can be read ahead of it, the sign of that move."""
    distance = source.address - target.address
    if (source.shape, source.strides) != (target.shape, target.strides):
        return None
    if source.dtype.itemsize != target.dtype.itemsize:
        return None
    if distance and (target.device is not CPU or not _axes_nest(target)):
        return None
    return (distance > 0) - (distance < 0)


def overlaps_itself(view: View) -> bool:
    if 0 in view.shape or _axes_nest(view):
        return False
    # Flipping an axis moves no element, and this keeps NumPy's addresses from wrapping around.
    view = View(64, view.shape, tuple(map(abs, view.strides)), view.dtype, None)
    for axis, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        rest, strides = view.shape[axis + 1 :], view.strides[axis:]
        first = view.restrided((1, *rest), strides)
        if share_bytes(first, view.restrided((size - 1, *rest), strides, stride)):
            return True
    return False


def _axes_nest(view: View) -> bool:
    reach = view.dtype.itemsize
    for stride, size in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if size > 1 and stride < reach:
            return False
        reach += stride * (size - 1)
    return True


def check_destination(view: View) -> None:
    """Refuse a dtype or strides that cannot be written. The same for equal geometry."""
    if not view.dtype.isnative:
        raise TypeError(f"the target is byte-swapped (dtype {view.dtype.str})")
    if overlaps_itself(view):
        raise ValueError(
            f"the target overlaps itself, as a broadcast array does "
            f"(shape {view.shape}, byte strides {view.strides})"
        )


def check_writable(view: View) -> None:
    if not view.writable:
        raise ValueError("the target is read-only")


def check_aligned(view: View) -> None:
    if view.device is not CPU:
        size = view.dtype.itemsize // (2 if view.dtype.kind == "c" else 1)
        if math.gcd(view.address, *view.strides) % size:
            raise ValueError(f"a GPU array's address and strides must be multiples of {size} bytes")
