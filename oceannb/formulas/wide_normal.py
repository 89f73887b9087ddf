"""The normal distribution's CDF, in `Wide` arithmetic."""

from ..core import precise
from ..core.dtypes import float64
from .values import Value, floor, minimum, until
from .wide import Wide, chosen, exp

FARTHEST = 1e150  # beyond this many σ, every value rounds to the bound
_SERIES_END = 3


def cdf(z: Wide) -> tuple[Wide, Wide, Wide]:
    """Φ(z) - 1/2, Φ(z) and 1 - Φ(z)."""
    is_right = z >= 0
    size = chosen(is_right, z, -z)
    with precise.precisely():
        peak = 1 / (2 * precise.PI).sqrt()
    density, is_far = exp(size * size * -0.5) * peak, size >= _SERIES_END
    series = density * _series(chosen(is_far ^ 1, size, 0))
    fraction = density * mills_ratio(chosen(is_far, size, FARTHEST))
    inside, tail = chosen(is_far, -fraction + 0.5, series), chosen(is_far, fraction, -series + 0.5)
    rest = inside + 0.5
    return (
        chosen(is_right, inside, -inside),
        chosen(is_right, rest, tail),
        chosen(is_right, tail, rest),
    )


def _series(z: Wide) -> Wide:
    """(Φ(z) - 1/2) / φ(z)."""

    def step(turn: Value, *state: Value) -> list[Value]:
        term = Wide(*state[:2]) * (square / (turn * 2 + 3).to(float64))
        total = Wide(*state[2:]) + term
        return [(term.high > total.high * 1e-33) ^ 1, term.high, term.low, total.high, total.low]

    square = z * z
    return Wide(*until(step, z.high, z.low, z.high, z.low)[2:])


def mills_ratio(z: Wide) -> Wide:
    """Laplace's continued fraction, from its far end, as the ratio of two running sums."""

    def step(turn: Value, *state: Value) -> list[Value]:
        k = terms - turn.to(float64)
        following = Wide(*state[:2]) + inverse * k * Wide(*state[2:])
        return [(k > 1) ^ 1, following.high, following.low, *state[:2]]

    one = z.alike(1)
    inverse = one / (z * z)
    terms = floor(minimum(inverse.high, 1) * 1400) + 24
    last = until(step, one.high, one.low, one.high, one.low)
    return Wide(*last[2:]) / (Wide(*last[:2]) * z)
