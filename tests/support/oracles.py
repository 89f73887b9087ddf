"""Slow, plain versions of what the kernels do. None of this shares code with the package."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

MASK = 0xFFFFFFFF


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        p, q = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (q >> 32) ^ c1 ^ k0, q & MASK, (p >> 32) ^ c3 ^ k1, p & MASK
        k0, k1 = (k0 + 0x9E3779B9) & MASK, (k1 + 0xBB67AE85) & MASK
    return c0, c1, c2, c3


def word(seed, stream, index):
    block = index // 4
    counter = block & MASK, block >> 32, stream & MASK, stream >> 32
    return philox(counter, (seed & MASK, seed >> 32))[index % 4]


def draw(seed, stream, index, bits):
    """Draw number `index` of 32, 64 or 128 bits."""
    count = bits // 32
    return sum(word(seed, stream, index * count + k) << (32 * k) for k in range(count))


def nearest(number, dtype):
    """An exact number rounded once to a float dtype, as a Python float."""
    number, info = Fraction(number), ml_dtypes.finfo(dtype)
    if number == 0:
        return 0.0
    exponent = number.numerator.bit_length() - number.denominator.bit_length()
    exponent -= abs(number) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = round(abs(number) / unit) * unit
    return math.copysign(float(size) if size <= float(info.max) else math.inf, number)


def cast_one(value, dtype):
    if dtype.kind == "b":
        return value != 0
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return complex(cast_one(value.real, part), cast_one(value.imag, part))
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        if isinstance(value, float):
            return 0 if math.isnan(value) else int(min(max(value, info.min), info.max))
        return (value - info.min) % (info.max - info.min + 1) + info.min
    return float(value) if value == 0 or not math.isfinite(value) else nearest(value, dtype)


def cast(array, dtype):
    dtype = np.dtype(dtype)
    with np.errstate(all="ignore"):
        if array.dtype == dtype:
            return array.copy()
        values = [cast_one(value, dtype) for value in array.ravel().tolist()]
        return np.array(values, dtype).reshape(array.shape)


def ulps(actual, exact):
    """The largest error in units of the last place, against mpmath values."""
    errors = [
        abs(float(x) - y) / float(np.spacing(actual.dtype.type(abs(y))))
        for x, y in zip(actual, exact, strict=True)
    ]
    return float(max(errors))


def fma(a, b, c, dtype):
    """Of arrays that broadcast, rounded once."""

    def one(a, b, c):
        exact = Fraction(a) * Fraction(b) + Fraction(c) if math.isfinite(a + b + c) else None
        return nearest(exact, dtype) if exact else a * b + c

    given = (np.asarray(x).astype(dtype).astype(float) for x in (a, b, c))
    with np.errstate(all="ignore"):
        return np.vectorize(one, [float])(*given).astype(dtype)


def stochastic(value, chance, dtype):
    """`chance` is a 16-bit draw."""
    if not math.isfinite(value) or value == 0:
        return cast_one(value, dtype)
    size, gap = abs(Fraction(value)), 1
    if dtype.kind not in "iu":
        info = ml_dtypes.finfo(dtype)
        gap = Fraction(2) ** (max(math.frexp(value)[1] - 1, info.minexp) - info.nmant)
    below, share = divmod(size / gap, 1)
    rounded = (below + (Fraction(2 * chance + 1, 2**17) < share)) * gap
    if dtype.kind not in "iu" and round(size / gap) * gap <= float(info.max):
        rounded = min(rounded, float(info.max))
    return cast_one(math.copysign(float(rounded), value), dtype)
