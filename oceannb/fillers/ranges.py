"""Recipes for evenly spaced values, which run along the row-major positions."""

import bisect
import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import Real, as_finite, as_signed
from ..core.dtypes import DType
from ..core.rounding import check_fits, round_to
from ..core.shapes import MAX_ELEMENTS, Shape
from ..engine.recipes import Custom, Recipe
from ..formulas import patterns
from ..formulas.formula import Formula, Program


def _as_step(step: Any) -> Real:
    step = as_finite(step, "step")
    if step == 0:
        raise ValueError("step must not be zero")
    return step


def range_length(start: Real, stop: Real, step: Real) -> int:
    """Return how many of `start + i * step` are short of `stop`."""
    step = _as_step(step)
    if not (isinstance(start, int) and isinstance(step, int)):
        start, step = float(start), float(step)

    def reaches_stop(i: int) -> bool:
        return start + i * step >= stop if step > 0 else start + i * step <= stop

    guess = math.ceil(min(max((stop - start) / step, 0), MAX_ELEMENTS))
    if reaches_stop(guess) and (guess == 0 or not reaches_stop(guess - 1)):
        return guess
    # Rounding has put the guess off, so the first index that reaches `stop` is searched for.
    return bisect.bisect_left(range(MAX_ELEMENTS + 1), True, key=reaches_stop)


def arange(start: Any, step: Any) -> Recipe:
    start, step = as_finite(start, "start"), _as_step(step)
    exact = isinstance(start, int) and isinstance(step, int)
    first, stride = (start, step) if exact else (float(start), float(step))

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "arange")
        count = math.prod(shape)
        low, high = sorted((first, first + (count - 1) * stride)) if count else (0, 0)
        for end in (low, high):
            truncates = not dtypes.is_float(dtype) and math.isfinite(end)
            check_fits(int(end) if truncates else end, dtype, "the value")
        # Small integers are exact in float64 too, which converts to other floats faster.
        if not exact or (dtypes.is_float(dtype) and max(-low, high) < 2**52):
            return Program(Formula(patterns.real_range), (float(first), float(stride)))
        limit = 2**63 if low < 0 else 2**64
        if low < -(2**63) or high >= limit:
            raise ValueError("an exact range must fit in 64 bits; give start or step as a float")
        # The sums wrap, so only a conversion to a float needs to know that they are signed.
        wide = dtypes.int64 if low < 0 and dtypes.is_float(dtype) else dtypes.uint64
        words = (np.int64(as_signed(int(number))).view(wide) for number in (first, stride))
        return Program(Formula(patterns.integer_range), tuple(words))

    return Custom("arange", {"start": start, "step": step}, bind, identity=exact)


def linspace(start: Any, stop: Any) -> Recipe:
    start, stop = as_finite(start, "start"), as_finite(stop, "stop")

    def bind(dtype: DType, shape: Shape) -> Program:
        dtypes.require_real(dtype, "linspace")
        last = max(math.prod(shape) - 1, 1)
        for name, end in (("start", start), ("stop", stop)):
            check_fits(end if dtypes.is_float(dtype) else math.floor(end), dtype, name)
        step = (Fraction(stop) - Fraction(start)) / last
        if not dtypes.is_float(dtype):
            return _exact_linspace(Fraction(start), step, last)
        return _real_linspace(start, stop, step, last, dtype)

    return Custom("linspace", {"start": start, "stop": stop}, bind)


def _real_linspace(start: Real, stop: Real, step: Fraction, last: int, dtype: DType) -> Program:
    """Return the program for a float dtype. `last` is the position of `stop`.

    It counts steps from the *pivot*, the position whose value is nearest zero, so nothing cancels.
    """
    pivot = min(max(round(-Fraction(start) / step), 0), last) if step else 0
    at_pivot = Fraction(start) + pivot * step
    ends = (np.int64(last), np.float64(round_to(start, dtype)), np.float64(round_to(stop, dtype)))
    if dtype != dtypes.float64 and last < 2**53:
        numbers = [np.float64(float(x)) for x in (pivot, at_pivot, step)]
        return Program(Formula(patterns.narrow_linspace), (*numbers, *ends))
    # The unit is a power of two near the larger end, so that the low parts do not underflow.
    _, exponent = math.frexp(max(abs(start), abs(stop)))
    unit = Fraction(2) ** (exponent - 1)
    scaled = (*_as_two_floats(at_pivot / unit), *_as_two_floats(step / unit), np.float64(unit))
    return Program(Formula(patterns.wide_linspace), (np.int64(pivot), *scaled, *ends))


def _as_two_floats(number: Fraction) -> tuple[np.float64, np.float64]:
    """Return the nearest float64, and the nearest to what that leaves over."""
    return np.float64(number), np.float64(number - Fraction(float(number)))


def _exact_linspace(start: Fraction, step: Fraction, last: int) -> Program:
    """Return the program for an integer dtype, which works in fixed point.

    The start and the step are rounded up, to so many bits that the error never reaches the next
    integer.
    """
    resolution = math.lcm(start.denominator, step.denominator) * (last + 1)
    limbs = -(-resolution.bit_length() // 64)
    fixed = [math.ceil(x * 2 ** (64 * limbs)) for x in (start, step)]
    # The limbs of the start and the step alternate, from the lowest to the integer part.
    words = [np.uint64((x >> (64 * limb)) % 2**64) for limb in range(limbs + 1) for x in fixed]
    return Program(Formula(patterns.integer_linspace), tuple(words))
