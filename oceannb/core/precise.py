"""Decimal arithmetic for the constants that formulas are given.

libm's last bit differs between platforms, and a constant's last bit would reach every element.
"""

import contextlib
import decimal
from decimal import Decimal

PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
_CONTEXT = decimal.Context(
    prec=60, rounding=decimal.ROUND_HALF_EVEN, Emin=-999_999, Emax=999_999, traps=[]
)
_SERIES_END = 6  # from this z on, the continued fraction replaces the power series


def precisely() -> contextlib.AbstractContextManager[decimal.Context]:
    """Return a context for 60-digit arithmetic. The functions below must be called inside it."""
    return decimal.localcontext(_CONTEXT)


def normal_density(z: Decimal) -> Decimal:
    """Return φ(z), the density of the standard normal distribution."""
    return (-z * z / 2).exp() / (2 * PI).sqrt()


def mass_from_mean(z: Decimal) -> Decimal:
    """Return Φ(z) - 1/2, the signed mass of the standard normal between 0 and z."""
    if abs(z) >= _SERIES_END:
        return (Decimal("0.5") - upper_tail(abs(z))).copy_sign(z)
    total, term, odd = Decimal(0), z, 1
    while total + term != total:
        total += term
        odd += 2
        term *= z * z / odd
    return total * normal_density(z)


def upper_tail(z: Decimal) -> Decimal:
    """Return Q(z) = 1 - Φ(z), the mass of the standard normal above z."""
    if z < _SERIES_END:
        return Decimal("0.5") - mass_from_mean(z)
    return normal_density(z) * mills_ratio(z)


def mills_ratio(z: Decimal) -> Decimal:
    """Return Q(z) / φ(z) for z >= 5, by Laplace's continued fraction."""
    tail = Decimal(0)
    for k in range(200, 0, -1):
        tail = k / (z + tail)
    return 1 / (z + tail)


def acosh_of_decibels(level: float) -> Decimal:
    """Return acosh(10**(level / 20)), for a level that is not negative."""
    logarithm = Decimal(level) / 20 * Decimal(10).ln()
    return logarithm + (1 + (1 - (-2 * logarithm).exp()).sqrt()).ln()
