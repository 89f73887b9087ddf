"""Recipes for the random distributions."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import Real, as_finite, as_non_negative, as_positive, as_probability
from ..core.dtypes import DType, float32, float64
from ..core.rounding import as_scalar, check_fits, float_format
from ..core.shapes import Shape
from ..engine.recipes import Recipe, remembered
from ..formulas import distributions as formulas
from ..formulas import varying
from ..formulas.formula import Formula, Program
from .parameters import (
    Check,
    Varying,
    as_argument,
    as_parameter,
    check_all,
    check_relation,
    extremes_of,
    shown,
)
from .table import DISTRIBUTIONS, Distribution, Extremes

_VALUES = ("loc", "left", "mode", "right")  # parameters that the target itself must hold


def working_dtype(dtype: DType, kind: str) -> DType:
    """The precision that a float dtype's values are computed in."""
    dtypes.require_float(dtype, kind)
    return float64 if dtype == float64 else float32


def rounded(working: DType, *values: Real) -> tuple[Any, ...]:
    return tuple([as_scalar(value, working) for value in values])


@functools.cache
def fitting(dtype: DType) -> Check:
    return lambda value, name: check_fits(value, dtype, name)


def formula_of(distribution: Distribution, dtype: DType, extremes: Sequence[Extremes]) -> Formula:
    formula = Formula(distribution.function, distribution.options(dtype, *extremes))
    return Formula(formulas.saturating, (formula, dtype))


def precision_of(distribution: Distribution, dtype: DType, kind: str) -> DType:
    """Of the parameters. An unsuitable dtype is refused."""
    dtypes.require_real(dtype, kind)
    if distribution.counts:
        return float64
    working = working_dtype(dtype, kind)
    return working if distribution.precision is None else distribution.precision


@remembered
def declared(kind: str, *given: Any) -> Recipe:
    distribution = DISTRIBUTIONS[kind]
    checks = distribution.parameters.items()
    parameters = {n: as_parameter(x, n, check) for (n, check), x in zip(checks, given, strict=True)}
    extremes: Any = [(extremes_of(p) * 2 or (1, 1))[:2] for p in parameters.values()]
    check = None
    if distribution.relation:
        check = functools.partial(check_relation, *distribution.relation, list(parameters))
        check(*(as_argument(parameter, float64) for parameter in parameters.values()))

    def bind(dtype: DType, shape: Shape) -> Program:
        precision = precision_of(distribution, dtype, kind)
        for name, parameter in parameters.items():
            check_all(parameter, name, fitting(dtype if name in _VALUES else precision))
        arguments = tuple([as_argument(parameter, precision) for parameter in parameters.values()])
        return Program(formula_of(distribution, dtype, extremes), arguments, check=check)

    args = {name: shown(parameter) for name, parameter in parameters.items()}
    default = dtypes.int64 if distribution.counts else float32
    return Recipe(kind, args, bind, random=True, default_dtype=default)


@functools.cache
def _gaussian_setting(kind: str, dtype: DType) -> tuple[Formula, DType, DType, float]:
    """The formula, the dtype of the target's parts, the working one, and the former's limit."""
    is_complex = kind == "normal" and dtype.kind == "c"
    real = dtypes.real_part(dtype) if is_complex else dtype
    function = formulas.complex_normal if is_complex else getattr(formulas, kind)
    return Formula(function), real, working_dtype(real, kind), float_format(real)[2]


def _gaussian(kind: str, mean: Any, std: Any) -> Recipe:
    mean, std = as_parameter(mean, "mean", as_finite), as_parameter(std, "std", as_non_negative)
    varies = type(mean) is Varying or type(std) is Varying

    def bind(dtype: DType, shape: Shape) -> Program:
        formula, real, working, largest = _gaussian_setting(kind, dtype)
        if varies or abs(mean) > largest or std > largest:
            check_all(mean, "mean", fitting(real))
            check_all(std, "std", fitting(real))
        convert: Any = as_argument if varies else as_scalar
        return Program(formula, (convert(mean, working), convert(std, working)))

    args = {"mean": shown(mean), "std": shown(std)} if varies else {"mean": mean, "std": std}
    return Recipe(kind, args, bind, True, float32, None, kind == "normal")


normal = remembered(functools.partial(_gaussian, "normal"))
log_normal = remembered(functools.partial(_gaussian, "log_normal"))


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
