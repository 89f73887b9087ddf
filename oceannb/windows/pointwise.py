"""The programs of the pointwise windows, whose samples can each be computed alone.

Each builder takes `last`, the index that mirrors index 0: M - 1 if symmetric, and M if periodic.
It works out the arguments of a formula in `formulas/windows.py`.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ..core import precise
from ..core.dtypes import float64
from ..formulas import windows as formulas
from ..formulas.formula import Formula, Program, Table

# With more terms than this, a cosine sum cancels too much as a polynomial in sin².
_MOST_POWERS = 5
# With more than this, or with a negative coefficient, that polynomial needs compensated arithmetic.
_MOST_UNCOMPENSATED_POWERS = 3
# A window this long, whether symmetric or periodic, is computed for one half, and each tile is then
# copied to its mirror position. That needs a plan for each length, and making one takes longer than
# computing all of a shorter window.
_LEAST_MIRRORED = 1 << 17


@functools.cache
def _formula(function: Any, *options: Any) -> Formula:
    """Return a formula that takes its numbers as float64. The cache is for speed at each call."""
    return Formula(function, options, float64)


def _program(formula: Formula, mirror: int, arguments: tuple[Any, ...]) -> Program:
    """Return the program of a window whose samples i and mirror - i are equal."""
    return Program(formula, arguments, None, mirror if mirror >= _LEAST_MIRRORED else None)


def without_parameters(function: Any) -> Callable[[int], Program]:
    """Return the builder of a window whose formula takes only `last`."""
    return lambda last: _program(_formula(function), last, (last,))


def bartlett(last: int) -> Program:
    return _program(_formula(formulas.linear), last, (last, 0, last))


def triang(last: int) -> Program:
    offset = 1 if last % 2 else 2
    return _program(_formula(formulas.linear), last, (last, offset, last + offset))


class CosineSum:
    """The window Σ terms[k]·cos(πk·(last - 2i) / period), prepared for any length.

    The terms are exactly `numerators` / `denominator`. A short sum is rewritten as a polynomial in
    sin², in integers so that nothing is rounded twice. A long one keeps its terms in a table.
    """

    def __init__(self, numerators: Sequence[int], denominator: int) -> None:
        self._table = None
        if len(numerators) > _MOST_POWERS:
            self._table = np.array([numerator / denominator for numerator in numerators])
            end = (sum(numerators[::2]) - sum(numerators[1::2])) / denominator
            self._constants = [end]
            return
        # These are the polynomial's coefficients, times the denominator.
        powers = [sum(map(operator.mul, row, numerators)) for row in _POWERS[: len(numerators)]]
        peak = sum(numerators) / denominator
        self._constants = [peak]
        if len(powers) <= _MOST_UNCOMPENSATED_POWERS and min(powers) >= 0:
            self._formula = _formula(formulas.cosine_sum)
            self._constants += [power / denominator for power in powers]
            return
        self._formula = _formula(formulas.compensated_cosine_sum)
        for power in powers:
            rounded = power / denominator
            top, bottom = rounded.as_integer_ratio()
            error = (power * bottom - top * denominator) / (denominator * bottom)
            self._constants += rounded, error

    @classmethod
    def of(cls, ratios: Sequence[tuple[int, int]]) -> "CosineSum":
        """Make a sum from terms that are each a numerator and a denominator."""
        common = math.lcm(*[bottom for _, bottom in ratios])
        return cls([top * (common // bottom) for top, bottom in ratios], common)

    def program(self, last: int, period: int | None = None) -> Program:
        """Return the program for one length. The period is `last` by default."""
        period = period or last
        if self._table is None:
            shift = (period - last) / 2
            return _program(self._formula, last, (last, shift, period, *self._constants))
        count = np.int64(len(self._table))  # an `int` would be passed as float64
        arguments = last, period, *self._constants, Table(self._table), count
        return _program(_formula(formulas.cosine_series), last, arguments)


def _coefficient(k: int, j: int) -> int:
    """Return the coefficient of sin²ʲθ in cos(k(π - 2θ)), the Chebyshev polynomial T_2k(sin θ)."""
    if j > k or k == 0:
        return int(j == k)
    return (-1) ** (k - j) * (k * math.comb(k + j, k - j) * 4**j // (k + j))


# This matrix turns a cosine sum's terms into the coefficients of its polynomial in sin².
_POWERS = [[_coefficient(k, j) for k in range(_MOST_POWERS)] for j in range(_MOST_POWERS)]


def _as_written(number: float) -> tuple[int, int]:
    """Return the ratio that a float's shortest decimal stands for, such as 21/50 for 0.42.

    Coefficients that are meant to cancel then do so exactly.
    """
    return Decimal(repr(float(number))).as_integer_ratio()


@functools.lru_cache(maxsize=16)
def _cosines(a: tuple[float, ...]) -> CosineSum:
    """Prepare a cosine sum. It is cached, since exact arithmetic is slow beside a short fill."""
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
    """Work out the cosine sum of a Taylor window. It is cached, since that takes nbar² steps."""
    with precise.precisely():
        a_squared = float((precise.acosh_of_decibels(sll) / precise.PI) ** 2)
    # A sinc has its zeros at the integers. The first nbar - 1 are moved to those of the Chebyshev
    # pattern, dilated by σ so that they meet the rest.
    integers = np.arange(1.0, nbar)
    sigma_squared = nbar * nbar / (a_squared + (nbar - 0.5) * (nbar - 0.5))
    zeros_squared = (a_squared + np.square(integers - 0.5)) * sigma_squared
    terms = [Fraction(1)]
    for m in range(1, nbar):
        removed = np.where(integers == m, 1, 1 - m * m / np.square(integers))
        # Each ratio is near 1, whereas the two products would each overflow.
        product = np.cumprod((1 - m * m / zeros_squared) / removed)[-1]
        terms.append((-1) ** (m + 1) * Fraction(product))
    scale = sum(terms) if norm else 1
    return CosineSum.of([(term / scale).as_integer_ratio() for term in terms])


def tukey(last: int, alpha: float) -> Program | None:
    """Return the program, or None if there are no tapers and so the window is all ones."""
    if alpha <= 0:
        return None
    tapers = max(min(alpha, 1) * last, 1)
    return _program(_formula(formulas.tukey), last, (last, tapers))


def exponential(last: int, center: float | None, tau: float) -> Program:
    if center is None:
        return _program(_formula(formulas.exponential), last, (last / 2, tau))
    return Program(_formula(formulas.exponential), (center, tau))  # it need not be symmetric


def gaussian(last: int, std: float) -> Program:
    return _program(_formula(formulas.gaussian), last, (last / 2, std))


def general_gaussian(last: int, p: float, sig: float) -> Program:
    # The centre is exp(-0**(2p) / 2), and the formula's logarithm cannot take that 0.
    peak: float
    if p > 0:
        peak = 1
    elif p < 0:
        peak = 0
    else:
        peak = 0.6065306597126334  # exp(-1/2)
    power = min(max(2 * p, -1e300), 1e300)
    return _program(_formula(formulas.general_gaussian), last, (last / 2, abs(sig), power, peak))


def kaiser(last: int, beta: float) -> Program:
    steep = abs(beta) > formulas.BESSEL_SWITCH
    return _program(_formula(formulas.kaiser, steep), last, (last, abs(beta)))
