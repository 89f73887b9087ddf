"""A tensor's `repr`, in torch's style."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.view import CPU, View
from ..engine.calls import converted

_MOST_SHOWN_WHOLE = 1000
_EDGE_ITEMS = 3
# These are the defaults for Python's numbers, so the `repr` does not name them.
_IMPLIED_DTYPES = (dtypes.float32, dtypes.int64, dtypes.bool_, dtypes.complex64)


def describe(view: View, requires_grad: bool) -> str:
    """Return the `repr` of a tensor with this view."""
    notes = [] if view.device is CPU else [f"device='{view.device}'"]
    if view.size == 0 and view.shape != (0,):
        notes.append(f"size={view.shape}")
    implied = _IMPLIED_DTYPES if view.size else (dtypes.float32,)
    if view.dtype not in implied:
        notes.append(f"dtype=oceannb.{view.dtype.name}")
    if requires_grad:
        notes.append("requires_grad=True")
    values = _format_values(view) if view.size else "[]"
    return f"tensor({', '.join([values, *notes])})"


def _format_values(view: View) -> str:
    summarised = view.size > _MOST_SHOWN_WHOLE
    shown = _edges(view) if summarised else converted(view, device=CPU).as_ndarray()
    if dtypes.is_float(view.dtype):
        shown = shown.astype(np.float64)
    format_one = _formatter_for(shown)
    width = max(len(format_one(value)) for value in shown.flat)
    return np.array2string(
        shown,
        max_line_width=80,
        separator=", ",
        prefix="tensor(",
        formatter={"all": lambda value: format_one(value).rjust(width)},
        threshold=0 if summarised else _MOST_SHOWN_WHOLE,
        edgeitems=_EDGE_ITEMS,
    ).replace(", ...,", ",  ...,")


def _edges(view: View) -> np.ndarray:
    """Return a small array of both ends of each long axis, without reading the rest of the view.

    One placeholder element lies between the ends, and NumPy prints "..." in its place.
    """
    axis = next((k for k, size in enumerate(view.shape) if size > 2 * _EDGE_ITEMS), None)
    if axis is None:
        return converted(view, device=CPU).as_ndarray()
    shape = (*view.shape[:axis], _EDGE_ITEMS, *view.shape[axis + 1 :])
    head, tail = (
        _edges(view.restrided(shape, view.strides, start * view.strides[axis]))
        for start in (0, view.shape[axis] - _EDGE_ITEMS)
    )
    return np.concatenate([head, head.take([0], axis), tail], axis)


def _formatter_for(values: np.ndarray) -> Callable[[Any], str]:
    """Return a function that formats one element, in a style that suits all of these values."""
    if values.dtype.kind == "c":
        format_part = _formatter_for(np.stack([values.real, values.imag]))

        def format_complex(z: Any) -> str:
            sign = "-" if z.imag < 0 else "+"
            return f"{format_part(z.real)}{sign}{format_part(abs(z.imag))}j"

        return format_complex
    if values.dtype.kind != "f":
        return str
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    are_whole = (magnitudes == np.floor(magnitudes)).all()
    style = "#.0f" if are_whole else ".4f"
    if magnitudes.size:
        least, most = magnitudes.min(), magnitudes.max()
        if most > 1e8 or least < 1e-4 or most / 1000 > least:
            style = ".4e"
    return lambda x: format(x, style)
