"""The truncated normal distribution, drawn by inverting its CDF.

`distributions/truncated.py` chooses between the two formulas, and works out their constants.
Below, u is a uniform draw, and `least` and `most` are the target's first and last values in range.
"""

from ..core.dtypes import float32
from . import coefficients as fitted
from .distributions import positive_unit
from .elementary import log
from .formula import Sample
from .values import Value, clamp, fma, patch, polynomial, sqrt

# Intervals that start this many standard deviations out are solved in log space.
TAIL_START = 5


def _bounded(x: Value, least: Value, most: Value) -> Value:
    """Round `x` to the dtype of `least` and `most`, which may be narrower, and clamp it."""
    return clamp(x.to(least.dtype), least, most)


def central(
    sample: Sample,
    below: Value,
    above: Value,
    mass: Value,
    centre: Value,
    mean: Value,
    std: Value,
    least: Value,
    most: Value,
) -> Value:
    """Return the normal's quantile of p = below + u·mass, for an interval near the mean.

    `below`, `mass` and `above` are the normal's probabilities before, in and after the interval,
    and `centre` is 2p - 1 at u = 1/2.

    p, 1 - p and 2p - 1 are each formed directly, so none loses digits where it is small.
    """
    draw = sample.draw(mass.dtype)
    u = positive_unit(draw)
    one_minus_u = positive_unit(draw ^ -1)
    p = fma(u, mass, below)
    one_minus_p = fma(one_minus_u, mass, above)
    w = -log(p * one_minus_p * 4)
    is_float32 = w.dtype == float32
    near = fitted.QUANTILE_NEAR32 if is_float32 else fitted.QUANTILE_NEAR64
    far = fitted.QUANTILE_FAR32 if is_float32 else fitted.QUANTILE_FAR64

    def far_out() -> Value:
        root = sqrt(w)
        return root * polynomial(1 / root - 0.25, far)

    # The polynomials in w approximate the quantile divided by 2p - 1.
    ratio = patch(w > 6.25, far_out, polynomial(w - 3.125, near))
    quantile = fma(u - one_minus_u, mass, centre) * ratio
    return _bounded(fma(quantile, std, mean), least, most)


def tail(
    sample: Sample,
    start: Value,
    beyond: Value,
    mass: Value,
    bound: Value,
    std: Value,
    least: Value,
    most: Value,
) -> Value:
    """Return bound + std·t, for an interval that begins `start` standard deviations out.

    t solves Q(start + t) / Q(start) = beyond + u·mass, where Q is the normal's upper tail. Of the
    tail past `start`, the share `mass` is in the interval, and the share `beyond` is after it.

    Newton's method on log Q never forms Q, which underflows. `std` is negative in the left tail.
    """
    drop = -log(fma(positive_unit(sample.draw(mass.dtype)), mass, beyond))
    mills_at_start = _mills_ratio(start)
    scaled = drop * mills_at_start
    # The first guess is the root of a quadratic approximation.
    t = (scaled + scaled) / (sqrt(fma(scaled + scaled, mills_at_start, 1)) + 1)
    for _ in range(3):
        mills = _mills_ratio(start + t)
        residual = fma(-t, fma(t, 0.5, start), drop + log(mills / mills_at_start))
        t = fma(mills, residual, t)
    return _bounded(fma(t, std, bound), least, most)


def _mills_ratio(z: Value) -> Value:
    """Return Q(z) / φ(z), where φ is the density, for z of at least `TAIL_START`."""
    inverse = 1 / z
    return inverse * polynomial(inverse * inverse, fitted.MILLS64)
