"""The standard normal distribution's CDF in `Wide` arithmetic, for use inside a kernel.

`core/precise.py` computes the same functions in decimal arithmetic, on the host.
Φ is the CDF, Q = 1 - Φ is the upper tail, and φ is the density.
"""

from typing import NamedTuple

from ..core import precise
from ..core.dtypes import float64
from .values import Value, floor, minimum, until
from .wide import Wide, chosen, exp

FARTHEST = 1e150
"""The largest argument that these functions take. Its square is still finite."""

_SERIES_END = 3  # from here on, the continued fraction is used


class Masses(NamedTuple):
    """The probabilities on each side of a point z, each with all its digits."""

    from_mean: Wide  # Φ(z) - 1/2
    below: Wide  # Φ(z)
    above: Wide  # Q(z)


def masses_at(z: Wide) -> Masses:
    is_right = z >= 0
    size = chosen(is_right, z, -z)
    with precise.precisely():
        peak = 1 / (2 * precise.PI).sqrt()
    density = exp(size * size * -0.5) * peak
    is_far = size >= _SERIES_END
    # Both loops run, so the one whose result is not wanted gets an argument that ends it soon.
    near_inside = density * _series(chosen(is_far ^ 1, size, 0))
    far_tail = density * mills_ratio(chosen(is_far, size, FARTHEST))
    inside = chosen(is_far, -far_tail + 0.5, near_inside)  # between the mean and z
    tail = chosen(is_far, far_tail, -near_inside + 0.5)  # beyond z
    rest = inside + 0.5
    return Masses(
        from_mean=chosen(is_right, inside, -inside),
        below=chosen(is_right, rest, tail),
        above=chosen(is_right, tail, rest),
    )


def _series(z: Wide) -> Wide:
    """Return (Φ(z) - 1/2) / φ(z), which is z + z³/3 + z⁵/(3·5) + …"""
    square = z * z

    def step(turn: Value, *state: Value) -> list[Value]:
        term, total = Wide(*state[:2]), Wide(*state[2:])
        term = term * (square / (turn * 2 + 3).to(float64))
        total = total + term
        is_done = (term.high > total.high * 1e-33) ^ 1
        return [is_done, term.high, term.low, total.high, total.low]

    _, _, high, low = until(step, z.high, z.low, z.high, z.low)
    return Wide(high, low)


def mills_ratio(z: Wide) -> Wide:
    """Return Q(z) / φ(z), for z of at least 3.

    Laplace's continued fraction is evaluated from its far end, as the ratio of two running sums.
    """
    one = z.alike(1)
    inverse_square = one / (z * z)
    terms = floor(minimum(inverse_square.high, 1) * 1400) + 24

    def step(turn: Value, *state: Value) -> list[Value]:
        current, previous = Wide(*state[:2]), Wide(*state[2:])
        k = terms - turn.to(float64)
        following = current + inverse_square * k * previous
        is_done = (k > 1) ^ 1
        return [is_done, following.high, following.low, current.high, current.low]

    final = until(step, one.high, one.low, one.high, one.low)
    current, previous = Wide(*final[:2]), Wide(*final[2:])
    return previous / (current * z)
