"""Reads and exports `__cuda_array_interface__`, which CuPy's and Numba's device arrays have."""

from typing import Any

import numpy as np

from ..backends import cuda
from ..core import dtypes
from ..core.layouts import dense_strides
from ..core.shapes import as_integers, as_shape
from ..core.view import Device, Lender, View, cuda_device, view_of
from . import dlpack


class _InterfaceLender(Lender):
    """A lender that asks the array's interface for its CUDA stream at each use."""

    __slots__ = ("_device",)

    def __init__(self, array: Any, device: Device) -> None:
        self.array = array
        self._device = device

    def stream(self) -> int:
        # CuPy answers with whichever stream is current now, on whichever card is.
        with cuda.runtime().active(self._device):
            return self.array.__cuda_array_interface__.get("stream") or 0


def _is_simulated(array: Any) -> bool:
    """Return whether this is a device array of Numba's CUDA simulator."""
    return type(array).__name__ == "FakeCUDAArray"


def is_cuda_array(array: Any) -> bool:
    """Return whether to read an array by its CUDA array interface, rather than by DLPack.

    Only the interface tells CuPy's current stream. But for an array without a NumPy dtype, DLPack
    is safer: Paddle's interface calls bfloat16 float16.
    """
    if hasattr(array, "__dlpack__") and not isinstance(getattr(array, "dtype", None), np.dtype):
        return False
    return _is_simulated(array) or hasattr(array, "__cuda_array_interface__")


def view_of_cuda_array(array: Any) -> View:
    if _is_simulated(array):
        host = view_of(array._ary)
        return View(host.address, host.shape, host.strides, host.dtype, array, cuda_device(0))
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("masked CUDA arrays are not supported")
    if interface.get("version", 0) < 3 and hasattr(array, "__dlpack__"):
        # These versions, such as JAX's, name no stream. DLPack has the owner order its writes.
        view = dlpack.view_of_exporter(array)
        read_only = interface["data"][1]
        writable = view.writable and not read_only
        return View(
            view.address, view.shape, view.strides, view.dtype, view.owner, view.device, writable
        )
    # The array's own dtype is preferred, since the interface cannot name bfloat16 or float8.
    declared = getattr(array, "dtype", None)
    dtype = dtypes.as_dtype(declared if isinstance(declared, np.dtype) else interface["typestr"])
    shape = as_shape(interface["shape"])
    address, read_only = interface["data"]
    strides = as_integers(
        interface.get("strides") or dense_strides(shape, dtype.itemsize), "strides"
    )
    if not address and 0 not in shape:
        raise ValueError("the CUDA array has no memory")
    device = cuda.runtime().device_holding(address)
    lender = _InterfaceLender(array, device)
    return View(address or 0, shape, strides, dtype, lender, device, not read_only)


def export(view: View) -> dict[str, Any]:
    """Return the `__cuda_array_interface__` of a view on a GPU."""
    return {
        "version": 3,
        "shape": view.shape,
        "strides": view.strides,
        "typestr": view.dtype.str if dtypes.name_of(view.dtype) != "float8_e5m2" else "|V1",
        "data": (view.address if view.size else 0, not view.writable),
        "stream": view.stream or 1,  # 1 is the legacy default stream
    }
