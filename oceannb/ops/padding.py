"""`pad`, which copies an array into the middle of the result, and the borders from there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arguments import as_count, as_number, refuse_masked, unknown_name
from ..core.dtypes import native
from ..core.entry import entry
from ..core.shapes import as_axis
from ..core.view import View
from ..engine import pending
from ..engine.calls import copy_view, run
from ..engine.recipes import Constant
from ..engine.sources import read_source
from ..formulas.formula import COPY, Operand, Program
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
    """Pad an array as NumPy's `pad` does, at any width.

    With `dtype` or `out`, the values are cast as in `copy`.

    Args:
        array: Any source of a copy.
        pad_width: One width, one `(before, after)`, or one such pair for each axis.
        mode: `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` or `"wrap"`.
        constant_values: The borders' values in the first mode, given as `pad_width` is. As in
            `full`, a value that the dtype cannot hold raises.

    Examples:
        >>> pad([1, 2, 3], (5, 0), "reflect")
        tensor([2, 1, 2, 3, 2, 1, 2, 3])
    """
    source = read_source(array)[0]
    mode = as_mode(mode)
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
    shape = tuple([size + sum(width) for size, width in zip(source.shape, widths, strict=True)])
    result = output_for(shape, native(source.dtype), source, dtype, out)
    # A value that the dtype cannot hold is refused before the middle is written.
    constants = [[_constant(value, result._view) for value in pair] for pair in values]

    strides = result._view.strides
    start = sum([before * stride for (before, _), stride in zip(widths, strides, strict=True)])
    # `filled` is the part that has been written. It grows along one axis at a time.
    filled = result._view.restrided(source.shape, strides, start)
    copy_view(filled, source)
    pending.begin_write(result._view)
    filled = filled.already_announced()
    for axis, (before, after) in enumerate(widths):
        size = source.shape[axis]
        # Each side is the middle and then one border, so the border before is seen reversed.
        sides = (
            _part(filled, axis, size - 1, size + before, step=-1),
            _part(filled, axis, 0, size + after),
        )
        for side, width, constant in zip(sides, (before, after), constants[axis], strict=True):
            if width and mode == "constant":
                run(constant, _part(side, axis, size, width))
            elif width:
                _extend(side, axis, size, mode)
        filled = _part(filled, axis, -before, shape[axis])
    return result


def as_mode(mode: Any) -> str:
    """Return NumPy's name for a mode of padding, given that name or torch's."""
    if not isinstance(mode, str) or mode not in _MODES:
        raise unknown_name("pad mode", str(mode), _MODES)
    return _MODES[mode]


def _pairs(spec: Any, rank: int, name: str, check: Callable[[Any, str], Any]) -> list[list[Any]]:
    """Return a checked (before, after) pair for each axis.

    The numbers stay objects, since NumPy would round a large integer that stands beside a float.
    """
    if type(spec) is int:
        return [[check(spec, name)] * 2] * rank
    refuse_masked(spec)
    try:
        pairs = np.broadcast_to(np.asarray(spec, object), (rank, 2))
    except ValueError:
        raise ValueError(
            f"{name} must be one number, one pair, or a pair for each of {rank} axes, not {spec!r}"
        ) from None
    return [[check(x, name) for x in pair] for pair in pairs.tolist()]


def _constant(value: Any, target: View) -> Program:
    return Constant(value).program(target.dtype, target, None)


def _part(view: View, axis: int, start: int, count: int, step: int = 1) -> View:
    """Return `count` elements along an axis, from `start` on, `step` apart.

    They may lie beyond the view, in the rest of the result.
    """
    shape, strides = list(view.shape), list(view.strides)
    shape[axis], strides[axis] = count, step * strides[axis]
    return view.restrided(tuple(shape), tuple(strides), start * view.strides[axis])


def _copy_within(border: View, earlier: View) -> None:
    """Copy between two parts of the result that share no byte, though they may interleave."""
    run(Program(COPY, (Operand(earlier, is_apart=True),)), border)


def _extend(side: View, axis: int, size: int, mode: str) -> None:
    """Write the rest of a view along an axis, by continuing its first `size` elements."""
    end = side.shape[axis]
    if mode == "edge" or size == 1:
        last = _part(side, axis, size - 1, 1)
        return _copy_within(_part(side, axis, size, end - size), last)
    done = period = size
    if mode != "wrap":
        # After one mirror image, these modes are periodic too. "reflect" does not repeat the edge.
        mirrored = size - 1 if mode == "reflect" else size
        done = min(size + mirrored, end)
        period = 2 * mirrored
        image = _part(side, axis, mirrored - 1, done - size, step=-1)
        _copy_within(_part(side, axis, size, done - size), image)
    while done < end:
        # Each turn copies all the whole periods so far, so the length about doubles.
        distance = done // period * period
        count = min(distance, end - done)
        _copy_within(_part(side, axis, done, count), _part(side, axis, done - distance, count))
        done += count
