"""Cutting a signal into overlapping frames."""

import functools
from typing import Any

import numpy as np

from ..backends import Planned, Run
from ..core import dtypes
from ..core.arguments import as_count, as_flag
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.indexing import index_view, permute_view
from ..core.shapes import Shape, as_axis
from ..core.view import Device, View, view_of_ndarray
from ..engine import pending
from ..engine.copies import converted, copy_view
from ..engine.fill import fill_view
from ..engine.operands import apart_from
from ..engine.plans import planned
from ..engine.recipes import constant_recipe
from ..engine.shortcuts import Shortcuts
from ..engine.sources import is_array, read_source
from ..formulas import copies
from ..formulas.formula import Formula, OperandType
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap
from ..windows import get_window
from .padding import as_mode, pad
from .taking import take_into


@entry
def frame(
    signal: Any,
    size: int,
    hop: int,
    *,
    window: Any = None,
    center: bool = False,
    pad_mode: str = "reflect",
    axis: int = -1,
    dtype: Any = None,
    out: Any = None,
) -> Tensor:
    """Cut an axis into `1 + (length - size) // hop` frames. It becomes two axes, (count, size).

    >>> frame([1, 2, 3, 4, 5], 3, 2)
    tensor([[1, 2, 3],
            [3, 4, 5]])

    Args:
        signal: Any source of a copy. New frames are on its device.
        size: The samples in a frame.
        hop: The samples from one frame's start to the next one's.
        window: `size` real numbers, or a spec as in `get_window`. It is rounded to the frames'
            precision, and applied in the same pass.
        center: First pad `size // 2` samples at both ends. No padded copy is made.
        pad_mode: A mode of `pad`.
        axis: The axis to cut.
        dtype: The frames' dtype, by default the signal's. Samples are cast as in `copy`.
        out: An array to write the frames into.
    """
    size, hop = as_count(size, "size", 1), as_count(hop, "hop", 1)
    margin, mode = size // 2 if as_flag(center, "center") else 0, as_mode(pad_mode)
    are_numpys = type(signal) is type(window) is type(out) is np.ndarray
    may_repeat = are_numpys and not margin and dtype is None and type(axis) is int
    shortcuts = _shortcuts_for(size, hop, axis) if may_repeat else None
    if shortcuts and shortcuts.took(out, id(signal), id(window)):
        return wrap(view_of_ndarray(out))
    source, stored = read_source(signal)
    rank = len(source.shape)
    if not rank or source.shape[axis := as_axis(axis, rank)] + 2 * margin < size:
        raise ValueError(
            f"a signal of shape {source.shape} is too short for a frame of size {size}"
        )
    length = source.shape[axis]
    if not length and mode != "constant":
        raise ValueError(f"the signal is empty, so mode {mode!r} has nothing to pad it with")
    count = 1 + (length + 2 * margin - size) // hop
    shape = (*source.shape[:axis], count, size, *source.shape[axis + 1 :])
    result = output_for(shape, stored, source, dtype, out)
    real = dtypes.real_part(result._view.dtype)
    weights = None if window is None else weights_of(window, size, real, result._view)
    if not length:
        fill_view(constant_recipe(0), result._view)
        return result

    source = _moved_last(apart_from(source, result._view), axis, 1)
    target = _moved_last(result._view, axis, 2)
    if not margin:
        run = _write(target, _frames_of(source, 0, count, size, hop), weights)
        if shortcuts and run:
            shortcuts.note(run, (0, 0), *map(view_of_ndarray, (out, signal, window)))
        return result
    first = min(-(-margin // hop), count)  # the frames from `first` to `stop` need no padding
    stop = max((length + margin - size) // hop + 1, first)
    inside = _frames_of(source, first * hop - margin, stop - first, size, hop)
    _write(index_view(target, (..., slice(first, stop), slice(None))), inside, weights)
    indices = _padded_indices(length, size, mode)
    skipped = length + 2 * margin - indices.shape[0]
    for start, end, at in ((0, first, 0), (stop, count, stop * hop - skipped)):
        if start < end:
            edge = index_view(target, (..., slice(start, end), slice(None)))
            chosen = _frames_of(indices, at, end - start, size, hop)
            take_into(edge, source, chosen, rank - 1, copies.taken_or_zero)
            if weights:
                _write(edge, edge, weights)
    return result


@functools.lru_cache(maxsize=64)
def _shortcuts_for(size: int, hop: int, axis: int) -> Shortcuts:
    return Shortcuts(most_seen=16)


def _moved_last(view: View, axis: int, count: int) -> View:
    axes = range(len(view.shape))
    if axis + count == len(axes):
        return view
    return permute_view(view, (*axes[:axis], *axes[axis + count :], *axes[axis : axis + count]))


def _frames_of(samples: View, start: int, count: int, size: int, hop: int) -> View:
    *batch, step = samples.strides
    strides = (*batch, hop * step if count > 1 else step, step)
    return samples.restrided(
        (*samples.shape[:-1], count, size), strides, start * step * bool(count)
    )


def _padded_indices(length: int, size: int, mode: str) -> View:
    """Which sample is at each place of the padded signal, less its middle. -1 stands for a zero."""
    ends = np.r_[: min(size, length), max(size, length - size) : length]
    return pad(ends, size // 2, mode, -1 if mode == "constant" else 0)._view


def _write(target: View, frames: View, weights: View | None) -> Run | None:
    if weights is None:
        return copy_view(target, frames)
    geometry = target.shape, target.strides, target.dtype, frames.strides, frames.dtype
    plan = _planned_windowing(target.device, *geometry)
    run = plan(target, 0, (frames.address, weights.address), (frames, weights))
    pending.begin_write(target)
    run(target, 0, 0)
    return run


@functools.lru_cache(maxsize=256)
def _planned_windowing(
    device: Device, shape: Shape, strides: Shape, dtype: DType, src_strides: Shape, source: DType
) -> Planned:
    """For frames and dense weights that are known to be safe to read."""
    real, nowhere = dtypes.real_part(dtype), (0,) * len(shape)
    formula, operands = Formula(copies.windowed, (dtype,)), (OperandType(source), OperandType(real))
    all_strides = strides, nowhere, src_strides, (*nowhere[1:], real.itemsize)
    return planned(device, formula, operands, dtype, shape, all_strides)


def weights_of(window: Any, size: int, dtype: DType, target: View) -> View:
    """An array, or a spec's periodic window, rounded to a float dtype."""
    if not dtypes.is_float(dtype):
        raise TypeError(f"a window needs a floating-point or complex result, not {dtype}")
    is_named = isinstance(window, tuple | list) and window and isinstance(window[0], str)
    if is_named or not is_array(window):
        window = get_window(window, size)
    weights, _ = read_source(window, dtype)
    if weights.shape != (size,):
        raise ValueError(f"the window has shape {weights.shape}, but frames have size {size}")
    if weights.dtype == dtype and weights.strides == (dtype.itemsize,):
        return apart_from(weights, target)
    return converted(weights, dtype, device=target.device)
