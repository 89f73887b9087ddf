"""Padding: the array is copied into the middle, and the borders from there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arguments import as_count, as_number, refuse_masked, unknown_name
from ..core.dtypes import DType, native
from ..core.entry import entry
from ..core.indexing import index_view
from ..core.rounding import exact_scalar
from ..core.shapes import as_axis
from ..core.view import View
from ..engine import pending
from ..engine.calls import copy_view
from ..engine.recipes import Constant, Recipe, fill
from ..engine.sources import read_source
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor

_MODES = {name: name for name in ("constant", "edge", "reflect", "symmetric", "wrap")}
_MODES |= {"replicate": "edge", "circular": "wrap"}  # torch's names


@entry
def pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    constant_values: Any = 0,
    *,
    dtype: Any = None,
    out: Any = None,
) -> Tensor:
    """NumPy's `pad`, at any width. With `dtype` or `out`, the values are cast as in `copy`.

    >>> pad([1, 2, 3], (5, 0), "reflect")
    tensor([2, 1, 2, 3, 2, 1, 2, 3])

    Args:
        array: Any source of a copy.
        pad_width: One width, one `(before, after)`, or one such pair for each axis.
        mode: `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` or `"wrap"`.
        constant_values: The borders' values in the first mode, given as `pad_width` is. As in
            `full`, a value that the dtype cannot hold raises.
    """
    source, mode = read_source(array)[0], as_mode(mode)
    rank = len(source.shape)
    if isinstance(pad_width, dict):
        named = {as_axis(axis, rank): np.broadcast_to(x, 2) for axis, x in pad_width.items()}
        pad_width = [named.get(axis, (0, 0)) for axis in range(rank)]
    widths = _pairs(pad_width, rank, "pad_width", as_count)
    values = _pairs(constant_values, rank, "constant_values", as_number)
    if mode != "constant" and any(map(any, values)):
        raise ValueError(f"constant_values does not go with mode {mode!r}")
    for axis, (size, width) in enumerate(zip(source.shape, widths, strict=True)):
        if mode != "constant" and not size and any(width):
            raise ValueError(f"axis {axis} is empty, so mode {mode!r} has nothing to pad it with")
    inner = [slice(w[0], w[0] + size) for size, w in zip(source.shape, widths, strict=True)]
    shape = tuple(middle.stop + w[1] for middle, w in zip(inner, widths, strict=True))
    result = output_for(shape, native(source.dtype), source, dtype, out)
    constants = [[_constant(value, result.dtype) for value in pair] for pair in values]

    copy_view(index_view(result._view, tuple(inner)), source)
    pending.begin_write(result._view)
    for axis, (before, after) in enumerate(widths):
        lines = index_view(
            result._view.settled(), (*[slice(None)] * (axis + 1), *inner[axis + 1 :])
        )
        # The border before is the one after, seen from the other end.
        sides = (
            _part(_part(lines, axis, 0, inner[axis].stop), axis, None, None, -1),
            _part(lines, axis, before),
        )
        for side, width, constant in zip(sides, (before, after), constants[axis], strict=True):
            if width and mode == "constant":
                fill(constant, _part(side, axis, source.shape[axis]))
            elif width:
                _extend(side, axis, source.shape[axis], mode)
    return result


def as_mode(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in _MODES:
        raise unknown_name("pad mode", str(mode), _MODES)
    return _MODES[mode]


def _pairs(given: Any, rank: int, name: str, check: Callable[[Any, str], Any]) -> list[list[Any]]:
    """As objects, since NumPy would round a large integer that stands beside a float."""
    refuse_masked(given)
    try:
        pairs = np.broadcast_to(np.asarray(given, object), (rank, 2))
    except ValueError:
        raise ValueError(
            f"{name} must be one number, one pair, or a pair for each of {rank} axes, not {given!r}"
        ) from None
    return [[check(x, name) for x in pair] for pair in pairs.tolist()]


def _constant(value: Any, dtype: DType) -> Recipe:
    exact_scalar(value, dtype)  # refuses it before the middle is written
    return Constant(value)


def _part(view: View, axis: int, start: int | None, stop: int | None = None, step: int = 1) -> View:
    return index_view(view, (*[slice(None)] * axis, slice(start, stop, step)))


def _extend(lines: View, axis: int, size: int, mode: str) -> None:
    """Continue the first `size` elements along an axis, to its end."""
    end, done, period = lines.shape[axis], size, size
    if mode == "edge" or size == 1:
        return copy_view(_part(lines, axis, size), _part(lines, axis, size - 1, size))
    if mode != "wrap":
        mirrored = size - (mode == "reflect")
        done, period = min(size + mirrored, end), 2 * mirrored
        image = _part(_part(lines, axis, mirrored - 1, None, -1), axis, 0, done - size)
        copy_view(_part(lines, axis, size, done), image)
    while done < end:  # whole periods, so the length doubles
        back = done // period * period
        more = min(back, end - done)
        earlier = _part(lines, axis, done - back, done - back + more)
        copy_view(_part(lines, axis, done, done + more), earlier)
        done += more
