"""The table of windows, and how a name with its parameters becomes a recipe.

A *spec* is what `get_window` takes: a name, a tuple of a name and parameters, or Kaiser's beta.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import (
    as_count,
    as_finite,
    as_flag,
    as_non_negative,
    as_number,
    as_positive,
    unknown_name,
)
from ..core.dtypes import DType, require_float
from ..core.shapes import Shape
from ..engine.recipes import Constant, Custom, Recipe
from ..engine.sources import is_array, snapshot_of
from ..formulas import windows as formulas
from ..formulas.formula import COPY, Program
from ..tensors.tensor import wrap
from . import pointwise, tabulated
from .pointwise import without_parameters

REQUIRED: Any = object()  # the default of a parameter that has none
LONGEST = 2**50  # so that twice a position is still exact in float64
_MOST_DECIBELS = 6000  # an amplitude ratio of 10**300, which float64 still holds
_MOST_TERMS = 10_000


class WindowParameter(NamedTuple):
    """A window's parameter. `check(value, name)` validates a value, and returns it converted."""

    name: str
    check: Callable[[Any, str], Any] = as_finite
    default: Any = REQUIRED  # for a spec that leaves it out


class WindowKind(NamedTuple):
    """A row of the table of windows.

    `build(last, *parameters)` takes the index that mirrors index 0. For a pointwise window it
    returns a program, or None for all ones. For any other it returns an array of the samples.
    """

    build: Callable[..., Program | np.ndarray | None]
    aliases: tuple[str, ...] = ()
    parameters: tuple[WindowParameter, ...] = ()
    pointwise: bool = True


def _at_most(limit: float, check: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    """Return a check that also limits a number's magnitude."""

    def limited(value: Any, name: str) -> Any:
        number = check(value, name)
        if abs(number) > limit:
            raise ValueError(f"{name} is {number}, but the limit is {limit}")
        return number

    return limited


_as_term = _at_most(1e100, as_finite)  # so that no sum of terms overflows


def _as_centre(value: Any, name: str) -> float | None:
    return None if value is None else as_finite(value, name)


def _as_width(value: Any, name: str) -> float:
    number = as_finite(value, name)
    if number == 0:
        raise ValueError(f"{name} must not be zero")
    return number


def _as_terms(value: Any, name: str) -> tuple[float, ...]:
    """Check the coefficients of a cosine sum, and return them as a tuple."""
    if not is_array(value):
        raise TypeError(f"{name} must be a sequence of numbers, not {value!r}")
    terms: Any = value if isinstance(value, list | tuple) else wrap(snapshot_of(value))
    if not 0 < len(terms) <= _MOST_TERMS:
        raise ValueError(f"{name} must have between 1 and {_MOST_TERMS} coefficients")
    return tuple([_as_term(term, f"each of {name}") for term in terms])


def _cosines(*terms: float) -> Callable[[int], Program]:
    """Return the `build` of a cosine sum with these coefficients."""
    return lambda last: pointwise.general_cosine(last, terms)


_BETA = (WindowParameter("beta"),)

KINDS = {
    "barthann": WindowKind(without_parameters(formulas.barthann), ("brthan", "bth")),
    "bartlett": WindowKind(pointwise.bartlett, ("bart", "brt")),
    "blackman": WindowKind(_cosines(0.42, 0.5, 0.08), ("black", "blk")),
    "blackmanharris": WindowKind(
        _cosines(0.35875, 0.48829, 0.14128, 0.01168), ("blackharr", "bkh")
    ),
    "bohman": WindowKind(without_parameters(formulas.bohman), ("bman", "bmn")),
    "boxcar": WindowKind(lambda last: None, ("box", "ones", "rect", "rectangular")),
    "chebwin": WindowKind(
        tabulated.chebwin,
        ("cheb",),
        (WindowParameter("at", _at_most(_MOST_DECIBELS, as_finite)),),
        pointwise=False,
    ),
    "cosine": WindowKind(without_parameters(formulas.cosine), ("halfcosine",)),
    "dpss": WindowKind(tabulated.dpss, (), (WindowParameter("NW"),), pointwise=False),
    "exponential": WindowKind(
        pointwise.exponential,
        ("poisson",),
        (WindowParameter("center", _as_centre, None), WindowParameter("tau", as_positive, 1.0)),
    ),
    "flattop": WindowKind(
        _cosines(0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368), ("flat", "flt")
    ),
    "gaussian": WindowKind(
        pointwise.gaussian, ("gauss", "gss"), (WindowParameter("std", as_positive),)
    ),
    "general_cosine": WindowKind(pointwise.general_cosine, (), (WindowParameter("a", _as_terms),)),
    "general_gaussian": WindowKind(
        pointwise.general_gaussian,
        ("general_gauss", "ggs"),
        (WindowParameter("p"), WindowParameter("sig", _as_width)),
    ),
    "general_hamming": WindowKind(
        pointwise.general_hamming, (), (WindowParameter("alpha", _as_term),)
    ),
    "hamming": WindowKind(_cosines(0.54, 0.46), ("hamm", "ham")),
    "hann": WindowKind(_cosines(0.5, 0.5), ("han",)),
    "kaiser": WindowKind(pointwise.kaiser, ("ksr",), _BETA),
    "kaiser_bessel_derived": WindowKind(
        tabulated.kaiser_bessel_derived, ("kbd",), _BETA, pointwise=False
    ),
    "lanczos": WindowKind(without_parameters(formulas.lanczos), ("sinc",)),
    "nuttall": WindowKind(_cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411), ("nutl", "nut")),
    "parzen": WindowKind(without_parameters(formulas.parzen), ("parz", "par")),
    "taylor": WindowKind(
        pointwise.taylor,
        ("taylorwin",),
        (
            WindowParameter("nbar", _at_most(_MOST_TERMS, functools.partial(as_count, least=1)), 4),
            WindowParameter("sll", _at_most(_MOST_DECIBELS, as_non_negative), 30),
            WindowParameter("norm", as_flag, True),
        ),
    ),
    "triang": WindowKind(pointwise.triang, ("triangle", "tri")),
    "tukey": WindowKind(pointwise.tukey, ("tuk",), (WindowParameter("alpha", default=0.5),)),
}


def as_length(value: Any, name: str = "M") -> int:
    """Check a window's length. As in SciPy, a float that is a whole number will do."""
    if type(value) is not int:
        number = as_finite(value, name)
        is_whole = number == int(number) and not isinstance(number, bool)
        value = int(number) if is_whole else number
    if type(value) is not int or not 0 <= value <= LONGEST:
        raise ValueError(f"{name} must be a whole number from 0 to 2**50, not {value}")
    return value


def checked_parameters(name: str, values: tuple[Any, ...], sym: Any) -> tuple[Any, bool]:
    """Validate a window's parameters and `sym`, and return both, converted."""
    if values:
        parameters = KINDS[name].parameters
        values = tuple([p.check(v, p.name) for p, v in zip(parameters, values, strict=True)])
    sym = as_flag(sym, "sym")
    if name == "exponential" and sym and values[0] is not None:
        raise ValueError(
            f"a symmetric exponential window has no center; if {values[0]} is meant as tau, write "
            f'("exponential", None, {values[0]}), or exponential(M, tau={values[0]})'
        )
    if name == "kaiser_bessel_derived" and not sym:
        raise ValueError("kaiser_bessel_derived has no periodic form; ask for the symmetric one")
    return values, sym


def program_for(
    name: str, values: tuple[Any, ...], sym: bool, dtype: DType, shape: Shape
) -> Program:
    """Return the program that writes a window along the last axis. `values` have been checked."""
    require_float(dtype, "a window")
    if not shape:
        raise ValueError("a window needs an axis, but the shape is ()")
    length = as_length(shape[-1], "a window's length")
    if name == "kaiser_bessel_derived" and length % 2:
        raise ValueError(f"kaiser_bessel_derived needs an even length, not {length}")
    if name == "dpss" and length > 1:
        tabulated.check_dpss(length, values[0], 1)
    last = length - 1 if sym else length
    built = KINDS[name].build(last, *values) if length > 1 else None
    if built is None:
        return ones_in(dtype)
    if isinstance(built, np.ndarray):
        return Program(COPY, (built[:length],))
    if len(shape) == 1:
        return built
    # The position moves only along the last axis, so every row gets the same window.
    return replace(built, position_strides=(0,) * (len(shape) - 1) + (1,))


@functools.cache
def ones_in(dtype: DType) -> Program:
    """Return the program for all ones. It is cached to keep short windows quick."""
    return Constant(1).bind(dtype, ())


def window_recipe(name: str, values: tuple[Any, ...], sym: Any) -> Recipe:
    values, sym = checked_parameters(name, values, sym)
    args = {"spec": (name, *values) if values else name, "sym": sym}
    return Custom("window", args, functools.partial(program_for, name, values, sym))


_NAMES = {alias: name for name, kind in KINDS.items() for alias in (name, *kind.aliases)}
# A name such as "hann_periodic" overrides `sym` with its suffix.
_SUFFIXES = {"symmetric": True, "periodic": False}


def name_in_spec(spec: Any) -> str:
    """Return the key in `KINDS` of the window that a spec names."""
    written, _ = _split(spec)
    stem, _, suffix = written.rpartition("_")
    written = stem if suffix in _SUFFIXES else written
    name = _NAMES.get(written.replace(" ", "_"))
    if name is None:
        raise unknown_name("window", written, _NAMES)
    return name


def recipe_for_spec(spec: Any, sym: Any) -> Recipe:
    """Return the recipe for a spec, with defaults for the parameters that it leaves out."""
    name = name_in_spec(spec)
    written, values = _split(spec)
    _, _, suffix = written.rpartition("_")
    sym = _SUFFIXES.get(suffix, sym)
    parameters = KINDS[name].parameters
    if len(values) > len(parameters):
        listed = ", ".join(parameter.name for parameter in parameters) or "none"
        raise ValueError(f"too many parameters in {spec!r}: {name} takes {listed}")
    left_out = parameters[len(values) :]
    if left_out and left_out[0].default is REQUIRED:
        listed = ", ".join(parameter.name for parameter in parameters)
        raise ValueError(f"{left_out[0].name} is missing from {spec!r}: write ({name!r}, {listed})")
    defaults = [parameter.default for parameter in left_out]
    return window_recipe(name, (*values, *defaults), sym)


def _split(spec: Any) -> tuple[str, tuple[Any, ...]]:
    """Return a spec's name, as it was written, and its parameters."""
    if isinstance(spec, str):
        return spec, ()
    # SciPy refuses any list. One with parameters is accepted here, since JSON has no tuples.
    if isinstance(spec, tuple) or (isinstance(spec, list) and len(spec) > 1):
        if spec and isinstance(spec[0], str):
            return spec[0], tuple(spec[1:])
    elif isinstance(spec, int | float | np.number) or getattr(spec, "ndim", None) == 0:
        return "kaiser", (as_number(spec, "beta"),)
    raise ValueError(
        f"a window is a name, a tuple of a name and parameters, or Kaiser's beta, not {spec!r}"
    )
