"""How a tensor hands its memory to NumPy, torch and others."""

from typing import Any, Self

import numpy as np

from ..backends import cuda
from ..core.view import CPU, HasView, View
from ..engine import pending
from ..engine.allocation import as_device
from ..engine.calls import converted
from ..interop import cuda_arrays, dlpack

# DLPack gives these values of `stream` a meaning of their own.
_NO_SYNCHRONISATION = -1
_LEGACY_DEFAULT_STREAM = 1


def _note_export(view: View) -> None:
    """Tell the CUDA runtime that another library may be using this view's memory."""
    if view.device is not CPU:
        cuda.runtime().note_export(view)


class Exporter(HasView):
    """The base of `Tensor` that exports its memory. Each export waits for asynchronous fills."""

    __slots__ = ("_requires_grad",)
    _requires_grad: bool

    def data_ptr(self) -> int:
        """Return the address of the first element."""
        pending.begin_read(self._view.detached())
        _note_export(self._view)
        return self._view.address

    def _detached(self) -> Self:
        """Return a tensor of the same memory, for reads that no gradient could follow."""
        tensor = object.__new__(type(self))
        tensor._view = self._view.detached()
        tensor._requires_grad = False
        return tensor

    def numpy(self) -> np.ndarray:
        """Return a NumPy array of the same memory."""
        if self._view.device is not CPU:
            raise TypeError(f"a tensor on {self._view.device} is not in NumPy's reach; call cpu()")
        pending.begin_read(self._view)
        return self._view.as_ndarray()

    def to_numpy(self) -> np.ndarray:
        """Return a NumPy array of the same memory. matplotlib looks for `numpy` under this name."""
        return self.numpy()

    def to_torch(self) -> Any:
        """Return a torch leaf tensor of the same memory, with this tensor's `requires_grad`."""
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
        view = self._view
        device = view.device if dl_device is None else dlpack.device_named(dl_device)
        if device is None or (device != view.device and copy is False):
            raise BufferError(f"cannot export a tensor on {view.device} to {dl_device}")
        pending.begin_read(view)
        if copy or device != view.device:
            view = converted(view, device=as_device(device))
        _note_export(view)
        if view.device is not CPU and stream != _NO_SYNCHRONISATION:
            cuda.runtime().hand_over(view, stream or _LEGACY_DEFAULT_STREAM)
        return dlpack.export(view, max_version, copied=view is not self._view)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._view)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._view.device is CPU:
            raise AttributeError("a CPU tensor has no __cuda_array_interface__")
        pending.begin_read(self._view)
        _note_export(self._view)
        return cuda_arrays.export(self._view)
