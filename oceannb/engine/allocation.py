"""Chooses a device, and allocates memory on it."""

import functools
import math
from typing import Any

import numpy as np

from ..backends import cuda
from ..core.dtypes import DType, uint8
from ..core.layouts import ROW_MAJOR, Layout, dense_strides
from ..core.shapes import Shape, as_shape
from ..core.view import CPU, Device, View, address_of, parse_device

_ALIGNMENT = 64
_SURELY_FITS = 2**56  # with fewer elements than this, the size in bytes cannot overflow


def as_device(spec: Any, default: Device = CPU) -> Device:
    """Return the device that `spec` names, and raise if this machine lacks it."""
    if spec is None:
        return default
    device = parse_device(spec)
    if device is None:
        return cuda.runtime().current_device()
    if device is not CPU:
        count = cuda.runtime().device_count()
        if device.ordinal >= count:
            raise RuntimeError(f"there is no card {device}: this machine has {count}")
    return device


def allocate(
    shape: Shape,
    dtype: DType,
    layout: Layout = ROW_MAJOR,
    device: Device = CPU,
    zeroed: bool = False,
) -> View:
    """Return a view of new, dense memory. On the CPU it starts on a cache line."""
    strides: Shape
    if len(shape) == 1 and type(shape[0]) is int and 0 <= shape[0] < _SURELY_FITS:
        size, strides = shape[0] * dtype.itemsize, (dtype.itemsize,)
    else:
        size, strides = _size_and_strides(shape, dtype.itemsize, layout)
    if device is CPU:
        # NumPy allocates, since it asks the system for huge pages.
        owner = (np.zeros if zeroed else np.empty)(size + _ALIGNMENT, uint8)
        address = (address_of(owner) + _ALIGNMENT - 1) & -_ALIGNMENT  # rounded up
        return View(address, shape, strides, dtype, owner)
    owner, address = cuda.runtime().allocate(device, size, zeroed)
    return View(address, shape, strides, dtype, owner, device)


@functools.lru_cache(maxsize=1024)  # every allocation of several axes needs this
def _size_and_strides(shape: Shape, itemsize: int, layout: Layout) -> tuple[int, Shape]:
    """Return the size and the strides of a dense array, both in bytes."""
    size = math.prod(as_shape(shape)) * itemsize
    strides = dense_strides(shape, itemsize, layout)
    if max((size, *strides)) >= 2**62:
        raise ValueError(f"a tensor of shape {shape} is too large: its size overflows")
    return size, strides
