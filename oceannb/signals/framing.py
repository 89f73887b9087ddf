"""Cutting a signal into overlapping frames."""

from typing import Any

from ..core import dtypes
from ..core.entry import entry
from ..core.overlap import check_writable
from ..core.scalars import as_count
from ..core.shapes import as_shape
from ..engine import maps, pending
from ..engine.copy import converted, copy_view
from ..formulas import copies
from ..formulas.formula import Formula, Operand, Program
from ..tensors.data import read_source
from ..tensors.outputs import output
from ..tensors.tensor import Tensor


@entry
def frame(signal: Any, size: int, hop: int, *, window: Any = None, out: Any = None) -> Tensor:
    """Cut the last axis into frames of shape (…, count, size), with no padding.

    count = 1 + (length - size) // hop. The frames have the signal's dtype and device. `window`
    is an array of `size` real numbers; it is rounded to that dtype, and applied in the same pass.

    >>> frame([1, 2, 3, 4, 5], 3, 2)
    tensor([[1, 2, 3],
            [3, 4, 5]])
    """
    size, hop = as_count(size, "size", 1), as_count(hop, "hop", 1)
    source, dtype = read_source(signal)
    if not source.shape or source.shape[-1] < size:
        raise ValueError(
            f"a signal of shape {source.shape} is too short for a frame of size {size}"
        )
    *batch, length = source.shape
    shape = as_shape((*batch, 1 + (length - size) // hop, size))
    result = output(shape, dtype, dtype=dtype, device=source.device, out=out)
    step = source.strides[-1]
    frames = source.restrided(shape, (*source.strides[:-1], min(hop, length) * step, step))
    if window is None:
        copy_view(result._view, frames)
        return result
    real = dtypes.real_part(dtype)
    dtypes.require_float(real, "a signal with a window")
    weights, _ = read_source(window, real)
    if weights.shape != (size,):
        raise ValueError(f"the window has shape {weights.shape}, but frames have size {size}")
    operands = Operand(frames), Operand(converted(weights, real, device=source.device))
    check_writable(result._view)
    run = maps.prepare(Program(Formula(copies.windowed), operands), result._view)
    pending.begin_write(result._view)
    run(result._view, 0, 0)
    return result
