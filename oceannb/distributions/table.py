"""The distributions, a row for each.

Their checks and messages, their programs, `random.at` and their places in the two swaps all follow
from the rows. `docs/pages/streams.md` specifies their bits.
"""

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType, float64, working_dtype
from ..formulas import closed_forms, counts, distributions, gamma, noncentral, rarer, uniforms
from ..formulas.counts import SWITCH
from ..formulas.formula import Formula, Program, Variant
from ..formulas.hypergeometric import hypergeometric
from ..formulas.uniforms import RARE
from ..formulas.values import Value, sqrt
from . import truncated, uniform
from .parameters import LARGEST, POSITIVE, REQUIRED, Fits, Parameter, Relation


class Gives(enum.Enum):
    """The dtypes that a distribution fills."""

    FLOATS = "real floats"
    COMPLEX = "real and complex floats"
    REALS = "any real dtype"
    COUNTS = "any real dtype, and int64 by default"


@dataclass(frozen=True, eq=False)
class Distribution:
    """`formula(dtype, *cases(*parameters))` gives its formula, which takes the parameters.

    A *case* says that some element may need a branch of the formula. Leaving out a branch that none
    needs changes no bit. Cases are written with operators alone, so that they take numbers or a
    formula's values, and one that holds anywhere in a box of parameters holds at a corner.
    """

    kind: str
    parameters: tuple[Parameter, ...]
    formula: Callable[..., Formula] | None  # None if `program` and `variants` always serve
    cases: Callable[..., tuple[Any, ...]] | None = None
    relations: tuple[Relation, ...] = ()
    gives: Gives = Gives.FLOATS
    precision: DType | None = None  # of the parameters, unless it is the working one
    # Of a dtype and the parameters, where some work is better done beforehand. It may give None.
    program: Callable[..., Program | None] | None = None
    # As `guarded.allowed`, where a dtype must hold a range.
    allows: Callable[..., Value] | None = None
    variants: Callable[..., list[Variant]] | None = None  # as `guarded.variants`
    takes_arrays: bool = True
    numpy: tuple[str, ...] = ()  # the generator's methods, which take the first parameters
    torch: tuple[str, ...] = ()  # the operations that fill a tensor in place

    @functools.cached_property
    def safe_ranges(self) -> list[tuple[int, Any, float, float]]:
        """Each parameter's number, with the types and bounds of its safe values."""
        return [(k, *parameter.safe_range()) for k, parameter in enumerate(self.parameters)]

    def precision_for(self, dtype: DType) -> DType:
        """Of the parameters. An unsuitable dtype is refused."""
        if self.gives is Gives.COMPLEX:
            dtype = dtypes.real_part(dtype)
        dtypes.require_real(dtype, self.kind)
        if self.gives in (Gives.REALS, Gives.COUNTS):
            return float64
        working = working_dtype(dtype, self.kind)
        return working if self.precision is None else self.precision

    def dtype_that_must_hold(self, parameter: Parameter, dtype: DType) -> DType:
        """The dtype that must hold a parameter, or its inverse, in a fill of `dtype`."""
        if parameter.fits is Fits.PRECISION:
            return self.precision_for(dtype)
        if parameter.fits is Fits.WORKING:
            return working_dtype(dtype, self.kind)
        return dtypes.real_part(dtype)


def _saturating(function: Callable[..., Any]) -> Callable[..., Formula]:
    return lambda dtype, *cases: Formula(
        distributions.saturating, (Formula(function, cases), dtype)
    )


def _normal(dtype: DType) -> Formula:
    return Formula(distributions.complex_normal if dtype.kind == "c" else distributions.normal)


def _gamma(dtype: DType, any_small: bool) -> Formula:
    return _saturating(gamma.rounded_gamma)(dtype, working_dtype(dtype, "gamma"), any_small)


def _weibull(dtype: DType) -> Formula:
    return _saturating(closed_forms.weibull)(dtype, working_dtype(dtype, "weibull"))


def _triangular(dtype: DType) -> Formula:
    options = dtype, working_dtype(dtype, "triangular")
    return _saturating(closed_forms.triangular)(dtype, *options)


def _binomial(dtype: DType, any_small: bool, many_successes: bool, many_failures: bool) -> Formula:
    return _saturating(counts.binomial)(dtype, any_small, many_successes and many_failures)


def _binomial_cases(n: Any, p: Any) -> tuple[Any, ...]:
    successes, failures = n * p, n * (1 - p)
    return (successes < SWITCH) | (failures < SWITCH), successes >= SWITCH, failures >= SWITCH


def _hypergeometric(dtype: DType, any_small: bool, *large_cells: bool) -> Formula:
    return _saturating(hypergeometric)(dtype, any_small, all(large_cells))


def _hypergeometric_cases(good: Any, bad: Any, drawn: Any) -> tuple[Any, ...]:
    """Each of the four cells' means, times the total, is set against the switch."""
    limit, left = (good + bad) * SWITCH, good + bad - drawn
    a, b, c, d = good * drawn, bad * drawn, good * left, bad * left
    any_small = (a <= limit) | (b <= limit) | (c <= limit) | (d <= limit)
    return any_small, *[cell > limit * 0.999 for cell in (a, b, c, d)]


def _root(x: Any) -> Any:
    return sqrt(x) if isinstance(x, Value) else x**0.5


def _value(name: str, default: Any = REQUIRED, least: float = -LARGEST) -> Parameter:
    """A parameter in the result's own units."""
    return Parameter(name, default, least, fits=Fits.TARGET)


def _shape(name: str, least: float = POSITIVE) -> Parameter:
    return Parameter(name, least=least, most=1e300)


def _degrees(name: str) -> Parameter:
    return _shape(name, 1e-300)


def _items(name: str, most: int = 10**9 - 1) -> Parameter:
    return Parameter(name, least=0, most=most, is_whole=True)


def _closed_form(kind: str, *parameters: Parameter, **rest: Any) -> Distribution:
    formula = _saturating(getattr(closed_forms, kind))
    return Distribution(kind, parameters, formula, **{"numpy": (kind,), **rest})


_GAUSSIAN = _value("mean", 0), _value("std", 1, least=0)
_LOC, _SCALE = _value("loc", 0), Parameter("scale", 1, least=0)
_PROBABILITY, _CHANCE = (Parameter("p", least=least, most=1) for least in (0, POSITIVE))

_ROWS = (
    Distribution(
        "uniform",
        (_value("low", 0), _value("high", 1)),
        uniform.formula,
        lambda low, high: (high - low >= 2**31,),
        relations=(Relation(lambda low, high: low < high, "low must be less than high"),),
        gives=Gives.REALS,
        program=uniform.program,
        allows=uniforms.holds_values,
        numpy=("uniform", "random"),
        torch=("uniform_.default",),
    ),
    Distribution(
        "normal",
        _GAUSSIAN,
        _normal,
        gives=Gives.COMPLEX,
        numpy=("normal", "standard_normal"),
        torch=("normal_.default",),
    ),
    Distribution(
        "log_normal",
        _GAUSSIAN,
        lambda dtype: Formula(distributions.log_normal),
        numpy=("lognormal",),
        torch=("log_normal_.default",),
    ),
    Distribution(
        "truncated_normal",
        (
            Parameter("mean", 0),
            Parameter("std", 1, least=POSITIVE),
            *(Parameter(name, None, -math.inf, math.inf) for name in ("low", "high")),
        ),
        None,
        relations=(truncated.ORDERED,),
        program=truncated.program,
        variants=truncated.variants,
        takes_arrays=False,
    ),
    Distribution(
        "bernoulli",
        (_PROBABILITY,),
        lambda dtype, any_rare: Formula(uniforms.varying_bernoulli, (any_rare,)),
        lambda p: ((p < RARE) | (1 - p < RARE),),
        gives=Gives.REALS,
        program=uniform.bernoulli_program,
        torch=("bernoulli_.float", "bernoulli_.Tensor"),
    ),
    Distribution(
        "exponential",
        (Parameter("rate", 1, least=POSITIVE, fits=Fits.INVERSE),),
        lambda dtype: Formula(distributions.exponential, (working_dtype(dtype, "exponential"),)),
        precision=float64,
        numpy=("standard_exponential",),
        torch=("exponential_.default",),
    ),
    Distribution(
        "gamma",
        (_shape("shape", least=0)._replace(fits=Fits.WORKING), _SCALE._replace(fits=Fits.WORKING)),
        _gamma,
        lambda shape, scale: (shape < 1,),
        precision=float64,
        numpy=("gamma", "standard_gamma"),
    ),
    Distribution(
        "chisquare",
        (_shape("df"),),
        _saturating(gamma.chisquare),
        lambda df: (df < 2,),
        numpy=("chisquare",),
    ),
    Distribution(
        "beta",
        (_shape("a"), _shape("b")),
        _saturating(gamma.beta),
        lambda a, b: ((a < 1) | (b < 1),),
        precision=float64,
        numpy=("beta",),
    ),
    Distribution(
        "f",
        (_degrees("dfnum"), _degrees("dfden")),
        _saturating(gamma.f),
        lambda dfnum, dfden: ((dfnum < 2) | (dfden < 2),),
        precision=float64,
        numpy=("f",),
    ),
    Distribution(
        "student_t",
        (_degrees("df"),),
        _saturating(gamma.student_t),
        lambda df: (df < 2,),
        precision=float64,
        numpy=("standard_t",),
    ),
    _closed_form("laplace", _LOC, _SCALE),
    _closed_form("logistic", _LOC, _SCALE),
    _closed_form("gumbel", _LOC, _SCALE),
    _closed_form("cauchy", _LOC, _SCALE, numpy=("standard_cauchy",), torch=("cauchy_.default",)),
    Distribution(
        "weibull",
        (Parameter("a", least=0, fits=Fits.WORKING),),
        _weibull,
        precision=float64,
        numpy=("weibull",),
    ),
    _closed_form("pareto", Parameter("a", least=POSITIVE)),
    _closed_form("power", Parameter("a", least=POSITIVE)),
    _closed_form("rayleigh", _SCALE),
    Distribution(
        "triangular",
        (_value("left"), _value("mode"), _value("right")),
        _triangular,
        relations=(
            Relation(
                lambda left, mode, right: (left <= mode) & (mode <= right) & (left < right),
                "left <= mode <= right must hold, with left < right",
            ),
        ),
        precision=float64,
        numpy=("triangular",),
    ),
    Distribution(
        "poisson",
        (Parameter("lam", 1, least=0, most=counts.LARGEST_RATE),),
        _saturating(counts.poisson),
        lambda lam: (lam < SWITCH, lam >= SWITCH),
        gives=Gives.COUNTS,
        numpy=("poisson",),
    ),
    Distribution(
        "binomial",
        (_items("n", 2**53), _PROBABILITY),
        _binomial,
        _binomial_cases,
        gives=Gives.COUNTS,
        numpy=("binomial",),
    ),
    Distribution(
        "geometric",
        (_CHANCE,),
        _saturating(counts.geometric),
        lambda p: (p < counts.TINY_CHANCE,),
        gives=Gives.COUNTS,
        numpy=("geometric",),
        torch=("geometric_.default",),
    ),
    Distribution(
        "negative_binomial",
        (_shape("n"), _CHANCE),
        _saturating(counts.negative_binomial),
        lambda n, p: (n < 1,),
        relations=(
            Relation(
                lambda n, p: (1 - p) / p * (n + 10 * _root(n)) <= counts.LARGEST_RATE,
                "n must be smaller or p larger, for the counts to fit in int64",
            ),
        ),
        gives=Gives.COUNTS,
        numpy=("negative_binomial",),
    ),
    Distribution(
        "noncentral_chisquare",
        (_shape("df"), _shape("nonc", least=0)),
        _saturating(noncentral.chisquare),
        lambda df, nonc: (df < 3, df < 1),
        precision=float64,
        numpy=("noncentral_chisquare",),
    ),
    Distribution(
        "noncentral_f",
        (_degrees("dfnum"), _degrees("dfden"), _shape("nonc", least=0)),
        _saturating(noncentral.f),
        lambda dfnum, dfden, nonc: ((dfnum < 3) | (dfden < 2), dfnum < 1),
        precision=float64,
        numpy=("noncentral_f",),
    ),
    Distribution(
        "vonmises",
        (Parameter("mu"), _shape("kappa", least=0)),
        lambda dtype, any_far: Formula(rarer.vonmises, (dtype, any_far)),
        lambda mu, kappa: (abs(mu) > rarer.FAR_ANGLE,),
        precision=float64,
        numpy=("vonmises",),
    ),
    Distribution(
        "wald",
        (Parameter("mean", least=POSITIVE), Parameter("scale", least=POSITIVE)),
        _saturating(rarer.wald),
        precision=float64,
        numpy=("wald",),
    ),
    Distribution(
        "zipf",
        (Parameter("a", least=math.nextafter(1, 2)),),
        _saturating(rarer.zipf),
        gives=Gives.COUNTS,
        numpy=("zipf",),
    ),
    Distribution(
        "logseries",
        (Parameter("p", least=0, most=math.nextafter(1, 0)),),
        _saturating(rarer.logseries),
        lambda p: (1 - p < 2 * counts.TINY_CHANCE,),
        gives=Gives.COUNTS,
        numpy=("logseries",),
    ),
    Distribution(
        "hypergeometric",
        (_items("ngood"), _items("nbad"), _items("nsample", 2 * 10**9)),
        _hypergeometric,
        _hypergeometric_cases,
        relations=(
            Relation(
                lambda ngood, nbad, nsample: nsample <= ngood + nbad,
                "nsample must be at most ngood + nbad",
            ),
        ),
        gives=Gives.COUNTS,
        numpy=("hypergeometric",),
    ),
)

DISTRIBUTIONS = {row.kind: row for row in _ROWS}
