"""The keywords of the functions that return a new tensor."""

from typing import Any, TypedDict

from ..core.devices import CPU
from ..core.dtypes import DType, as_dtype
from ..core.layouts import ROW_MAJOR, as_layout
from ..core.shapes import Shape
from ..engine.memory import allocate, as_device
from ..interop import as_view
from .tensor import Tensor, check_requires_grad, wrap


class Options(TypedDict, total=False):
    """The keywords that creation functions and windows share."""

    dtype: Any
    """A NumPy, torch or Paddle dtype, its name, or a Python type."""
    layout: Any
    """A `Layout`. `torch.strided` and `"strided"` mean row-major."""
    device: Any
    """`"cpu"`, `"cuda"`, `"cuda:N"` or a `torch.device`."""
    requires_grad: bool
    """Carried into `to_torch`."""
    out: Any
    """An array of the right shape to write into. The result is a `Tensor` of its memory."""


def output(
    shape: Shape,
    default: DType,
    zeroed: bool = False,
    /,
    *,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: Any = False,
    out: Any = None,
) -> Tensor:
    """The tensor that a result goes into: a new one, or `out`."""
    layout = ROW_MAJOR if layout is None else as_layout(layout)
    if out is None:
        dtype, device = as_dtype(dtype, default), CPU if device is None else as_device(device)
        flag = requires_grad is not False and check_requires_grad(requires_grad, dtype)
        return wrap(allocate(shape, dtype, layout, device, zeroed), flag)
    view = as_view(out)
    if view.shape != shape:
        raise ValueError(f"out has shape {view.shape}, but the result has shape {shape}")
    if as_dtype(dtype, view.dtype) != view.dtype:
        raise TypeError(f"out has dtype {view.dtype}, but dtype={as_dtype(dtype)} was asked for")
    if as_device(device, view.device) != view.device:
        raise ValueError(f"out is on {view.device}, but device={device!r} was asked for")
    result = out if isinstance(out, Tensor) else wrap(view)
    if check_requires_grad(requires_grad, view.dtype):
        result.requires_grad = True
    return result
