"""Prepares the fills of a recipe, and remembers them by geometry."""

from ..core.overlap import check_destination, check_writable
from ..core.shapes import Block
from ..core.view import View
from . import maps, pending
from .maps import Prepared
from .recipes import Recipe

_MOST_PREPARED = 64


def prepare(recipe: Recipe, view: View, block: Block | None = None) -> Prepared:
    key = view.shape, view.strides, view.dtype, view.device, view.writable, block
    run = recipe.prepared.get(key)
    if run is None:
        if not (view.writable and view.dtype.isnative):  # before a recipe objects to the dtype
            check_writable(view)
            check_destination(view)
        program = recipe.bind(view.dtype, block.global_shape if block else view.shape)
        run = maps.prepare(program, view, block)
        if len(recipe.prepared) >= _MOST_PREPARED:
            recipe.prepared.clear()
        recipe.prepared[key] = run
    return run


def fill_view(recipe: Recipe, view: View) -> None:
    """Run a recipe that is not random."""
    run = prepare(recipe, view)
    pending.begin_write(view)
    run(view, 0, 0)
