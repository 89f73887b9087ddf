"""Pointwise windows, in float64. `last` is the index that mirrors index 0.

Each is evaluated at the distance from the nearer end, which makes its symmetry exact, and in a
form that does not cancel there.
"""

import math

from ..core.dtypes import float64
from . import coefficients as fitted
from .elementary import exact_product, exact_sum, exp, log, sincos_pi, small_cos_pi, small_sin_pi
from .formula import Sample
from .values import Value, clamp, fma, lookup, minimum, polynomial, repeat, sqrt, where

# Where the Bessel function changes from its power series to its asymptotic form.
BESSEL_SWITCH = 16

_PI_ERROR = 1.2246467991473532e-16

# (sin θ - θ cos θ) / θ³, in θ².
_BOHMAN_SERIES = [(-1) ** k * (2 * k + 2) / math.factorial(2 * k + 3) for k in range(11)]


def _index(sample: Sample) -> Value:
    # An index is below 2**52, so it can be laid into the fraction of a float.
    return (sample.position | (0x433 << 52)).view(float64) - 2**52


def _from_end(sample: Sample, last: Value) -> Value:
    i = _index(sample)
    return minimum(i, last - i)


def _octant(x: Value, period: Value) -> tuple[Value, Value]:
    """Whether x / period, in [0, 1/2], is nearer 0 than 1/2, and how near it is to that."""
    rest = period * 0.5 - x
    return x < rest, minimum(x, rest) / period


def _sine(x: Value, period: Value) -> Value:
    """sin(πx / period), for x up to half the period."""
    low, r = _octant(x, period)
    return where(low, small_sin_pi(r), small_cos_pi(r))


def _squared_sine(x: Value, period: Value) -> Value:
    low, r = _octant(x, period)
    sine = small_sin_pi(r)
    return where(low, sine * sine, fma(-sine, sine, 1))


def linear(sample: Sample, last: Value, offset: Value, divisor: Value) -> Value:
    return fma(_from_end(sample, last), 2, offset) / divisor


def cosine_sum(
    sample: Sample, last: Value, shift: Value, period: Value, peak: Value, *powers: Value
) -> Value:
    """A short cosine sum, as a polynomial in the squared sine."""
    square = _squared_sine(_from_end(sample, last) + shift, period)
    return where(square == 1, peak, polynomial(square, powers))


def compensated_cosine_sum(
    sample: Sample, last: Value, shift: Value, period: Value, peak: Value, *powers: Value
) -> Value:
    """`cosine_sum` for high or cancelling powers, carrying each rounding error as a second float.

    `powers` holds each coefficient, then what rounding took from it.
    """
    x = _from_end(sample, last) + shift
    low, r = _octant(x, period)
    r_error = fma(-r, period, minimum(x, period * 0.5 - x)) / period
    sine = small_sin_pi(r)
    curve = polynomial(r * r, fitted.SIN64)
    sine_error = fma(r * r * r, curve, fma(r, math.pi, -sine))
    sine_error += fma(r_error * math.pi, small_cos_pi(r), r * _PI_ERROR)
    square, error = exact_product(sine, sine)
    error = fma(sine + sine, sine_error, error)
    rest, rest_error = exact_sum(-square, 1)
    square, error = where(low, square, rest), where(low, error, rest_error - error)

    total, total_error = powers[-2:]
    for k in range(len(powers) - 4, -1, -2):
        product, product_error = exact_product(total, square)
        carried = fma(total_error, square, fma(total, error, product_error + powers[k + 1]))
        total, sum_error = exact_sum(product, powers[k])
        total_error = carried + sum_error
    return where(x + x == period, peak, total + total_error)


def cosine_series(
    sample: Sample, last: Value, period: Value, end: Value, terms: Value, count: Value
) -> Value:
    """A long cosine sum, term by term: as a polynomial it would cancel.

    `end` is its exact value half a period from the centre.
    """
    x = _from_end(sample, last)
    from_centre = fma(x, -2, last)

    def add_term(k: Value, total: Value) -> Value:
        return fma(lookup(terms, k), sincos_pi(k.to(x.dtype) * from_centre / period)[1], total)

    return where(from_centre == period, end, repeat(count, add_term, x * 0))


def cosine(sample: Sample, last: Value) -> Value:
    return _sine(_from_end(sample, last) + 0.5, last + 1)


def tukey(sample: Sample, last: Value, tapers: Value) -> Value:
    return _squared_sine(minimum(_from_end(sample, last), tapers * 0.5), tapers)


def barthann(sample: Sample, last: Value) -> Value:
    x = _from_end(sample, last)
    return fma(_squared_sine(x, last), 0.76, x / last * 0.48)


def bohman(sample: Sample, last: Value) -> Value:
    t = _from_end(sample, last) * 2 / last
    sine, cosine = sincos_pi(t)
    squared = t * t * 9.869604401089358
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
    from_centre = last - twice
    sine = _sine(minimum(twice, from_centre), last)
    return where(from_centre == 0, 1, minimum(sine * last / (from_centre * math.pi), 1))


def exponential(sample: Sample, centre: Value, tau: Value) -> Value:
    return exp(abs(_index(sample) - centre) / -tau)


def gaussian(sample: Sample, centre: Value, std: Value) -> Value:
    z = (_index(sample) - centre) / std
    return exp(z * z * -0.5)


def general_gaussian(sample: Sample, centre: Value, sig: Value, power: Value, peak: Value) -> Value:
    distance = abs(_index(sample) - centre)
    raised = exp(log(clamp(distance / sig, 1e-307, 1e308)) * power)
    return where(distance == 0, peak, exp(raised * -0.5))


def _bessel_near(quarter_square: Value) -> Value:
    return fma(polynomial(quarter_square, fitted.BESSEL_NEAR64), quarter_square, 1)


def _bessel_far(x: Value) -> Value:
    """exp(-x)·I0(x)."""
    inverse = 1 / x
    return polynomial(inverse, fitted.BESSEL_FAR64) * sqrt(inverse)


def kaiser(sample: Sample, steep: bool, last: Value, beta: Value) -> Value:
    """If `steep`, beta is past `BESSEL_SWITCH`, and exp(beta) is kept out of both terms."""
    twice = _from_end(sample, last) * 2
    t = twice / last
    square, top = minimum(t * (2 - t), 1), beta * beta * 0.25
    near = _bessel_near(where(square == 0, 0, top * square) if steep else top * square)
    if not steep:
        return near / _bessel_near(top)
    root, from_centre = sqrt(square), (last - twice) / last
    small = beta * root <= BESSEL_SWITCH
    exponent = where(small, -beta, -beta * (from_centre * from_centre / (root + 1)))
    return where(small, near, _bessel_far(beta * root)) / _bessel_far(beta) * exp(exponent)
