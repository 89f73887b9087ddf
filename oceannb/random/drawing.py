"""Fills a NumPy array, a scalar or `out`, as a method of NumPy's generator would."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType, as_dtype
from ..core.entry import entry
from ..core.shapes import Block, Shape, as_shape, broadcasts_to
from ..core.view import Array
from ..distributions.table import Gives
from ..engine.arrays import locate
from ..engine.recipes import fill
from . import nonfinite
from .recipes import ROWS, recipe_of


class Placement(TypedDict, total=False):
    """The keywords of each method that draws one value for each element."""

    dtype: Any
    """The result's dtype. The default is `out`'s, or else float64 or int64."""
    out: Any
    """Any target of a fill. It is returned."""
    global_shape: Any
    """With `offset`, makes the result a block of a larger array."""
    offset: Any
    """Where that block starts."""


@entry
def draw(generator: Any, method: str, size: Any, placement: Any, *values: Any) -> Any:
    """Carry out a method of NumPy's generator that draws one value for each element.

    `values` are the distribution's parameters, in NumPy's order, and `placement` is a `Placement`.
    """
    if unknown := placement.keys() - Placement.__optional_keys__:
        raise TypeError(f"{method}() got an unexpected keyword argument {min(unknown)!r}")
    parameters = list(map(_unmasked, values))
    gives_integers = method == "integers" or ROWS[method].gives is Gives.COUNTS
    default = dtypes.int64 if gives_integers else dtypes.float64
    try:
        recipe = recipe_of(method, *parameters)
        shapes = [x.shape for x in recipe.args.values() if getattr(x, "shape", ())]
        write = functools.partial(fill, recipe, key=generator)
        return _write_result(write, shapes, default, size, **placement)
    except (ValueError, OverflowError):
        if not nonfinite.applies(method, parameters):
            raise
    # A parameter is infinite or NaN, which NumPy accepts and the recipes do not.
    shapes = [shape for shape in map(np.shape, parameters) if shape]
    write = functools.partial(nonfinite.write, generator, method, parameters)
    return _write_result(write, shapes, default, size, **placement)


def draw_integers(
    generator: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any, placement: Any
) -> Any:
    """Carry out `integers`, which has rules of its own for its dtype."""
    is_big_endian = isinstance(dtype, str | np.dtype) and str(dtype)[0] == ">"
    if is_big_endian:
        raise ValueError("Providing a dtype with a non-native byteorder is not supported")
    placement = placement if dtype is None else {"dtype": dtype, **placement}
    result = draw(generator, "integers", size, placement, low, high, endpoint)
    if not isinstance(result, int) or dtype is int or dtype is bool:
        return result
    # As in NumPy, a single integer is a NumPy scalar unless a Python type was asked for.
    return as_dtype(dtype, dtypes.int64).type(result)


def _unmasked(value: Any) -> Any:
    """Return a value with any masked arrays in it unmasked. NumPy's generator ignores masks."""
    if isinstance(value, list | tuple) and any(isinstance(x, np.ndarray) for x in value):
        return list(map(_unmasked, value))
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def _write_result(
    write: Callable[[Array, Block | None], None],
    shapes: list[Shape],
    default: DType,
    size: Any,
    dtype: Any = None,
    out: Any = None,
    global_shape: Any = None,
    offset: Any = None,
) -> Any:
    """Allocate the result or check `out`, call `write` on it, and return what NumPy would.

    `shapes` are those of the parameters that are arrays, and `default` is the default dtype.
    """
    target = out
    if out is None:
        shape = np.broadcast_shapes(*shapes) if size is None else as_shape(size, "size")
        target = np.empty(shape, as_dtype(dtype, default))
    view, block = locate(_unmasked(target), global_shape, offset, is_random=True)
    if out is not None:
        _check_out(view, block, size, dtype)
    if not all(_fits(shape, view.shape, block) for shape in shapes):
        raise ValueError(f"Output size {view.shape} is not a broadcast of the parameters' {shapes}")
    write(view, block)
    is_scalar = out is None and size is None and not shapes
    return target.item() if is_scalar else target


def _fits(shape: Shape, target: Shape, block: Block | None) -> bool:
    """Return whether a parameter's shape suits the target. The fill checks a block's sizes."""
    return len(shape) <= len(target) if block else broadcasts_to(shape, target)


def _check_out(view: Array, block: Block | None, size: Any, dtype: Any) -> None:
    shapes = (view.shape, block.global_shape) if block else (view.shape,)
    if size is not None and as_shape(size, "size") not in shapes:
        raise ValueError(f"size must match out's shape {view.shape}, but is {size}")
    if as_dtype(dtype, view.dtype) != view.dtype:
        raise TypeError(f"out has dtype {view.dtype}, but dtype={as_dtype(dtype)} was asked for")
