"""The fill engine: from a recipe and a view to a kernel that is ready to run."""

import operator
from collections.abc import Callable

from ..backends import FillRun, backend_for
from ..core import dtypes, forks
from ..core.axes import plan_nest
from ..core.indexing import broadcast_strides
from ..core.layouts import dense_strides
from ..core.overlap import check_destination
from ..core.shapes import Block
from ..core.view import View
from . import copy, pending
from .recipes import Recipe

_MOST_PLANS = 64


def validate(recipe: Recipe, view: View, block: Block | None = None) -> Callable[[], FillRun]:
    """Check a fill completely. The result compiles it."""
    copy.check_writable(view)
    check_destination(view)
    whole, offset = block or (view.shape, (0,) * len(view.shape))
    bound = recipe.bind(view.dtype, whole)
    if isinstance(bound, View):
        copy.check_cast(view.dtype, bound.dtype)
        strides = broadcast_strides(bound.shape, bound.strides, whole)
    elif bound.formula.constant:
        strides = (0,) * len(whole)
    else:
        strides = bound.position_strides or dense_strides(whole, 1)
    first = sum(map(operator.mul, offset, strides))

    def compile_fill() -> FillRun:
        if view.size == 0:
            return lambda target, seed, stream: None
        if isinstance(bound, View):
            source = bound.restrided(view.shape, strides, first)
            return lambda target, seed, stream: copy.copy_unordered(target, source)
        nest = plan_nest(view.shape, view.strides, strides, view.dtype.itemsize)
        placed = nest._replace(src_offset=nest.src_offset + first)
        dtype = dtypes.RAW[view.dtype.itemsize] if bound.formula.constant else view.dtype
        with forks.compiling:
            return backend_for(view.device).prepare_fill(bound, dtype, placed)

    return compile_fill


def prepare(recipe: Recipe, view: View, block: Block | None = None) -> FillRun:
    """Validate and compile, unless the recipe has met this geometry before."""
    key = view.shape, view.strides, view.dtype, view.device, view.writable, block
    run = recipe.plans.get(key)
    if run is None:
        run = validate(recipe, view, block)()
        if len(recipe.plans) >= _MOST_PLANS:
            recipe.plans.clear()
        recipe.plans[key] = run
    return run


def fill_view(recipe: Recipe, view: View) -> None:
    """Run a recipe that is not random."""
    run = prepare(recipe, view)
    pending.begin_write(view)
    run(view, 0, 0)
