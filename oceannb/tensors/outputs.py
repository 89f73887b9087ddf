"""The tensor that a function's result goes into, and the keywords that describe it."""

from typing import Any, TypedDict

from ..core.dtypes import DType, as_dtype, check_cast
from ..core.layouts import ROW_MAJOR, Layout, as_layout
from ..core.overlap import check_target
from ..core.shapes import Shape
from ..core.view import CPU, Array, View
from ..engine.allocation import allocate, as_device
from ..engine.arrays import as_view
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
    """A flag that `to_torch` passes on to torch."""
    out: Any
    """An array of the right shape to write into. The result is a `Tensor` of its memory."""
    memory_format: Any
    """torch's contiguous, channels-last or preserved format, for ported calls."""
    pin_memory: bool
    """Accepted for ported calls, and must be false."""


_MEMORY_FORMATS = {"torch.contiguous_format": ROW_MAJOR, "torch.channels_last": Layout.TYXZ}


def _layout_from_torch_keywords(
    layout: Any, pin_memory: Any = False, memory_format: Any = None, **unknown: Any
) -> Any:
    """Check the keywords that only calls ported from torch have, and return the layout to use."""
    if unknown:
        raise TypeError(f"unexpected keyword argument {next(iter(unknown))!r}")
    if pin_memory:
        raise ValueError("oceannb does not allocate pinned memory; pass such an array as out=")
    if str(memory_format) not in ("None", "torch.preserve_format", *_MEMORY_FORMATS):
        raise ValueError(f"unsupported memory_format {memory_format!r}; use layout=")
    return _MEMORY_FORMATS.get(str(memory_format), layout)


def output_for(shape: Shape, stored: DType, source: Array, dtype: Any, out: Any) -> Tensor:
    """Return the tensor for a result made from `source`: `out`, or a new one on the same device.

    `stored` is the native dtype of the values, and the default for `dtype`. They will be cast as
    `copy` casts, so a cast that `copy` refuses raises here.
    """
    if out is None:
        wanted = stored if dtype is None else as_dtype(dtype)
        device = source.device if type(source) is View else CPU
        result = wrap(allocate(shape, wanted, ROW_MAJOR, device))
    else:
        result = _wrap_out(out, shape, dtype, None)
        check_target(result._view)
    if stored.kind == "c":
        check_cast(result._view.dtype, stored)
    return result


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
    **others: Any,
) -> Tensor:
    """Return the tensor that a creation function or a window writes: a new one, or `out`.

    `default` is the dtype if none is given. `zeroed` applies only to new memory.
    """
    if others:
        layout = _layout_from_torch_keywords(layout, **others)
    layout = as_layout(layout)
    if out is None:
        dtype = as_dtype(dtype, default)
        device = as_device(device)
        requires_grad = check_requires_grad(requires_grad, dtype)
        return wrap(allocate(shape, dtype, layout, device, zeroed), requires_grad)
    result = _wrap_out(out, shape, dtype, device)
    if check_requires_grad(requires_grad, result.dtype):
        result.requires_grad = True
    return result


def _wrap_out(out: Any, shape: Shape, dtype: Any, device: Any) -> Tensor:
    """Return `out` as a tensor, or raise if it lacks the shape, dtype or device asked for."""
    view = as_view(out)
    if view.shape != shape:
        raise ValueError(f"out has shape {view.shape}, but the result has shape {shape}")
    if dtype is not None and as_dtype(dtype) != view.dtype:
        raise TypeError(f"out has dtype {view.dtype}, but dtype={as_dtype(dtype)} was asked for")
    if device is not None and as_device(device) != view.device:
        raise ValueError(f"out is on {view.device}, but device={device!r} was asked for")
    return out if isinstance(out, Tensor) else wrap(view.lasting())
