"""Devices, and a strided view of memory on one: what every kernel reads and writes."""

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
    """`"cpu"` or `"cuda:N"`. It is a string, so torch accepts it too."""

    __slots__ = ()

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def ordinal(self) -> int:
        """The N of `"cuda:N"`."""
        return int(self.partition(":")[2])


CPU = Device("cpu")


def cuda_device(ordinal: int) -> Device:
    return Device(f"cuda:{ordinal}")


def parse_device(spec: Any) -> Device | None:
    """The device that `spec` names, or None for a bare `"cuda"`: the current card."""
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
    """Keeps another library's memory alive, and speaks for that library."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def lasting(self, view: "View") -> "Lender":
        """A lender for a view that outlives the call that made it."""
        return self

    def check(self) -> None:
        """Raise if the library has moved or freed the memory. Called before each use."""

    def check_read(self) -> None:
        """Called in place of `check` before the values flow into another array."""
        self.check()

    def detached(self) -> "Lender":
        """A lender for reads that no gradient could follow, such as printing."""
        return self

    def note_write(self, overwritten: "View | None") -> None:
        """Called in place of `check` before a write, with the view whose values it discards."""

    def is_recorded(self) -> bool:
        """Whether the library would need to know of any arithmetic on the memory."""
        return False

    def pin(self) -> object | None:
        """Something that keeps the memory valid for as long as it lives, if that can be had."""
        return self

    def stream(self) -> int:
        """The handle of the CUDA stream that work on the memory is ordered on."""
        return 0


class _AnnouncedLender(Lender):
    """Stands for a lender that knows of the call already."""

    __slots__ = ()

    def stream(self) -> int:
        return self.array.stream()


class View:
    """An address, a shape and byte strides. Never changed once made."""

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
        return self.owner.stream() if isinstance(self.owner, Lender) else 0

    def restrided(self, shape: Shape, strides: Shape, offset: int = 0) -> "View":
        """Another view of the same memory."""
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
        """For a view of another library's array that is kept: each use then checks its memory."""
        return (
            self._with_lender(self.owner.lasting(self)) if isinstance(self.owner, Lender) else self
        )

    def detached(self) -> "View":
        """A view that may be read even if its tensor needs gradients."""
        return self._with_lender(self.owner.detached()) if isinstance(self.owner, Lender) else self

    def already_announced(self) -> "View":
        """For a call that has told the lender what it does, so that its parts need not."""
        return (
            self._with_lender(_AnnouncedLender(self.owner))
            if isinstance(self.owner, Lender)
            else self
        )

    def _with_lender(self, lender: Lender) -> "View":
        view = self.restrided(self.shape, self.strides)
        view.owner = lender
        return view

    def span(self) -> tuple[int, int]:
        """The lowest address touched, and one past the highest."""
        low, high = _byte_range(self.shape, self.strides, self.dtype.itemsize)
        return self.address + low, self.address + high

    def as_ndarray(self, dtype: DType | None = None) -> np.ndarray:
        """A NumPy array at this address. For a GPU view it describes, and must not be read."""
        return np.asarray(_ArrayInterface(self)).view(self.dtype if dtype is None else dtype)


@functools.lru_cache(maxsize=1024)
def _byte_range(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    moves = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    low = sum(min(move, 0) for move in moves)
    high = sum(max(move, 0) for move in moves) + itemsize
    return low, high


_NOT_NULL = 64


class _ArrayInterface:
    """The base of an exported NumPy array, which so keeps the memory's owner alive."""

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


class Viewed:
    """An object that holds a `View`. It lets the layers below `Tensor` recognise one."""

    __slots__ = ("_view",)
    _view: View


Array = View | np.ndarray
"""What a call takes. Making a view of a NumPy array would take longer than a small fill."""

WRITEABLE_FLAG = 0x400
_word_at = ctypes.c_size_t.from_address
_HEADER_BYTES = object.__basicsize__


def address_of(array: np.ndarray) -> int:
    """NumPy's `PyArray_DATA`, the first field of an array. `array.ctypes` is ten times slower."""
    return _word_at(id(array) + _HEADER_BYTES).value


def view_of(array: Array) -> View:
    if isinstance(array, View):
        return array
    shape = array.shape
    dtype = dtypes.NUMPY_DTYPES.get(array.dtype)
    if dtype is None or len(shape) > MAX_DIMENSIONS:
        check_rank(len(shape))
        dtype = dtypes.check_stored(array.dtype)
    # Unlike `flags.writeable`, this is silent about the results of `np.broadcast_arrays`.
    writable = (array.flags.num & WRITEABLE_FLAG) != 0
    address = _word_at(id(array) + _HEADER_BYTES).value
    return View(address, shape, array.strides, dtype, array, CPU, writable)
