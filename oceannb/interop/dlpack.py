"""Reads and exports DLPack, with the dtypes and devices that NumPy's own support lacks."""

import ctypes
from typing import Any

from ..core import dtypes
from ..core.layouts import dense_strides
from ..core.shapes import as_shape
from ..core.view import CPU, Device, View, cuda_device

_ON_CPU, _ON_CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # device types
_LEGACY_DEFAULT_STREAM = 1
_READ_ONLY, _COPIED = 1, 2  # flags
_UNVERSIONED, _VERSIONED = b"dltensor", b"dltensor_versioned"  # names of capsules

_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # DLPack's type code for each of NumPy's kinds
# Each dtype's type code, bits and lanes.
_TYPES = {d.name: (_CODES[d.kind], 8 * d.itemsize, 1) for d in dtypes.NUMPY_DTYPES}
_TYPES |= {"bfloat16": (4, 16, 1), "float8_e4m3fn": (10, 8, 1), "float8_e5m2": (12, 8, 1)}
_NAMES = {description: name for name, description in _TYPES.items()}


class _Tensor(ctypes.Structure):
    """DLPack's `DLTensor`, with the fields of its device and its dtype inline."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """DLPack's `DLManagedTensorVersioned`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: Any) -> tuple[_Tensor, int]:
    """Return the tensor description in a capsule, and its flags."""
    name = _capsule_name(capsule)
    if name == _UNVERSIONED:
        return _Tensor.from_address(_capsule_pointer(capsule, name)), 0
    if name == _VERSIONED:
        managed = _Versioned.from_address(_capsule_pointer(capsule, name))
        if managed.major == 1:
            return managed.tensor, managed.flags
    raise ValueError("the DLPack capsule is already used, or of an unknown version")


def _has_read_only_buffer(exporter: Any) -> bool:
    """Return whether the buffer protocol says that the exporter is read-only.

    An unversioned capsule, such as JAX's, has no flags with which to say so.
    """
    try:
        return memoryview(exporter).readonly
    except TypeError:
        return False
    except BufferError:  # JAX raises this for a dtype that the buffer protocol lacks
        return True


def view_of_exporter(exporter: Any) -> View:
    """Return a view of any object that has `__dlpack__`.

    The capsule stays unconsumed and owns the memory: its destructor calls the deleter.
    """
    if getattr(exporter, "stop_gradient", True) is False:  # Paddle will not export a parameter
        exporter = exporter.detach()
    on_gpu = hasattr(exporter, "__dlpack_device__") and exporter.__dlpack_device__()[0] == _ON_CUDA
    ordering = {"stream": _LEGACY_DEFAULT_STREAM} if on_gpu else {}
    try:
        capsule = exporter.__dlpack__(max_version=(1, 1), **ordering)
    except TypeError:  # an exporter from before DLPack 1.0 has no such keyword
        capsule = exporter.__dlpack__(**ordering)
    tensor, flags = _open(capsule)
    name = _NAMES.get((tensor.code, tensor.bits, tensor.lanes))
    if name is None:
        raise TypeError(f"unsupported DLPack dtype: code {tensor.code}, {tensor.bits} bits")
    if tensor.device_type not in (_ON_CPU, _ON_CUDA, _PINNED, _MANAGED):
        raise ValueError(f"unsupported DLPack device type {tensor.device_type}")
    shape = as_shape(tensor.shape[: tensor.ndim])
    dtype = dtypes.named(name)
    if not tensor.data and 0 not in shape:
        raise ValueError("the DLPack tensor has no memory")
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(step * dtype.itemsize for step in tensor.strides[: tensor.ndim])
    device = CPU if tensor.device_type in (_ON_CPU, _PINNED) else cuda_device(tensor.device_id)
    writable = not flags & (_READ_ONLY | _COPIED)
    if _capsule_name(capsule) != _VERSIONED:
        writable = not _has_read_only_buffer(exporter)
    address = tensor.data + tensor.byte_offset
    return View(address, shape, strides, dtype, (capsule, exporter), device, writable)


def device_of(view: View) -> tuple[int, int]:
    """Return DLPack's device type and device number for a view."""
    return (_ON_CPU, 0) if view.device is CPU else (_ON_CUDA, view.device.ordinal)


def device_named(pair: tuple[int, int]) -> Device | None:
    """Return the device for DLPack's type and number, or None if it is of another type."""
    return {_ON_CPU: CPU, _ON_CUDA: cuda_device(pair[1])}.get(pair[0])


def export(view: View, max_version: tuple[int, int] | None, copied: bool) -> Any:
    """Return a DLPack capsule for a view. `copied` sets the flag that says it is of a copy.

    NumPy makes the capsule and manages its life; only the dtype and device are rewritten.
    """
    if any(stride < 0 and size > 1 for size, stride in zip(view.shape, view.strides, strict=True)):
        # torch aborts the process on these.
        raise BufferError("cannot export a tensor with negative strides; call contiguous() first")
    forward = view.restrided(view.shape, tuple(map(abs, view.strides)))
    capsule = forward.as_ndarray(dtypes.RAW[view.dtype.itemsize]).__dlpack__(
        max_version=max_version
    )
    tensor, _ = _open(capsule)
    tensor.code = _TYPES[view.dtype.name][0]
    tensor.device_type, tensor.device_id = device_of(view)
    if copied and _capsule_name(capsule) == _VERSIONED:
        _Versioned.from_address(_capsule_pointer(capsule, _VERSIONED)).flags |= _COPIED
    return capsule
