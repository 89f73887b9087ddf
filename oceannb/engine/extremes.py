"""The least and the greatest of an array, found on the device that holds it."""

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

_GROUP = 64  # so many go to the host, and each thread takes at least as many
_MOST_THREADS = 1 << 18


def extremes_in(view: View) -> tuple[Real, ...]:
    """Nothing if it is empty, and NaN if it holds one."""
    distinct = unbroadcast(view)
    pending.begin_read(distinct)
    return extremes_among(
        distinct.as_ndarray() if distinct.device is CPU else _candidates(distinct)
    )


def extremes_among(values: np.ndarray) -> tuple[Real, ...]:
    return (values.min().item(), values.max().item()) if values.size else ()


def _widest_like(dtype: DType) -> DType:
    """It holds every value of a real dtype."""
    return {"i": int64, "u": uint64, "b": uint64}.get(dtype.kind, float64)


def _candidates(distinct: View) -> np.ndarray:
    wide = _widest_like(native(distinct.dtype))
    if distinct.size > _GROUP:
        is_dense = has_layout(distinct.shape, distinct.strides, distinct.dtype.itemsize, ROW_MAJOR)
        distinct = distinct if is_dense else converted(distinct)
        distinct = distinct.restrided((2, distinct.size), (0, distinct.dtype.itemsize))
        while distinct.shape[1] > _GROUP:
            distinct = _reduced(distinct, wide)
    return converted(distinct, wide, device=CPU).as_ndarray()


def _reduced(rows: View, dtype: DType) -> View:
    """The first row holds candidates for the least, and the second for the greatest."""
    length, size = rows.shape[1], rows.strides[1]
    width = min(-(-length // _GROUP), _MOST_THREADS)
    reduced = allocate((2, width), dtype, device=rows.device)
    for is_greatest in (0, 1):
        row, target = (index_view(view, is_greatest) for view in (rows, reduced))
        anchor = Operand(row.restrided((width,), (0,)), is_anchor=True)
        arguments = anchor, is_greatest, (length - 1) * size, width * size, -(-length // width)
        run(Program(Formula(extreme, (dtype,)), arguments, (size,)), target)
    return reduced
