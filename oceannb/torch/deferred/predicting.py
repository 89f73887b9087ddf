"""The shapes, strides and dtypes of an operation's results, and its errors, without its work."""

import functools
import math
from typing import Any, NamedTuple

import torch

from ...core.shapes import Shape
from . import hooks
from .history import map_sources
from .operations import OperationKind, kind_of, may_divide_by_zero
from .tensors import is_deferred


def predict(operation: Any, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> Any:
    """The results as `meta` tensors, or None if only the real call can tell."""
    if kind_of(operation) is OperationKind.POINTWISE:
        if may_divide_by_zero(operation, tensors) or any(isinstance(x, list) for x in args):
            return None
        return _from_miniatures(operation, args, kwargs)
    # Meta kernels pass over some of the CPU's refusals of dtypes.
    dtypes = {x.dtype for x in tensors}
    if len(dtypes) > 1 or not dtypes <= {torch.float32, torch.float64, torch.bfloat16, torch.half}:
        return None
    if "linalg" in operation.__name__ and tensors[0].itemsize < 4:
        return None
    args, kwargs = map_sources(meta_like, [args, kwargs])
    device = {"device": "meta"} if "device" in hooks.argument_names(operation) else {}
    try:
        return operation(*args, **kwargs | device)
    except Exception:  # the real call words it better
        return None


def meta_like(tensor: Any) -> Any:
    return _geometry(tensor).on("meta")


class _Geometry(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: Any

    def on(self, device: str) -> Any:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=device)


def _geometry(tensor: Any) -> _Geometry:
    return _Geometry(tuple(tensor.shape), tensor.stride(), tensor.dtype)


def _from_miniatures(operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    def described(argument: Any) -> Any:
        if not isinstance(argument, torch.Tensor):
            return argument
        # A real tensor of no axes may serve as a number, whose range is checked.
        return _geometry(argument) if argument.ndim or is_deferred(argument) else argument.clone()

    options = {name: described(x) for name, x in kwargs.items()}
    found = _try_small(operation, torch.get_default_dtype(), *map(described, args), **options)
    return found and found.on("meta")


@functools.lru_cache(maxsize=256, typed=True)
def _try_small(operation: Any, default_dtype: Any, *args: Any, **kwargs: Any) -> _Geometry | None:
    """Run the CPU's own kernel on tensors that have at most two elements along each axis."""
    shape = _broadcast_shape([x.shape for x in (*args, *kwargs.values()) if type(x) is _Geometry])
    if shape is None:
        return None
    try:
        small = operation(*map(_miniature, args), **{k: _miniature(x) for k, x in kwargs.items()})
    except RuntimeError as error:
        if "overflow" in str(error):  # no size is to blame, so the target need not get memory
            raise
        return None
    if not isinstance(small, torch.Tensor) or small.shape != _clipped(shape):
        return None
    return _Geometry(shape, _dense_in_order_of(small.stride(), shape), small.dtype)


def _broadcast_shape(shapes: list[Shape]) -> Shape | None:
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    sizes = [set(axis) - {1} or {1} for axis in zip(*padded, strict=True)]
    return tuple([min(x) for x in sizes]) if all(len(x) == 1 for x in sizes) else None


def _clipped(shape: Shape) -> Shape:
    return tuple([min(size, 2) for size in shape])


def _miniature(given: Any) -> Any:
    if not isinstance(given, _Geometry):
        return given
    shape = _clipped(given.shape)
    strides = _dense_in_order_of(given.strides, shape)
    if given.strides != _dense_in_order_of(given.strides, given.shape):  # it has gaps or repeats
        pairs = zip(strides, given.strides, strict=True)
        strides = tuple([2 * new if old else 0 for new, old in pairs])
    memory = torch.ones(2 * math.prod(shape), dtype=given.dtype, device="cpu")
    return memory.as_strided(shape, strides)


def _dense_in_order_of(strides: Shape, shape: Shape) -> Shape:
    """The dense strides for a shape, with its axes in the order that these strides give."""
    axes = list(zip(shape, strides, strict=True))
    return tuple([math.prod([size for size, x in axes if 0 < x < stride]) for stride in strides])
