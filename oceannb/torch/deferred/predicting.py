"""The shapes, strides and dtypes of an operation's results, and its errors, without its work.

A pointwise operation is run by the CPU's own kernel on *miniatures*, which are like its tensors but
have at most two elements along each axis. Any other is run by its `meta` kernel.
"""

import functools
import math
from typing import Any, NamedTuple

import torch

from ...core.shapes import Shape
from . import hooks
from .history import map_sources
from .operations import OperationKind, kind_of, may_divide_by_zero
from .tensors import is_deferred

_FLOATS = {torch.float32, torch.float64, torch.bfloat16, torch.float16}


def predict(operation: Any, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> Any:
    """Return a call's results as `meta` tensors, or None if only the real call can tell."""
    if kind_of(operation) is OperationKind.POINTWISE:
        if may_divide_by_zero(operation, tensors) or any(isinstance(x, list) for x in args):
            return None
        return _predict_pointwise(operation, args, kwargs)
    # Meta kernels accept some dtypes that the CPU's refuse, so only the safe cases go on.
    dtypes = {x.dtype for x in tensors}
    if len(dtypes) > 1 or not dtypes <= _FLOATS:
        return None
    if "linalg" in operation.__name__ and tensors[0].itemsize < 4:
        return None
    args, kwargs = map_sources(meta_like, [args, kwargs])
    device = {"device": "meta"} if "device" in hooks.argument_names(operation) else {}
    try:
        return operation(*args, **kwargs | device)
    except Exception:  # the real call has the better message
        return None


def meta_like(tensor: Any) -> Any:
    """Return a plain `meta` tensor with this one's shape, strides and dtype."""
    return _geometry(tensor).on_meta()


class _Geometry(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: Any

    def on_meta(self) -> Any:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")


def _geometry(tensor: Any) -> _Geometry:
    return _Geometry(tuple(tensor.shape), tensor.stride(), tensor.dtype)


def _predict_pointwise(operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    def describe(argument: Any) -> Any:
        if not isinstance(argument, torch.Tensor):
            return argument
        # A real tensor with no axes may serve as a number, whose range torch checks.
        return _geometry(argument) if argument.ndim or is_deferred(argument) else argument.clone()

    options = {name: describe(x) for name, x in kwargs.items()}
    result = _run_miniature(operation, torch.get_default_dtype(), *map(describe, args), **options)
    return result.on_meta() if result else None


@functools.lru_cache(maxsize=256, typed=True)  # a model repeats its layers
def _run_miniature(
    operation: Any, default_dtype: Any, *args: Any, **kwargs: Any
) -> _Geometry | None:
    """Return the geometry of a pointwise result, or None if the call on miniatures fails.

    Tensors come as their geometries. `default_dtype` is here only to be part of the cache's key.
    """
    shape = _broadcast_shape([x.shape for x in (*args, *kwargs.values()) if type(x) is _Geometry])
    if shape is None:
        return None
    try:
        small = operation(*map(_miniature, args), **{k: _miniature(x) for k, x in kwargs.items()})
    except RuntimeError as error:
        if "overflow" in str(error):  # the real call would raise the same, after taking memory
            raise
        return None
    if not isinstance(small, torch.Tensor) or small.shape != _miniature_shape(shape):
        return None
    return _Geometry(shape, _dense_in_order_of(small.stride(), shape), small.dtype)


def _broadcast_shape(shapes: list[Shape]) -> Shape | None:
    """Return the shape that these broadcast to, or None if they do not."""
    ndim = max(map(len, shapes), default=0)
    padded = [(1,) * (ndim - len(shape)) + tuple(shape) for shape in shapes]
    result = []
    for sizes in zip(*padded, strict=True):
        other_than_one = set(sizes) - {1}
        if len(other_than_one) > 1:
            return None
        result.append(min(other_than_one, default=1))
    return tuple(result)


def _miniature_shape(shape: Shape) -> Shape:
    return tuple([min(size, 2) for size in shape])


def _miniature(argument: Any) -> Any:
    """Return a small tensor of ones for a geometry, and any other argument as it is.

    It keeps the order of the axes, and whether there are gaps or broadcast axes, since torch
    chooses a result's strides by those.
    """
    if not isinstance(argument, _Geometry):
        return argument
    shape = _miniature_shape(argument.shape)
    strides = _dense_in_order_of(argument.strides, shape)
    is_dense = argument.strides == _dense_in_order_of(argument.strides, argument.shape)
    if not is_dense:
        pairs = zip(strides, argument.strides, strict=True)
        strides = tuple([2 * new if old else 0 for new, old in pairs])
    memory = torch.ones(2 * math.prod(shape), dtype=argument.dtype, device="cpu")
    return memory.as_strided(shape, strides)


def _dense_in_order_of(strides: Shape, shape: Shape) -> Shape:
    """Return dense strides for a shape, with its axes in the order that `strides` has them."""
    axes = list(zip(shape, strides, strict=True))
    dense = []
    for stride in strides:
        finer_sizes = [size for size, other in axes if 0 < other < stride]
        dense.append(math.prod(finer_sizes))
    return tuple(dense)
