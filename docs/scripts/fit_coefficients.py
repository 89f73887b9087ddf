"""Print `oceannb/formulas/coefficients.py`: Chebyshev fits, which are close to minimax.

The published values are frozen, because seeded results depend on every bit of them.
"""

import sys

import mpmath as mp
import numpy as np

mp.mp.dps = 60


def log_single(m):
    return (mp.log1p(m) - m) / m**2


def log_double(z):
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def exponential(r):
    return (mp.expm1(r) - r) / r**2


def sine(z):
    return (mp.sinpi(mp.sqrt(z)) / mp.sqrt(z) - mp.pi) / z


def cosine(z):
    return (mp.cospi(mp.sqrt(z)) - 1) / z


def quantile_ratio(w):
    y = mp.sqrt(-mp.expm1(-w))
    return mp.sqrt(2) * mp.erfinv(y) / y


def quantile_near(x):
    return quantile_ratio(x + 3.125)


def quantile_far(x):
    return quantile_ratio((x + 0.25) ** -2) * (x + 0.25)


def mills(x):
    z = 1 / mp.sqrt(x)
    return z * mp.ncdf(-z) / mp.npdf(z)


def bessel_near(q):
    return (mp.besseli(0, 2 * mp.sqrt(q)) - 1) / q


def bessel_far(x):
    return mp.besseli(0, 1 / x) * mp.exp(-1 / x) / mp.sqrt(x)


ROOT2 = mp.sqrt(2)
HALF_LN2 = mp.log(2) / 2
# name: (what it approximates, function, interval, terms)
FITS = {
    "LOG32": ("(log(1 + m) - m) / m²", log_single, (1 / ROOT2 - 1, ROOT2 - 1), 8),
    "LOG64": ("(2 atanh(s) / s - 2) / s², in s²", log_double, (0, (3 - 2 * ROOT2) ** 2), 7),
    "EXP32": ("(exp(r) - 1 - r) / r²", exponential, (-HALF_LN2, HALF_LN2 * 1.001), 5),
    "EXP64": (None, exponential, (-HALF_LN2, HALF_LN2 * 1.001), 10),
    "SIN32": ("(sin(πr) / r - π) / r², in r²", sine, (0, 1 / 16), 3),
    "SIN64": (None, sine, (0, 1 / 16), 6),
    "COS32": ("(cos(πr) - 1) / r², in r²", cosine, (0, 1 / 16), 4),
    "COS64": (None, cosine, (0, 1 / 16), 7),
    "QUANTILE_NEAR32": (
        "√2 erfinv(y) / y, in w - 3.125, where w = -log(1 - y²)",
        quantile_near,
        (-3.125, 3.125),
        10,
    ),
    "QUANTILE_NEAR64": (None, quantile_near, (-3.125, 3.125), 24),
    "QUANTILE_FAR32": ("the same over √w, in 1 / √w - 1/4", quantile_far, (-0.1, 0.15), 9),
    "QUANTILE_FAR64": (None, quantile_far, (-0.125, 0.15), 30),
    "MILLS64": ("z Q(z) / φ(z), in 1 / z², for z >= 5", mills, (0, 1 / 25), 15),
    "BESSEL_NEAR64": ("(I0(x) - 1) / q, in q = x² / 4, for x <= 16", bessel_near, (0, 64), 21),
    "BESSEL_FAR64": ("√x exp(-x) I0(x), in 1 / x, for x >= 16", bessel_far, (0, 1 / 16), 13),
}

if __name__ == "__main__":
    print(
        '"""Polynomials, constant term first, from `docs/scripts/fit_coefficients.py`. Frozen."""'
    )
    for name, (meaning, function, interval, terms) in FITS.items():
        fit, error = mp.chebyfit(function, interval, terms, error=True)
        print(f"{name}: absolute error {mp.nstr(error, 2)}", file=sys.stderr)
        rounded = np.float32 if name.endswith("32") else float
        if meaning:
            print(f"\n# {meaning}")
        print(f"{name} = (", *(f"    {float(rounded(c))!r}," for c in fit[::-1]), ")", sep="\n")
