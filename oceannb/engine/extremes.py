"""Finds the least and the greatest value of an array, on the device that holds it."""

import numpy as np

from ..core.arguments import Real
from ..core.dtypes import DType, float64, int64, native, uint64
from ..core.indexing import index_view, unbroadcast
from ..core.layouts import ROW_MAJOR, has_layout
from ..core.view import CPU, View
from ..formulas.extremes import extreme
from ..formulas.formula import Formula, Operand, Program
from . import pending
from .allocation import allocate
from .calls import converted, run

_GROUP = 64  # the most values that go to the host, and the fewest that a GPU thread reduces
_MOST_THREADS = 1 << 18


def extremes_in(view: View) -> tuple[Real, ...]:
    """Return the least and the greatest value, or `()` for an empty view. Any NaN is both."""
    distinct = unbroadcast(view)
    pending.begin_read(distinct)
    return extremes_among(
        distinct.as_ndarray() if distinct.device is CPU else _candidates(distinct)
    )


def extremes_among(values: np.ndarray) -> tuple[Real, ...]:
    """Do what `extremes_in` does, for a NumPy array that is ready to be read."""
    return (values.min().item(), values.max().item()) if values.size else ()


def _widest_like(dtype: DType) -> DType:
    """Return the 64-bit dtype that holds every value of a real dtype."""
    return {"i": int64, "u": uint64, "b": uint64}.get(dtype.kind, float64)


def _candidates(distinct: View) -> np.ndarray:
    """Return a few values of a GPU array, on the host, that include both its extremes."""
    wide = _widest_like(native(distinct.dtype))
    candidates = distinct
    if distinct.size > _GROUP:
        is_dense = has_layout(distinct.shape, distinct.strides, distinct.dtype.itemsize, ROW_MAJOR)
        dense = distinct if is_dense else converted(distinct)
        # At first, every value is a candidate in both rows.
        candidates = dense.restrided((2, dense.size), (0, dense.dtype.itemsize))
        while candidates.shape[1] > _GROUP:
            candidates = _reduced(candidates, wide)
    return converted(candidates, wide, device=CPU).as_ndarray()


def _reduced(rows: View, dtype: DType) -> View:
    """Shorten two rows of candidates: the first for the least, and the second for the greatest."""
    length, stride = rows.shape[1], rows.strides[1]
    width = min(-(-length // _GROUP), _MOST_THREADS)
    reduced = allocate((2, width), dtype, device=rows.device)
    # Element i of the result reduces elements i, i + width, i + 2 * width and so on.
    last, step, count = (length - 1) * stride, width * stride, -(-length // width)
    for is_greatest in (0, 1):
        row_start = index_view(rows, is_greatest).restrided((width,), (0,))
        arguments = (Operand(row_start, is_anchor=True), is_greatest, last, step, count)
        program = Program(Formula(extreme, (dtype,)), arguments, position_strides=(stride,))
        run(program, index_view(reduced, is_greatest))
    return reduced
