"""Formulas for the pointwise windows, in float64. `windows/pointwise.py` makes their arguments.

The position is the sample's index, and `last` is the index that mirrors index 0. A window is
evaluated at the distance from its nearer end, which makes its symmetry exact, and in a form that
does not cancel there.
"""

import math

from ..core.dtypes import float64
from . import coefficients as fitted
from .elementary import exact_product, exact_sum, exp, log, sincos_pi, small_cos_pi, small_sin_pi
from .formula import Sample
from .values import Value, clamp, fma, lookup, minimum, polynomial, repeat, sqrt, where

# Where the Bessel function changes from its power series to its asymptotic form.
BESSEL_SWITCH = 16

_PI_ERROR = 1.2246467991473532e-16  # π - math.pi
_PI_SQUARED = 9.869604401089358

# (sin θ - θ cos θ) / θ³, in θ².
_BOHMAN_SERIES = [(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(11)]


def _index(sample: Sample) -> Value:
    # An index is below 2**52, so it can be laid into the fraction of a float.
    return (sample.position | (0x433 << 52)).view(float64) - 2**52


def _from_end(sample: Sample, last: Value) -> Value:
    """Return the sample's distance from the nearer of 0 and `last`."""
    i = _index(sample)
    return minimum(i, last - i)


def _octant(x: Value, period: Value) -> tuple[Value, Value]:
    """Reduce x / period from [0, 1/2] to [0, 1/4], the range of `small_sin_pi`.

    Return whether it is nearer to 0 than to 1/2, and its distance from the nearer one.
    """
    to_half = period * 0.5 - x
    return x < to_half, minimum(x, to_half) / period


def _sine(x: Value, period: Value) -> Value:
    """Return sin(πx / period), for x up to half the period."""
    is_low, r = _octant(x, period)
    return where(is_low, small_sin_pi(r), small_cos_pi(r))


def _squared_sine(x: Value, period: Value) -> Value:
    """Return sin²(πx / period), for x up to half the period."""
    is_low, r = _octant(x, period)
    sine = small_sin_pi(r)
    return where(is_low, sine * sine, fma(-sine, sine, 1))


def linear(sample: Sample, last: Value, offset: Value, divisor: Value) -> Value:
    """Compute a triangular window: `bartlett` or `triang`."""
    return fma(_from_end(sample, last), 2, offset) / divisor


def cosine_sum(
    sample: Sample, last: Value, shift: Value, period: Value, peak: Value, *coefficients: Value
) -> Value:
    """Compute a short cosine sum as a polynomial in sin²(πx / period).

    x is the distance from the nearer end, plus `shift`. `peak` is the exact value at the centre.
    """
    square = _squared_sine(_from_end(sample, last) + shift, period)
    return where(square == 1, peak, polynomial(square, coefficients))


def compensated_cosine_sum(
    sample: Sample, last: Value, shift: Value, period: Value, peak: Value, *coefficients: Value
) -> Value:
    """Compute `cosine_sum` with each rounding error carried along in a second float.

    This is for a polynomial that has a high degree, or that cancels. Each coefficient is followed
    by what rounding took from it.
    """
    # The sine, and its error.
    x = _from_end(sample, last) + shift
    is_low, r = _octant(x, period)
    r_error = fma(-r, period, minimum(x, period * 0.5 - x)) / period
    sine = small_sin_pi(r)
    higher_terms = polynomial(r * r, fitted.SIN64)
    sine_error = fma(r * r * r, higher_terms, fma(r, math.pi, -sine))
    sine_error += fma(r_error * math.pi, small_cos_pi(r), r * _PI_ERROR)

    # Its square, or 1 less that in the upper octant.
    square, square_error = exact_product(sine, sine)
    square_error = fma(sine + sine, sine_error, square_error)
    complement, complement_error = exact_sum(-square, 1)
    square = where(is_low, square, complement)
    square_error = where(is_low, square_error, complement_error - square_error)

    # Horner's rule, compensated.
    pairs = list(zip(coefficients[::2], coefficients[1::2], strict=True))
    total, total_error = pairs.pop()
    for coefficient, coefficient_error in reversed(pairs):
        product, product_error = exact_product(total, square)
        carried = fma(total, square_error, product_error + coefficient_error)
        carried = fma(total_error, square, carried)
        total, sum_error = exact_sum(product, coefficient)
        total_error = carried + sum_error
    return where(x + x == period, peak, total + total_error)


def cosine_series(
    sample: Sample, last: Value, period: Value, end: Value, terms: Value, count: Value
) -> Value:
    """Compute a long cosine sum term by term, since as a polynomial it would cancel.

    `terms` is a table of `count` coefficients. `end` is the exact value half a period from the
    centre.
    """
    x = _from_end(sample, last)
    twice_from_centre = fma(x, -2, last)

    def add_term(k: Value, total: Value) -> Value:
        coefficient = lookup(terms, k)
        _, cosine = sincos_pi(k.to(x.dtype) * twice_from_centre / period)
        return fma(coefficient, cosine, total)

    return where(twice_from_centre == period, end, repeat(count, add_term, x * 0))


def cosine(sample: Sample, last: Value) -> Value:
    return _sine(_from_end(sample, last) + 0.5, last + 1)


def tukey(sample: Sample, last: Value, tapers: Value) -> Value:
    """Compute a Tukey window, whose two tapers together are `tapers` samples long."""
    return _squared_sine(minimum(_from_end(sample, last), tapers * 0.5), tapers)


def barthann(sample: Sample, last: Value) -> Value:
    x = _from_end(sample, last)
    return fma(_squared_sine(x, last), 0.76, x / last * 0.48)


def bohman(sample: Sample, last: Value) -> Value:
    t = _from_end(sample, last) * 2 / last
    sine, cosine = sincos_pi(t)
    squared = t * t * _PI_SQUARED
    near_end = t * squared * polynomial(squared, _BOHMAN_SERIES)
    return where(t < 0.5, near_end, fma(sine, 1 / math.pi, -t * cosine))


def parzen(sample: Sample, last: Value) -> Value:
    twice = _from_end(sample, last) * 2
    inward = (twice + 1) / (last + 1)
    outward = 1 - inward
    middle = fma(outward * outward, inward * -6, 1)
    return where(twice + twice >= last, middle, inward * inward * (inward + inward))


def lanczos(sample: Sample, last: Value) -> Value:
    twice = _from_end(sample, last) * 2
    twice_from_centre = last - twice
    sine = _sine(minimum(twice, twice_from_centre), last)
    is_centre = twice_from_centre == 0
    return where(is_centre, 1, minimum(sine * last / (twice_from_centre * math.pi), 1))


def exponential(sample: Sample, centre: Value, tau: Value) -> Value:
    return exp(abs(_index(sample) - centre) / -tau)


def gaussian(sample: Sample, centre: Value, std: Value) -> Value:
    z = (_index(sample) - centre) / std
    return exp(z * z * -0.5)


def general_gaussian(sample: Sample, centre: Value, sig: Value, power: Value, peak: Value) -> Value:
    """Compute exp(-(distance / sig)**power / 2). `peak` is its value at the centre."""
    distance = abs(_index(sample) - centre)
    raised = exp(log(clamp(distance / sig, 1e-307, 1e308)) * power)
    return where(distance == 0, peak, exp(raised * -0.5))


def _bessel_near(quarter_square: Value) -> Value:
    """Return I0(x) from x² / 4, for x up to `BESSEL_SWITCH`."""
    return fma(polynomial(quarter_square, fitted.BESSEL_NEAR64), quarter_square, 1)


def _bessel_far(x: Value) -> Value:
    """Return exp(-x)·I0(x), for x from `BESSEL_SWITCH` on."""
    inverse = 1 / x
    return polynomial(inverse, fitted.BESSEL_FAR64) * sqrt(inverse)


def kaiser(sample: Sample, steep: bool, last: Value, beta: Value) -> Value:
    """Compute the Kaiser window I0(beta·root) / I0(beta), where root is 1 at the centre.

    `steep` says that beta is above `BESSEL_SWITCH`. Then exp(beta), which might overflow, is kept
    out of both the numerator and the denominator.
    """
    twice = _from_end(sample, last) * 2
    t = twice / last
    square = minimum(t * (2 - t), 1)
    quarter_beta_squared = beta * beta * 0.25
    if not steep:
        return _bessel_near(quarter_beta_squared * square) / _bessel_near(quarter_beta_squared)
    # A huge beta's square is infinite, and must not be multiplied by 0.
    near = _bessel_near(where(square == 0, 0, quarter_beta_squared * square))
    root = sqrt(square)
    from_centre = (last - twice) / last
    is_near = beta * root <= BESSEL_SWITCH
    # The far form's exponent is beta·(root - 1), written so that it does not cancel.
    exponent = where(is_near, -beta, -beta * (from_centre * from_centre / (root + 1)))
    return where(is_near, near, _bessel_far(beta * root)) / _bessel_far(beta) * exp(exponent)
