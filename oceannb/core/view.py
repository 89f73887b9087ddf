"""Views: the one form in which the package sees any library's array.

A `View` says where the elements lie, and on which `Device`. Its owner keeps the memory alive. If
another library must hear of each read and write, as torch must, that owner is a `Lender`.
"""

import ctypes
import functools
import math
import re
from typing import Any

import numpy as np

from . import dtypes
from .dtypes import DType
from .shapes import MAX_DIMENSIONS, Shape, check_rank


class Device(str):
    """The place where memory lives: `"cpu"` or `"cuda:N"`.

    It is a string, so torch accepts it as a device too.
    """

    __slots__ = ()

    @property
    def type(self) -> str:
        """The kind of device: `"cpu"` or `"cuda"`."""
        return self.partition(":")[0]

    @property
    def ordinal(self) -> int:
        """The number of a GPU: the N of `"cuda:N"`."""
        return int(self.partition(":")[2])


CPU = Device("cpu")
"""Every view on the CPU has this very object as its device, so `is CPU` tests for it."""


def cuda_device(ordinal: int) -> Device:
    return Device(f"cuda:{ordinal}")


def parse_device(spec: Any) -> Device | None:
    """Return the device that `spec` names, or None for a bare `"cuda"` (the current card)."""
    if not isinstance(spec, str) and type(spec).__name__ != "device":
        raise TypeError(f"device must be a string or a torch.device, not {spec!r}")
    name = str(spec)
    if name in ("cpu", "cpu:0"):
        return CPU
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if match is None:
        raise ValueError(f"unknown device {name!r}; use 'cpu', 'cuda' or 'cuda:N'")
    return None if match[1] is None else cuda_device(int(match[1]))


class Lender:
    """The owner of a view whose memory is borrowed from another library.

    It keeps that library's array alive, and is the package's way to consult the library. torch, for
    one, may move a tensor's memory at any time, and its autograd must know of every write. So
    `engine/pending.py` calls `check_read` before the memory is read, and `note_write` before it is
    written.

    This base class allows everything. Subclasses in `interop/` override what their library needs.
    """

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def lasting(self, view: "View") -> "Lender":
        """Return the lender to use if `view` is kept after the call that made it.

        The library may move or free the memory between calls, so that lender's `check` must notice.
        """
        return self

    def check(self) -> None:
        """Raise if the library has moved or freed the memory."""

    def check_read(self) -> None:
        """Raise if the values may not flow into another array, as when gradients would be lost.

        It is called before each read, and includes `check`.
        """
        self.check()

    def detached(self) -> "Lender":
        """Return a lender for reads that no gradient could follow, such as printing."""
        return self

    def note_write(self, overwritten: "View | None") -> None:
        """Tell the library that the memory is about to be written, or raise as `check` does.

        `overwritten` is the view whose old values are discarded, or None if the write updates them.
        """

    def is_recorded(self) -> bool:
        """Return whether the library records arithmetic on this memory, as autograd does."""
        return False

    def pin(self) -> object | None:
        """Return an object that keeps the memory valid for as long as that object lives.

        Return None if the library offers no such guarantee.
        """
        return self

    def stream(self) -> int:
        """Return the handle of the CUDA stream on which work on this memory is ordered.

        0 is the default CUDA stream.
        """
        return 0


class _AnnouncedLender(Lender):
    """Stands in for a lender to which the current call has already been announced.

    `array` is that lender. It is asked for its CUDA stream, and hears of no more reads or writes.
    """

    __slots__ = ()

    def stream(self) -> int:
        return self.array.stream()


class View:
    """A strided array in the memory of some device: what every kernel reads and writes.

    `address` is that of the element whose indices are all 0. `strides` are in bytes, and may be
    zero or negative. `owner` is any object that keeps the memory alive. If it is a `Lender`, it
    must hear of each read and write.

    A view is never changed once it has been handed out. Compiled code reads its slots directly, and
    relies on their names.
    """

    __slots__ = ("address", "device", "dtype", "owner", "shape", "strides", "writable")

    def __init__(
        self,
        address: int,
        shape: Shape,
        strides: Shape,
        dtype: DType,
        owner: Any,
        device: Device = CPU,
        writable: bool = True,
    ) -> None:
        self.address = address
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.owner = owner
        self.device = device
        self.writable = writable

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def stream(self) -> int:
        """The handle of the CUDA stream on which work on this memory is ordered."""
        return self.owner.stream() if isinstance(self.owner, Lender) else 0

    def restrided(self, shape: Shape, strides: Shape, offset: int = 0) -> "View":
        """Return another view of the same memory, which starts `offset` bytes after this one."""
        return View(
            self.address + offset,
            shape,
            strides,
            self.dtype,
            self.owner,
            self.device,
            self.writable,
        )

    def lasting(self) -> "View":
        """Return a view that is safe to keep after the current call.

        Each use of it first checks that its lender has not moved or freed the memory.
        """
        if not isinstance(self.owner, Lender):
            return self
        return self._with_lender(self.owner.lasting(self))

    def detached(self) -> "View":
        """Return a view that may be read even if its torch tensor needs gradients."""
        if not isinstance(self.owner, Lender):
            return self
        return self._with_lender(self.owner.detached())

    def already_announced(self) -> "View":
        """Return a view whose reads and writes are not announced to the lender.

        A call that works in several parts announces itself once, and uses this view for each part.
        """
        if not isinstance(self.owner, Lender):
            return self
        return self._with_lender(_AnnouncedLender(self.owner))

    def _with_lender(self, lender: Lender) -> "View":
        view = self.restrided(self.shape, self.strides)
        view.owner = lender
        return view

    def span(self) -> tuple[int, int]:
        """Return the lowest address that the elements occupy, and one past the highest."""
        low, high = _byte_range(self.shape, self.strides, self.dtype.itemsize)
        return self.address + low, self.address + high

    def as_ndarray(self, dtype: DType | None = None) -> np.ndarray:
        """Return a NumPy array of this memory, with its bytes read as `dtype` if that is given.

        The array of a GPU view only describes the geometry, and its elements must not be read.
        """
        return np.asarray(_ArrayInterface(self)).view(self.dtype if dtype is None else dtype)


@functools.lru_cache(maxsize=1024)
def _byte_range(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """Return a view's span, relative to its address. It is cached since small calls need it."""
    if 0 in shape:
        return 0, 0
    moves = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    low = sum(min(move, 0) for move in moves)
    high = sum(max(move, 0) for move in moves) + itemsize
    return low, high


_NOT_NULL = 64


class _ArrayInterface:
    """Describes a view to NumPy. As the base of NumPy's array, it keeps the memory alive."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.pin = view.owner.pin() if isinstance(view.owner, Lender) else None
        self.__array_interface__ = {
            "version": 3,
            # NumPy takes a null address, which empty torch tensors have, as a missing one.
            "data": (view.address or _NOT_NULL, not view.writable),
            "shape": view.shape,
            "strides": view.strides,
            "typestr": dtypes.RAW[view.dtype.itemsize].str,
        }


class HasView:
    """A base of `Tensor`, by which the layers below can recognise one and take its view."""

    __slots__ = ("_view",)
    _view: View


Array = View | np.ndarray
"""What the engine accepts. Making the view of a NumPy array would take longer than a small fill."""

WRITEABLE_FLAG = 0x400  # NumPy's `NPY_ARRAY_WRITEABLE`
_word_at = ctypes.c_size_t.from_address
_HEADER_BYTES = object.__basicsize__


def address_of(array: np.ndarray) -> int:
    """Return the address of a NumPy array's first element.

    It reads `PyArray_DATA`, the first field after the object's header, because `array.ctypes` is
    ten times slower.
    """
    return _word_at(id(array) + _HEADER_BYTES).value


def view_of(array: Array) -> View:
    """Return the view of a NumPy array, or raise if it is unsupported. A view is returned as is."""
    if isinstance(array, View):
        return array
    shape = array.shape
    dtype = dtypes.NUMPY_DTYPES.get(array.dtype)
    if dtype is None or len(shape) > MAX_DIMENSIONS:
        check_rank(len(shape))
        dtype = dtypes.check_stored(array.dtype)
    # Unlike `flags.writeable`, this does not warn about the results of `np.broadcast_arrays`.
    writable = (array.flags.num & WRITEABLE_FLAG) != 0
    address = _word_at(id(array) + _HEADER_BYTES).value
    return View(address, shape, array.strides, dtype, array, CPU, writable)
