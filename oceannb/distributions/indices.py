"""Recipes for random indices."""

import math
from typing import Any

import numpy as np

from ..backends import cpu_module
from ..core import dtypes
from ..core.dtypes import DType
from ..core.rounding import float_format, integer_limits
from ..core.shapes import Shape
from ..core.view import address_of
from ..engine.recipes import Custom, Recipe
from ..engine.sources import read_source
from ..formulas import indices as formulas
from ..formulas.formula import Formula, Program, Table
from ..tensors.tensor import wrap
from . import uniform
from .draws import draw_of
from .parameters import Parameter, Varying, checked, unbroadcast_values

MOST_CATEGORIES = 2**31
# A permutation is a Feistel network on a grid. With a shorter side it is measurably biased.
LEAST_SIDE_BITS = 4


def _check_holds(dtype: DType, count: int, kind: str) -> None:
    """Raise unless `dtype` holds every index below `count` exactly."""
    dtypes.require_real(dtype, kind)
    if dtypes.is_float(dtype):
        fraction_bits = float_format(dtype)[0]
        most = 2 ** (fraction_bits + 1)
    else:
        most = integer_limits(dtype)[1]
    if count - 1 > most:
        raise ValueError(f"{dtype} cannot hold every index below {count}")


def _bind_permutation(dtype: DType, shape: Shape) -> Program:
    size = math.prod(shape)
    _check_holds(dtype, size, "permutation")
    # The grid is about square, and has a cell for each index.
    index_bits = (size - 1).bit_length()
    column_bits = max((index_bits + 1) // 2, LEAST_SIDE_BITS)
    rows_needed = -(-size >> column_bits)  # rounded up
    rows = max(rows_needed, 1 << LEAST_SIDE_BITS)
    return Program(Formula(formulas.permutation), (size, np.uint32(column_bits), np.uint32(rows)))


PERMUTATION = Custom("permutation", {}, _bind_permutation, random=True, default_dtype=dtypes.int64)


def whole_numbers(low: int, high: int) -> Recipe:
    """Return the recipe of torch's `randint`, which draws integers even into a float dtype."""
    args = draw_of("uniform", low, high).args  # this checks the bounds

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "uniform")
        return uniform.whole_numbers(dtype, low, high)

    return Custom("randint", args, bind, random=True)


def check_count(weights: int) -> None:
    """Raise if this number of weights is too many for an alias table."""
    if weights > MOST_CATEGORIES:
        raise ValueError(f"{weights} weights are too many: the limit is 2**31")


def categorical(weights: Any) -> Recipe:
    """Return the recipe that draws each index with a chance in proportion to its weight."""
    source = read_source(weights)[0]
    check_count(source.size)
    snapshot = checked(wrap(source), Parameter("weights", least=0))
    if not isinstance(snapshot, Varying) or len(snapshot.view.shape) != 1:
        raise ValueError("weights must be one-dimensional")
    if not any(snapshot.extremes):
        raise ValueError("weights must hold a positive number")
    count = snapshot.view.size
    bits = max((count - 1).bit_length(), 1)
    values = np.broadcast_to(unbroadcast_values(snapshot.view), count)
    table = _alias_table(np.ascontiguousarray(values, np.float64), bits)

    def bind(dtype: DType, shape: Shape) -> Program:
        _check_holds(dtype, count, "categorical")
        return Program(Formula(formulas.categorical), (Table(table), np.uint64(bits)))

    args = {"weights": wrap(snapshot.view)}
    return Custom("categorical", args, bind, random=True, default_dtype=dtypes.int64)


def _alias_table(weights: np.ndarray, bits: int) -> np.ndarray:
    """Build the table of 2**bits columns that `formulas.categorical` reads."""
    table = np.empty(1 << bits, np.int64)
    scratch = np.empty(1 << bits, np.uint32)
    build = cpu_module("loading").load("weights.build_alias_table").call
    build(address_of(weights), weights.size, bits, address_of(table), address_of(scratch))
    return table
