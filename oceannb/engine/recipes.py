"""Recipes: kinds of fill with checked arguments."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..backends import FillRun
from ..core import dtypes
from ..core.dtypes import DType
from ..core.rounding import exact_scalar
from ..core.scalars import Number
from ..core.shapes import Shape
from ..core.view import View
from ..formulas import patterns
from ..formulas.formula import Formula, Program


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
