"""The shapes, strides and dtypes of an operation's results, and its errors, without its work."""

import math
from typing import Any

import torch

from ...core.shapes import Shape
from . import hooks
from .history import mapped, sources_in
from .operations import Kind, kind_of, may_divide_by_zero
from .tensors import is_deferred


def predicted(operation: Any, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> Any:
    """The results as `meta` tensors, or None if only the real call can tell."""
    if kind_of(operation) is Kind.POINTWISE:
        if may_divide_by_zero(operation, tensors):
            return None
        return _from_miniatures(operation, args, kwargs, tensors)
    # Meta kernels pass over some of the CPU's refusals of dtypes.
    dtypes = {x.dtype for x in tensors}
    if len(dtypes) > 1 or not dtypes <= {torch.float32, torch.float64, torch.bfloat16, torch.half}:
        return None
    if "linalg" in operation.__name__ and tensors[0].itemsize < 4:
        return None
    args, kwargs = mapped(meta_like, [args, kwargs])
    device = {"device": "meta"} if "device" in hooks.argument_names(operation) else {}
    try:
        return operation(*args, **kwargs | device)
    except Exception:  # the real call words it better
        return None


def meta_like(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _from_miniatures(operation: Any, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> Any:
    """Run the CPU's own kernel on tensors that have at most two elements along each axis."""
    shape = _broadcast_shape([x.shape for x in tensors])
    if shape is None:
        return None
    args, kwargs = mapped(_miniature, [args, kwargs])
    try:
        results = operation(*args, **kwargs)
    except NotImplementedError:
        raise
    except RuntimeError as error:
        if "overflow" in str(error):  # no size is to blame, so the target need not get memory
            raise
        return None
    if any(x.shape != tuple([min(size, 2) for size in shape]) for x in sources_in(results)):
        return None

    def enlarged(small: Any) -> Any:
        strides = _strides_in_order_of(small, shape)
        return torch.empty_strided(shape, strides, dtype=small.dtype, device="meta")

    return mapped(enlarged, results)


def _broadcast_shape(shapes: list[Shape]) -> Shape | None:
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    sizes = [set(axis) - {1} or {1} for axis in zip(*padded, strict=True)]
    return tuple([min(x) for x in sizes]) if all(len(x) == 1 for x in sizes) else None


def _miniature(tensor: Any) -> Any:
    if not tensor.ndim and not is_deferred(tensor):
        return tensor.clone()  # it may serve as a number, whose range is checked
    shape = tuple([min(size, 2) for size in tensor.shape])
    strides = _strides_in_order_of(tensor, shape)
    if tensor.stride() != _strides_in_order_of(tensor, tensor.shape):  # it has gaps or repeats
        strides = tuple([2 * new * bool(old) for new, old in zip(strides, tensor.stride())])  # noqa: B905
    memory = torch.ones(2 * math.prod(shape), dtype=tensor.dtype, device="cpu")
    return memory.as_strided(shape, strides)


def _strides_in_order_of(tensor: Any, shape: Shape) -> Shape:
    """The dense strides for a shape, with the axes ordered as the tensor's are."""
    steps = tensor.stride()
    axes = list(zip(shape, steps, strict=True))
    return tuple([math.prod([size for size, x in axes if 0 < x < step]) for step in steps])
