"""Functions that make tensors from existing data, and torch's typed constructors."""

from typing import Any

import numpy as np

from ..core.dtypes import as_dtype
from ..core.entry import entry
from ..core.view import View
from ..engine.allocation import as_device
from ..engine.arrays import find_view
from ..engine.calls import converted
from ..engine.sources import read_source
from .tensor import Tensor, check_requires_grad, wrap


@entry
def tensor(data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Return a new tensor that holds a copy of `data`.

    Python floats become float32 and ints int64. Arrays keep their dtype.

    Examples:
        >>> tensor([1, 2], dtype="int32")
        tensor([1, 2], dtype=oceannb.int32)
    """
    source, dtype = read_source(data, None if dtype is None else as_dtype(dtype))
    requires_grad = check_requires_grad(requires_grad, dtype)
    view = converted(source, dtype, device=as_device(device, source.device))
    return wrap(view, requires_grad)


@entry
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Return a tensor that shares an array's memory, and keeps it alive.

    It is a copy only if `data` is not an array, or `dtype` or `device` differs from the array's.
    """
    if isinstance(data, Tensor):
        return data.to(device, dtype)
    view = find_view(data)
    if view is None:
        return tensor(data, dtype, device)
    return _wrap_shared(view, getattr(data, "requires_grad", False)).to(device, dtype)


def from_numpy(array: np.ndarray) -> Tensor:
    """Return a tensor that shares a NumPy array's memory."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(array).__name__}")
    return as_tensor(array)


def from_dlpack(exporter: Any) -> Tensor:
    """Return a tensor that shares the memory of an object with `__dlpack__`."""
    if not hasattr(exporter, "__dlpack__"):
        raise TypeError(f"a {type(exporter).__name__} has no __dlpack__ method")
    return as_tensor(exporter)


def _wrap_shared(view: View, requires_grad: bool) -> Tensor:
    if not view.dtype.isnative:
        raise TypeError("a Tensor cannot share byte-swapped memory; oceannb.tensor copies it")
    return wrap(view.lasting(), requires_grad)


class BoolTensor(Tensor):
    """A `Tensor` of bool."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "bool"


class ByteTensor(Tensor):
    """A `Tensor` of uint8."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "uint8"


class CharTensor(Tensor):
    """A `Tensor` of int8."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "int8"


class ShortTensor(Tensor):
    """A `Tensor` of int16."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "int16"


class IntTensor(Tensor):
    """A `Tensor` of int32."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "int32"


class LongTensor(Tensor):
    """A `Tensor` of int64."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "int64"


class HalfTensor(Tensor):
    """A `Tensor` of float16."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "float16"


class BFloat16Tensor(Tensor):
    """A `Tensor` of bfloat16."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "bfloat16"


class FloatTensor(Tensor):
    """A `Tensor` of float32."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "float32"


class DoubleTensor(Tensor):
    """A `Tensor` of float64."""

    __module__ = "oceannb"
    __slots__ = ()
    _fixed_dtype = "float64"
