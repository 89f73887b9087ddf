"""`overlap_add`, which sums frames back into a signal.

Each sample gathers its own terms, so none is written twice. The signal is taken as rows of `hop`
samples, and cut into *boxes* in which all columns have the same number of terms.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core import dtypes
from ..core.arguments import as_count, as_flag, as_integer
from ..core.dtypes import DType
from ..core.entry import hidden_from_dynamo, in_default_mode, is_default_mode
from ..core.rounding import as_scalar
from ..core.shapes import Shape, as_axis, as_shape
from ..core.view import CPU, Array, view_of
from ..engine import pending
from ..engine.calls import apart_from, run
from ..engine.recipes import Constant, fill
from ..engine.sources import read_source
from ..formulas import copies
from ..formulas.formula import Formula, Operand, Program
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap
from .framing import moved_last, weights_of

# A sample is lost where the summed squared window is under this share of its greatest.
_LOST_RATIO = 1e-11


class _Box(NamedTuple):
    """Whole or partial rows of the signal, in which all columns have the same number of terms."""

    shape: Shape
    start: int  # the index of its first sample in the result
    row: int  # of that sample, counted with any padding
    column: int
    depth: int  # how many frames overlap in these columns, away from the signal's ends


class _Coverage(NamedTuple):
    """All that follows from the frames' shape, and from `hop`, `center`, `length` and `axis`."""

    axis: int  # counted from 0
    shape: Shape  # of the result
    hop: int  # reduced, if it is so long that only the first frame counts
    stop: int  # the end of the samples that the frames cover, counted with any padding
    boxes: list[_Box]


@hidden_from_dynamo
def overlap_add(
    frames: Any,
    hop: int,
    *,
    window: Any = None,
    normalize: bool = False,
    center: bool = False,
    length: int | None = None,
    axis: int = -1,
    out: Any = None,
) -> Tensor:
    """Sum frames that start `hop` samples apart, in frame order.

    Sums are in float64 if the frames or `out` have that precision, and otherwise in float32.
    Integers that stay integers are summed exactly, and wrap.

    Args:
        frames: Any source of a copy. A new signal has its dtype and device.
        hop: The samples from one frame's start to the next one's.
        window: Multiplies each frame first. `size` real numbers, or a spec as in `get_window`.
        normalize: Divide by the summed squared window. With the same window, this inverts
            `frame`. A sample is lost where that sum is under 1e-11 of its greatest: it is 0
            within half a frame of either end, and raises anywhere else.
        center: Drop the `size // 2` samples that `frame` padded each end with.
        length: Cut the signal's end to this many samples, or pad it with zeros.
        axis: The signal's axis, as in `frame`. The frames have (count, size) in its place.
        out: An array to write the signal into, cast as in `copy`.

    Examples:
        >>> overlap_add([[1, 2, 3], [10, 20, 30]], 2)
        tensor([ 1,  2, 13, 20, 30])
    """
    if not is_default_mode():
        return in_default_mode(overlap_add, **locals())
    source, stored = read_source(frames)
    # The usual arguments are valid as they stand, so they skip the calls that check and convert.
    if not (type(hop) is int and type(axis) is int and hop > 0):
        hop, axis = as_count(hop, "hop", 1), as_integer(axis, "axis")
    if normalize is not False or center is not False:
        normalize, center = as_flag(normalize, "normalize"), as_flag(center, "center")
    if length is not None:
        length = as_count(length, "length")
    axis, shape, hop, stop, boxes = _coverage_for(source.shape, hop, center, length, axis)
    count, size = source.shape[axis], source.shape[axis + 1]
    result = output_for(shape, stored, source, None, out)
    target = result._view
    formula = _formula(stored, target.dtype, normalize)
    working = formula.options[0]
    weights = None if window is None else weights_of(window, size, working, target)
    # `apart_from` has nothing to do for a NumPy array, which has no lender, if no fill is pending
    # and the result is new memory on the host.
    is_new_on_host = out is None and target.device is CPU and not pending.spans
    if not (is_new_on_host and type(frames) is np.ndarray):
        source = apart_from(source, target, is_new=out is None)
    if weights is not None and not (is_new_on_host and type(weights) is np.ndarray):
        weights = apart_from(weights, target, is_new=out is None)
    least_energy: float = 0
    if normalize:
        least_energy = as_scalar(_least_energy(weights, working, count, size, hop, stop), working)
    if axis + 1 < len(shape):
        source, target = moved_last(source, axis, 2), moved_last(target, axis, 1)

    # A box has the axes (*batch, row, column), and an element's position is its row.
    position_strides = (0,) * (len(shape) - 1) + (1, 0)
    pitch, step = source.strides[-2:]  # from frame to frame, and from sample to sample
    back_step = hop * step - pitch  # to the same sample of the signal, in the frame before
    target_step = target.strides[-1]
    box_strides = (*target.strides[:-1], hop * target_step, target_step)
    for box_shape, start, row, column, depth in boxes:
        part = target.restrided(box_shape, box_strides, start * target_step)
        if not depth:
            fill(Constant(0), part)
            continue
        # `Operand(array, None, True)` is an anchor. `copies.overlapped` describes the arguments.
        anchor = source.restrided(box_shape, source.strides, row * pitch + column * step)
        arguments: Any = (Operand(anchor, None, True), back_step, row, depth, count, least_energy)
        if weights is not None:
            columns = _columns(weights, column, box_shape[-1])
            arguments += (Operand(columns, None, True), hop * weights.strides[0])
        run(Program(formula, arguments, position_strides), part)
    return result


def _columns(weights: Array, first: int, count: int) -> Array:
    if isinstance(weights, np.ndarray):
        return weights[first : first + count]
    return weights.restrided((count,), weights.strides, first * weights.strides[0])


@functools.cache  # this and the next are cached since short calls repeat with the same arguments
def _formula(stored: DType, target: DType, normalize: bool) -> Formula:
    """Return the formula for these dtypes. Its first option is the dtype that it sums in."""
    reals = dtypes.real_part(stored), dtypes.real_part(target)
    working = dtypes.float64 if dtypes.float64 in reals else dtypes.float32
    if not any(map(dtypes.is_float, reals)):
        if normalize:
            raise TypeError(f"normalize needs a floating-point or complex result, not {target}")
        working = dtypes.int64
    parts = 2 if stored.kind == "c" else 1
    return Formula(copies.overlapped, (working, parts, normalize))


@functools.lru_cache(maxsize=64)
def _coverage_for(
    frames: Shape, hop: int, center: bool, length: int | None, axis: int
) -> _Coverage:
    if len(frames) < 2:
        raise ValueError(f"frames need the axes (count, size), but have shape {frames}")
    axis = as_axis(axis, len(frames) - 1)
    before, after = frames[:axis], frames[axis + 2 :]
    count, size = frames[axis : axis + 2]
    if not count or not size:
        raise ValueError(f"frames need a (count, size) with no 0 there, not {frames}")
    padded_length = (count - 1) * hop + size
    start = size // 2 if center else 0
    if length is None:
        length = padded_length - 2 * start
    shape = as_shape((*before, length, *after))
    stop = min(start + length, padded_length)
    hop = min(hop, max(stop, size + 1))  # frames that start past `stop` add nothing
    boxes = list(_boxes(before + after, start, stop, size, hop))
    zeros = start + length - stop  # the samples past the last frame
    if zeros:
        boxes.append(_Box((*before, *after, 1, zeros), stop - start, row=0, column=0, depth=0))
    return _Coverage(axis, shape, hop, stop, boxes)


@np.errstate(all="ignore")
def _least_energy(
    weights: Array | None, working: DType, count: int, size: int, hop: int, stop: int
) -> float:
    """Return the summed squared window under which a sample is lost.

    Raise if a sample would be lost anywhere but within half a frame of the ends.
    """
    depth = -(-size // hop)  # the rows that one frame reaches
    width = min(hop, size + 1)  # one column stands for any gap between frames
    count = min(count, 2 * depth + 1)  # with more frames, the middle only repeats
    squares = np.zeros((depth, width))
    if weights is None:
        squares.flat[:size] = 1
    else:
        squares.flat[:size] = np.square(wrap(view_of(weights)).cpu().numpy(), dtype="f8")
    # Each row of the signal sums `count` rows of squares, which is a difference of running sums.
    running = np.zeros((count + depth - 1, width))
    np.cumsum(squares, axis=0, out=running[:depth])
    running[depth:] = running[depth - 1]
    running[count:] -= running[: depth - 1].copy()
    energy = running.ravel()
    smallest = float(np.finfo(working).smallest_subnormal)
    least_energy = max(float(energy.max()) * _LOST_RATIO, smallest)
    middle = energy[size // 2 : min((count - 1) * width + size // 2, stop)]
    lost = np.flatnonzero(middle < least_energy)
    if lost.size:
        raise ValueError(
            f"the frames do not cover sample {lost[0] + size // 2}: the summed squared window is "
            f"under {_LOST_RATIO} of its greatest there; use a shorter hop, or a wider window"
        )
    return least_energy


def _ranges(start: int, stop: int, *cuts: int) -> Iterator[range]:
    """Split `range(start, stop)` at each of the cuts that lies inside it."""
    edges = sorted({start, stop, *(cut for cut in cuts if start < cut < stop)})
    return itertools.starmap(range, itertools.pairwise(edges))


def _boxes(batch: Shape, start: int, stop: int, size: int, hop: int) -> Iterator[_Box]:
    """Yield the boxes that cover the samples from `start` to `stop`."""
    # A partial first or last row is kept apart from the full rows between them.
    first_row, end_row = start // hop, -(-stop // hop)
    first_full_row, end_full_row = -(-start // hop), stop // hop
    for rows in _ranges(first_row, end_row, first_full_row, end_full_row):
        first_column = max(start - rows[0] * hop, 0)
        end_column = min(stop - rows[-1] * hop, hop)
        # One more frame reaches the columns before `size % hop` than reaches the rest.
        for columns in _ranges(first_column, end_column, size % hop):
            row, column = rows[0], columns[0]
            shape = (*batch, len(rows), len(columns))
            depth = max(-(-(size - column) // hop), 0)
            yield _Box(shape, row * hop + column - start, row, column, depth)
