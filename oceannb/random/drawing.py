"""Fills a NumPy array, a scalar or `out`, as a method of NumPy's generator would."""

import collections
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType, as_dtype
from ..core.entry import in_default_mode, is_default_mode, untraced
from ..core.shapes import Block, as_shape
from ..core.view import View, view_of_ndarray
from ..engine import pending
from ..engine.arrays import locate
from ..engine.fill import prepare
from ..engine.keys import numpys_key, refuse_replay
from ..engine.recipes import PLAIN_TYPES, Recipe
from ..torch import gathered


class Placement(TypedDict, total=False):
    """The keywords of each method that draws one value for each element."""

    dtype: Any
    """float64 or int64 unless given, or `out`'s."""
    out: Any
    """Any target of a fill. It is returned."""
    global_shape: Any
    """With `offset`, makes the result a block of a larger array."""
    offset: Any
    """Where that block starts."""


# Allocating and describing one element would take a third of the call.
_spare_cells: dict[DType, list[tuple[np.ndarray, View]]] = collections.defaultdict(list)


@untraced
def draw(
    generator: Any,
    default: DType,
    size: Any,
    placement: Placement,
    make: Callable[..., Recipe],
    *parameters: Any,
) -> Any:
    if not is_default_mode():
        return in_default_mode(draw, generator, default, size, placement, make, *parameters)
    are_numbers = PLAIN_TYPES.issuperset(map(type, parameters))
    recipe = make(*(parameters if are_numbers else map(_unmasked, parameters)))
    if size is not None or placement or not are_numbers:
        return _placed(generator, recipe, default, size, **placement)
    cells = _spare_cells[default]
    try:
        cell, view = taken = cells.pop()
    except IndexError:
        cell = np.empty((), default)
        view = view_of_ndarray(cell)
        taken = cell, view
    run = prepare(recipe, view)
    seed, stream = numpys_key(generator)
    run(view, seed, stream)
    value = cell.item()
    cells.append(taken)
    return value


def _unmasked(given: Any) -> Any:
    """NumPy's generator ignores masks."""
    if isinstance(given, list | tuple) and any(isinstance(x, np.ndarray) for x in given):
        return list(map(_unmasked, given))
    return np.asarray(given) if isinstance(given, np.ndarray) else given


def _placed(
    generator: Any,
    recipe: Recipe,
    default: DType,
    size: Any,
    dtype: Any = None,
    out: Any = None,
    global_shape: Any = None,
    offset: Any = None,
) -> Any:
    target, shapes = out, [x.shape for x in recipe.args.values() if getattr(x, "shape", ())]
    if out is None:
        shape = np.broadcast_shapes(*shapes) if size is None else as_shape(size, "size")
        target = np.empty(shape, as_dtype(dtype, default))
    view, block = locate(_unmasked(target), global_shape, offset, random=True)
    if out is not None:
        _check_out(view, block, size, dtype)
    if any(len(shape) > len(view.shape) for shape in shapes):
        raise ValueError(f"parameters of shapes {shapes} do not broadcast to {view.shape}")
    run = prepare(recipe, view, block)
    refuse_replay(view)
    seed, stream = numpys_key(generator)
    pending.begin_write(view)
    run(view, seed, stream)
    if block:
        gathered.write_back(target)
    return target.item() if out is None and size is None and not shapes else target


def _check_out(view: View, block: Block | None, size: Any, dtype: Any) -> None:
    shapes = view.shape, block and block.global_shape
    if size is not None and as_shape(size, "size") not in shapes:
        raise ValueError(f"size must match out's shape {view.shape}, but is {size}")
    if as_dtype(dtype, view.dtype) != view.dtype:
        raise TypeError(
            f"out has dtype {view.dtype}, but dtype={dtypes.as_dtype(dtype)} was asked for"
        )
