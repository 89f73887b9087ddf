"""Recipes for the random distributions."""

import functools
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType, float32, float64
from ..core.rounding import as_scalar, check_fits
from ..core.scalars import Real, as_finite, as_non_negative, as_positive, as_probability
from ..core.shapes import Shape
from ..engine.recipes import Recipe, remembered
from ..formulas import distributions as formulas
from ..formulas import varying
from ..formulas.formula import Formula, Program
from .parameters import Check, Varying, as_argument, as_parameter, check_all, shown


def working_dtype(dtype: DType, kind: str) -> DType:
    """The precision that a float dtype's values are computed in."""
    dtypes.require_float(dtype, kind)
    return float64 if dtype == float64 else float32


def rounded(working: DType, *values: Real) -> tuple[Any, ...]:
    return tuple([as_scalar(value, working) for value in values])


@functools.cache
def fitting(dtype: DType) -> Check:
    return lambda value, name: check_fits(value, dtype, name)


def _gaussian(kind: str, formula: Formula, mean: Any, std: Any) -> Recipe:
    mean, std = as_parameter(mean, "mean", as_finite), as_parameter(std, "std", as_non_negative)

    def bind(dtype: DType, shape: Shape) -> Program:
        working, fits = working_dtype(dtype, kind), fitting(dtype)
        check_all(mean, "mean", fits)
        check_all(std, "std", fits)
        return Program(formula, (as_argument(mean, working), as_argument(std, working)))

    return Recipe(kind, {"mean": shown(mean), "std": shown(std)}, bind, random=True)


normal = remembered(functools.partial(_gaussian, "normal", Formula(formulas.normal)))
log_normal = remembered(functools.partial(_gaussian, "log_normal", Formula(formulas.log_normal)))


@remembered
def exponential(rate: Any) -> Recipe:
    rate = as_parameter(rate, "rate", as_positive)

    def bind(dtype: DType, shape: Shape) -> Program:
        working = working_dtype(dtype, "exponential")
        check_all(rate, "rate", lambda value, name: check_fits(1 / value, dtype, f"1 / {name} ="))
        return Program(Formula(formulas.exponential, (working,)), (as_argument(rate, float64),))

    return Recipe("exponential", {"rate": shown(rate)}, bind, random=True)


@remembered
def bernoulli(p: Any) -> Recipe:
    p = as_parameter(p, "p", as_probability)
    if isinstance(p, Varying):
        any_rare = any(min(end, 1 - end) < formulas.RARE for end in p.extremes)
        program = Program(Formula(varying.bernoulli, (any_rare,)), (as_argument(p, float64),))
    elif min(p, 1 - p) < formulas.RARE:
        program = Program(Formula(formulas.bernoulli), (np.uint64(round(p * 2**63)),))
    else:
        program = Program(Formula(formulas.bernoulli), (np.uint32(round(p * 2**32)),))

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "bernoulli")
        return program

    return Recipe("bernoulli", {"p": shown(p)}, bind, random=True)
