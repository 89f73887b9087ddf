"""The programs of the pointwise windows.

Each takes `last`, the index that mirrors index 0: M - 1 if symmetric, and M if periodic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ..core import precise
from ..formulas import windows as formulas
from ..formulas.formula import Formula, Program, Table

# With more terms than this, the polynomial in sin² cancels too much.
_MOST_POWERS = 5


def _program(function: Any, mirror: int | None, *numbers: Any, options: Any = ()) -> Program:
    return Program(Formula(function, options), tuple(map(float, numbers)), mirror=mirror)


def without_parameters(function: Any) -> Callable[[int], Program]:
    return lambda last: _program(function, last, last)


def bartlett(last: int) -> Program:
    return _program(formulas.linear, last, last, 0, last)


def triang(last: int) -> Program:
    offset = 1 if last % 2 else 2
    return _program(formulas.linear, last, last, offset, last + offset)


def _as_written(number: float) -> Fraction:
    """0.42 as 42/100, so that coefficients meant to cancel do so exactly."""
    return Fraction(repr(float(number)))


def general_cosine(last: int, a: Sequence[float]) -> Program:
    return _cosine_sum(last, [_as_written(term) for term in a], last)


def general_hamming(last: int, alpha: float) -> Program:
    return _cosine_sum(last, [_as_written(alpha), 1 - _as_written(alpha)], last)


def _cosine_sum(last: int, terms: Sequence[Fraction], period: int) -> Program:
    """Σ terms[k]·cos(πk·(last - 2i) / period)."""
    if len(terms) > _MOST_POWERS:
        table = np.array([float(term) for term in terms])
        exact_end = sum(terms[::2]) - sum(terms[1::2])
        program = _program(formulas.cosine_series, last, last, period, exact_end)
        return replace(program, arguments=(*program.arguments, Table(table), len(table)))
    powers = [Fraction(0)] * len(terms)
    for k, term in enumerate(terms):
        # cos(k(π - 2θ)) is the Chebyshev polynomial T_2k(sin θ).
        for j in range(k + 1):
            size = Fraction(k * math.comb(k + j, k - j) * 4**j, k + j) if k else 1
            powers[j] += (-1) ** (k - j) * size * term
    shift = (period - last) / 2
    if len(powers) <= 3 and min(powers) >= 0:
        return _program(formulas.cosine_sum, last, last, shift, period, sum(terms), *powers)
    pairs = [part for power in powers for part in (power, power - Fraction(float(power)))]
    return _program(formulas.compensated_cosine_sum, last, last, shift, period, sum(terms), *pairs)


@np.errstate(all="ignore")
def taylor(last: int, nbar: int, sll: float, norm: bool) -> Program:
    with precise.precisely():
        spread = float((precise.acosh_of_decibels(sll) / precise.PI) ** 2)
    # The pattern's first nbar - 1 zeros are moved to Chebyshev's, stretched to meet the rest.
    plain = np.arange(1.0, nbar)
    moved = (spread + np.square(plain - 0.5)) * (
        nbar * nbar / (spread + (nbar - 0.5) * (nbar - 0.5))
    )
    terms = [Fraction(1)]
    for m in range(1, nbar):
        removed = np.where(plain == m, 1, 1 - m * m / np.square(plain))
        # Each ratio is near 1, where the two products alone would overflow.
        product = np.cumprod((1 - m * m / moved) / removed)[-1]
        terms.append((-1) ** (m + 1) * Fraction(product))
    scale = sum(terms) if norm else 1
    return _cosine_sum(last, [term / scale for term in terms], last + 1)


def tukey(last: int, alpha: float) -> Program | None:
    """None stands for all ones."""
    return _program(formulas.tukey, last, last, max(min(alpha, 1) * last, 1)) if alpha > 0 else None


def exponential(last: int, center: float | None, tau: float) -> Program:
    if center is None:
        return _program(formulas.exponential, last, last / 2, tau)
    return _program(formulas.exponential, None, center, tau)


def gaussian(last: int, std: float) -> Program:
    return _program(formulas.gaussian, last, last / 2, std)


def general_gaussian(last: int, p: float, sig: float) -> Program:
    peak = 1 if p > 0 else 0 if p < 0 else 0.6065306597126334  # exp(-1/2)
    return _program(
        formulas.general_gaussian, last, last / 2, abs(sig), min(max(2 * p, -1e300), 1e300), peak
    )


def kaiser(last: int, beta: float) -> Program:
    steep = abs(beta) > formulas.BESSEL_SWITCH
    return _program(formulas.kaiser, last, last, abs(beta), options=(steep,))
