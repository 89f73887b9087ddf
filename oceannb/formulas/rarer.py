"""The von Mises, Wald, Zipf and logarithmic distributions. All compute in float64."""

import math

from ..core.dtypes import DType, float64, int64, uint64
from ..core.rounding import floats_between
from .closed_forms import both_units, quarter_turn, signed
from .counts import geometric
from .distributions import box_muller, positive_unit, unit
from .elementary import LN2, arctan, exp, expm1, log, log1p
from .formula import Attempt, Sample
from .values import Value, clamp, floor, fma, maximum, minimum, round_even, sqrt, until, where

FAR_ANGLE = 1e15  # up to here, one subtraction of whole turns is enough


def vonmises(sample: Sample, dtype: DType, any_far: bool, mu: Value, kappa: Value) -> Value:
    """Best and Fisher (1979), in the tangent of half the angle, where nothing cancels."""
    twice = kappa + kappa
    least = 0.5 / (sqrt(fma(twice, twice, 1)) + twice) + 0.5
    squeeze = least / (least + twice)

    def attempt(sample: Sample) -> Attempt:
        first, second = sample.draws(uint64, 2)
        sine, cosine = quarter_turn(first)
        c = least + twice * squeeze * (sine * sine) / fma(squeeze, sine * sine, cosine * cosine)
        is_accepted = positive_unit(second) <= c * exp(1 - c)
        return Attempt(signed(sqrt(squeeze) * sine / cosine, first), is_accepted, is_accepted)

    def nearer(angle: Value) -> Value:
        return where(abs(angle) > 4, fma(round_even(angle / math.tau), -math.tau, angle), angle)

    def step(turn: Value, angle: Value) -> list[Value]:
        return [(abs(angle) > 4) ^ 1, nearer(angle)]

    tangent = sample.retry(attempt)
    half = arctan(abs(tangent))
    x = fma(where(tangent < 0, -2, 2), half, until(step, mu)[0] if any_far else nearer(mu))
    x = where(x > math.pi, x - math.tau, where(x < -math.pi, x + math.tau, x))
    return clamp(x, *floats_between(-math.pi, math.pi, dtype, closed=True))


def wald(sample: Sample, mean: Value, scale: Value) -> Value:
    """Michael, Schucany and Haas (1976). The two roots are the mean over and times `ratio`."""
    z, u = sample.paired(float64, box_muller), positive_unit(sample.part(1).draw(float64))
    w = z * z * (minimum(mean / scale, 1e300) * 0.5)
    ratio = w + 1 + sqrt(w * (w + 2))
    is_huge = w > 1e100  # the ratio would overflow, and is 2w to the last bit
    lesser = where(is_huge, scale, mean) / where(is_huge, z * z, ratio)
    return where(fma(u, ratio, u) < 1, mean * ratio, lesser)


def zipf(sample: Sample, a: Value) -> Value:
    """Devroye's rejection (1986). As in NumPy, it is conditioned on fitting in int64."""
    power = minimum(a - 1, 2048)
    mass, beyond = -expm1(power * (-63 * LN2)), exp(power * (-63 * LN2))
    top = -expm1(power * -LN2)

    def attempt(sample: Sample) -> Attempt:
        first, second = sample.draws(uint64, 2)
        u, rest = both_units(first)
        share = u * mass
        is_low, left = share < 0.5, 1 - share
        logarithm = log(where(is_low, left, fma(rest, mass, beyond)))
        waited = where(is_low, share - (1 - left), 0) - logarithm
        k = clamp(floor(exp(waited / power)), 1, 2.0**63 - 1024)
        height = -expm1(log1p(1 / k) * -power) * k
        is_accepted = (k == 1) | (positive_unit(second) * height <= top)
        # The float resolves only 32 leading bits well, so the others are drawn.
        spare = maximum(k.view(int64) >> 52, 1023 + 31) - (1023 + 31)
        low = (spare.machine.constant(1, int64) << spare) - 1
        value = (k.to(int64) & (low ^ -1)) | (second.view(int64) & low)
        return Attempt(value, is_accepted, is_accepted)

    return sample.retry(attempt)


def logseries(sample: Sample, any_tiny: bool, p: Value) -> Value:
    """Kemp (1981): a geometric count whose chance is (1 - p) to a uniform power."""
    return geometric(sample, any_tiny, exp(unit(sample.part(2).draw(float64)) * log1p(-p)))
