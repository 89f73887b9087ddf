"""Recipes: kinds of fill with checked arguments."""

import marshal
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import Number
from ..core.dtypes import DType
from ..core.rounding import exact_scalar
from ..core.shapes import Shape
from ..core.view import View
from ..formulas import patterns
from ..formulas.formula import COPY, Formula, Operand, Program


class Recipe:
    """A kind of fill with checked arguments, apart from any seed.

    `bind(dtype, global_shape)` refuses what does not suit, and gives the program. `identity`
    is whatever else than the arguments' values decides the bits.

    Where no element can be computed without the others, `whole(global_shape, seed, stream)` gives
    them all. The program's one operand then stands for that array.
    """

    __slots__ = (
        "args",
        "bind",
        "default_dtype",
        "identity",
        "is_complex",
        "kind",
        "prepared",
        "random",
        "whole",
    )

    def __init__(
        self,
        kind: str,
        args: Mapping[str, Any],
        bind: Callable[[DType, Shape], Program],
        random: bool = False,
        default_dtype: DType = dtypes.float32,
        identity: Hashable = None,
        is_complex: bool = False,
        whole: Callable[[Shape, int, int], View] | None = None,
    ) -> None:
        self.whole = whole
        self.identity = identity
        # Whether it gives a complex target imaginary parts.
        self.is_complex = is_complex or default_dtype.kind == "c"
        self.kind = kind
        self.args = args
        self.bind = bind
        self.random = random
        self.default_dtype = default_dtype
        self.prepared: dict[Any, Any] = {}


_MOST_REMEMBERED = 64
PLAIN_TYPES = frozenset((int, float, bool, complex, str, type(None)))


def remembered(make: Callable[..., Recipe]) -> Callable[..., Recipe]:
    """Give repeated arguments the same recipe, and so the fills that it has prepared."""
    recipes: dict[bytes, Recipe | None] = {}

    def recipe(*arguments: Any) -> Recipe:
        if not PLAIN_TYPES.issuperset(map(type, arguments)):
            return make(*arguments)
        key = marshal.dumps(arguments, 2)  # as keys themselves, 0, 0.0 and -0.0 are equal
        found = recipes.get(key)
        if found is None:
            if len(recipes) >= _MOST_REMEMBERED:
                recipes.clear()
            found = make(*arguments)
            # Kept from the second time on: holding one-offs makes the garbage collector run.
            recipes[key] = found if key in recipes else None
        return found

    return recipe


def copy_program(source: View, dtype: DType) -> Program:
    dtypes.check_cast(dtype, source.dtype)
    return Program(COPY, (Operand(source),))


def constant_program(value: Number, dtype: DType) -> Program:
    part = dtypes.UNSIGNED[dtypes.real_part(dtype).itemsize]
    bits = np.frombuffer(exact_scalar(value, dtype).tobytes(), part)
    return Program(Formula(patterns.constant, (dtype,)), tuple(bits))


@remembered
def constant_recipe(value: Number) -> Recipe:
    default = dtypes.complex64 if isinstance(value, complex) else dtypes.float32
    return Recipe(
        "constant",
        {"value": value},
        lambda dtype, shape: constant_program(value, dtype),
        default_dtype=default,
    )
