"""Copies whose source is found through indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.dtypes import int64
from ..core.view import View
from ..formulas import gathers
from ..formulas.formula import Formula, Operand, Program
from .maps import carry_out
from .operands import apart_from


def take_into(
    target: View, source: View, indices: View, axis: int, read: Callable[..., Any] = gathers.taken
) -> None:
    """As `np.take`, for checked indices."""
    source, after = apart_from(source, target), len(source.shape) - axis - 1
    strides = (*source.strides[:axis], *[0] * len(indices.shape), *source.strides[axis + 1 :])
    columns = indices.restrided((*indices.shape, *[1] * after), (*indices.strides, *[0] * after))
    arguments = (
        Operand(source.restrided(target.shape, strides), is_anchor=True),
        Operand(columns, int64),
        np.int64(source.shape[axis]),
        np.int64(source.strides[axis]),
    )
    carry_out(Program(Formula(read), arguments), target)
