"""The fill engine: from a recipe and a view to a kernel that is ready to run."""

import functools
import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..backends import FillRun, backend_for
from ..core import dtypes, forks
from ..core.axes import plan_nest
from ..core.dtypes import DType
from ..core.indexing import broadcast_strides
from ..core.layouts import dense_strides
from ..core.overlap import check_destination
from ..core.scalars import Number, exact_scalar
from ..core.shapes import Block, Shape
from ..core.view import View
from ..formulas import patterns
from ..formulas.formula import Formula, Program
from . import copy, pending

_MOST_PLANS = 64


class Recipe:
    """A kind of fill with checked arguments, apart from any seed.

    `bind(dtype, global_shape)` refuses what does not suit, and gives either a formula's program
    or a view to be broadcast and copied. `identity` is whatever else than the arguments' values
    decides the bits.
    """

    __slots__ = ("args", "bind", "default_dtype", "identity", "kind", "plans", "random")

    def __init__(
        self,
        kind: str,
        args: Mapping[str, Any],
        bind: Callable[[DType, Shape], Program | View],
        random: bool = False,
        default_dtype: DType = dtypes.float32,
        identity: Hashable = None,
    ) -> None:
        self.identity = identity
        self.kind = kind
        self.args = args
        self.bind = bind
        self.random = random
        self.default_dtype = default_dtype
        self.plans: dict[Any, FillRun] = {}


PLAIN_TYPES = frozenset((int, float, bool, complex, str, type(None)))


def remembered(make: Callable[..., Recipe]) -> Callable[..., Recipe]:
    """Give repeated arguments the same recipe, and so the plans that it has already made."""

    @functools.lru_cache(maxsize=64)
    def cached(spelling: str, *arguments: Any) -> Recipe:
        return make(*arguments)

    @functools.wraps(make)
    def recipe(*arguments: Any) -> Recipe:
        if PLAIN_TYPES.issuperset(map(type, arguments)):
            return cached(repr(arguments), *arguments)  # as keys, 0, 0.0 and -0.0 are equal
        return make(*arguments)

    return recipe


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


_CONSTANT = Formula(patterns.constant, constant=True)


def constant_program(value: Number, dtype: DType) -> Program:
    part = dtypes.UNSIGNED[min(dtype.itemsize, 8)]
    return Program(_CONSTANT, tuple(np.frombuffer(exact_scalar(value, dtype).tobytes(), part)))


@remembered
def constant_recipe(value: Number) -> Recipe:
    default = dtypes.complex64 if isinstance(value, complex) else dtypes.float32
    return Recipe(
        "constant",
        {"value": value},
        lambda dtype, shape: constant_program(value, dtype),
        default_dtype=default,
    )
