"""`frame`, which cuts a signal into overlapping frames."""

import functools
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import as_count, as_flag, as_integer
from ..core.dtypes import DType
from ..core.entry import hidden_from_dynamo, in_default_mode, is_default_mode
from ..core.indexing import index_view, permute_view
from ..core.shapes import Shape, as_axis
from ..core.view import Array, View, view_of
from ..engine.calls import apart_from, converted, copy_view, run
from ..engine.recipes import Constant, fill
from ..engine.sources import as_source, is_array, read_source
from ..formulas import copies
from ..formulas.formula import Formula, Program
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor
from ..windows import get_window
from .padding import as_mode, pad
from .taking import take_into

_DEFAULT_MODE = "reflect"


@hidden_from_dynamo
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

    Examples:
        >>> frame([1, 2, 3, 4, 5], 3, 2)
        tensor([[1, 2, 3],
                [3, 4, 5]])
    """
    if not is_default_mode():
        return in_default_mode(frame, **locals())
    # The usual arguments are valid as they stand, so they skip the calls that check and convert.
    are_ints = type(size) is int and type(hop) is int and type(axis) is int
    if not (are_ints and size > 0 and hop > 0):
        size, hop = as_count(size, "size", 1), as_count(hop, "hop", 1)
        axis = as_integer(axis, "axis")
    margin = 0  # the samples of padding at each end
    if center is not False and as_flag(center, "center"):
        margin = size // 2
    mode = pad_mode if pad_mode is _DEFAULT_MODE else as_mode(pad_mode)

    source, stored = read_source(signal)
    axis, shape, strides = _frames_geometry(source.shape, source.strides, size, hop, margin, axis)
    length = source.shape[axis]
    if not length and mode != "constant":
        raise ValueError(f"the signal is empty, so mode {mode!r} has nothing to pad it with")
    result = output_for(shape, stored, source, dtype, out)
    weights = None if window is None else weights_of(window, size, result._view.dtype, result._view)
    if not length:
        fill(Constant(0), result._view)
        return result

    if not margin:
        target = result._view
        frames = source.restrided(shape, strides)
        if axis + 2 < len(shape):
            target, frames = moved_last(target, axis, 2), moved_last(frames, axis, 2)
        _write_frames(target, frames, weights)
        return result
    target = moved_last(result._view, axis, 2)
    source = moved_last(apart_from(source, target), axis, 1)
    weights = None if weights is None else apart_from(weights, target)
    _write_centered(target, source, weights, hop, mode)
    return result


def _write_centered(target: View, source: View, weights: View | None, hop: int, mode: str) -> None:
    """Write the frames of a signal that is padded by half a frame at each end.

    The target's last axes are (count, size), and the source's last is the signal. Frames inside
    the signal are a view of it. Those that reach into the padding are gathered by index.
    """
    length = source.shape[-1]
    count, size = target.shape[-2:]
    margin = size // 2
    first = min(-(-margin // hop), count)  # the frames from `first` to `stop` need no padding
    stop = max((length + margin - size) // hop + 1, first)
    inside = _frames_of(source, first * hop - margin, stop - first, size, hop)
    _write_frames(index_view(target, (..., slice(first, stop), slice(None))), inside, weights)

    indices = _padded_indices(length, size, mode)
    skipped = length + 2 * margin - indices.shape[0]  # the samples that `indices` leaves out
    for start, end, first_index in ((0, first, 0), (stop, count, stop * hop - skipped)):
        if start < end:
            edge = index_view(target, (..., slice(start, end), slice(None)))
            edge_indices = _frames_of(indices, first_index, end - start, size, hop)
            take_into(edge, source, edge_indices, len(source.shape) - 1, copies.taken_or_zero)
            if weights is not None:
                _write_frames(edge, edge.already_announced(), weights)


@functools.lru_cache(maxsize=64)  # a stream of short signals repeats the same geometry
def _frames_geometry(
    shape: Shape, strides: Shape, size: int, hop: int, margin: int, axis: int
) -> tuple[int, Shape, Shape]:
    """Return the axis counted from 0, the frames' shape, and their strides in the signal."""
    if shape:
        axis = as_axis(axis, len(shape))
    if not shape or shape[axis] + 2 * margin < size:
        raise ValueError(f"a signal of shape {shape} is too short for a frame of size {size}")
    count = 1 + (shape[axis] + 2 * margin - size) // hop
    step = strides[axis]
    pitch = hop * step if count > 1 else step  # with one frame, the hop may be too large a stride
    frames_shape = (*shape[:axis], count, size, *shape[axis + 1 :])
    frames_strides = (*strides[:axis], pitch, step, *strides[axis + 1 :])
    return axis, frames_shape, frames_strides


def moved_last(view: View, axis: int, count: int) -> View:
    """Return the view with `count` neighbouring axes, from `axis` on, moved to the end."""
    if axis + count == len(view.shape):
        return view
    axes = range(len(view.shape))
    return permute_view(view, (*axes[:axis], *axes[axis + count :], *axes[axis : axis + count]))


def _frames_of(samples: View, start: int, count: int, size: int, hop: int) -> View:
    """Return a view of `count` frames of the last axis, with the first at sample `start`."""
    *batch, step = samples.strides
    pitch = hop * step if count > 1 else step
    offset = start * step if count else 0
    return samples.restrided((*samples.shape[:-1], count, size), (*batch, pitch, step), offset)


def _padded_indices(length: int, size: int, mode: str) -> View:
    """Return the index of the sample at each place of the padded signal, or -1 for a zero.

    The middle is left out: only the padding and up to `size` samples at each end are there.
    """
    ends = np.r_[: min(size, length), max(size, length - size) : length]
    return pad(ends, size // 2, mode, -1 if mode == "constant" else 0)._view


def _write_frames(target: View, frames: View, weights: Array | None) -> None:
    if weights is None:
        return copy_view(target, frames)
    run(Program(_windowing(target.dtype), (frames, weights)), target)


@functools.cache  # looking a formula up is quicker than making it
def _windowing(dtype: DType) -> Formula:
    return Formula(copies.windowed, (dtype,))


def weights_of(window: Any, size: int, dtype: DType, target: View) -> Array:
    """Return a window's weights, rounded to the precision of a float or complex dtype.

    `window` is an array, or a spec, whose periodic form is used. Any copy is on `target`'s device.
    """
    if (
        type(window) is np.ndarray
        and window.dtype is dtype
        and window.shape == (size,)
        and dtype.kind == "f"
    ):
        return window  # it needs no rounding, and would pass all the checks below
    dtype = dtypes.real_part(dtype)
    if not dtypes.is_float(dtype):
        raise TypeError(f"a window needs a floating-point or complex result, not {dtype}")
    has_name = isinstance(window, (tuple, list)) and window and isinstance(window[0], str)
    if has_name or not is_array(window):
        window = get_window(window, size)
    weights = as_source(window, dtype)
    if weights.shape != (size,):
        raise ValueError(f"the window has shape {weights.shape}, but frames have size {size}")
    if weights.dtype == dtype:
        return weights
    return converted(view_of(weights), dtype, device=target.device)
