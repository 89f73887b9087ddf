"""Turns arrays, numbers and nested sequences into views that can be read."""

from typing import Any

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType
from ..core.scalars import check_fits
from ..core.view import View, view_of_ndarray
from ..interop import find_view

_PYTHON_DEFAULTS = {
    "b": dtypes.bool_,
    "i": dtypes.int64,
    "u": dtypes.int64,
    "f": dtypes.float32,
    "c": dtypes.complex64,
}


def read_source(data: Any, dtype: DType | None = None) -> tuple[View, DType]:
    """A view of `data` at full precision, and the dtype it should get: `dtype`, or its own."""
    view = find_view(data, for_reading=True)
    if view is not None:
        return view, dtypes.native(view.dtype) if dtype is None else dtype
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the data is ragged: {error}") from None
    if array.dtype.kind in "OSU" and not all(type(x) in (int, float) for x in array.flat):
        raise TypeError(f"the data must hold numbers, and this {type(data).__name__} does not")
    first = _first_leaf(data)
    if dtype is None and type(first) in (bool, int, float, complex, list, tuple):
        inexact_integers = (
            array.dtype.kind in "fO" and _beyond_float64(array) and _all_integers(data)
        )
        dtype = (
            dtypes.int64
            if inexact_integers
            else _PYTHON_DEFAULTS.get(array.dtype.kind, dtypes.float32)
        )
    if (
        dtype in dtypes.INTEGERS
        and array.dtype.kind in "fO"
        and _beyond_float64(array)
        and _all_integers(data)
    ):
        array = np.array(data, object)
    elif array.dtype == object:
        array = array.astype(np.float64)
    if dtype in dtypes.INTEGERS and array.dtype.kind in "iuO" and array.size:
        check_fits(int(array.min()), dtype, "the value")
        check_fits(int(array.max()), dtype, "the value")
        array = array.astype(dtype)
    view = view_of_ndarray(array)
    return view, dtypes.native(view.dtype) if dtype is None else dtype


def _first_leaf(data: Any) -> Any:
    while isinstance(data, list | tuple | range) and len(data):
        data = data[0]
    return data


def _beyond_float64(array: np.ndarray) -> bool:
    """NumPy turns integers into floats when no one integer dtype holds them all."""
    return bool(array.size and np.abs(array).max() >= 2**63)


def _all_integers(data: Any) -> bool:
    return all(isinstance(x, int | np.integer) for x in np.array(data, object).flat)
