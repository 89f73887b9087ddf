"""A tensor's `repr`, in torch's style."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.view import CPU, View
from ..engine.calls import converted

_SUMMARY_FROM = 1000
_EDGE = 3
_IMPLIED = (dtypes.float32, dtypes.int64, dtypes.bool_, dtypes.complex64)


def describe(view: View, requires_grad: bool) -> str:
    notes = [] if view.device is CPU else [f"device='{view.device}'"]
    if view.size == 0 and view.shape != (0,):
        notes.append(f"size={view.shape}")
    if view.dtype not in (_IMPLIED if view.size else _IMPLIED[:1]):
        notes.append(f"dtype=oceannb.{view.dtype.name}")
    if requires_grad:
        notes.append("requires_grad=True")
    return f"tensor({', '.join([_body(view) if view.size else '[]', *notes])})"


def _body(view: View) -> str:
    summarised = view.size > _SUMMARY_FROM
    shown = _edges(view) if summarised else converted(view, device=CPU).as_ndarray()
    if dtypes.is_float(view.dtype):
        shown = shown.astype(np.float64)
    spell = _speller(shown)
    width = max(len(spell(value)) for value in shown.flat)
    return np.array2string(
        shown,
        max_line_width=80,
        separator=", ",
        prefix="tensor(",
        formatter={"all": lambda value: spell(value).rjust(width)},
        threshold=0 if summarised else _SUMMARY_FROM,
        edgeitems=_EDGE,
    ).replace(", ...,", ",  ...,")


def _edges(view: View) -> np.ndarray:
    """Both ends of each long axis, around a repeat that stands for the middle. Reads no more."""
    axis = next((k for k, size in enumerate(view.shape) if size > 2 * _EDGE), None)
    if axis is None:
        return converted(view, device=CPU).as_ndarray()
    shape = (*view.shape[:axis], _EDGE, *view.shape[axis + 1 :])
    head, tail = (
        _edges(view.restrided(shape, view.strides, start * view.strides[axis]))
        for start in (0, view.shape[axis] - _EDGE)
    )
    return np.concatenate([head, head.take([0], axis), tail], axis)


def _speller(values: np.ndarray) -> Callable[[Any], str]:
    if values.dtype.kind == "c":
        spell = _speller(np.stack([values.real, values.imag]))
        return lambda z: f"{spell(z.real)}{'-' if z.imag < 0 else '+'}{spell(abs(z.imag))}j"
    if values.dtype.kind != "f":
        return str
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    style = "#.0f" if (sizes == np.floor(sizes)).all() else ".4f"
    if sizes.size and (sizes.max() > 1e8 or sizes.min() < 1e-4 or sizes.max() / 1000 > sizes.min()):
        style = ".4e"
    return lambda x: format(x, style)
