"""The distributions, each declared once. Their checks, kinds and `random.at` follow from this."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import Real, as_finite, as_non_negative, as_positive, as_probability
from ..core.dtypes import DType, float32, float64
from ..formulas import closed_forms, counts, gamma
from .parameters import Check

Extremes = tuple[Real, Real]
"""The least and the greatest value of a parameter."""


class Relation(NamedTuple):
    holds: Callable[..., Any]  # of arrays that broadcast
    message: str


class Distribution(NamedTuple):
    function: Callable[..., Any]
    parameters: Mapping[str, Check]
    options: Callable[..., tuple[Any, ...]] = lambda dtype, *extremes: ()
    precision: DType | None = None  # of the parameters, unless it is the working precision
    counts: bool = False
    relation: Relation | None = None


def _within(least: float, most: float, check: Check) -> Check:
    def checked(value: Any, name: str) -> Real:
        number = check(value, name)
        if number > most:
            raise ValueError(f"{name} is too large: the limit is {most:.16g}, and it is {number}")
        if number < least:
            raise ValueError(f"{name} is too small: the limit is {least:.16g}, and it is {number}")
        return number

    return checked


def _any_below(limit: float) -> Callable[..., tuple[bool]]:
    return lambda dtype, *extremes: (min(least for least, _ in extremes) < limit,)


def _binomial_options(dtype: DType, n: Extremes, p: Extremes) -> tuple[bool, bool]:
    ends = [min(end, 1 - end) for end in p]
    most = 0.5 if p[0] < 0.5 < p[1] else max(ends)
    return n[0] * min(ends) < counts.SWITCH, n[1] * most >= counts.SWITCH


def _triangular_options(dtype: DType, *extremes: Extremes) -> tuple[DType, DType]:
    return dtype, float64 if dtype == float64 else float32


_LOCATED = {"loc": as_finite, "scale": as_non_negative}
_SHAPE = _within(0, 1e300, as_positive)
_DF = _within(1e-300, 1e300, as_positive)
_CHANCE = _within(0, 1, as_positive)
_FEW_ENOUGH = Relation(
    lambda n, p: (1 - p) / p * (n + 10 * np.sqrt(n)) <= counts.LARGEST_RATE,
    "n must be smaller or p larger, for the counts to fit in int64",
)

DISTRIBUTIONS = {
    "gamma": Distribution(
        gamma.gamma,
        {"shape": _within(0, 1e300, as_non_negative), "scale": as_non_negative},
        lambda dtype, shape, scale: (shape[0] < 1,),
    ),
    "chisquare": Distribution(gamma.chisquare, {"df": _SHAPE}, _any_below(2)),
    "beta": Distribution(gamma.beta, {"a": _SHAPE, "b": _SHAPE}, _any_below(1), float64),
    "f": Distribution(gamma.f, {"dfnum": _DF, "dfden": _DF}, _any_below(2), float64),
    "student_t": Distribution(gamma.student_t, {"df": _DF}, _any_below(2), float64),
    "laplace": Distribution(closed_forms.laplace, _LOCATED),
    "logistic": Distribution(closed_forms.logistic, _LOCATED),
    "gumbel": Distribution(closed_forms.gumbel, _LOCATED),
    "cauchy": Distribution(closed_forms.cauchy, _LOCATED),
    "weibull": Distribution(closed_forms.weibull, {"a": as_non_negative}),
    "pareto": Distribution(closed_forms.pareto, {"a": as_positive}),
    "power": Distribution(closed_forms.power, {"a": as_positive}),
    "rayleigh": Distribution(closed_forms.rayleigh, {"scale": as_non_negative}),
    "triangular": Distribution(
        closed_forms.triangular,
        dict.fromkeys(("left", "mode", "right"), as_finite),
        _triangular_options,
        float64,
        relation=Relation(
            lambda left, mode, right: (left <= mode) & (mode <= right) & (left < right),
            "left <= mode <= right must hold, with left < right",
        ),
    ),
    "poisson": Distribution(
        counts.poisson,
        {"lam": _within(0, counts.LARGEST_RATE, as_non_negative)},
        lambda dtype, lam: (lam[0] < counts.SWITCH, lam[1] >= counts.SWITCH),
        float64,
        counts=True,
    ),
    "binomial": Distribution(
        counts.binomial,
        {"n": _within(0, 2**53, as_non_negative), "p": as_probability},
        _binomial_options,
        float64,
        counts=True,
        relation=Relation(lambda n, p: n % 1 == 0, "n must be a whole number"),
    ),
    "geometric": Distribution(
        counts.geometric, {"p": _CHANCE}, _any_below(counts.TINY_CHANCE), float64, counts=True
    ),
    "negative_binomial": Distribution(
        counts.negative_binomial,
        {"n": _SHAPE, "p": _CHANCE},
        lambda dtype, n, p: (n[0] < 1,),
        float64,
        counts=True,
        relation=_FEW_ENOUGH,
    ),
}
