"""Recipes for random indices."""

import math
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType
from ..core.rounding import float_format, integer_limits
from ..core.shapes import Shape
from ..engine.recipes import Custom, Recipe
from ..engine.sources import read_source
from ..formulas import indices as formulas
from ..formulas.formula import Formula, Program, Table
from ..tensors.tensor import wrap
from . import uniform
from .draws import draw_of
from .parameters import Parameter, Varying, checked

_MASS_BITS = 62
_MOST_CATEGORIES = 2**31
_LEAST_SIDE_BITS = 4  # a smaller network is measurably biased


def _check_holds(dtype: DType, count: int, kind: str) -> None:
    dtypes.require_real(dtype, kind)
    most = 2 ** (float_format(dtype)[0] + 1) if dtypes.is_float(dtype) else integer_limits(dtype)[1]
    if count - 1 > most:
        raise ValueError(f"{dtype} cannot hold every index below {count}")


def _bind_permutation(dtype: DType, shape: Shape) -> Program:
    size = math.prod(shape)
    _check_holds(dtype, size, "permutation")
    bits = max(((size - 1).bit_length() + 1) // 2, _LEAST_SIDE_BITS)
    rows = max(-(-size >> bits), 1 << _LEAST_SIDE_BITS)
    return Program(Formula(formulas.permutation), (size, np.uint32(bits), np.uint32(rows)))


PERMUTATION = Custom("permutation", {}, _bind_permutation, True, dtypes.int64)


def whole_numbers(low: int, high: int) -> Recipe:
    """torch's `randint`: as `uniform` on integers, but float dtypes get whole numbers too."""
    args = draw_of("uniform", low, high).args

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "uniform")
        return uniform.whole_numbers(dtype, low, high)

    return Custom("randint", args, bind, random=True)


def check_count(weights: int) -> None:
    if weights > _MOST_CATEGORIES:
        raise ValueError(f"{weights} weights are too many: the limit is 2**31")


def categorical(weights: Any) -> Recipe:
    source = read_source(weights)[0]
    check_count(source.size)
    snapshot = checked(wrap(source), Parameter("weights", least=0))
    if not isinstance(snapshot, Varying) or len(snapshot.view.shape) != 1:
        raise ValueError("weights must be one-dimensional")
    if not any(snapshot.extremes):
        raise ValueError("weights must hold a positive number")
    count = snapshot.view.size
    bits = max((count - 1).bit_length(), 1)
    table = _alias_table(_masses(snapshot.view.as_ndarray(), bits), bits)

    def bind(dtype: DType, shape: Shape) -> Program:
        _check_holds(dtype, count, "categorical")
        return Program(Formula(formulas.categorical), (Table(table), np.uint64(bits)))

    return Custom("categorical", {"weights": wrap(snapshot.view)}, bind, True, dtypes.int64)


@np.errstate(under="ignore")
def _masses(weights: np.ndarray, bits: int) -> np.ndarray:
    """2**bits integers that sum to 2**62. Only a weight of 0 gets none."""
    shares = weights.astype(np.float64) / float(weights.max())
    masses = np.zeros(1 << bits, np.int64)
    masses[: weights.size] = np.maximum(
        shares / math.fsum(shares.data) * 2.0**_MASS_BITS, weights > 0
    )
    masses[masses.argmax()] += 2**_MASS_BITS - masses.sum()
    return masses


def _alias_table(masses: np.ndarray, bits: int) -> np.ndarray:
    """Lay the light columns' gaps end to end, and beside them the heavy ones' surpluses.

    Each gap is filled by the surplus in which it starts. A heavy column that so gives too much is
    made up by the next.
    """
    full = 1 << (_MASS_BITS - bits)
    light, heavy = np.flatnonzero(masses <= full), np.flatnonzero(masses > full)
    thresholds, aliases = masses.copy(), np.arange(masses.size)
    if heavy.size:
        gaps, surpluses = np.r_[0, np.cumsum(full - masses[light])], np.cumsum(masses[heavy] - full)
        aliases[light] = heavy.take(np.searchsorted(surpluses, gaps[:-1], "right"), mode="clip")
        thresholds[heavy] = full - (gaps[np.searchsorted(gaps, surpluses)] - surpluses)
        aliases[heavy[:-1]] = heavy[1:]
    return thresholds << bits | aliases
