"""Recipes that repeat what they were given."""

from typing import Any, NoReturn

from ..core.dtypes import DType
from ..core.shapes import Shape
from ..engine.operands import copied
from ..engine.recipes import Recipe, constant_program, copy_program
from ..engine.sources import read_source
from ..tensors.tensor import wrap


def _refuse(dtype: DType, shape: Shape) -> NoReturn:
    raise ValueError("an empty Filler() has no values to fill with")


EMPTY = Recipe("empty", {}, _refuse)
ZERO = Recipe("zero", {}, lambda dtype, shape: constant_program(0, dtype))


def copy_of(source: Any) -> Recipe:
    view = read_source(source)[0]
    snapshot = copied(view, view.device)
    snapshot.writable = False
    args = {"source": wrap(snapshot)}
    return Recipe(
        "copy_of",
        args,
        lambda dtype, shape: copy_program(snapshot, dtype),
        default_dtype=snapshot.dtype,
    )
