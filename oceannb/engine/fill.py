"""Prepares a recipe's fills and updates, and remembers them by geometry."""

import functools
from collections.abc import Callable
from typing import Any

from ..backends import ALIGNMENT, Run
from ..core import dtypes
from ..core.dtypes import DType
from ..core.overlap import check_destination, check_writable
from ..core.rounding import as_scalar
from ..core.shapes import Block, Shape
from ..core.view import CPU, View
from ..formulas.formula import Formula, Operand, Program
from . import maps, pending
from .maps import Update
from .recipes import Recipe

_MOST_PREPARED = 64


def prepare(recipe: Recipe, view: View, block: Block | None = None) -> Run:
    place = view.device if view.device is CPU else (view.device, view.address % ALIGNMENT)
    key = view.shape, view.strides, view.dtype, place, view.writable, block
    run = recipe.prepared.get(key)
    if run is None:
        if not (view.writable and view.dtype.isnative):
            _check_target(view)
        program = recipe.bind(view.dtype, block.global_shape if block else view.shape)
        run = maps.prepare(program, view, block)
        if recipe.whole:
            run = _from_whole(
                recipe.whole, program, block, lambda p, to: maps.prepare(p, to, block)
            )
        _remember(recipe, key, run)
    return run


def prepare_update(
    recipe: Recipe, update: Callable[..., Any], view: View, block: Block | None
) -> tuple[Update, DType]:
    """For one of the formulas in `updates`. Also gives the dtype of alpha."""
    key = view.shape, view.strides, view.dtype, view.device, view.writable, block, update
    found = recipe.prepared.get(key)
    if found is None:
        _check_target(view)
        real = dtypes.real_part(view.dtype)
        if not dtypes.is_float(real):
            raise TypeError(f"an update needs a floating-point or complex target, not {view.dtype}")
        real = dtypes.float64 if real == dtypes.float64 else dtypes.float32
        working = view.dtype if recipe.is_complex and view.dtype.kind == "c" else real
        program = recipe.bind(working, block.global_shape if block else view.shape)
        program = program._replace(formula=Formula(update, (program.formula, working)))
        found = _remember(recipe, key, (_update(recipe, program, real, view, block), real))
    return found


def _update(
    recipe: Recipe, program: Program, real: DType, view: View, block: Block | None
) -> Update:
    prepared = functools.partial(maps.prepare_update, alpha=type(as_scalar(1, real)), block=block)
    update, whole = prepared(program, view=view), recipe.whole
    if whole is None:
        return update
    return lambda target, alpha: _from_whole(
        whole, program, block, lambda p, to: prepared(p, view=to)(to, alpha)
    )


def _from_whole(
    whole: Callable[[Shape, int, int], View],
    program: Program,
    block: Block | None,
    prepared: Callable[[Program, View], Run],
) -> Run:
    def run(target: View, seed: int, stream: int) -> None:
        values = whole(block.global_shape if block else target.shape, seed, stream)
        prepared(program._replace(arguments=(Operand(values),)), target)(target, 0, 0)

    return run


def _check_target(view: View) -> None:
    """Ahead of a recipe's own complaint about the dtype."""
    check_writable(view)
    if not view.dtype.isnative:
        check_destination(view)


def _remember(recipe: Recipe, key: Any, prepared: Any) -> Any:
    if len(recipe.prepared) >= _MOST_PREPARED:
        recipe.prepared.clear()
    recipe.prepared[key] = prepared
    return prepared


def fill_view(recipe: Recipe, view: View) -> None:
    """Run a recipe that is not random."""
    run = prepare(recipe, view)
    pending.begin_write(view)
    run(view, 0, 0)
