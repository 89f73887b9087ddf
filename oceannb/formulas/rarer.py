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
    """Sample a von Mises angle by Best and Fisher's rejection from a wrapped Cauchy (1979).

    It works in the tangent of half the angle, where nothing cancels. `any_far` says whether |mu|
    may be above `FAR_ANGLE`. The result is one of `dtype`'s values in [-π, π].
    """
    two_kappa = kappa + kappa
    least_c = 0.5 / (sqrt(fma(two_kappa, two_kappa, 1)) + two_kappa) + 0.5
    q = least_c / (least_c + two_kappa)  # a proposal's tangent is √q times a Cauchy

    def attempt(sample: Sample) -> Attempt:
        first, second = sample.draws(uint64, 2)
        sine, cosine = quarter_turn(first)
        c = least_c + two_kappa * q * (sine * sine) / fma(q, sine * sine, cosine * cosine)
        is_accepted = positive_unit(second) <= c * exp(1 - c)
        return Attempt(signed(sqrt(q) * sine / cosine, first), is_accepted, is_accepted)

    def subtract_turns(angle: Value) -> Value:
        return where(abs(angle) > 4, fma(round_even(angle / math.tau), -math.tau, angle), angle)

    def step(iteration: Value, angle: Value) -> list[Value]:
        done = (abs(angle) > 4) ^ 1
        return [done, subtract_turns(angle)]

    tangent = sample.retry(attempt)
    half_angle = arctan(abs(tangent))
    signed_two = where(tangent < 0, -2, 2)
    centre = until(step, mu)[0] if any_far else subtract_turns(mu)
    x = fma(signed_two, half_angle, centre)
    x = where(x > math.pi, x - math.tau, where(x < -math.pi, x + math.tau, x))
    return clamp(x, *floats_between(-math.pi, math.pi, dtype, closed=True))


def wald(sample: Sample, mean: Value, scale: Value) -> Value:
    """Sample an inverse Gaussian by the method of Michael, Schucany and Haas (1976).

    A normal sets up a quadratic whose roots are mean / ratio and mean·ratio. A uniform picks one.
    """
    z = sample.paired(float64, box_muller)
    u = positive_unit(sample.part(1).draw(float64))
    w = z * z * (minimum(mean / scale, 1e300) * 0.5)
    ratio = w + 1 + sqrt(w * (w + 2))
    is_huge = w > 1e100  # the ratio would overflow, and is 2w to the last bit
    lesser_root = where(is_huge, scale, mean) / where(is_huge, z * z, ratio)
    return where(fma(u, ratio, u) < 1, mean * ratio, lesser_root)


def zipf(sample: Sample, a: Value) -> Value:
    """Sample a Zipf by Devroye's rejection (1986). As in NumPy, it is truncated to fit in int64."""
    # The proposal is the floor of a Pareto with this exponent. These are its masses on either side
    # of 2**63.
    power = minimum(a - 1, 2048)
    mass_below = -expm1(power * (-63 * LN2))
    mass_above = exp(power * (-63 * LN2))
    height_at_one = -expm1(power * -LN2)

    def attempt(sample: Sample) -> Attempt:
        first, second = sample.draws(uint64, 2)
        # `wait` is -log(1 - cdf), in a form that keeps its digits at both ends.
        u, complement = both_units(first)
        cdf = u * mass_below
        is_low = cdf < 0.5
        survival = 1 - cdf
        logarithm = log(where(is_low, survival, fma(complement, mass_below, mass_above)))
        wait = where(is_low, cdf - (1 - survival), 0) - logarithm
        k = clamp(floor(exp(wait / power)), 1, 2.0**63 - 1024)

        height = -expm1(log1p(1 / k) * -power) * k
        is_accepted = (k == 1) | (positive_unit(second) * height <= height_at_one)

        # The float resolves only k's 32 leading bits well, so any below them are drawn.
        biased_exponent = k.view(int64) >> 52
        drawn_bits = maximum(biased_exponent, 1023 + 31) - (1023 + 31)
        mask = (drawn_bits.machine.constant(1, int64) << drawn_bits) - 1
        value = (k.to(int64) & (mask ^ -1)) | (second.view(int64) & mask)
        return Attempt(value, is_accepted, is_accepted)

    return sample.retry(attempt)


def logseries(sample: Sample, any_tiny: bool, p: Value) -> Value:
    """Sample the logarithmic series as Kemp does (1981): a geometric with the chance (1 - p)**u."""
    u = unit(sample.part(2).draw(float64))
    return geometric(sample, any_tiny, exp(u * log1p(-p)))
