"""Reads torch tensors through their own attributes, which is faster than DLPack and loses less."""

import copy
import functools
import sys
from typing import Any

from ..core.dtypes import DType, as_dtype
from ..core.loaded_torch import refuse_gradients
from ..core.shapes import Shape, check_rank
from ..core.view import CPU, Device, Lender, View, cuda_device
from . import torch_internals


class TorchLender(Lender):
    """The lender of a torch tensor's memory, valid for the length of one call.

    `array` is the tensors whose version counters guard the memory, with the outermost last: one
    tensor, or a shard and then its `DTensor`.
    """

    __slots__ = ("storage",)

    def __init__(self, tensors: tuple[Any, ...], storage: Any) -> None:
        self.array = tensors
        self.storage = storage  # it keeps the memory alive, even after `tensor.data = other`

    def note_write(self, overwritten: View | None) -> None:
        if overwritten and torch_internals.is_recorded(self.array[-1]):
            torch_internals.record_overwrite(self.array, overwritten)
        torch_internals.count_write(self.array)

    def check_read(self) -> None:
        self.check()
        refuse_gradients(self.array[-1])

    def detached(self) -> Lender:
        if not self.array[-1].requires_grad:
            return self
        lender = copy.copy(self)
        lender.array = tuple(tensor.detach() for tensor in self.array)
        return lender

    def lasting(self, view: View) -> Lender:
        return LastingLender(self, view)

    def is_recorded(self) -> bool:
        return torch_internals.is_recorded(self.array[-1])

    def pin(self) -> object | None:
        return torch_internals.pin(self.storage)

    def stream(self) -> int:
        return sys.modules["torch"].cuda.current_stream(self.storage.device).cuda_stream


class LastingLender(TorchLender):
    """A lender that outlives its call, and so checks at each use that the memory is still there.

    The check passes if the storage starts where it did, and still reaches the end of the view.
    """

    __slots__ = ("_end", "_start")

    def __init__(self, lender: TorchLender, view: View) -> None:
        super().__init__(lender.array, lender.storage)
        self._start = self.storage.data_ptr()
        self._end = view.span()[1] if view.size else 0

    def check(self) -> None:
        start = self.storage.data_ptr()
        if start != self._start or start + self.storage.nbytes() < self._end:
            raise ValueError(
                "the torch tensor's memory was moved or freed, as by resize_() or share_memory_(); "
                "call as_tensor() on it again"
            )

    def note_write(self, overwritten: View | None) -> None:
        self.check()
        super().note_write(overwritten)

    def lasting(self, view: View) -> Lender:
        return self


def is_base_tensor_type(cls: type) -> bool:
    """Return whether a class is exactly `torch.Tensor` or `Parameter`, and not a subclass."""
    torch = sys.modules.get("torch")
    return torch is not None and cls in (torch.Tensor, torch.nn.Parameter)


def is_tensor(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def view_of_tensor(tensor: Any, for_reading: bool = False) -> View:
    """Return a view of a tensor of any class. With `for_reading`, it may be of a resolved copy."""
    _check_class(tensor.__class__)
    if for_reading and (tensor.is_neg() or tensor.is_conj()):
        tensor = tensor.resolve_neg().resolve_conj()
    return view_of_plain(tensor)


def is_wrapper(cls: Any) -> bool:
    """Return whether a subclass of `torch.Tensor` has its own `__torch_dispatch__`."""
    return cls.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


@functools.lru_cache(maxsize=64)  # so that a class is checked once, and not at each call
def _check_class(cls: Any) -> None:
    """Raise for a class of tensors that have no memory of their own."""
    torch = sys.modules["torch"]
    if issubclass(cls, torch.nn.parameter.UninitializedTensorMixin):
        raise ValueError("a lazy parameter has no memory until the module's first forward pass")
    if is_wrapper(cls) and not hasattr(cls, "gets_memory_on_demand"):
        raise TypeError(f"a {cls.__name__} has no memory of its own to read or write")


def view_of_plain(tensor: Any) -> View:
    """Return a view of a tensor whose class is known to have memory."""
    torch_internals.refuse_tracing()
    device = CPU if tensor.is_cpu else _other_device(tensor)
    try:
        shape, strides, dtype, reach = _geometry(tensor.shape, tensor.stride(), tensor.dtype)
        storage, address = tensor.untyped_storage(), tensor.data_ptr()
    except RuntimeError as error:
        raise TypeError(f"only dense, strided torch tensors are supported: {error}") from None
    if tensor.is_neg() or (dtype.kind == "c" and tensor.is_conj()):
        raise ValueError(
            "the tensor has its negative or conjugate bit set, so its memory does not hold "
            "its values; call resolve_neg() or resolve_conj() first"
        )
    start = storage.data_ptr()
    if reach and (not start or address + reach > start + storage.nbytes()):
        raise ValueError("the tensor has no memory: its storage was freed or never allocated")
    return View(address, shape, strides, dtype, TorchLender((tensor,), storage), device)


def _other_device(tensor: Any) -> Device:
    if tensor.is_cuda:
        return cuda_device(tensor.device.index)
    if tensor.is_meta:
        raise ValueError("a tensor on the meta device has no memory; call to_empty() first")
    raise ValueError(f"tensors on the {tensor.device.type} device are not supported")


@functools.lru_cache(maxsize=1024)  # every call on a torch tensor needs this
def _geometry(size: Any, steps: Shape, torch_dtype: Any) -> tuple[Shape, Shape, DType, int]:
    """Return the shape, the byte strides, the dtype, and the bytes that the tensor spans."""
    check_rank(len(size))
    dtype = as_dtype(torch_dtype)
    strides = tuple(step * dtype.itemsize for step in steps)
    _, reach = View(0, size, strides, dtype, None).span()
    return tuple(size), strides, dtype, reach
