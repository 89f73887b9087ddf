"""The table of distributions, with a `Distribution` as the *row* of each.

A row determines its distribution's checks and their messages, its programs, its `random.at`, and
what it replaces under `patch_numpy` and `patch_torch`. `docs/pages/streams.md` specifies the bits.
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
from ..formulas.counts import REJECTION_FROM
from ..formulas.formula import Formula, Program, Variant
from ..formulas.hypergeometric import hypergeometric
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
    """One row of the table.

    A *case* is a flag which says that some element may need a certain branch of the formula.
    Leaving out a branch that no element needs changes no bit. The function `cases` must take
    numbers and a formula's `Value`s alike. An array is judged by its extremes, so a case that holds
    anywhere in a box of parameters must also hold at one of its corners.
    """

    kind: str  # its name
    parameters: tuple[Parameter, ...]
    # `formula(dtype, *cases)` returns a formula whose arguments are the parameters. It is None if
    # `program` and `variants` serve every call.
    formula: Callable[..., Formula] | None
    cases: Callable[..., tuple[Any, ...]] | None = None  # takes the parameters, returns the cases
    relations: tuple[Relation, ...] = ()
    gives: Gives = Gives.FLOATS
    precision: DType | None = None  # what the parameters are rounded to, if not the working dtype
    # `program(dtype, *parameters)` is tried before `formula`, where some work is better done once,
    # beforehand. It may return None to leave the call to `formula`.
    program: Callable[..., Program | None] | None = None
    # `allows(dtype, *parameters)` replaces `guarded.allowed`, where the dtype must hold a range.
    allows: Callable[..., Value] | None = None
    # `variants(dtype, *parameters)` replaces `guarded.variants`.
    variants: Callable[..., list[Variant]] | None = None
    takes_arrays: bool = True
    numpy: tuple[str, ...] = ()  # the generator's methods, some of which omit the last parameters
    torch: tuple[str, ...] = ()  # torch's operations that fill a tensor in place

    @functools.cached_property
    def safe_ranges(self) -> list[tuple[int, tuple[type, ...], float, float]]:
        """Each parameter's index, followed by its `SafeRange`. Plain tuples unpack fastest."""
        return [(k, *parameter.safe_range()) for k, parameter in enumerate(self.parameters)]

    def precision_for(self, dtype: DType) -> DType:
        """Return the dtype that the formula gets its parameters in, or refuse a target's dtype."""
        if self.gives is Gives.COMPLEX:
            dtype = dtypes.real_part(dtype)
        dtypes.require_real(dtype, self.kind)
        if self.gives in (Gives.REALS, Gives.COUNTS):
            return float64
        working = working_dtype(dtype, self.kind)
        return working if self.precision is None else self.precision

    def dtype_that_must_hold(self, parameter: Parameter, dtype: DType) -> DType:
        """Return the dtype that must hold a parameter, or its inverse, in a fill of `dtype`."""
        if parameter.fits is Fits.PRECISION:
            return self.precision_for(dtype)
        if parameter.fits is Fits.WORKING:
            return working_dtype(dtype, self.kind)
        return dtypes.real_part(dtype)


def _saturating(function: Callable[..., Any]) -> Callable[..., Formula]:
    """Return a row's `formula`, for a function whose result is clamped to the target's range."""

    def formula(dtype: DType, *options: Any) -> Formula:
        return Formula(distributions.saturating, (Formula(function, options), dtype))

    return formula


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
    any_small = (successes < REJECTION_FROM) | (failures < REJECTION_FROM)
    return any_small, successes >= REJECTION_FROM, failures >= REJECTION_FROM


def _hypergeometric(dtype: DType, any_small: bool, *large_cells: bool) -> Formula:
    return _saturating(hypergeometric)(dtype, any_small, all(large_cells))


def _hypergeometric_cases(good: Any, bad: Any, drawn: Any) -> tuple[Any, ...]:
    """Return whether any cell has a small mean, and then whether each may have a large one.

    The four cells count the good and the bad items, among those drawn and those left. Both their
    means and `REJECTION_FROM` are multiplied by the number of items, to avoid dividing.
    """
    limit = (good + bad) * REJECTION_FROM
    left = good + bad - drawn
    a, b, c, d = good * drawn, bad * drawn, good * left, bad * left
    any_small = (a <= limit) | (b <= limit) | (c <= limit) | (d <= limit)
    return any_small, *[cell > limit * 0.999 for cell in (a, b, c, d)]


def _sqrt(x: Any) -> Any:
    return sqrt(x) if isinstance(x, Value) else x**0.5


def _value(name: str, default: Any = REQUIRED, least: float = -LARGEST) -> Parameter:
    """Return a parameter in the same units as the result, so that the target must hold it."""
    return Parameter(name, default, least, fits=Fits.TARGET)


def _shape(name: str, least: float = POSITIVE) -> Parameter:
    """Return a shape parameter, in the statistical sense."""
    return Parameter(name, least=least, most=1e300)


def _degrees(name: str) -> Parameter:
    """Return a parameter that is a number of degrees of freedom."""
    return _shape(name, 1e-300)


def _items(name: str, most: int = 10**9 - 1) -> Parameter:
    """Return a parameter that counts items or trials."""
    return Parameter(name, least=0, most=most, is_whole=True)


def _closed_form(kind: str, *parameters: Parameter, **fields: Any) -> Distribution:
    """Return the row for the function `closed_forms.<kind>`. NumPy's name is `kind` by default."""
    fields.setdefault("numpy", (kind,))
    return Distribution(kind, parameters, _saturating(getattr(closed_forms, kind)), **fields)


_GAUSSIAN = _value("mean", 0), _value("std", 1, least=0)
_LOC = _value("loc", 0)
_SCALE = Parameter("scale", 1, least=0)
_PROBABILITY = Parameter("p", least=0, most=1)
_POSITIVE_PROBABILITY = Parameter("p", least=POSITIVE, most=1)

_ROWS = (
    Distribution(
        "uniform",
        (_value("low", 0), _value("high", 1)),
        uniform.formula,
        cases=lambda low, high: (high - low >= 2**31,),
        relations=(Relation(lambda low, high: low < high, "low must be less than high"),),
        gives=Gives.REALS,
        program=uniform.program,
        allows=uniforms.is_valid_range,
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
            Parameter("low", None, least=-math.inf, most=math.inf),
            Parameter("high", None, least=-math.inf, most=math.inf),
        ),
        formula=None,
        relations=(truncated.ORDERED,),
        program=truncated.program,
        variants=truncated.variants,
        takes_arrays=False,
    ),
    Distribution(
        "bernoulli",
        (_PROBABILITY,),
        lambda dtype, any_rare: Formula(uniforms.bernoulli, (any_rare,)),
        cases=lambda p: (uniforms.has_rare_outcome(p),),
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
        cases=lambda shape, scale: (shape < 1,),
        precision=float64,
        numpy=("gamma", "standard_gamma"),
    ),
    Distribution(
        "chisquare",
        (_shape("df"),),
        _saturating(gamma.chisquare),
        cases=lambda df: (df < 2,),
        numpy=("chisquare",),
    ),
    Distribution(
        "beta",
        (_shape("a"), _shape("b")),
        _saturating(gamma.beta),
        cases=lambda a, b: ((a < 1) | (b < 1),),
        precision=float64,
        numpy=("beta",),
    ),
    Distribution(
        "f",
        (_degrees("dfnum"), _degrees("dfden")),
        _saturating(gamma.f),
        cases=lambda dfnum, dfden: ((dfnum < 2) | (dfden < 2),),
        precision=float64,
        numpy=("f",),
    ),
    Distribution(
        "student_t",
        (_degrees("df"),),
        _saturating(gamma.student_t),
        cases=lambda df: (df < 2,),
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
        cases=lambda lam: (lam < REJECTION_FROM, lam >= REJECTION_FROM),
        gives=Gives.COUNTS,
        numpy=("poisson",),
    ),
    Distribution(
        "binomial",
        (_items("n", 2**53), _PROBABILITY),
        _binomial,
        cases=_binomial_cases,
        gives=Gives.COUNTS,
        numpy=("binomial",),
    ),
    Distribution(
        "geometric",
        (_POSITIVE_PROBABILITY,),
        _saturating(counts.geometric),
        cases=lambda p: (p < counts.TINY_CHANCE,),
        gives=Gives.COUNTS,
        numpy=("geometric",),
        torch=("geometric_.default",),
    ),
    Distribution(
        "negative_binomial",
        (_shape("n"), _POSITIVE_PROBABILITY),
        _saturating(counts.negative_binomial),
        cases=lambda n, p: (n < 1,),
        relations=(
            Relation(
                lambda n, p: (1 - p) / p * (n + 10 * _sqrt(n)) <= counts.LARGEST_RATE,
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
        cases=lambda df, nonc: (df < 3, df < 1),
        precision=float64,
        numpy=("noncentral_chisquare",),
    ),
    Distribution(
        "noncentral_f",
        (_degrees("dfnum"), _degrees("dfden"), _shape("nonc", least=0)),
        _saturating(noncentral.f),
        cases=lambda dfnum, dfden, nonc: ((dfnum < 3) | (dfden < 2), dfnum < 1),
        precision=float64,
        numpy=("noncentral_f",),
    ),
    Distribution(
        "vonmises",
        (Parameter("mu"), _shape("kappa", least=0)),
        lambda dtype, any_far: Formula(rarer.vonmises, (dtype, any_far)),
        cases=lambda mu, kappa: (abs(mu) > rarer.FAR_ANGLE,),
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
        cases=lambda p: (1 - p < 2 * counts.TINY_CHANCE,),
        gives=Gives.COUNTS,
        numpy=("logseries",),
    ),
    Distribution(
        "hypergeometric",
        (_items("ngood"), _items("nbad"), _items("nsample", 2 * 10**9)),
        _hypergeometric,
        cases=_hypergeometric_cases,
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
