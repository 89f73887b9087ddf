"""Turns arrays, numbers and nested sequences into views that can be read."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from numbers import Complex
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..core import dtypes
from ..core.arguments import Number, as_number, refuse_masked
from ..core.dtypes import DType
from ..core.rounding import check_fits, integer_limits, round_to
from ..core.view import CPU, Array, Device, View, view_of
from . import pending
from .arrays import find_view
from .calls import converted, copied

_SEQUENCES = list, tuple, deque
_SCALARS = float, int, np.generic, str, bytes, Complex
_NUMBERS = frozenset((bool, int, float, complex))
_PYTHON_DEFAULTS = {
    "b": dtypes.bool_,
    "i": dtypes.int64,
    "u": dtypes.int64,
    "f": dtypes.float32,
    "c": dtypes.complex64,
}


def is_array(data: Any) -> bool:
    """Return whether `data` has axes: any library's array, or a sequence. 0-d arrays have none."""
    if type(data) is np.ndarray:
        return data.ndim > 0
    if data is None or isinstance(data, _SCALARS):
        return False
    if hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        return np.ndim(data) > 0
    if isinstance(data, Sequence):
        return True
    view = find_view(data, for_reading=True)
    return view is not None and bool(view.shape)


def read_source(data: Any, dtype: DType | None = None) -> tuple[View, DType]:
    """Return a view of `data` at full precision, and the dtype that its values should get.

    That is `dtype` if one is given. Otherwise it is an array's own dtype, or torch's default for
    Python's numbers.
    """
    view = view_of(data) if type(data) is np.ndarray else find_view(data, True)
    if view is None:
        return _read_numbers(data, dtype)
    return view, dtypes.native(view.dtype) if dtype is None else dtype


def as_source(data: Any, dtype: DType | None = None) -> Array:
    """Return a NumPy array of a built-in dtype as it is, and `read_source`'s view of other data."""
    if type(data) is np.ndarray and data.dtype in dtypes.NUMPY_DTYPES:
        return data
    return read_source(data, dtype)[0]


def snapshot_of(data: Any, device: Device | None = CPU) -> View:
    """Return a read-only copy, in a dtype that NumPy and Numba can compute in.

    If `device` is None, the copy is on the same device as the data.
    """
    source = read_source(data)[0]
    is_narrow = dtypes.is_narrow_float(dtypes.native(source.dtype))
    snapshot = copied(source, device or source.device, dtypes.float32 if is_narrow else None)
    snapshot.writable = False
    return snapshot


def as_ndarray(data: Any) -> np.ndarray:
    """Return `np.asarray(data)`, which drops any mask, once the data's pending fills have ended."""
    if pending.spans:
        for array in _ndarrays_in(data):
            _wait_for(array)
    array = np.asarray(data)
    _wait_for(array)  # it may share the memory of, say, a pandas column
    return array


def _wait_for(array: np.ndarray) -> None:
    if pending.spans:
        low, high = byte_bounds(array)
        pending.begin_read(View(low, (high - low,), (1,), dtypes.uint8, array))


def _ndarrays_in(data: Any) -> Iterator[np.ndarray]:
    """Yield the NumPy arrays in nested sequences, at any depth."""
    if isinstance(data, np.ndarray):
        yield data
    elif isinstance(data, _SEQUENCES) and not _NUMBERS.issuperset(map(type, data)):
        for item in data:
            yield from _ndarrays_in(item)


def _read_numbers(data: Any, dtype: DType | None) -> tuple[View, DType]:
    """Do what `read_source` does, for a number or nested sequences."""
    # The first leaf of an empty sequence is that sequence.
    from_python = type(_first_leaf(data)) in (*_NUMBERS, *_SEQUENCES)
    for array in _ndarrays_in(data):
        refuse_masked(array)
    try:
        array = _stacked(data)
    except (TypeError, RuntimeError):  # NumPy cannot read these tensors itself
        data = _with_ndarrays(data)
        array = _stacked(data)
    kind: str = array.dtype.kind
    if kind in "SUmM":  # strings, dates and durations
        raise TypeError(f"the data must hold numbers, and this {type(data).__name__} does not")
    # NumPy may have rounded large integers to float64, or left them as objects.
    may_be_rounded = array.dtype.char in "dD" and (abs(array.real) >= 2**53).any()
    numbers = None
    if kind == "O" or may_be_rounded:
        numbers = [as_number(x, "each of the data's numbers") for x in np.array(data, object).flat]
        kind = _common_kind(numbers)
    if dtype is None:
        has_dtype = not from_python and array.dtype != object
        dtype = array.dtype if has_dtype else _PYTHON_DEFAULTS.get(kind, array.dtype)
    if numbers is not None:
        array = _cast_each(numbers, dtype, kind).reshape(array.shape)
    elif kind in "iu" and dtype in dtypes.INTEGERS and array.size:
        check_fits(int(array.min()), dtype, "the value")
        check_fits(int(array.max()), dtype, "the value")
    return view_of(array), dtypes.native(dtype)


def _common_kind(numbers: list[Number]) -> str:
    """Return NumPy's letter for the kind of dtype that holds all these numbers."""
    types = set(map(type, numbers))
    if complex in types:
        return "c"
    return "f" if float in types else "i"


def _stacked(data: Any) -> np.ndarray:
    try:
        return as_ndarray(data)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(f"the data is ragged: {error}") from None


def _with_ndarrays(data: Any) -> Any:
    """Return nested sequences with each array in them replaced by a NumPy copy."""
    if isinstance(data, _SEQUENCES):
        return [_with_ndarrays(item) for item in data]
    view = find_view(data, for_reading=True)
    return data if view is None else converted(view, device=CPU).as_ndarray()


def _cast_each(numbers: list[Number], dtype: DType, kind: str) -> np.ndarray:
    """Return an array whose copy to `dtype` has what each number would become by itself."""
    if dtype in dtypes.INTEGERS and kind != "c":
        return np.array([_saturated_integer(x.real, dtype) for x in numbers], dtype)
    if any(isinstance(x, int) and x.bit_length() > 1023 for x in numbers):
        raise ValueError("the data holds an integer that is too large for any dtype")
    real = dtypes.real_part(dtype)
    precision = real if dtypes.is_float(real) else dtypes.float64
    return np.array([round_to(x, precision) if isinstance(x, int) else x for x in numbers])


def _saturated_integer(number: float, dtype: DType) -> int:
    """Truncate and saturate a float as `copy` does. An `int` that does not fit is an error."""
    if isinstance(number, int):
        check_fits(number, dtype, "the value")
    least, most = integer_limits(dtype)
    return 0 if math.isnan(number) else int(min(max(number, least), most))


def _first_leaf(data: Any) -> Any:
    while isinstance(data, (*_SEQUENCES, range)) and len(data):
        data = data[0]
    return data
