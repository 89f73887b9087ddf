"""A tensor's `repr`, in torch's style."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.view import CPU, View
from ..engine.calls import converted

_MOST_SHOWN_WHOLE = 1000
_EDGE_ITEMS = 3
_IMPLIED_DTYPES = (dtypes.float32, dtypes.int64, dtypes.bool_, dtypes.complex64)


def describe(view: View, requires_grad: bool) -> str:
    notes = [] if view.device is CPU else [f"device='{view.device}'"]
    if view.size == 0 and view.shape != (0,):
        notes.append(f"size={view.shape}")
    if view.dtype not in (_IMPLIED_DTYPES if view.size else _IMPLIED_DTYPES[:1]):
        notes.append(f"dtype=oceannb.{view.dtype.name}")
    if requires_grad:
        notes.append("requires_grad=True")
    return f"tensor({', '.join([_format_values(view) if view.size else '[]', *notes])})"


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
    """Both ends of each long axis, around a repeat that stands for the middle. Reads no more."""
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
    if values.dtype.kind == "c":
        format_one = _formatter_for(np.stack([values.real, values.imag]))
        return lambda z: (
            f"{format_one(z.real)}{'-' if z.imag < 0 else '+'}{format_one(abs(z.imag))}j"
        )
    if values.dtype.kind != "f":
        return str
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    style = "#.0f" if (magnitudes == np.floor(magnitudes)).all() else ".4f"
    if magnitudes.size and (
        magnitudes.max() > 1e8
        or magnitudes.min() < 1e-4
        or magnitudes.max() / 1000 > magnitudes.min()
    ):
        style = ".4e"
    return lambda x: format(x, style)
