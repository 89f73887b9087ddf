"""What each of torch's in-place random operations means, with torch's defaults.

Each takes the target's dtype and then the operation's parameters.
"""

import math
from collections.abc import Callable
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType
from ..core.rounding import float_format, integer_limits
from ..distributions import recipes
from ..distributions.recipes import declared
from ..distributions.uniform import uniform, whole_numbers
from ..engine.recipes import Recipe, constant_recipe


def _normal(dtype: DType, mean: float = 0.0, std: float = 1.0) -> Recipe:
    return recipes.normal(mean, std * math.sqrt(0.5) if dtype.kind == "c" else std)


def _uniform(dtype: DType, low: float = 0.0, high: float = 1.0) -> Recipe:
    return constant_recipe(low) if low == high else uniform(low, high)


def _random(dtype: DType, low: int = 0, high: int | None = None) -> Recipe:
    """Without `high`, as far as the dtype holds every integer."""
    if high is None and dtypes.is_float(dtype):
        high = 2 ** (float_format(dtype)[0] + 1) + 1
    return whole_numbers(low, integer_limits(dtype)[1] + 1 if high is None else high)


RECIPES: dict[str, Callable[..., Recipe]] = {
    "normal_.default": _normal,
    "uniform_.default": _uniform,
    "bernoulli_.float": lambda dtype, p=0.5: recipes.bernoulli(p),
    "bernoulli_.Tensor": lambda dtype, p: recipes.bernoulli(p),
    "exponential_.default": lambda dtype, rate=1.0: recipes.exponential(rate),
    "log_normal_.default": lambda dtype, mean=1.0, std=2.0: recipes.log_normal(mean, std),
    "cauchy_.default": lambda dtype, median=0.0, sigma=1.0: declared("cauchy", median, sigma),
    "geometric_.default": lambda dtype, p: declared("geometric", p),
    "random_.default": _random,
    "random_.from": _random,
    "random_.to": lambda dtype, high: _random(dtype, 0, high),
}


def poisson(dtype: DType, rates: Any) -> Recipe:
    return declared("poisson", rates)
