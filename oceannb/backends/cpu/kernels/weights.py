"""Sums of weights, and alias tables. `docs/pages/streams.md` specifies their results."""

from numba import types

from ....core.dtypes import float64, uint32
from ....formulas.values import Value
from ...machine import Machine, traced
from ...words import WORD
from .compiler import subroutine
from .intrinsics import accessors, bit_length, peek, peek_real, poke, poke_real, scratch

_MASS_BITS = 62
_DIGITS = 38  # of 32 bits, from under the least subnormal's to over 2**31's
_LOW = 2**32 - 1
_reserve_digits = scratch(_DIGITS * WORD)
_peek_index, _poke_index = accessors(uint32)


@traced(types.float64)
def real_of(machine: Machine, bits: Value) -> Value:
    return bits.view(float64)


@subroutine
def fsum(numbers: int, count: int) -> float:
    """Of up to 2**31 float64s from 0 to 1, rounded once, as `math.fsum` gives it.

    They are added as one long integer, in which the least subnormal is 2**64.
    """
    digits, lowest = _reserve_digits(), _DIGITS
    for k in range(_DIGITS):
        poke(digits, k, 0)
    for k in range(count):
        exponent = peek(numbers, k) >> 52 & 0x7FF
        whole = peek(numbers, k) & (2**52 - 1) | (exponent > 0) << 52
        digit, shift = (max(exponent, 1) + 63) >> 5, (max(exponent, 1) + 63) & 31
        poke(digits, digit, peek(digits, digit) + (whole << shift & _LOW))
        poke(digits, digit + 1, peek(digits, digit + 1) + (whole >> 32 - shift & _LOW))
        poke(digits, digit + 2, peek(digits, digit + 2) + (whole >> 32 - shift >> 32))
        lowest = min(lowest, digit if whole else _DIGITS)
    top, carry = 0, 0
    for k in range(lowest, _DIGITS):
        carry += peek(digits, k)
        poke(digits, k, carry & _LOW)
        top, carry = k if carry else top, carry >> 32
    if not top:
        return 0.0
    # Take the leading 63 bits. The last also tells of any below it, so that they round alike.
    length = bit_length(peek(digits, top))
    third = peek(digits, top - 2)
    leading = peek(digits, top) << 63 - length | third >> length + 1
    leading |= peek(digits, top - 1) << 31 >> length
    is_inexact = (
        third & (2 << length) - 1 != 0 or peek(digits, top - 1) << 31 & (1 << length) - 1 != 0
    )
    for k in range(lowest, top - 2):
        is_inexact |= peek(digits, k) != 0
    exponent = 32 * top + length - 63 - 64 - 1074  # in two factors, as 2**exponent may underflow
    half, rest = (exponent >> 1) + 1023, exponent - (exponent >> 1) + 1023
    return float(leading | is_inexact) * real_of(half << 52) * real_of(rest << 52)


@subroutine
def write_masses(weights: int, count: int, bits: int, masses: int) -> float:
    """2**bits integers that sum to 2**62. Only a weight of 0 gets none. Gives the weights' sum."""
    greatest = 0
    for k in range(count):
        greatest = max(greatest, peek(weights, k))  # such floats are in the order of their bits
    unit = real_of(greatest)
    for k in range(count):
        poke_real(masses, k, peek_real(weights, k) / unit)
    total, given, heaviest = fsum(masses, count), 0, 0
    for k in range(count):
        mass = max(int(peek_real(masses, k) / total * 2.0**_MASS_BITS), int(peek(weights, k) > 0))
        poke(masses, k, mass)
        given, heaviest = given + mass, max(heaviest, mass)
    for k in range(count, 1 << bits):
        poke(masses, k, 0)
    for k in range(count):
        if peek(masses, k) == heaviest:
            poke(masses, k, heaviest + 2**_MASS_BITS - given)
            break
    return total * unit


@subroutine
def write_aliases(masses: int, bits: int, columns: int) -> None:
    """Makes each mass a threshold above `bits` bits of alias. `columns` is 4 bytes for each.

    Lay the light columns' gaps end to end, and beside them the heavy ones' surpluses. Each gap is
    filled by the surplus in which it starts. A heavy one that so gives too much is made up by the
    next.
    """
    size, full = 1 << bits, 1 << _MASS_BITS - bits
    light_count, last = 0, size - 1  # light columns are listed from the front, heavy from the back
    for column in range(size):
        _poke_index(columns, light_count, column)
        _poke_index(columns, last, column)
        is_heavy = peek(masses, column) > full
        light_count, last = light_count + 1 - is_heavy, last - is_heavy
    filled, spare = 0, 0
    for place in range(size - 1, last, -1):
        heavy = _peek_index(columns, place)
        spare += peek(masses, heavy) - full
        while spare > 0 and filled < light_count:
            light, filled = _peek_index(columns, filled), filled + 1
            spare -= full - peek(masses, light)
            poke(masses, light, peek(masses, light) << bits | heavy)
        poke(masses, heavy, full + spare << bits | _peek_index(columns, max(place - 1, last + 1)))
    for place in range(filled, light_count):
        poke(masses, _peek_index(columns, place), full << bits)


@subroutine
def category_of(draw: int, masses: int, bits: int) -> int:
    """What the alias table would give for one draw. That takes a tenth of the table's time."""
    size, full = 1 << bits, 1 << _MASS_BITS - bits
    column, height = draw & size - 1, draw >> bits + 2 & full - 1
    if height < peek(masses, column) <= full:
        return column
    # Follow this column's own kind up to it, and then the other kind until they are level.
    sign, spare, other = 1 if peek(masses, column) > full else -1, 0, 0
    for k in range(column + (sign > 0)):
        spare += max(sign * (peek(masses, k) - full), 0)
    while spare >= (sign > 0) and other < size:
        spare, other = spare - max(sign * (full - peek(masses, other)), 0), other + 1
    if sign < 0:
        return other - 1
    if height < full + spare:
        return column
    for k in range(column + 1, size):
        if peek(masses, k) > full:
            return k
    return column


def build_alias_table(weights: int, count: int, bits: int, table: int, room: int) -> None:
    write_masses(weights, count, bits, table)
    write_aliases(table, bits, room)
