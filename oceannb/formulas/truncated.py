"""The truncated normal distribution, by its inverse CDF."""

from ..core.dtypes import float32
from . import coefficients as fitted
from .distributions import positive_unit
from .elementary import log
from .formula import Sample
from .values import Value, clamp, fma, patch, polynomial, sqrt

# Intervals that start this many standard deviations out are solved in log space.
TAIL_START = 5


def _bounded(x: Value, least: Value, most: Value) -> Value:
    """The bounds carry the dtype of the result, which may be narrower than the working one."""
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
    """Invert p = below + u·mass. `centre` is 2p - 1 at u = 1/2.

    p, 1 - p and 2p - 1 are each formed directly, so none loses digits where it is small.
    """
    draw = sample.draw(mass.dtype)
    u, rest = positive_unit(draw), positive_unit(draw ^ -1)
    w = -log(fma(u, mass, below) * fma(rest, mass, above) * 4)
    single = w.dtype == float32
    near = fitted.QUANTILE_NEAR32 if single else fitted.QUANTILE_NEAR64
    far = fitted.QUANTILE_FAR32 if single else fitted.QUANTILE_FAR64

    def far_out() -> Value:
        root = sqrt(w)
        return root * polynomial(1 / root - 0.25, far)

    ratio = patch(w > 6.25, far_out, polynomial(w - 3.125, near))
    return _bounded(fma(fma(u - rest, mass, centre) * ratio, std, mean), least, most)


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
    """bound + std·t, where Q(start + t) / Q(start) = beyond + u·mass and Q is the upper tail.

    Newton's method on log Q never forms Q, which underflows. `std` is negative in the left tail.
    """
    drop = -log(fma(positive_unit(sample.draw(mass.dtype)), mass, beyond))
    mills_at_start = _mills_ratio(start)
    scaled = drop * mills_at_start
    t = (scaled + scaled) / (sqrt(fma(scaled + scaled, mills_at_start, 1)) + 1)
    for _ in range(3):
        mills = _mills_ratio(start + t)
        t = fma(mills, fma(-t, fma(t, 0.5, start), drop + log(mills / mills_at_start)), t)
    return _bounded(fma(t, std, bound), least, most)


def _mills_ratio(z: Value) -> Value:
    """Q(z) / φ(z), for z of at least `TAIL_START`."""
    inverse = 1 / z
    return inverse * polynomial(inverse * inverse, fitted.MILLS64)
