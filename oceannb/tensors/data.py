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
    "O": dtypes.int64,
    "f": dtypes.float32,
    "c": dtypes.complex64,
}


def read_source(data: Any, dtype: DType | None = None) -> tuple[View, DType]:
    """A view of `data` at full precision, and the dtype it should get: `dtype`, or its own."""
    view = find_view(data, for_reading=True)
    if view is None:
        array = _as_array(data)
        if dtype is None and type(_first_leaf(data)) in (bool, int, float, complex, list, tuple):
            dtype = _PYTHON_DEFAULTS.get(array.dtype.kind)
        if array.dtype.kind in "iuO" and dtype in dtypes.INTEGERS and array.size:
            check_fits(int(array.min()), dtype, "the value")
            check_fits(int(array.max()), dtype, "the value")
            array = array.astype(dtype)
        view = view_of_ndarray(_as_floats(array) if array.dtype == object else array)
    return view, dtypes.native(view.dtype) if dtype is None else dtype


def _as_array(data: Any) -> np.ndarray:
    """Integers that no one integer dtype holds come as objects, not as NumPy's rounded floats."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the data is ragged: {error}") from None
    if array.dtype.kind in "OSUmM" and not all(type(x) in (int, float) for x in array.flat):
        raise TypeError(f"the data must hold numbers, and this {type(data).__name__} does not")
    if array.dtype == object or (
        array.dtype.kind == "f" and (np.abs(array) >= np.float64(2**63)).any()
    ):
        exact = np.array(data, object)
        if all(isinstance(x, int | np.integer) for x in exact.flat):
            return exact
    return _as_floats(array) if array.dtype == object else array


def _as_floats(objects: np.ndarray) -> np.ndarray:
    try:
        return objects.astype(np.float64)
    except OverflowError:
        raise ValueError("the data holds an integer that is too large for any dtype") from None


def _first_leaf(data: Any) -> Any:
    while isinstance(data, list | tuple | range) and len(data):
        data = data[0]
    return data
