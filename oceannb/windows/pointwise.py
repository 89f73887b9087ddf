"""The programs of the pointwise windows.

Each takes `last`, the index that mirrors index 0: M - 1 if symmetric, and M if periodic.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ..core import precise
from ..core.dtypes import float64
from ..formulas import windows as formulas
from ..formulas.formula import Formula, Program, Table

# With more terms than this, the polynomial in sin² cancels too much.
_MOST_POWERS = 5
# A longer window is computed for one half, and copied to the other. That needs a plan for each
# length, which takes longer than all of a shorter window.
_LEAST_MIRRORED = 1 << 17


@functools.cache
def _formula(function: Any, *options: Any) -> Formula:
    return Formula(function, options, float64)


def _program(formula: Formula, mirror: int, *numbers: Any) -> Program:
    return Program(formula, numbers, None, mirror if mirror >= _LEAST_MIRRORED else None)


def without_parameters(function: Any) -> Callable[[int], Program]:
    return lambda last: _program(_formula(function), last, last)


def bartlett(last: int) -> Program:
    return _program(_formula(formulas.linear), last, last, 0, last)


def triang(last: int) -> Program:
    offset = 1 if last % 2 else 2
    return _program(_formula(formulas.linear), last, last, offset, last + offset)


class CosineSum:
    """Σ terms[k]·cos(πk·(last - 2i) / period). The exact terms are `numerators` / `denominator`."""

    def __init__(self, numerators: Sequence[int], denominator: int) -> None:
        self._terms = None
        if len(numerators) > _MOST_POWERS:
            self._terms = np.array([numerator / denominator for numerator in numerators])
            self._numbers = [(sum(numerators[::2]) - sum(numerators[1::2])) / denominator]
            return
        powers = [sum(map(operator.mul, row, numerators)) for row in _POWERS[: len(numerators)]]
        self._numbers = [sum(numerators) / denominator]
        if len(powers) <= 3 and min(powers) >= 0:
            self._formula = _formula(formulas.cosine_sum)
            self._numbers += [power / denominator for power in powers]
            return
        self._formula = _formula(formulas.compensated_cosine_sum)
        for power in powers:
            top, bottom = (rounded := power / denominator).as_integer_ratio()
            self._numbers += rounded, (power * bottom - top * denominator) / (denominator * bottom)

    @classmethod
    def of(cls, ratios: Sequence[tuple[int, int]]) -> "CosineSum":
        common = math.lcm(*[bottom for _, bottom in ratios])
        return cls([top * (common // bottom) for top, bottom in ratios], common)

    def program(self, last: int, period: int | None = None) -> Program:
        period = period or last
        if self._terms is None:
            return _program(self._formula, last, last, (period - last) / 2, period, *self._numbers)
        program = _program(_formula(formulas.cosine_series), last, last, period, *self._numbers)
        terms = Table(self._terms), np.int64(len(self._terms))
        return replace(program, arguments=(*program.arguments, *terms))


def _coefficient(k: int, j: int) -> int:
    """Of sin²ʲθ in cos(k(π - 2θ)), which is the Chebyshev polynomial T_2k(sin θ)."""
    if j > k or k == 0:
        return int(j == k)
    return (-1) ** (k - j) * (k * math.comb(k + j, k - j) * 4**j // (k + j))


_POWERS = [[_coefficient(k, j) for k in range(_MOST_POWERS)] for j in range(_MOST_POWERS)]


def _as_written(number: float) -> tuple[int, int]:
    """0.42 as 21/50, so that coefficients meant to cancel do so exactly."""
    return Decimal(repr(float(number))).as_integer_ratio()


@functools.lru_cache(maxsize=16)
def _cosines(a: tuple[float, ...]) -> CosineSum:
    return CosineSum.of([_as_written(term) for term in a])


def general_cosine(last: int, a: tuple[float, ...]) -> Program:
    return _cosines(a).program(last)


def general_hamming(last: int, alpha: float) -> Program:
    top, bottom = _as_written(alpha)
    return CosineSum([top, bottom - top], bottom).program(last)


def taylor(last: int, nbar: int, sll: float, norm: bool) -> Program:
    return _taylor_sum(nbar, sll, norm).program(last, last + 1)


@functools.lru_cache(maxsize=16)
@np.errstate(all="ignore")
def _taylor_sum(nbar: int, sll: float, norm: bool) -> CosineSum:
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
    return CosineSum.of([(term / scale).as_integer_ratio() for term in terms])


def tukey(last: int, alpha: float) -> Program | None:
    """None stands for all ones."""
    if alpha <= 0:
        return None
    return _program(_formula(formulas.tukey), last, last, max(min(alpha, 1) * last, 1))


def exponential(last: int, center: float | None, tau: float) -> Program:
    if center is None:
        return _program(_formula(formulas.exponential), last, last / 2, tau)
    return Program(_formula(formulas.exponential), (center, tau))


def gaussian(last: int, std: float) -> Program:
    return _program(_formula(formulas.gaussian), last, last / 2, std)


def general_gaussian(last: int, p: float, sig: float) -> Program:
    peak = 1 if p > 0 else 0 if p < 0 else 0.6065306597126334  # exp(-1/2)
    power = min(max(2 * p, -1e300), 1e300)
    return _program(_formula(formulas.general_gaussian), last, last / 2, abs(sig), power, peak)


def kaiser(last: int, beta: float) -> Program:
    steep = abs(beta) > formulas.BESSEL_SWITCH
    return _program(_formula(formulas.kaiser, steep), last, last, abs(beta))
