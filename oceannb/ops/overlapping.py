"""Summing frames back into a signal.

Each sample gathers its own terms, so none is written twice. The signal is taken as rows of `hop`
samples, and cut into boxes in which all columns have as many terms.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core import dtypes
from ..core.arguments import as_count, as_flag
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.indexing import index_view
from ..core.view import View, view_of_ndarray
from ..engine.fill import fill_view
from ..engine.maps import carry_out
from ..engine.operands import apart_from
from ..engine.recipes import constant_recipe
from ..engine.sources import read_source
from ..formulas import copies
from ..formulas.formula import Formula, Operand, Program
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap
from .framing import weights_of

_LOST = 1e-11


class _Box(NamedTuple):
    rows: range
    columns: range
    depth: int  # how many frames overlap in these columns, away from the signal's ends


@entry
def overlap_add(
    frames: Any,
    hop: int,
    *,
    window: Any = None,
    normalize: bool = False,
    center: bool = False,
    length: int | None = None,
    out: Any = None,
) -> Tensor:
    """Sum (…, count, size) frames that start `hop` samples apart, in frame order.

    Sums are in float64 if the frames or `out` have that precision, and otherwise in float32.
    Integers that stay integers are summed exactly, and wrap.

    >>> overlap_add([[1, 2, 3], [10, 20, 30]], 2)
    tensor([ 1,  2, 13, 20, 30])

    Args:
        frames: Any source of a copy. A new signal has its dtype and device.
        hop: The samples from one frame's start to the next one's.
        window: Multiplies each frame first. `size` real numbers, or a spec as in `get_window`.
        normalize: Divide by the summed squared window. With the same window, this inverts
            `frame`. A sample is lost where that sum is under 1e-11 of its greatest: it is 0
            within half a frame of either end, and raises anywhere else.
        center: Drop the `size // 2` samples that `frame` padded each end with.
        length: Cut the signal's end to this many samples, or pad it with zeros.
        out: An array to write the signal into, cast as in `copy`.
    """
    hop, normalize = as_count(hop, "hop", 1), as_flag(normalize, "normalize")
    source, stored = read_source(frames)
    if len(source.shape) < 2 or 0 in source.shape[-2:]:
        raise ValueError(
            f"frames need a shape (…, count, size) with no 0 there, not {source.shape}"
        )
    *batch, count, size = source.shape
    whole, start = (count - 1) * hop + size, size // 2 if as_flag(center, "center") else 0
    length = whole - 2 * start if length is None else as_count(length, "length")
    result = output_for((*batch, length), stored, source, None, out)
    target = result._view
    working = _working_dtype(stored, target.dtype)
    if normalize and working.kind != "f":
        raise TypeError(f"normalize needs a floating-point or complex result, not {target.dtype}")
    weights = None if window is None else weights_of(window, size, working, target)
    formula = Formula(copies.overlapped, (working, 2 if stored.kind == "c" else 1, normalize))
    source, stop = apart_from(source, target), min(start + length, whole)
    hop = min(hop, max(stop, size + 1))  # frames that start past `stop` add nothing
    least = working.type(
        _least_energy(weights, working, count, size, hop, stop) if normalize else 0
    )

    for box in _boxes(start, stop, count, size, hop):
        part = _in_box(target, target.strides[-1] * hop, box, -start)
        if box.depth:
            carry_out(Program(formula, _arguments(source, weights, least, box, hop)), part)
        else:
            fill_view(constant_recipe(0), part)
    if stop < start + length:
        fill_view(constant_recipe(0), index_view(target, (..., slice(stop - start, None))))
    return result


def _working_dtype(stored: DType, target: DType) -> DType:
    reals = dtypes.real_part(stored), dtypes.real_part(target)
    if not any(map(dtypes.is_float, reals)):
        return dtypes.int64
    return dtypes.float64 if dtypes.float64 in reals else dtypes.float32


@np.errstate(all="ignore")
def _least_energy(
    weights: View | None, working: DType, count: int, size: int, hop: int, stop: int
) -> float:
    """The summed squared window under which a sample is lost. Only the ends may lose one."""
    depth, width = -(-size // hop), min(hop, size + 1)  # one column stands for any gap
    count = min(count, 2 * depth + 1)  # the middle only repeats
    squares = np.zeros((depth, width))
    squares.flat[:size] = (
        1 if weights is None else np.square(wrap(weights).cpu().numpy(), dtype="f8")
    )
    running = np.zeros((count + depth - 1, width))
    np.cumsum(squares, axis=0, out=running[:depth])
    running[depth:] = running[depth - 1]
    running[count:] -= running[: depth - 1].copy()
    energy = running.ravel()
    least = max(float(energy.max()) * _LOST, float(np.finfo(working).smallest_subnormal))
    lost = np.flatnonzero(energy[size // 2 : min((count - 1) * width + size // 2, stop)] < least)
    if lost.size:
        raise ValueError(
            f"the frames do not cover sample {lost[0] + size // 2}: the summed squared window is "
            f"under {_LOST} of its greatest there; use a shorter hop, or a wider window"
        )
    return least


def _ranges(start: int, stop: int, *cuts: int) -> Iterator[range]:
    edges = sorted({start, stop, *(cut for cut in cuts if start < cut < stop)})
    return itertools.starmap(range, itertools.pairwise(edges))


def _boxes(start: int, stop: int, count: int, size: int, hop: int) -> Iterator[_Box]:
    """They cover the samples from `start` to `stop`."""
    partial_rows, end_rows = (start // hop + 1, stop // hop), ((size - 1) // hop, count)
    for rows in _ranges(start // hop, -(-stop // hop), *partial_rows, *end_rows):
        low, high = max(start - rows[0] * hop, 0), min(stop - rows[-1] * hop, hop)
        for columns in _ranges(low, high, size % hop):
            yield _Box(rows, columns, max(-(-(size - columns[0]) // hop), 0))


def _in_box(samples: View, pitch: int, box: _Box, moved: int = 0) -> View:
    """With the last axis as the box's two, its rows `pitch` bytes apart."""
    *batch, step = samples.strides
    shape = (*samples.shape[:-1], len(box.rows), len(box.columns))
    offset = box.rows[0] * pitch + (box.columns[0] + moved) * step
    return samples.restrided(shape, (*batch, pitch, step), offset)


def _arguments(
    frames: View, weights: View | None, least: Any, box: _Box, hop: int
) -> tuple[Any, ...]:
    count, (pitch, step) = frames.shape[-2], frames.strides[-2:]
    is_full = box.depth - 1 <= box.rows[0] and box.rows[-1] < count
    rows = np.arange(box.rows.start, box.rows.start + 1 if is_full else box.rows.stop)[:, None]
    oldest = np.minimum(rows, box.depth - 1)
    terms = oldest + 1 - np.maximum(rows + 1 - count, 0)
    arguments = (
        Operand(_in_box(index_view(frames, (..., 0, slice(None))), pitch, box), is_anchor=True),
        np.int64(hop * step - pitch),
        terms.max(),
        Operand(view_of_ndarray(oldest), dtypes.int64),
        Operand(view_of_ndarray(terms), dtypes.int64),
        least,
    )
    if weights is None:
        return arguments
    anchor = Operand(_in_box(weights, 0, box), is_anchor=True)
    return *arguments, anchor, np.int64(hop * weights.strides[0])
