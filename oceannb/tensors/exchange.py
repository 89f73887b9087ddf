"""How a tensor hands its memory to NumPy, torch and others."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import cuda
from ..core.devices import CPU
from ..core.overlap import check_writable
from ..core.view import Viewed
from ..engine import pending
from ..engine.copy import converted
from ..interop import cuda_arrays, dlpack


class Exporter(Viewed):
    """Every export waits for the asynchronous fills of the memory."""

    __slots__ = ("_requires_grad",)
    _requires_grad: bool

    def data_ptr(self) -> int:
        """The address of the first element."""
        pending.begin_read(self._view)
        return self._view.address

    def numpy(self) -> np.ndarray:
        """A NumPy array of the same memory."""
        if self._view.device is not CPU:
            raise TypeError(f"a tensor on {self._view.device} is not in NumPy's reach; call cpu()")
        pending.begin_read(self._view)
        return self._view.as_ndarray()

    def to_torch(self) -> Any:
        """A torch leaf tensor of the same memory, with this tensor's `requires_grad`."""
        import torch

        if not self._view.writable:
            raise ValueError("torch has no read-only tensors; call clone() first")
        try:
            return torch.from_dlpack(self).requires_grad_(self._requires_grad)
        except BufferError as error:
            raise ValueError(f"torch cannot share this memory: {error}") from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"cannot export a tensor on {self._view.device} to {dl_device}")
        pending.begin_read(self._view)
        view = converted(self._view) if copy else self._view
        if view.device is not CPU and stream != -1:
            cuda.runtime().order_streams(view.device, first=view.stream, then=stream or 0)
        return dlpack.export(view, max_version, copied=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._view)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._view.device is CPU:
            raise AttributeError("a CPU tensor has no __cuda_array_interface__")
        pending.begin_read(self._view)
        return cuda_arrays.export(self._view)


def _binary(operation: Any, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Exporter, other: Any) -> Any:
        # Python numbers stay as they are, so that they do not widen the result.
        operands = self.numpy(), np.asarray(other) if hasattr(other, "__array__") else other
        return operation(*operands[:: -1 if reflected else 1])

    return method


def _in_place(operation: Any) -> Callable[[Any, Any], Any]:
    def method(self: Exporter, other: Any) -> Any:
        check_writable(self._view)
        pending.begin_write(self._view, overwrites=False)
        _binary(operation)(self, other)
        return self

    return method


def _forms(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return _binary(plain), _binary(plain, reflected=True), _in_place(in_place)


class Arithmetic(Exporter):
    """Operators are NumPy's, and give NumPy arrays. The in-place ones write to the tensor."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _forms("add")
    __sub__, __rsub__, __isub__ = _forms("sub")
    __mul__, __rmul__, __imul__ = _forms("mul")
    __truediv__, __rtruediv__, __itruediv__ = _forms("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms("floordiv")
    __mod__, __rmod__, __imod__ = _forms("mod")
    __pow__, __rpow__, __ipow__ = _forms("pow")
    __matmul__, __rmatmul__, __imatmul__ = _forms("matmul")
    __and__, __rand__, __iand__ = _forms("and")
    __or__, __ror__, __ior__ = _forms("or")
    __xor__, __rxor__, __ixor__ = _forms("xor")
    __lshift__, __rlshift__, __ilshift__ = _forms("lshift")
    __rshift__, __rrshift__, __irshift__ = _forms("rshift")
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return -self.numpy()

    def __pos__(self) -> Any:
        return +self.numpy()

    def __abs__(self) -> Any:
        return abs(self.numpy())

    def __invert__(self) -> Any:
        return ~self.numpy()
