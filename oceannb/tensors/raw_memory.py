"""Views of raw memory, which is known only by an address or as a buffer of bytes."""

from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import as_integer
from ..core.layouts import as_layout, dense_strides
from ..core.shapes import as_shape
from ..core.view import Device, View, address_of


def view_of_pointer(
    address: Any, shape: Any, dtype: Any, layout: Any, owner: Any, device: Device
) -> View:
    address = getattr(address, "value", address)  # a ctypes.c_void_p
    start = 0 if address is None else as_integer(address, "address")
    if start == 0:
        raise ValueError("the address is a null pointer")
    view = _dense(start, shape, dtype, layout, owner)
    if start < 0 or view.span()[1] >= 2**63:
        raise ValueError(f"a tensor of shape {view.shape} at {start:#x} lies outside any memory")
    view.device = device
    return view


def view_of_buffer(buffer: Any, shape: Any, dtype: Any, layout: Any) -> View:
    memory = memoryview(buffer)
    if not memory.c_contiguous:
        raise ValueError("the buffer is not contiguous")
    if "O" in memory.format:
        raise TypeError("the buffer holds Python objects")
    raw = np.frombuffer(memory, np.uint8)
    view = _dense(address_of(raw), shape, dtype, layout, raw)
    needed = view.nbytes
    if needed > raw.size:
        raise ValueError(
            f"the buffer is too short: it has {raw.size} bytes, "
            f"and shape {view.shape} of {view.dtype} needs {needed}"
        )
    view.writable = not memory.readonly
    return view


def _dense(address: int, shape: Any, dtype: Any, layout: Any, owner: Any) -> View:
    shape = as_shape(shape)
    dtype = dtypes.as_dtype(dtype, dtypes.float32)
    strides = dense_strides(shape, dtype.itemsize, as_layout(layout))
    return View(address, shape, strides, dtype, owner)
